//! A node of any type, as the Workflow's status has it.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::is_deadline;
use crate::json::Lenient;
use crate::pod::bounded;
use crate::refusal::is_refusal;

/// Words of the messages with which Argo fails a node whatever its pod does.
const OTHER_CAUSES: [&str; 12] = [
    "deadline",
    "timeout",
    "max duration",
    "strategy",
    "terminated",
    "failfast",
    "output",
    "artifact",
    "cache",
    "hook",
    "expression",
    "evaluate",
];

/// Cut down as it is parsed, since most of a node is inputs and outputs.
#[derive(Deserialize)]
#[serde(from = "Value")]
pub(super) struct RawNode {
    pub name: String,
    pub kind: String,
    pub phase: String,
    pub template: Option<String>,
    pub template_scope: Option<String>,
    pub daemoned: bool,
    pub memoized: bool,
    pub shows_pod: bool,
    pub shut_down: bool,
    /// Argo did not find its pod.
    pub lost_pod: bool,
    /// Something other than its pod can have failed it.
    pub has_other_cause: bool,
    pub awaits_lock: bool,
    pub awaits_result: bool,
    /// Why its pod cannot be made.
    pub refusal: Option<String>,
    /// Its message, if that names a deadline.
    pub missed_deadline: Option<String>,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    pub restarts: u32,
}

impl RawNode {
    pub fn has_failed(&self) -> bool {
        matches!(self.phase.as_str(), "Failed" | "Error")
    }

    pub fn has_ended(&self) -> bool {
        self.has_failed() || matches!(self.phase.as_str(), "Succeeded" | "Skipped" | "Omitted")
    }
}

impl From<Value> for RawNode {
    fn from(node: Value) -> Self {
        Self::from(&node)
    }
}

impl From<&Value> for RawNode {
    fn from(node: &Value) -> Self {
        let owned = |value: &Value| value.text().map(str::to_owned);
        let reference = &node["templateRef"];
        let scope = if reference["clusterScope"] == true { "cluster" } else { "namespaced" };
        let referenced_scope = reference["name"].text().map(|name| format!("{scope}/{name}"));
        let message = node["message"].text().unwrap_or_default().to_ascii_lowercase();
        Self {
            name: owned(&node["name"]).unwrap_or_default(),
            kind: owned(&node["type"]).unwrap_or_default(),
            phase: owned(&node["phase"]).unwrap_or_default(),
            template: owned(&reference["template"]).or_else(|| owned(&node["templateName"])),
            template_scope: referenced_scope.or_else(|| owned(&node["templateScope"])),
            daemoned: node["daemoned"] == true,
            memoized: node["memoizationStatus"]["hit"] == true,
            shut_down: node["message"]
                .text()
                .is_some_and(|message| message.starts_with("workflow shutdown with strategy")),
            lost_pod: message == "pod deleted",
            has_other_cause: !node["memoizationStatus"].is_null()
                || OTHER_CAUSES.iter().any(|word| message.contains(word)),
            awaits_lock: node["synchronizationStatus"]["waiting"].text().is_some(),
            awaits_result: node["taskResultSynced"] == false,
            refusal: node["message"].text().filter(|it| node["phase"] == "Pending" && is_refusal(it)).map(bounded),
            missed_deadline: node["message"].text().filter(|it| is_deadline(it)).map(bounded),
            shows_pod: node["hostNodeName"].text().is_some() || node["outputs"]["exitCode"].text().is_some(),
            started: node["startedAt"].time(),
            finished: node["finishedAt"].time(),
            restarts: node["failedPodRestarts"].count().unwrap_or(0),
        }
    }
}

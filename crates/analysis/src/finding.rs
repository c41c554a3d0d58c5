//! A contradiction that a rule found. Part of the stored format.

use jiff::Timestamp;
use logcollection_api::{ContainerSummary, InconsistencyReason, Severity};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub reason: InconsistencyReason,
    pub severity: Severity,
    pub pod: Option<String>,
    #[serde(rename = "podUID")]
    pub pod_uid: Option<String>,
    pub pod_phase: Option<String>,
    pub containers: Vec<ContainerSummary>,
    /// Never holds log text, a termination message or an Event's message.
    pub message: String,
    pub first_seen: Timestamp,
    /// The pod has finished or is gone, so nothing is expected to heal this.
    pub settled: bool,
}

impl Finding {
    /// What makes two findings the same one.
    pub fn key(&self) -> String {
        Self::key_of(self.pod_uid.as_deref().or(self.pod.as_deref()).unwrap_or_default(), self.reason)
    }

    pub(crate) fn key_of(pod: &str, reason: InconsistencyReason) -> String {
        format!("{pod}/{}", reason.as_str())
    }
}

//! What a run is stuck on. Part of the stored format.

use jiff::{SignedDuration, Timestamp};
use logcollection_api::StuckReason;
use serde::{Deserialize, Serialize};

const MAX_PODS: usize = 20;
const MAX_MESSAGE_BYTES: usize = 400;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stall {
    pub reason: StuckReason,
    pub since: Timestamp,
    /// When its pods were stopped. A stall that progress has ended is not kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// The likeliest culprit first.
    #[serde(default)]
    pub pods: Vec<String>,
    /// Such as `ranks 0-1 silent`.
    pub state: String,
    /// Kubernetes' words or ours, and never a log's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The training step that the log had reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_step: Option<u64>,
    /// The operator was attached to every silent container, and none drew a bar.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_no_bar: bool,
}

impl Stall {
    pub fn new(reason: StuckReason, since: Timestamp, mut pods: Vec<String>, state: String, message: &str) -> Self {
        pods.truncate(MAX_PODS);
        let message = message.lines().next().map(|line| line[..line.floor_char_boundary(MAX_MESSAGE_BYTES)].into());
        Self { reason, since, until: None, pods, state, message, last_step: None, has_no_bar: false }
    }

    pub fn is_about_output(&self) -> bool {
        matches!(self.reason, StuckReason::Silent | StuckReason::PeerFailed)
    }

    /// Such as `Pending 9m: Insufficient cpu`.
    pub fn describe(&self, now: Timestamp) -> String {
        let seconds = self.until.unwrap_or(now).duration_since(self.since).as_secs().max(0);
        let length = SignedDuration::from_secs(if seconds < 120 { seconds } else { seconds / 60 * 60 });
        let link = if self.reason == StuckReason::Unschedulable { "" } else { " for" };
        let step = self.last_step.map(|step| format!(", at step {step}")).unwrap_or_default();
        format!("{}{link} {length:#}{}{step}{}", self.state, self.ending(), self.doubt())
    }

    /// As `describe`, in words that stay true as time passes, and without the log's step.
    pub fn describe_timelessly(&self) -> String {
        format!("{} since {:.0}{}{}", self.state, self.since, self.ending(), self.doubt())
    }

    /// Such as `ranks 0-1`, if they print nothing at all.
    pub fn who_is_silent(&self) -> Option<&str> {
        self.state.strip_suffix(" silent")
    }

    /// A bar that the runtime holds back is also ruled out by a culprit, and comes out when its container ends.
    fn doubt(&self) -> &'static str {
        let may_be_bar = self.who_is_silent().is_some() && self.message.is_none() && self.until.is_none();
        if may_be_bar && !self.has_no_bar { " (a slow progress bar without newlines would look the same)" } else { "" }
    }

    fn ending(&self) -> String {
        let link = if self.is_about_output() { ';' } else { ':' };
        self.message.as_ref().map(|message| format!("{link} {}", message.trim_end_matches('.'))).unwrap_or_default()
    }
}

/// Such as `pod a` or `12 pods`.
pub fn name_pods(pods: &[String]) -> String {
    match pods {
        [only] => format!("pod {only}"),
        [one, other] => format!("pods {one} and {other}"),
        _ => format!("{} pods", pods.len()),
    }
}

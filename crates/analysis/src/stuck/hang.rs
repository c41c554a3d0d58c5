//! What a pod remembers of being reported as silent. Part of the stored format.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// A program prints as it is killed, and its pod's status shows the kill only once it has exited.
const LAST_WORDS: SignedDuration = SignedDuration::from_secs(40);

/// A pod's latest reported silence. The run's own report is gone as soon as a retry or another step runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hang {
    pub since: Timestamp,
    /// When it was seen to print again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

impl Hang {
    /// What a running pod has now, given what it `had` and the start of its present silence.
    pub fn updated(had: Option<Self>, silent_since: Option<Timestamp>, now: Timestamp) -> Option<Self> {
        let ended = had.map(|hang| Self { until: hang.until.or(Some(now)), ..hang });
        silent_since.map(|since| Self { since, until: None }).or(ended)
    }

    /// Whether it lasted until the stop that made a container exit at this time.
    pub fn lasted_to(&self, exit: Timestamp) -> bool {
        self.since < exit && self.until.is_none_or(|until| exit.duration_since(until) <= LAST_WORDS)
    }
}

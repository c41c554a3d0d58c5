//! The answer. These types are the JSON of the read API and of the plugin.

use std::collections::BTreeSet;

use jiff::Timestamp;
use logcollection_api::FailureClass;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::causes::{DEADLINE, SILENT, TERMINATED};

/// One try of a job or a step. A restart in place is a try of its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub step: Option<String>,
    pub attempt: u32,
    pub child_attempt: Option<u32>,
    pub restart: u32,
    pub pods: usize,
    /// Some of its containers have yet to end.
    pub active: bool,
    /// Null if nothing is known to have failed.
    pub first_failure: Option<Failure>,
    /// The lesser of the next two.
    pub certainty: Option<Certainty>,
    /// Of which pod and rank failed first.
    pub place_certainty: Option<Certainty>,
    /// Of why it failed.
    pub cause_certainty: Option<Certainty>,
    /// The first failure's node, if other jobs failed on it in the same way.
    pub suspect_node: Option<String>,
    /// What to know before trusting the first failure.
    pub explanation: Option<String>,
    /// What failed with no sign of being a victim, near ties first.
    pub also_failed: Vec<Failure>,
    /// What failed or was stopped because something else had, earliest first.
    pub consequences: Vec<Failure>,
    pub limits: Vec<Limit>,
    /// The first failure is a consequence of one that is not on record.
    #[serde(skip)]
    pub(crate) is_victim: bool,
    /// The nodes of its pods.
    #[serde(skip)]
    pub(crate) nodes: BTreeSet<String>,
}

impl Attempt {
    pub(crate) fn explain(&mut self, sentence: &str) {
        let before = self.explanation.take().map(|explanation| explanation + " ").unwrap_or_default();
        self.explanation = Some(before + sentence);
    }

    /// Such as `attempt 1, restart 2 of step train`.
    pub fn title(&self) -> String {
        let child = self.child_attempt.filter(|child| *child > 0).map(|child| format!(", child attempt {child}"));
        let restart = (self.restart > 0).then(|| format!(", restart {}", self.restart));
        let step = self.step.as_ref().map(|step| format!(" of step {step}"));
        format!("attempt {}{}", self.attempt, String::from_iter([child, restart, step].into_iter().flatten()))
    }
}

/// From the surest to the least sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Certainty {
    Clear,
    /// Something else failed too close in time to tell which was first.
    NearTie,
    /// The likeliest, by indirect evidence.
    Suspect,
    /// It was the first to fail, but nothing shows why.
    NoEvidence,
}

/// How one rank, container or pod failed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub pod: String,
    #[serde(rename = "podUID")]
    pub pod_uid: String,
    /// Null if the pod failed as a whole.
    pub container: Option<String>,
    pub restart: u32,
    pub node: Option<String>,
    /// As the log gives it, and never the pod's index.
    pub rank: Option<u32>,
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub time: Option<Timestamp>,
    /// The container's.
    pub exit_code: Option<i32>,
    /// A name, such as CUDAOutOfMemory. More may be added.
    pub cause: String,
    /// The kind of cause, out of a fixed set.
    #[serde(default)]
    pub class: FailureClass,
    /// The cause in words.
    pub description: String,
    /// The one line that says most.
    pub message: Option<String>,
    /// What to try next. Only for a first failure and its near ties.
    pub advice: Option<String>,
    /// Kubernetes' words and the log's lines that show it. Only for a first failure and its near ties.
    pub evidence: Vec<String>,
    /// The number of the evidence's first record in the container's stream.
    pub record: Option<u64>,
}

impl Failure {
    /// What `pod` names: a pod, or a log that was read from a file.
    pub fn noun(&self) -> &'static str {
        if self.pod_uid.starts_with(crate::files::UID_PREFIX) { "log" } else { "pod" }
    }

    /// Whether it was only told to stop, as at a deadline, and shows no fault of its own or of its node.
    pub fn is_mere_stop(&self) -> bool {
        [DEADLINE, TERMINATED].iter().any(|cause| cause.name == self.cause)
    }

    /// The stop only ended a hang. The cause still says how it was stopped.
    pub fn blame_hang(&mut self) {
        (self.class, self.advice) = (SILENT.class, Some(SILENT.advice().into()));
    }

    /// Such as `rank 3 in pod train-1`.
    pub fn subject(&self) -> String {
        match self.rank {
            Some(rank) => format!("rank {rank} in {} {}", self.noun(), self.pod),
            None => format!("{} {}", self.noun(), self.pod),
        }
    }
}

/// Such as `ranks 0-36, 38-63`, of ranks that are in order and distinct.
pub fn name_ranks(ranks: &[u32]) -> String {
    const MAX_RANGES: usize = 6;
    let ranges = Vec::from_iter(ranks.chunk_by(|one, next| next - one == 1).filter_map(|range| match range {
        [first, .., last] => Some(format!("{first}-{last}")),
        _ => range.first().map(u32::to_string),
    }));
    if ranges.len() > MAX_RANGES { format!("{} ranks", ranks.len()) } else { format!("ranks {}", ranges.join(", ")) }
}

/// Something that may make the answer wrong.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Limit {
    /// The reason of a gap, of an inconsistency or of pods not being collected; or NotStored, StillCollecting,
    /// Unreadable, NotRead.
    pub reason: String,
    /// Null unless it concerns one pod.
    pub pod: Option<String>,
    pub message: String,
}

/// What the first failures of several tries share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recurrence {
    pub what: Recurring,
    pub value: String,
    /// Indexes into the list of attempts.
    pub attempts: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
pub enum Recurring {
    Rank,
    Node,
    Error,
}

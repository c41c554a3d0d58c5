//! What the operator reports. It never holds log text: whoever may read the resource may not be allowed to read logs.
//!
//! Empty lists and absent values are serialized too, so that a merge patch clears what is no longer true.

use std::ops::AddAssign;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ContainerStateName, FailureClass, InconsistencyReason, NotCollectedReason, Outcome, Phase, Severity, StuckReason,
};

/// What has been collected, and where the workload's status contradicts itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LogCollectionStatus {
    /// The generation of the spec that this status describes; -1 until the operator has seen the collection.
    pub observed_generation: i64,
    /// The conditions in one word.
    // The API server refuses null for an enum, nullable or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The workload, for display.
    pub workload: Option<String>,
    /// The stored size, for display.
    pub size: Option<String>,
    /// The shard that collects it, where there are shards.
    pub shard: Option<String>,
    /// Ready, Stalled, Complete, Consistent, Lossless, StoreHealthy, Progressing, AgentCovered and, for Ray, FilesCovered.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Counts over all runs.
    pub totals: Totals,
    /// The newest ten runs, and up to ten older ones that are stuck.
    pub runs: Vec<RunStatus>,
    /// At most 50 pods, troubled ones first.
    pub pods: Vec<PodSummary>,
    /// At most 50 inconsistencies. The store has all of them.
    pub inconsistencies: Vec<Inconsistency>,
    /// At most ten cases of pods that may belong to a run but are not collected, such as a step's job that cannot be found.
    pub not_collected: Vec<NotCollected>,
}

impl Default for LogCollectionStatus {
    fn default() -> Self {
        Self {
            observed_generation: -1,
            phase: None,
            workload: None,
            size: None,
            shard: None,
            conditions: Vec::new(),
            totals: Totals::default(),
            runs: Vec::new(),
            pods: Vec::new(),
            inconsistencies: Vec::new(),
            not_collected: Vec::new(),
        }
    }
}

/// Counts of what is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Totals {
    /// Workload objects.
    pub runs: u64,
    /// Pods, deleted ones too.
    pub pods: u64,
    /// Runs of containers.
    pub streams: u64,
    /// Lines of output.
    pub lines: u64,
    /// Bytes of output.
    pub bytes: u64,
    /// Bytes in the store, after compression.
    pub stored_bytes: u64,
    /// Places where output may be missing.
    pub gaps: u64,
    /// Contradictions in the status of pods and workloads.
    pub inconsistencies: u64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            runs: self.runs.saturating_add(other.runs),
            pods: self.pods.saturating_add(other.pods),
            streams: self.streams.saturating_add(other.streams),
            lines: self.lines.saturating_add(other.lines),
            bytes: self.bytes.saturating_add(other.bytes),
            stored_bytes: self.stored_bytes.saturating_add(other.stored_bytes),
            gaps: self.gaps.saturating_add(other.gaps),
            inconsistencies: self.inconsistencies.saturating_add(other.inconsistencies),
        };
    }
}

/// One workload object that the collection names or selects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunStatus {
    /// The workload's kind.
    #[serde(default)]
    pub kind: String,
    /// The workload's name.
    pub name: String,
    /// The workload's UID.
    pub uid: String,
    /// How it ended, by its own account.
    pub outcome: Outcome,
    /// How many attempts it made.
    pub attempts: u32,
    /// What failed first, if anything did.
    pub first_failure: Option<FirstFailure>,
    /// What it is stuck on, while it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stuck: Option<Stuck>,
}

/// What an active run is stuck on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stuck {
    /// What kind of trouble it is.
    pub reason: StuckReason,
    /// When it last made progress, or began to wait.
    pub since: Time,
    /// Some of the pods concerned, the likeliest culprit first.
    #[serde(default)]
    pub pods: Vec<String>,
    /// The same in words.
    #[serde(default)]
    pub message: String,
}

/// Pods that may belong to a run, but are not collected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NotCollected {
    /// The name of the run.
    pub run: String,
    /// The Argo step that created their job, if one did.
    pub step: Option<String>,
    /// The step's attempt, from 0.
    pub attempt: Option<u32>,
    /// Why they are not collected.
    pub reason: NotCollectedReason,
    /// What happened, and what to do.
    pub message: String,
}

/// The earliest failure in a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FirstFailure {
    /// The pod's name.
    pub pod: String,
    /// The container, unless the pod failed as a whole.
    pub container: Option<String>,
    /// The attempt, from 0.
    pub attempt: u32,
    /// The container's exit code.
    pub exit_code: Option<i32>,
    /// The reason that Kubernetes gives, such as OOMKilled.
    pub reason: Option<String>,
    /// The rank, if the log names it.
    pub rank: Option<u32>,
    /// The name of the cause, such as CUDAOutOfMemory, once the logs have been examined.
    pub cause: Option<String>,
    /// The kind of cause, such as GPUMemory, once the logs have been examined.
    pub class: Option<FailureClass>,
    /// The pod's node.
    pub node: Option<String>,
}

/// A pod as it was last seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSummary {
    /// The pod's name.
    pub name: String,
    /// The pod's phase.
    pub phase: String,
    /// The attempt, from 0.
    pub attempt: u32,
    /// Whether the pod is gone.
    #[serde(default)]
    pub deleted: bool,
    /// Its containers.
    #[serde(default)]
    pub containers: Vec<ContainerSummary>,
}

/// A container as its pod's status shows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerSummary {
    /// The container's name.
    pub name: String,
    /// Its state; Missing if the pod's status does not list it.
    pub state: ContainerStateName,
    /// Why it waits or terminated.
    pub reason: Option<String>,
    /// Its exit code, once it has terminated.
    pub exit_code: Option<i32>,
}

/// A contradiction in the status of a pod or a workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Inconsistency {
    /// What disagrees.
    pub reason: InconsistencyReason,
    /// Error if the reported result cannot be trusted, else Warning.
    pub severity: Severity,
    /// The name of the run.
    pub run: String,
    /// The pod's name, unless this is about the workload as a whole.
    pub pod: Option<String>,
    /// The pod's phase.
    pub pod_phase: Option<String>,
    /// The pod's init, sidecar and regular containers.
    #[serde(default)]
    pub containers: Vec<ContainerSummary>,
    /// The contradiction in a sentence.
    pub message: String,
    /// When it was first seen.
    pub first_seen: Time,
}

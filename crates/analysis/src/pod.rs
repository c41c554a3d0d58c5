//! What is kept of a pod: its identity and statuses, never its env or arguments. Part of the stored format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Placement;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    /// Only those that a workload kind reads.
    pub labels: BTreeMap<String, String>,
    /// Only those that a workload kind reads.
    pub annotations: BTreeMap<String, String>,
    pub owners: Vec<Owner>,
    pub node: Option<String>,
    pub created: Option<Timestamp>,
    pub deleting: bool,
    pub phase: PodPhase,
    pub reason: Option<String>,
    pub message: Option<String>,
    /// The `DisruptionTarget` condition is true.
    pub disrupted: bool,
    /// Every container in the spec, init containers first.
    pub containers: Vec<Container>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PodPhase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

impl PodPhase {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "Pending",
            Self::Running => "Running",
            Self::Succeeded => "Succeeded",
            Self::Failed => "Failed",
            Self::Unknown => "Unknown",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Container {
    pub name: String,
    pub kind: ContainerKind,
    #[serde(rename = "containerID")]
    pub container_id: Option<String>,
    pub restart_count: u32,
    pub state: ContainerState,
    pub last_termination: Option<Termination>,
    /// Whether its restart policy lets the kubelet run it again after the exit that it shows, or after some exit if it
    /// shows none.
    pub may_restart: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ContainerKind {
    Init,
    /// An init container with `restartPolicy: Always`.
    Sidecar,
    #[default]
    Regular,
    Ephemeral,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ContainerState {
    /// The pod's status does not list the container.
    #[default]
    Missing,
    Waiting { reason: Option<String>, message: Option<String> },
    Running { started_at: Option<Timestamp> },
    Terminated(Termination),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Termination {
    #[serde(rename = "containerID")]
    pub container_id: Option<String>,
    pub exit_code: i32,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

/// A warning Event about a pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodEvent {
    pub reason: String,
    pub message: String,
    pub time: Option<Timestamp>,
}

/// Whether the pod still exists, and if not, whether its last status is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sighting {
    #[default]
    Present,
    /// The watch delivered its deletion, with its last status.
    Deleted,
    /// It vanished while nobody watched, so the status kept may be stale.
    Lost,
}

/// All that a run remembers of one pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodRecord {
    /// As last seen.
    pub pod: Pod,
    pub placement: Placement,
    pub sighting: Sighting,
    pub events: Vec<PodEvent>,
}

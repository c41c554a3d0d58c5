//! What is kept of a pod: its identity and statuses, never its env or arguments. Part of the stored format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use logcollection_api::{ContainerStateName, ContainerSummary};
use serde::{Deserialize, Serialize};

use crate::Creation;

/// Twice the kubelet's limit for a termination message: a cut could split a secret, and so hide it from masking.
const MAX_TEXT_BYTES: usize = 8 * 1024;

pub(crate) fn bounded(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    /// Only those that a workload kind reads.
    pub labels: BTreeMap<String, String>,
    /// Only those that a workload kind reads.
    pub annotations: BTreeMap<String, String>,
    /// The item of the Argo loop that it runs in; of nested loops, each one's, joined by slashes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    pub owners: Vec<Owner>,
    pub node: Option<String>,
    pub created: Option<Timestamp>,
    /// When its node took it, for as long as it is `Pending`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admitted: Option<Timestamp>,
    pub deleting: bool,
    /// When the deletion was asked for.
    pub deletion_started: Option<Timestamp>,
    pub termination_grace_seconds: u32,
    /// Its `restartPolicy` is `Always`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub restarts_always: bool,
    pub phase: PodPhase,
    pub reason: Option<String>,
    pub message: Option<String>,
    /// The `DisruptionTarget` condition is true, or Kueue's `TerminationTarget` tells of an eviction.
    pub disrupted: bool,
    /// What that condition says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption: Option<Box<PodEvent>>,
    /// What the `PodScheduled` condition says, while no node fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unschedulable: Option<Box<PodEvent>>,
    /// Every container in the spec, init containers first.
    pub containers: Vec<Container>,
    /// Only for the pod of an Argo `resource` step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation: Option<Creation>,
    /// Its main container is Argo's executor, as in a `resource` or a `data` step.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub runs_executor: bool,
}

impl Pod {
    /// Every free text, for masking. Reasons are left out: they are identifiers, and the rules compare them.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let of_containers = self.containers.iter_mut().flat_map(|container| {
            let current = match &mut container.state {
                ContainerState::Waiting { message, .. } => message.as_mut(),
                ContainerState::Terminated(termination) => termination.message.as_mut(),
                ContainerState::Missing | ContainerState::Running { .. } => None,
            };
            let last = container.last_termination.as_mut().and_then(|last| last.message.as_mut());
            current.into_iter().chain(last).chain(&mut container.image)
        });
        let of_conditions = self.disruption.iter_mut().chain(&mut self.unschedulable).map(|it| &mut it.message);
        self.message.iter_mut().chain(&mut self.item).chain(of_conditions).chain(of_containers)
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    /// From an annotation or a label.
    pub(crate) fn number(&self, key: &str) -> Option<u32> {
        self.annotation(key).or(self.label(key))?.parse().ok()
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers.iter().find(|container| container.name == name)
    }

    pub fn containers_of(&self, kind: ContainerKind) -> impl Iterator<Item = &Container> {
        self.containers.iter().filter(move |container| container.kind == kind)
    }

    /// Ephemeral containers are left out, since they never bear on a pod's phase.
    pub(crate) fn declared_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().filter(|container| container.kind != ContainerKind::Ephemeral)
    }

    /// The latest moment at which a container is said to have started or ended.
    pub fn last_change(&self) -> Option<Timestamp> {
        let changes = self.declared_containers().filter_map(|container| match &container.state {
            ContainerState::Running { started_at } => *started_at,
            ContainerState::Terminated(termination) => termination.finished_at,
            ContainerState::Missing | ContainerState::Waiting { .. } => None,
        });
        changes.max()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    #[serde(default)]
    pub api_version: String,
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
    /// As the spec names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Of the image that the node ran, such as `sha256:…`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(rename = "containerID")]
    pub container_id: Option<String>,
    pub restart_count: u32,
    pub state: ContainerState,
    pub last_termination: Option<Termination>,
    /// Whether its restart policy lets the kubelet run it again after the exit that it shows, or after some exit if it
    /// shows none.
    pub may_restart: bool,
    /// It runs and has passed its startup probe.
    pub started: bool,
}

impl Container {
    pub fn is_running(&self) -> bool {
        matches!(self.state, ContainerState::Running { .. })
    }

    pub(crate) fn cannot_start(&self) -> bool {
        matches!(&self.state, ContainerState::Waiting { reason: Some(reason), .. }
            if !matches!(reason.as_str(), "ContainerCreating" | "PodInitializing"))
    }

    pub fn termination(&self) -> Option<&Termination> {
        match &self.state {
            ContainerState::Terminated(termination) => Some(termination),
            _ => None,
        }
    }

    pub(crate) fn started_at(&self) -> Option<Timestamp> {
        match &self.state {
            ContainerState::Running { started_at } => *started_at,
            ContainerState::Terminated(end) => end.started_at,
            ContainerState::Missing | ContainerState::Waiting { .. } => None,
        }
    }

    pub(crate) fn exited_zero(&self) -> bool {
        self.termination().is_some_and(|end| end.exit_code == 0)
    }

    pub(crate) fn summary(&self) -> ContainerSummary {
        let (state, reason) = match &self.state {
            ContainerState::Missing => (ContainerStateName::Missing, None),
            ContainerState::Waiting { reason, .. } => (ContainerStateName::Waiting, reason.clone()),
            ContainerState::Running { .. } => (ContainerStateName::Running, None),
            ContainerState::Terminated(end) => (ContainerStateName::Terminated, end.reason.clone()),
        };
        ContainerSummary {
            name: self.name.clone(),
            state,
            reason,
            exit_code: self.termination().map(|end| end.exit_code),
        }
    }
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
    Waiting {
        reason: Option<String>,
        message: Option<String>,
    },
    Running {
        started_at: Option<Timestamp>,
    },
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

impl Termination {
    /// An OOM kill can come with exit code 0, when it hit a child process.
    pub fn is_failure(&self) -> bool {
        self.exit_code != 0 || self.is_out_of_memory()
    }

    pub(crate) fn is_out_of_memory(&self) -> bool {
        self.reason.as_deref() == Some("OOMKilled")
    }

    /// Ended by SIGKILL or SIGTERM, which is how Kubernetes and Argo stop a container.
    pub fn is_stop(&self) -> bool {
        matches!(self.exit_code, 137 | 143) && !self.is_out_of_memory()
    }

    /// The kubelet lost the container or removed it, and made the exit code up.
    pub fn is_guess(&self) -> bool {
        self.reason.as_deref() == Some("ContainerStatusUnknown") || self.is_restart_of_all()
    }

    /// What the kubelet shows for every container that a `RestartAllContainers` rule has removed, however it ended.
    pub(crate) fn is_restart_of_all(&self) -> bool {
        self.reason.as_deref() == Some("RestartingAllContainers")
    }
}

/// A warning Event about a pod, or one of its conditions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodEvent {
    pub reason: String,
    pub message: String,
    pub time: Option<Timestamp>,
}

impl PodEvent {
    pub(crate) fn is_eviction(&self) -> bool {
        self.reason == "Evicted"
    }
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

//! Tells the pods and containers that do a job's work from those that only help or serve.

use crate::kinds::has_serving_role;
use crate::{Container, ContainerKind, PodRecord};

/// Helpers that are commonly added as regular containers have one of these words in their name.
const HELPER_WORDS: [&str; 16] = [
    "agent",
    "daprd",
    "envoy",
    "exporter",
    "filebeat",
    "fluent",
    "fluentbit",
    "fluentd",
    "logger",
    "metrics",
    "monitor",
    "promtail",
    "proxy",
    "shipper",
    "sidecar",
    "tensorboard",
];
/// Kinds that wait for requests, and are silent when there are none.
const SERVICES: [&str; 10] = [
    "DaemonSet",
    "Deployment",
    "InferenceService",
    "LeaderWorkerSet",
    "Notebook",
    "RayCluster",
    "RayService",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
];

impl PodRecord {
    /// Whether it has no work of its own to finish, so that neither its silence nor its exit says how the job is doing.
    pub(crate) fn only_serves(&self) -> bool {
        let own = self.own();
        own.daemon || own.runs_ray || SERVICES.contains(&own.kind()) || has_serving_role(self)
    }

    /// Whether it is a regular container that does the pod's work.
    pub(crate) fn is_working(&self, container: &Container) -> bool {
        let is_helper = |it: &Container| it.name.split('-').any(|word| HELPER_WORDS.contains(&word));
        container.kind == ContainerKind::Regular
            && match &self.own().main_container {
                Some(main) => *main == container.name || self.own().members.contains(&container.name),
                None => !is_helper(container) || self.pod.containers_of(ContainerKind::Regular).all(is_helper),
            }
    }
}

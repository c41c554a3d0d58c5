//! KubeRay's RayCluster, which ends only by being deleted.

use std::sync::Arc;

use logcollection_api::Outcome;
use serde_json::Value;

use crate::workload::{Controller, Kind, KindName, WorkloadState};
use crate::{ContainerKind, Placement, Pod, PodRecord};

const CLUSTER: &str = "ray.io/cluster";
const NODE_TYPE: &str = "ray.io/node-type";
/// From KubeRay 1.5.
const INDEX: &str = "ray.io/worker-group-replica-index";
const HEAD: &str = "head";
const WORKER: &str = "worker";

#[derive(Debug)]
pub(super) struct RayClusters;

impl Kind for RayClusters {
    fn resource(&self) -> KindName {
        KindName { group: "ray.io", version: "v1", kind: "RayCluster", plural: "rayclusters" }
    }

    fn pod_keys(&self) -> &'static [&'static str] {
        &[CLUSTER, NODE_TYPE, INDEX]
    }

    fn read(&self, _name: &str, _object: &Value) -> WorkloadState {
        WorkloadState { outcome: Outcome::Active, ended: None, unavailable: None, controller: Arc::new(Self) }
    }
}

pub(super) fn node_type(pod: &Pod) -> Option<&str> {
    pod.label(NODE_TYPE)
}

pub(super) fn is_head(pod: &Pod) -> bool {
    node_type(pod) == Some(HEAD)
}

pub(super) fn is_worker(pod: &Pod) -> bool {
    node_type(pod) == Some(WORKER)
}

pub(super) fn cluster_name(pod: &Pod) -> Option<&str> {
    pod.label(CLUSTER)
}

/// All but the attempt. Ray runs in a pod's first container, whatever its name.
pub(super) fn place_node(pod: &Pod) -> Placement {
    let role = node_type(pod);
    Placement {
        role: role.map(str::to_owned),
        index: pod.label(INDEX).and_then(|index| index.parse().ok()),
        main_container: pod.containers_of(ContainerKind::Regular).next().map(|ray| ray.name.clone()),
        runs_ray: matches!(role, Some(HEAD | WORKER)),
        ..Placement::default()
    }
}

impl Controller for RayClusters {
    fn workload_name<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        cluster_name(pod)
    }

    /// Workers come and go with the load, so only a new head is a new attempt.
    fn place(&self, pod: &Pod, stored: Option<&Placement>, known: &[&PodRecord]) -> Placement {
        let heads = known.iter().filter(|record| is_head(&record.pod) && record.pod.created <= pod.created);
        let derived = || {
            let last = heads.map(|record| record.own().attempt).max();
            last.map_or(0, |last| last.saturating_add(is_head(pod).into()))
        };
        Placement { attempt: stored.map_or_else(derived, |stored| stored.attempt), ..place_node(pod) }
    }
}

//! AppWrapper, which holds the manifests of other workloads, and retries by deleting them all and making them again.

use std::sync::Arc;
use std::time::Duration;

use logcollection_api::Outcome;
use serde_json::{Value, json};

use super::kubeflow::frameworks;
use super::{batch, jobset, leader_worker_set, other, ray_cluster, ray_job};
use crate::ending::Ending;
use crate::json::{Lenient, condition};
use crate::workload::{Controller, Kind, KindName, WorkloadState};
use crate::{ObjectKind, Placement, Pod, PodRecord, Sighting, Workload};

const NAME: &str = "workload.codeflare.dev/appwrapper";
/// Only a pod's success wakes its controller, which otherwise looks this often.
const LOOKS_EVERY: Duration = Duration::from_secs(60);
/// How long its controller goes on trying to create a component by default, while the others already run.
const CREATES_WITHIN: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct AppWrappers;

impl Kind for AppWrappers {
    fn resource(&self) -> KindName {
        KindName { group: "workload.codeflare.dev", version: "v1beta2", kind: "AppWrapper", plural: "appwrappers" }
    }

    fn pod_keys(&self) -> &'static [&'static str] {
        &[NAME]
    }

    /// What is commonly wrapped. Under any other kind, a pod's owners are looked up as they are met.
    fn intermediates(&self) -> &'static [&'static dyn Kind] {
        &[
            &batch::Jobs,
            &frameworks::PYTORCH,
            &jobset::JobSets,
            &ray_cluster::RayClusters,
            &ray_job::RayJobs,
            &leader_worker_set::LeaderWorkerSets,
            &other::STATEFUL_SETS,
            &other::PODS,
        ]
    }

    fn read(&self, _name: &str, object: &Value) -> WorkloadState {
        let status = &object["status"];
        let (outcome, end) = match status["phase"].text() {
            Some("Succeeded") => (Outcome::Succeeded, condition(object, "QuotaReserved", "False")),
            Some("Failed") => (Outcome::Failed, condition(object, "Unhealthy", "True")),
            _ => (Outcome::Active, None),
        };
        let components = Vec::from_iter(object["spec"]["components"].items().filter_map(component));
        let is_listed = |kind: &ObjectKind| self.intermediates().iter().any(|it| ObjectKind::from(*it) == *kind);
        let pods_of = |components: &Value| {
            let sets = components.items().flat_map(|component| component["podSets"].items());
            sets.map(|set| set["replicas"].count().unwrap_or(1)).fold(0, u32::saturating_add)
        };
        let expected = pods_of(&status["componentStatus"]).max(pods_of(&object["spec"]["components"]));
        let is_resuming = status["phase"] == "Resuming";
        let wrapper = Wrapper {
            expected_pods: Some(expected)
                .filter(|expected| *expected > 0 && (is_resuming || status["phase"] == "Running")),
            patience: if is_resuming { CREATES_WITHIN } else { Duration::ZERO },
            claims_health: status["phase"] == "Running" && condition(object, "Unhealthy", "False").is_some(),
            wraps_other_kind: !components.iter().all(|component| is_listed(component.kind())),
            components,
            // A reset is counted as it begins, while the pods of the failed attempt are still there.
            resets: status["resettingCount"]
                .count()
                .unwrap_or(0)
                .saturating_sub((status["phase"] == "Resetting").into()),
        };
        let ended = end.and_then(|end| end["lastTransitionTime"].time());
        WorkloadState { outcome, ended, unavailable: None, controller: Arc::new(wrapper) }
    }
}

/// The wrapped manifest, if it may have pods.
fn component(component: &Value) -> Option<Workload> {
    let manifest = &component["template"];
    let kind = ObjectKind::new(manifest["apiVersion"].text()?, manifest["kind"].text()?)?;
    // Wrappers may not be nested, and a manifest's status says nothing.
    let is_wanted = kind.may_have_pods() && kind != ObjectKind::from(&AppWrappers as &dyn Kind);
    let manifest = json!({"metadata": manifest["metadata"], "spec": manifest["spec"]});
    let has_pods = kind.known().is_some() || matches!(kind.group(), "" | "apps") || !component["podSets"].is_null();
    (is_wanted && has_pods).then(|| Workload::parse(&kind, &manifest).ok())?
}

#[derive(Debug)]
struct Wrapper {
    components: Vec<Workload>,
    wraps_other_kind: bool,
    /// Only while it starts or runs.
    expected_pods: Option<u32>,
    patience: Duration,
    /// It runs and has noticed no failure. Once it has, it waits for as long as its controller's settings say.
    claims_health: bool,
    /// Suspensions and moves off an unhealthy node are not counted.
    resets: u32,
}

impl Wrapper {
    fn component_of(&self, pod: &Pod) -> Option<&Workload> {
        let named = self.components.iter().find(|component| component.is_named_by(pod));
        // A component's name, generated or not, starts the names of its pods.
        let by_prefix = self.components.iter().filter(|component| pod.name.starts_with(&component.name));
        named.or(by_prefix.max_by_key(|component| component.name.len())).or(match self.components.as_slice() {
            [only] => Some(only),
            _ => None,
        })
    }

    /// Components are made again only once every pod is gone, so a pod with no live peer and a new owner starts anew.
    fn derive_attempt(&self, pod: &Pod, known: &[&PodRecord]) -> u32 {
        let counted = if pod.deleting { 0 } else { self.resets };
        let Some(latest) = known.iter().map(|record| record.own().attempt).max() else { return counted };
        let is_bare = pod.owners.iter().any(|owner| owner.kind == AppWrappers.resource().kind);
        let is_peer = |record: &&PodRecord| !record.had_left_by(pod) || (!is_bare && record.pod.owners == pod.owners);
        let is_next = !known.iter().filter(|record| record.own().attempt == latest).any(is_peer);
        if is_next { latest.saturating_add(1).max(counted) } else { latest }
    }
}

impl Controller for Wrapper {
    fn workload_name<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        pod.label(NAME)
    }

    /// A RayJob's submitter does not.
    fn is_named_by_every_pod(&self) -> bool {
        false
    }

    fn has_unlisted_intermediates(&self) -> bool {
        self.wraps_other_kind
    }

    fn ending<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        let is_counted = |record: &&PodRecord| record.sighting == Sighting::Present && record.pod.label(NAME).is_some();
        let current = Vec::from_iter(pods.iter().copied().filter(is_counted));
        let failed = current.iter().copied().filter(|record| self.claims_health && record.stays_failed());
        if let Some(first) = failed.min_by_key(|record| record.finished_seen) {
            let ending = Ending::by_pods("a pod has failed and it is not marked as unhealthy", [first])?;
            return Some(Ending { patience: LOOKS_EVERY, ..ending });
        }
        let is_done = current.len() >= self.expected_pods? as usize && current.iter().all(|it| it.stays_succeeded());
        let ending = Ending::by_pods("every pod that it expects has succeeded", current).filter(|_| is_done)?;
        Some(Ending { patience: self.patience, ..ending })
    }

    /// It reads the failure of these two kinds only, and then resets or fails with no grace period.
    fn ending_by_part(&self, part: &Workload) -> Option<Ending<'static>> {
        let is_read = part.kind().is("batch", "Job") || part.kind().name() == "PyTorchJob";
        let ending =
            Ending::stated("a job that it wraps has failed and it has neither failed nor been reset", part.ended);
        (self.expected_pods.is_some() && is_read && part.outcome == Outcome::Failed)
            .then_some(Ending { patience: LOOKS_EVERY, ..ending })
    }

    fn place(&self, pod: &Pod, stored: Option<&Placement>, known: &[&PodRecord]) -> Placement {
        let component = self.component_of(pod);
        let within = component.map(|component| component.place(pod, &[])).unwrap_or_default();
        let name = component.filter(|_| self.components.len() > 1).map(|component| component.name.clone());
        Placement {
            role: within.role.clone().or(name),
            attempt: stored.map_or_else(|| self.derive_attempt(pod, known), |stored| stored.attempt),
            ..within
        }
    }
}

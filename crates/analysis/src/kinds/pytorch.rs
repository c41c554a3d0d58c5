//! Kubeflow's PyTorchJob.

use std::collections::BTreeMap;
use std::sync::Arc;

use logcollection_api::Outcome;
use serde_json::Value;

use super::replicas::{self, MAX_UNSEEN_PODS};
use super::{Controller, Kind, KindName, Reading};
use crate::json::{Lenient, true_condition};
use crate::judge::Hearing;
use crate::{Placement, Pod, PodPhase, PodRecord, UnseenPod, Workload};

/// Each label, and its form up to Training Operator 1.3.
const JOB_NAME: [&str; 2] = ["training.kubeflow.org/job-name", "job-name"];
const ROLE: [&str; 2] = ["training.kubeflow.org/replica-type", "replica-type"];
const INDEX: [&str; 2] = ["training.kubeflow.org/replica-index", "replica-index"];
const MAIN_CONTAINER: &str = "pytorch";
const MASTER: &str = "master";
const FIRST_RETRYABLE_EXIT_CODE: i32 = 128;

#[derive(Debug)]
pub(super) struct PyTorchJobs;

impl Kind for PyTorchJobs {
    fn resource(&self) -> KindName {
        KindName { group: "kubeflow.org", version: "v1", kind: "PyTorchJob", plural: "pytorchjobs" }
    }

    fn pod_keys(&self) -> &'static [&'static str] {
        [JOB_NAME, ROLE, INDEX].as_flattened()
    }

    fn read(&self, _name: &str, object: &Value) -> Reading {
        let (spec, status) = (&object["spec"], &object["status"]);
        let (outcome, end) = match (true_condition(object, "Succeeded"), true_condition(object, "Failed")) {
            (_, Some(failed)) => (Outcome::Failed, Some(failed)),
            (Some(succeeded), None) => (Outcome::Succeeded, Some(succeeded)),
            (None, None) => (Outcome::Active, None),
        };
        let halted =
            end.is_some() || spec["runPolicy"]["suspend"] == true || true_condition(object, "Suspended").is_some();
        let roles = spec["pytorchReplicaSpecs"].entries().map(|(name, role)| {
            let role = Role {
                replicas: role["replicas"].count().unwrap_or(1),
                retry: match role["restartPolicy"].text() {
                    Some("Never") => Retry::Never,
                    Some("ExitCode") => Retry::ByExitCode,
                    _ => Retry::Always,
                },
                counts_failure: status["replicaStatuses"][name]["failed"].count().is_some_and(|failed| failed > 0),
            };
            (name.to_lowercase(), role)
        });
        let job = PyTorchJob {
            active_as: ["Restarting", "Running"]
                .into_iter()
                .find(|name| !halted && true_condition(object, name).is_some()),
            elastic: !spec["elasticPolicy"].is_null(),
            roles: roles.collect(),
        };
        let ended = status["completionTime"].time().or(end.and_then(|end| end["lastTransitionTime"].time()));
        Reading { outcome, ended, unavailable: None, controller: Arc::new(job) }
    }
}

#[derive(Debug)]
struct PyTorchJob {
    active_as: Option<&'static str>,
    elastic: bool,
    /// By name in lower case, as on the pods.
    roles: BTreeMap<String, Role>,
}

#[derive(Debug)]
struct Role {
    replicas: u32,
    retry: Retry,
    counts_failure: bool,
}

/// When the controller replaces a failed pod.
#[derive(Debug)]
enum Retry {
    Never,
    ByExitCode,
    Always,
}

fn label<'a>(pod: &'a Pod, forms: [&str; 2]) -> Option<&'a str> {
    forms.into_iter().find_map(|key| pod.label(key))
}

impl PyTorchJob {
    fn is_retryable(&self, record: &PodRecord) -> bool {
        match record.placement.role.as_ref().and_then(|role| self.roles.get(role)).map(|role| &role.retry) {
            Some(Retry::Never) => false,
            Some(Retry::ByExitCode) => {
                let end = record.pod.container(MAIN_CONTAINER).and_then(|main| main.termination());
                end.is_none_or(|end| end.exit_code >= FIRST_RETRYABLE_EXIT_CODE)
            }
            Some(Retry::Always) | None => true,
        }
    }

    /// The places whose pods must succeed for the job to: the master's, or without one, every worker's.
    fn deciding_slots(&self) -> impl Iterator<Item = (&str, u32)> {
        let has_master = self.roles.contains_key(MASTER);
        let roles = self.roles.iter().filter(move |(name, _)| if has_master { *name == MASTER } else { !self.elastic });
        roles.flat_map(|(name, role)| (0..role.replicas).map(move |index| (name.as_str(), index))).take(MAX_UNSEEN_PODS)
    }
}

impl Controller for PyTorchJob {
    fn workload_name<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        label(pod, JOB_NAME)
    }

    fn place(&self, pod: &Pod, stored: Option<&Placement>, known: &[&PodRecord]) -> Placement {
        let role = label(pod, ROLE).map(str::to_lowercase);
        let index = label(pod, INDEX).and_then(|index| index.parse().ok());
        let attempt =
            stored.map_or_else(|| replicas::next_attempt((role.as_deref(), index), known), |stored| stored.attempt);
        let main_container = pod.container(MAIN_CONTAINER).map(|main| main.name.clone());
        Placement { role, index, attempt, main_container, ..Placement::default() }
    }

    fn unseen_pods(&self, workload: &Workload, known: &[&PodRecord]) -> Vec<UnseenPod> {
        let unseen = |role: &str, index: Option<u32>, attempt| UnseenPod {
            key: format!("{role}/{}/{attempt}", index.map_or("any".to_owned(), |index| index.to_string())),
            name: index.map(|index| format!("{}-{role}-{index}", workload.name)),
            placement: Placement { role: Some(role.to_owned()), index, attempt, ..Placement::default() },
        };
        let latest = replicas::latest_by_slot(known);
        if workload.outcome == Outcome::Succeeded && (self.roles.contains_key(MASTER) || !self.elastic) {
            let deciders =
                self.deciding_slots().filter_map(|(role, index)| match latest.get(&(Some(role), Some(index))) {
                    None => Some(unseen(role, Some(index), 0)),
                    Some(last) => {
                        let replaced =
                            last.pod.phase == PodPhase::Failed && last.is_leaving() && self.is_retryable(last);
                        replaced.then(|| unseen(role, Some(index), last.placement.attempt.saturating_add(1)))
                    }
                });
            return deciders.collect();
        }
        // The counts do not say which pod they mean, and after success they include pods that never ran.
        let ran = self.roles.iter().filter(|(_, role)| role.counts_failure || workload.outcome == Outcome::Succeeded);
        let unknown = ran.filter(|(name, _)| !latest.keys().any(|(role, _)| *role == Some(name.as_str())));
        unknown.map(|(name, role)| unseen(name, (role.replicas == 1).then_some(0), 0)).collect()
    }

    fn review(&self, workload: &Workload, pods: &[&PodRecord], hearing: &mut Hearing) {
        let latest = replicas::latest_by_slot(pods);
        if let Some(state) = self.active_as {
            let current: Vec<_> = latest.values().copied().collect();

            if !current.iter().any(|record| self.is_retryable(record)) {
                replicas::review_active(workload, state, &current, hearing);
            }
        }
        if workload.outcome == Outcome::Succeeded {
            for decider in self.deciding_slots().filter_map(|(role, index)| latest.get(&(Some(role), Some(index)))) {
                replicas::review_decider(workload, decider, self.is_retryable(decider), hearing);
            }
        }
    }
}

//! Kubeflow's jobs that are made of roles with numbered replicas: PyTorchJob and its siblings.

mod ending;
pub(super) mod frameworks;

use std::collections::BTreeMap;

use jiff::Timestamp;
use logcollection_api::Outcome;
use serde_json::Value;

use super::batch::DEFAULT_BACKOFF_LIMIT;
use super::replicas::{self, MAX_UNSEEN_PODS};
use crate::claim::FindingCollector;
use crate::ending::{Ending, completion_time};
use crate::json::{Lenient, true_condition};
use crate::workload::{Controller, Kind, KindName, WorkloadState};
use crate::{Placement, Pod, PodPhase, PodRecord, UnseenPod, Workload};

/// Each label, and its form up to Training Operator 1.3.
const JOB_NAME: [&str; 2] = ["training.kubeflow.org/job-name", "job-name"];
const ROLE: [&str; 2] = ["training.kubeflow.org/replica-type", "replica-type"];
const INDEX: [&str; 2] = ["training.kubeflow.org/replica-index", "replica-index"];
/// Where the MPI Operator puts the role.
const JOB_ROLE: [&str; 2] = ["training.kubeflow.org/job-role", "job-role"];
const WORKER: &str = "worker";
const LAUNCHER: &str = "launcher";
const FIRST_RETRYABLE_EXIT_CODE: i32 = 128;

#[derive(Debug)]
pub(super) struct Framework {
    resource: KindName,
    /// The field of the spec that lists the roles.
    replica_specs: &'static str,
    main_container: &'static str,
    default_retry: Retry,
    /// Where a job has one of these roles, that alone decides its success.
    leaders: &'static [&'static str],
    without_leader: fn(&Value) -> Deciders,
    /// The role whose pods wait for the others' calls, and run on after the job unless `cleanPodPolicy` removes them.
    server: Option<&'static str>,
    intermediates: &'static [&'static dyn Kind],
}

/// Whose pods must succeed for the job to.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Deciders {
    Leader(&'static str),
    EveryWorker,
    FirstWorker,
    Unknown,
}

impl Kind for Framework {
    fn resource(&self) -> KindName {
        self.resource
    }

    fn pod_keys(&self) -> &'static [&'static str] {
        [JOB_NAME, ROLE, INDEX, JOB_ROLE].as_flattened()
    }

    fn intermediates(&self) -> &'static [&'static dyn Kind] {
        self.intermediates
    }

    fn read(&self, _name: &str, object: &Value) -> WorkloadState {
        let (spec, status) = (&object["spec"], &object["status"]);
        let holds = |condition: &&str| true_condition(object, condition).is_some();
        let halted = spec["runPolicy"]["suspend"] == true || ["Succeeded", "Failed", "Suspended"].iter().any(holds);
        let roles = spec[self.replica_specs].entries().map(|(name, role)| {
            let role = Role {
                replicas: role["replicas"].count().unwrap_or(1),
                retry: match role["restartPolicy"].text() {
                    // A Job retries its pods whatever their policy.
                    _ if !self.intermediates.is_empty() => Retry::Always,
                    Some("Never") => Retry::Never,
                    Some("ExitCode") => Retry::ByExitCode,
                    Some(_) => Retry::Always,
                    None => self.default_retry,
                },
                failed: status["replicaStatuses"][name]["failed"].count().unwrap_or(0),
                succeeded: status["replicaStatuses"][name]["succeeded"].count().unwrap_or(0),
            };
            (name.to_lowercase(), role)
        });
        let roles: BTreeMap<_, _> = roles.collect();
        let leaders: Vec<_> = self.leaders.iter().filter(|leader| roles.contains_key(**leader)).collect();
        let job = Job {
            active_as: ["Restarting", "Running"].into_iter().find(|state| !halted && holds(state)),
            deciders: match leaders.as_slice() {
                [] => (self.without_leader)(spec),
                [leader] => Deciders::Leader(leader),
                _ => Deciders::Unknown,
            },
            halted,
            completed: completion_time(object),
            is_elastic: !spec["elasticPolicy"].is_null(),
            spares_workers: self.server == Some(WORKER) || spec["enableDynamicWorker"] == true,
            launcher_retries: (!self.intermediates.is_empty())
                .then(|| spec["runPolicy"]["backoffLimit"].count().unwrap_or(DEFAULT_BACKOFF_LIMIT)),
            main_container: self.main_container,
            server: self.server,
            roles,
        };
        WorkloadState::by_conditions(object, "Succeeded", job)
    }
}

#[derive(Debug)]
struct Job {
    active_as: Option<&'static str>,
    halted: bool,
    completed: Option<Timestamp>,
    is_elastic: bool,
    /// A worker's failure does not end it.
    spares_workers: bool,
    /// Only where a Job runs the launcher.
    launcher_retries: Option<u32>,
    deciders: Deciders,
    main_container: &'static str,
    server: Option<&'static str>,
    /// By name in lower case, as on the pods.
    roles: BTreeMap<String, Role>,
}

#[derive(Debug)]
struct Role {
    replicas: u32,
    retry: Retry,
    /// As its status counts them.
    failed: u32,
    succeeded: u32,
}

/// When the controller replaces a failed pod.
#[derive(Clone, Copy, Debug)]
enum Retry {
    Never,
    ByExitCode,
    Always,
}

fn label<'a>(pod: &'a Pod, forms: [&str; 2]) -> Option<&'a str> {
    forms.into_iter().find_map(|key| pod.label(key))
}

/// A parameter server, or a worker that only waits for an MPI launcher. It does not end with its job.
pub(crate) fn is_server(record: &PodRecord) -> bool {
    let (own, pod) = (record.own(), &record.pod);
    if matches!(own.kind(), "" | "AppWrapper") {
        // Only the labels tell what kind of job it is part of.
        return label(pod, ROLE) == Some("ps") || label(pod, JOB_ROLE) == Some(WORKER);
    }
    let is_its_server = |it: &Framework| it.resource.kind == own.kind() && it.server == own.role.as_deref();
    [frameworks::TENSORFLOW, frameworks::MPI].iter().any(is_its_server)
}

impl Job {
    fn is_retryable(&self, record: &PodRecord) -> bool {
        match record.own().role.as_ref().and_then(|role| self.roles.get(role)).map(|role| &role.retry) {
            Some(Retry::Never) => false,
            Some(Retry::ByExitCode) => {
                let end = record.pod.container(self.main_container).and_then(|main| main.termination());
                end.is_none_or(|end| end.exit_code >= FIRST_RETRYABLE_EXIT_CODE)
            }
            Some(Retry::Always) | None => true,
        }
    }

    /// The places whose pods must succeed for the job to.
    fn deciding_slots(&self) -> impl Iterator<Item = (&str, u32)> {
        let (name, at_most) = match self.deciders {
            Deciders::Leader(leader) => (leader, MAX_UNSEEN_PODS),
            Deciders::EveryWorker => (WORKER, MAX_UNSEEN_PODS),
            Deciders::FirstWorker => (WORKER, 1),
            Deciders::Unknown => (WORKER, 0),
        };
        (0..self.roles.get(name).map_or(0, |role| role.replicas)).take(at_most).map(move |index| (name, index))
    }
}

/// There is one launcher, which has no index in its name or labels.
fn pod_name(job: &str, role: &str, index: u32) -> String {
    if role == LAUNCHER { format!("{job}-{role}") } else { format!("{job}-{role}-{index}") }
}

impl Controller for Job {
    fn workload_name<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        label(pod, JOB_NAME)
    }

    fn place(&self, pod: &Pod, stored: Option<&Placement>, known: &[&PodRecord]) -> Placement {
        let role = label(pod, ROLE).or(label(pod, JOB_ROLE)).map(str::to_lowercase);
        let index = label(pod, INDEX).and_then(|index| index.parse().ok());
        let index = index.or((role.as_deref() == Some(LAUNCHER)).then_some(0));
        let attempt =
            stored.map_or_else(|| replicas::next_attempt((role.as_deref(), index), known), |stored| stored.attempt);
        let main_container = pod.container(self.main_container).map(|main| main.name.clone());
        Placement { role, index, attempt, main_container, ..Placement::default() }
    }

    fn unseen_pods(&self, workload: &Workload, known: &[&PodRecord]) -> Vec<UnseenPod> {
        let unseen = |role: &str, index: Option<u32>, attempt| UnseenPod {
            key: format!("{role}/{}/{attempt}", index.map_or("any".to_owned(), |index| index.to_string())),
            name: index.map(|index| pod_name(&workload.name, role, index)),
            placement: Placement { role: Some(role.to_owned()), index, attempt, ..Placement::default() },
        };
        let latest = replicas::latest_by_slot(known);
        if workload.outcome == Outcome::Succeeded && self.deciders != Deciders::Unknown {
            let deciders =
                self.deciding_slots().filter_map(|(role, index)| match latest.get(&(Some(role), Some(index))) {
                    None => Some(unseen(role, Some(index), 0)),
                    Some(last) => {
                        let replaced =
                            last.pod.phase == PodPhase::Failed && last.is_leaving() && self.is_retryable(last);
                        replaced.then(|| unseen(role, Some(index), last.own().attempt.saturating_add(1)))
                    }
                });
            return deciders.collect();
        }
        // The counts do not say which pod they mean, and after success they include pods that never ran.
        let succeeded = |name: &str, role: &Role| {
            workload.outcome == Outcome::Succeeded && role.replicas > 0 && (name == LAUNCHER || self.roles.len() == 1)
        };
        let ran = self.roles.iter().filter(|(name, role)| role.failed > 0 || succeeded(name, role));
        let unknown = ran.filter(|(name, _)| !latest.keys().any(|(role, _)| *role == Some(name.as_str())));
        unknown.map(|(name, role)| unseen(name, (role.replicas == 1).then_some(0), 0)).collect()
    }

    fn ending<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        ending::of(self, pods)
    }

    fn ending_by_part(&self, part: &Workload) -> Option<Ending<'static>> {
        let is_launcher = self.launcher_retries.is_some() && part.kind().name() == "Job";
        (is_launcher && !self.halted).then(|| Ending::stated("the Job of its launcher has ended", part.ended))
    }

    fn review(&self, workload: &Workload, pods: &[&PodRecord], collector: &mut FindingCollector) {
        let latest = replicas::latest_by_slot(pods);
        if let Some(state) = self.active_as {
            let current: Vec<_> = latest.values().copied().collect();
            if !current.iter().any(|record| self.is_retryable(record)) {
                replicas::review_active(workload, state, &current, collector);
            }
        }
        if workload.outcome == Outcome::Succeeded {
            for decider in self.deciding_slots().filter_map(|(role, index)| latest.get(&(Some(role), Some(index)))) {
                replicas::review_decider(workload, decider, self.is_retryable(decider), collector);
            }
        }
    }
}

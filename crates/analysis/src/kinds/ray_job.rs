//! KubeRay's RayJob. Each try gets a new RayCluster and a new Job that submits the work.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use logcollection_api::{Outcome, Severity};
use serde_json::Value;

use super::ray_cluster::{self, RayClusters};
use super::{batch, replicas};
use crate::ending::Ending;
use crate::json::Lenient;
use crate::pod::bounded;
use crate::workload::{Controller, Kind, KindName, WorkloadState};
use crate::{Container, Owner, Placement, Pod, PodRecord, UnseenPod, Workload};

/// On the submitter only.
const JOB_NAME: &str = "ray.io/originated-from-cr-name";
const SUBMITTER: &str = "submitter";
const SUBMITTER_CONTAINER: &str = "ray-job-submitter";
/// How long KubeRay waits by default for the submitter of work that has ended.
const SUBMITTER_GRACE: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub(super) struct RayJobs;

impl Kind for RayJobs {
    fn resource(&self) -> KindName {
        KindName { group: "ray.io", version: "v1", kind: "RayJob", plural: "rayjobs" }
    }

    fn pod_keys(&self) -> &'static [&'static str] {
        &[JOB_NAME]
    }

    fn intermediates(&self) -> &'static [&'static dyn Kind] {
        &[&RayClusters, &batch::Jobs]
    }

    fn read(&self, _name: &str, object: &Value) -> WorkloadState {
        let status = &object["status"];
        let outcome = match (status["jobDeploymentStatus"].text(), status["jobStatus"].text()) {
            // Older releases say `Complete` however the work went.
            (Some("Failed" | "ValidationFailed"), _) | (Some("Complete"), Some("FAILED" | "STOPPED")) => {
                Outcome::Failed
            }
            (Some("Complete"), _) => Outcome::Succeeded,
            _ => Outcome::Active,
        };
        let failed = status["failed"].count().unwrap_or(0);
        let submitters = &object["spec"]["submitterPodTemplate"]["spec"]["containers"];
        let has_no_submitter = matches!(object["spec"]["submissionMode"].text(), Some("HTTPMode" | "InteractiveMode"));
        let job = RayJob {
            unprinted: status["jobId"]
                .text()
                .filter(|_| has_no_submitter && status["jobStatus"] == "RUNNING")
                .map(bounded),
            is_running: status["jobDeploymentStatus"] == "Running",
            is_starting_over: matches!(
                status["jobDeploymentStatus"].text(),
                Some("Retrying" | "Suspending" | "Suspended")
            ),
            started: status["startTime"].time(),
            work_has_ended: matches!(status["jobStatus"].text(), Some("SUCCEEDED" | "FAILED" | "STOPPED")),
            work_ended: status["rayJobInfo"]["endTime"].time().or(status["endTime"].time()),
            submitter_waits: submitters.items().all(|it| it["command"].is_null() && it["args"].is_null()),
            cluster: status["rayClusterName"].text().map(str::to_owned),
            // A try is counted as it fails, while the status still names its cluster.
            attempt: match status["jobDeploymentStatus"].text() {
                Some("Retrying") => failed.saturating_sub(1),
                _ => failed.saturating_sub((outcome == Outcome::Failed).into()),
            },
            borrows_cluster: object["spec"]["clusterSelector"].entries().next().is_some(),
        };
        WorkloadState { outcome, ended: status["endTime"].time(), unavailable: None, controller: Arc::new(job) }
    }
}

#[derive(Debug)]
struct RayJob {
    /// The ID of its Ray job, while that runs with no submitter to print its output.
    unprinted: Option<String>,
    is_running: bool,
    /// Its status and its pods may still be those of a try that it has given up.
    is_starting_over: bool,
    started: Option<Timestamp>,
    work_has_ended: bool,
    work_ended: Option<Timestamp>,
    /// A submitter with a command of its own may leave as soon as the work is handed over.
    submitter_waits: bool,
    /// The cluster of the try that `attempt` numbers.
    cluster: Option<String>,
    attempt: u32,
    borrows_cluster: bool,
}

/// The pod's RayCluster or Job.
fn maker(pod: &Pod) -> Option<&Owner> {
    pod.owners.iter().find(|owner| matches!(owner.kind.as_str(), "RayCluster" | "Job"))
}

fn is_submitter(pod: &Pod) -> bool {
    maker(pod).is_some_and(|owner| owner.kind == "Job") && ray_cluster::node_type(pod).is_none()
}

/// In `SidecarMode` the submitter runs in the head's pod, and prints the job's output until the job ends.
pub(crate) fn is_ray_submitter(record: &PodRecord, container: &Container) -> bool {
    record.own().runs_ray && container.name == SUBMITTER_CONTAINER
}

impl PodRecord {
    /// The name of the file to which this container's Ray writes a job's output that no submitter prints.
    pub fn ray_driver_log(&self, container: &Container) -> Option<String> {
        let job =
            self.own().ray_job.as_ref().filter(|_| self.own().main_container.as_ref() == Some(&container.name))?;
        Some(format!("job-driver-{job}.log"))
    }
}

impl RayJob {
    fn derive_attempt(&self, pod: &Pod, known: &[&PodRecord]) -> u32 {
        // The pod that cleans up Redis has a Job of its own, but names its cluster.
        let cluster = ray_cluster::cluster_name(pod);
        let is_sibling = |other: &Pod| {
            maker(other) == maker(pod) || (cluster.is_some() && ray_cluster::cluster_name(other) == cluster)
        };
        if let Some(sibling) = known.iter().find(|record| is_sibling(&record.pod)) {
            return sibling.own().attempt;
        }
        // A try's submitter starts after its cluster, but may be seen before it.
        let has_cluster =
            |attempt| known.iter().any(|other| other.own().attempt == attempt && !is_submitter(&other.pod));
        let by_order = known.iter().filter(|record| record.pod.created <= pod.created).map(|record| {
            let same_try =
                if is_submitter(pod) { !is_submitter(&record.pod) } else { !has_cluster(record.own().attempt) };
            record.own().attempt.saturating_add((!same_try).into())
        });
        let is_current = match cluster {
            // Only the last try's submitter outlives its cluster.
            None => known.is_empty() && !pod.deleting,
            Some(_) => cluster == self.cluster.as_deref(),
        };
        by_order.chain(is_current.then_some(self.attempt)).max().unwrap_or(0)
    }

    /// The pod in which this try's submitter has ended for good, and whether it succeeded.
    fn ended_submitter<'a>(&self, pods: &[&'a PodRecord]) -> Option<(&'a PodRecord, bool)> {
        let current = || pods.iter().copied().filter(|record| record.pod.created >= self.started);
        // One that has a Job is retried by that, so only the Job tells of its failure.
        let of_job = current().filter(|record| is_submitter(&record.pod)).max_by_key(|record| record.age_order());
        let of_job = of_job.filter(|record| self.submitter_waits && record.stays_succeeded());
        // One in the head may end before the workers are ready, and KubeRay looks at it only then.
        let in_head = current().filter(|record| self.is_running && !record.is_leaving()).find_map(|record| {
            let sidecar = record.pod.containers.iter().find(|container| is_ray_submitter(record, container))?;
            Some((record, sidecar.termination()?.exit_code == 0))
        });
        in_head.or(of_job.map(|record| (record, true)))
    }
}

impl Controller for RayJob {
    fn workload_name<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        pod.label(JOB_NAME)
    }

    /// The pods of its cluster do not.
    fn is_named_by_every_pod(&self) -> bool {
        false
    }

    fn place(&self, pod: &Pod, stored: Option<&Placement>, known: &[&PodRecord]) -> Placement {
        let attempt = stored.map_or_else(|| self.derive_attempt(pod, known), |stored| stored.attempt);
        let ray_job = match ray_cluster::is_head(pod) && ray_cluster::cluster_name(pod) == self.cluster.as_deref() {
            true => self.unprinted.clone(),
            false => None,
        };
        let node = Placement { attempt, ray_job, ..ray_cluster::place_node(pod) };
        if is_submitter(pod) { Placement { role: Some(SUBMITTER.to_owned()), ..node } } else { node }
    }

    fn ending<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        if self.is_starting_over {
            return None;
        }
        let submitter = self.ended_submitter(pods);
        if self.work_has_ended {
            let fact = "its status says that the Ray job has ended";
            let ending = Ending::by_pods(fact, submitter.map(|(pod, _)| pod)).unwrap_or(Ending::stated(fact, None));
            return Some(Ending { time: ending.time.max(self.work_ended), patience: SUBMITTER_GRACE, ..ending });
        }
        // A submitter also exits 0 when it loses the log that it follows, so the work may go on.
        let (pod, fact, severity) = match submitter? {
            (pod, true) => (pod, "its submitter has succeeded", Severity::Warning),
            (pod, false) => (pod, "its submitter has failed", Severity::Error),
        };
        Some(Ending { severity, ..Ending::by_pods(fact, [pod])? })
    }

    fn ending_by_part(&self, part: &Workload) -> Option<Ending<'static>> {
        let is_submitter = part.kind().is("batch", "Job") && part.created >= self.started;
        (!self.is_starting_over && is_submitter && part.outcome == Outcome::Failed)
            .then(|| Ending::stated("the Job of its submitter has failed", part.ended))
    }

    fn unseen_pods(&self, workload: &Workload, known: &[&PodRecord]) -> Vec<UnseenPod> {
        // The last try may have failed for want of a pod, but one that was retried had run.
        let ran = self.attempt.saturating_add((workload.outcome == Outcome::Succeeded).into());
        replicas::unseen_attempts(if self.borrows_cluster { 0 } else { ran }, known)
    }
}

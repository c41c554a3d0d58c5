//! JobSet, which restarts by deleting its Jobs and making new ones.

mod ending;

use std::collections::{BTreeMap, BTreeSet};

use logcollection_api::Outcome;
use serde_json::Value;

pub(super) use self::ending::Plan;
use super::suspension::Suspension;
use super::{batch, replicas};
use crate::ending::Ending;
use crate::json::Lenient;
use crate::workload::{Controller, Kind, KindName, WorkloadState};
use crate::{Placement, Pod, PodRecord, UnseenPod, Workload};

const NAME: &str = "jobset.sigs.k8s.io/jobset-name";
const ROLE: &str = "jobset.sigs.k8s.io/replicatedjob-name";
const JOB_INDEX: &str = "jobset.sigs.k8s.io/job-index";
const RESTART: &str = "jobset.sigs.k8s.io/restart-attempt";
/// From JobSet 0.12, where one Job can be restarted alone.
const JOB_RESTART: &str = "jobset.sigs.k8s.io/job-restart-attempt";

#[derive(Debug)]
pub(super) struct JobSets;

impl Kind for JobSets {
    fn resource(&self) -> KindName {
        KindName { group: "jobset.x-k8s.io", version: "v1alpha2", kind: "JobSet", plural: "jobsets" }
    }

    fn pod_keys(&self) -> &'static [&'static str] {
        &[NAME, ROLE, JOB_INDEX, RESTART, JOB_RESTART]
    }

    fn intermediates(&self) -> &'static [&'static dyn Kind] {
        &[&batch::Jobs]
    }

    fn read(&self, _name: &str, object: &Value) -> WorkloadState {
        let spec = &object["spec"];
        let widths = spec["replicatedJobs"].items().filter_map(|role| {
            let job = &role["template"]["spec"];
            Some((role["name"].text()?.to_owned(), job["completions"].count().or(job["parallelism"].count())?))
        });
        let keeps_pods = spec["failurePolicy"]["restartStrategy"] == "InPlaceRestart";
        let restarts = Some(object["status"]["restarts"].count().filter(|_| !keeps_pods).unwrap_or(0));
        WorkloadState::by_conditions(
            object,
            "Completed",
            JobSet { widths: widths.collect(), restarts, ..JobSet::of(object, Plan::of_job_set(object)) },
        )
    }
}

#[derive(Debug)]
pub(super) struct JobSet {
    /// How many indexes each Job of a role has, if not one.
    widths: BTreeMap<String, u32>,
    /// A TrainJob does not count them, so there only the pods' labels tell.
    restarts: Option<u32>,
    suspension: Option<Suspension>,
    plan: Plan,
}

fn restarts(pod: &Pod) -> u32 {
    pod.number(RESTART).unwrap_or(0).saturating_add(pod.number(JOB_RESTART).unwrap_or(0))
}

impl JobSet {
    /// What a JobSet and a TrainJob say alike.
    pub fn of(object: &Value, plan: Plan) -> Self {
        Self { widths: BTreeMap::new(), restarts: None, suspension: Suspension::of(object), plan }
    }

    /// How often the JobSet had been resumed when it made the pod, its first admission aside.
    fn resumptions(&self, pod: &Pod, stored: Option<&Placement>, known: &[&PodRecord]) -> u32 {
        let of = |record: &PodRecord| record.own().attempt.saturating_sub(restarts(&record.pod));
        let stored = stored.map(|stored| stored.attempt.saturating_sub(restarts(pod)));
        let so_far = stored.or_else(|| known.iter().map(|record| of(record)).max()).unwrap_or(0);
        let suspension = self.suspension.filter(|suspension| stored.is_none() || suspension.is_before(pod));
        let Some(suspension) = suspension.filter(|_| known.iter().any(|record| record.is_leaving())) else {
            return so_far;
        };
        // A restart deletes the pods too, and is counted already.
        let attempt = so_far.saturating_add(restarts(pod));
        let is_peer = |record: &&PodRecord| record.own().attempt == attempt && record.pod.uid != pod.uid;
        let peers = Vec::from_iter(known.iter().copied().filter(is_peer).filter(|record| of(record) == so_far));
        so_far.saturating_add(suspension.parts(&peers, pod).into())
    }
}

impl Controller for JobSet {
    fn workload_name<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        pod.label(NAME)
    }

    fn place(&self, pod: &Pod, stored: Option<&Placement>, known: &[&PodRecord]) -> Placement {
        let role = pod.label(ROLE);
        let width = role.and_then(|role| self.widths.get(role)).map_or(1, |width| *width);
        let in_job = pod.number(batch::INDEX).unwrap_or(0);
        Placement {
            role: role.map(str::to_owned),
            index: pod.number(JOB_INDEX).map(|job| job.saturating_mul(width).saturating_add(in_job)),
            attempt: restarts(pod).saturating_add(self.resumptions(pod, stored, known)),
            // A TrainJob names each main container after its role.
            main_container: role.and_then(|role| pod.container(role)).map(|main| main.name.clone()),
            ..Placement::default()
        }
    }

    fn ending<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        let latest =
            pods.iter().filter_map(|record| record.pod.number(RESTART)).chain(self.restarts).max().unwrap_or(0);
        let current =
            pods.iter().copied().filter(|it| !it.is_leaving() && it.pod.number(RESTART).unwrap_or(0) == latest);
        self.plan.ending(&Vec::from_iter(current))
    }

    /// A TrainJob copies the end of its JobSet.
    fn ending_by_part(&self, part: &Workload) -> Option<Ending<'static>> {
        (part.kind().name() == JobSets.resource().kind).then(|| Ending::stated("its JobSet has ended", part.ended))
    }

    fn unseen_pods(&self, workload: &Workload, known: &[&PodRecord]) -> Vec<UnseenPod> {
        if known.iter().any(|record| record.pod.number(JOB_RESTART).is_some_and(|restarts| restarts > 0)) {
            return Vec::new();
        }
        let seen = BTreeSet::from_iter(known.iter().map(|record| restarts(&record.pod)));
        let restarts = self.restarts.or(seen.last().copied()).unwrap_or(0);
        // Pods that outlast restarts keep the number that they were made with, so any pod will do.
        let succeeded = workload.outcome == Outcome::Succeeded && (restarts > 0 || seen.is_empty());
        replicas::attempts_other_than(&seen, restarts.saturating_add(succeeded.into()))
    }
}

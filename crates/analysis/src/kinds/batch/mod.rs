//! Kubernetes' own Job.

mod failure_policy;
mod indexes;
mod limits;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use logcollection_api::Outcome;
use serde_json::Value;

pub(super) use self::limits::Limits;
use super::replicas::{self, MAX_UNSEEN_PODS};
use crate::claim::FindingCollector;
use crate::ending::{Ending, completion_time};
use crate::json::{Lenient, true_condition};
use crate::workload::{Controller, Kind, KindName, WorkloadState};
use crate::{Placement, Pod, PodPhase, PodRecord, Sighting, UnseenPod, Workload};

const JOB_NAME: &str = "batch.kubernetes.io/job-name";
const LEGACY_JOB_NAME: &str = "job-name";
pub(super) const INDEX: &str = "batch.kubernetes.io/job-completion-index";
const FAILURE_COUNT: &str = "batch.kubernetes.io/job-index-failure-count";
const IGNORED_FAILURE_COUNT: &str = "batch.kubernetes.io/job-index-ignored-failure-count";
pub(super) const DEFAULT_BACKOFF_LIMIT: u32 = 6;

#[derive(Debug)]
pub(super) struct Jobs;

impl Kind for Jobs {
    fn resource(&self) -> KindName {
        KindName { group: "batch", version: "v1", kind: "Job", plural: "jobs" }
    }

    fn pod_keys(&self) -> &'static [&'static str] {
        &[JOB_NAME, LEGACY_JOB_NAME, INDEX, FAILURE_COUNT, IGNORED_FAILURE_COUNT]
    }

    fn read(&self, _name: &str, object: &Value) -> WorkloadState {
        let (spec, status) = (&object["spec"], &object["status"]);
        let inactive = ["Complete", "Failed", "Suspended", "FailureTarget", "SuccessCriteriaMet"];
        let verdict = ["FailureTarget", "SuccessCriteriaMet"].iter().find_map(|name| true_condition(object, name));
        let job = Job {
            suspended: true_condition(object, "Suspended").is_some(),
            decided: verdict.map(|verdict| verdict["lastTransitionTime"].time()),
            completed: completion_time(object),
            completions: spec["completions"].count(),
            counts_live_pods: ["active", "terminating"].iter().any(|field| status[field].count() > Some(0)),
            active: spec["suspend"] != true && inactive.iter().all(|name| true_condition(object, name).is_none()),
            width: spec["parallelism"].count().unwrap_or(1).min(spec["completions"].count().unwrap_or(u32::MAX)),
            limits: Limits::of(object),
            succeeded: status["succeeded"].count().unwrap_or(0) as usize,
            failed: status["failed"].count().unwrap_or(0) as usize,
        };
        WorkloadState::by_conditions(object, "Complete", job)
    }
}

#[derive(Debug)]
struct Job {
    active: bool,
    suspended: bool,
    /// It has settled on its result, at this time, and only waits for its pods to stop.
    decided: Option<Option<Timestamp>>,
    completed: Option<Timestamp>,
    /// Without it, the first success ends the Job once its other pods have ended too.
    completions: Option<u32>,
    counts_live_pods: bool,
    /// How many pods it starts with.
    width: u32,
    limits: Limits,
    succeeded: usize,
    failed: usize,
}

/// How many pieces of work the pods of one Job have done. Two pods of one index do one.
pub(super) fn completions(succeeded: &[&PodRecord], wanted: u32) -> usize {
    let pieces = succeeded.iter().map(|record| record.pod.number(INDEX).ok_or(&record.pod.uid));
    BTreeSet::from_iter(pieces.filter(|piece| !piece.is_ok_and(|index| index >= wanted))).len()
}

impl Job {
    /// Without indexes, a pod either takes the next piece of work or the place of a pod that failed.
    fn unindexed_attempt(&self, pod: &Pod, known: &[&PodRecord]) -> u32 {
        if known.len() < self.width as usize {
            return 0;
        }
        let mut unreplaced = BTreeMap::<u32, i64>::new();
        for record in known {
            let attempt = record.own().attempt;
            let gave_up = record.pod.phase == PodPhase::Failed
                || (record.is_leaving() && record.pod.phase != PodPhase::Succeeded);
            // Pods that are listed together show failures that came after this one was made.
            let too_late =
                self.width > 1 && record.pod.last_change().zip(pod.created).is_some_and(|(end, made)| end > made);
            *unreplaced.entry(attempt).or_default() += i64::from(gave_up && !too_late);
            if let Some(replaced) = attempt.checked_sub(1) {
                *unreplaced.entry(replaced).or_default() -= 1;
            }
        }
        unreplaced.into_iter().find(|(_, count)| *count > 0).map_or(0, |(attempt, _)| attempt.saturating_add(1))
    }
}

impl Controller for Job {
    fn workload_name<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        // Under `manualSelector` the pods get no label.
        let owner = || pod.owners.iter().find(|owner| owner.kind == "Job").map(|owner| owner.name.as_str());
        pod.label(JOB_NAME).or(pod.label(LEGACY_JOB_NAME)).or_else(owner)
    }

    fn place(&self, pod: &Pod, stored: Option<&Placement>, known: &[&PodRecord]) -> Placement {
        let index = pod.number(INDEX);
        let counted =
            pod.number(FAILURE_COUNT).map(|count| count.saturating_add(pod.number(IGNORED_FAILURE_COUNT).unwrap_or(0)));
        let derived = || match index {
            Some(_) => replicas::next_attempt((None, index), known),
            None => self.unindexed_attempt(pod, known),
        };
        // A pod that a suspension deleted is no failure, so the count can fall behind.
        let attempt = stored.map_or_else(derived, |stored| stored.attempt).max(counted.unwrap_or(0));
        Placement { index, attempt, ..Placement::default() }
    }

    fn unseen_pods(&self, _workload: &Workload, known: &[&PodRecord]) -> Vec<UnseenPod> {
        // A pod that we know as running may be counted already, so every known pod is set against the counts.
        let missing = self.succeeded.saturating_add(self.failed).saturating_sub(known.len());
        let unseen = |number| UnseenPod { key: format!("pod-{number}"), name: None, placement: Placement::default() };
        (0..missing.min(MAX_UNSEEN_PODS)).map(unseen).collect()
    }

    fn ending<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        if self.suspended {
            return None;
        }
        let all_stopped = pods.iter().all(|it| it.pod.phase.is_finished() || it.sighting != Sighting::Present);
        let is_idle = all_stopped && !self.counts_live_pods;
        if let Some(time) = self.decided {
            let ending = Ending::counted("its result is decided and its pods have stopped", pods);
            return is_idle.then(|| Ending { time: ending.time.max(time), ..ending });
        }
        if let Some(ending) = self.limits.failure(pods).or_else(|| self.limits.early_success(pods)) {
            return Some(ending);
        }
        let succeeded = Vec::from_iter(pods.iter().copied().filter(|record| record.stays_succeeded()));
        let wanted = self.completions.unwrap_or(self.width);
        let done = self.succeeded.max(completions(&succeeded, wanted));
        let is_complete = done > 0 && (done >= wanted as usize || (self.completions.is_none() && is_idle));
        let complete =
            (is_complete && all_stopped).then(|| Ending::counted("every pod that it needs has succeeded", pods));
        complete.or(Ending::by_completion_time(self.completed))
    }

    fn review(&self, workload: &Workload, pods: &[&PodRecord], collector: &mut FindingCollector) {
        let failed = Vec::from_iter(pods.iter().copied().filter(|it| it.failed_by_itself() && self.limits.counts(it)));
        if self.active && self.limits.failure_by(&failed, pods).is_some() {
            // A Job never deletes a failed pod to retry, so one that is gone says nothing against those that are left.
            let left: Vec<_> = pods.iter().copied().filter(|record| !record.is_leaving()).collect();
            replicas::review_active(workload, "running", if left.is_empty() { pods } else { &left }, collector);
        }
        // Failed pods are normal in a Job that completed, unless it counted one of them as a success.
        let others = pods.len() - failed.len();
        let miscounted = failed.len() > self.failed && others < self.succeeded.max(1);
        if workload.outcome == Outcome::Succeeded
            && miscounted
            && let Some(last) = failed.into_iter().max_by_key(|record| record.age_order())
        {
            replicas::review_decider(workload, last, false, collector);
        }
    }
}

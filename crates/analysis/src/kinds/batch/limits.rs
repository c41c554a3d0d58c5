//! The rules by which the Job controller decides that a Job has failed, or has succeeded early.

use serde_json::Value;

use super::failure_policy::{Action, FailurePolicy};
use super::indexes::Indexes;
use super::{DEFAULT_BACKOFF_LIMIT, FAILURE_COUNT, INDEX};
use crate::ending::Ending;
use crate::json::Lenient;
use crate::{ContainerKind, PodPhase, PodRecord};

#[derive(Debug, Default)]
pub(in crate::kinds) struct Limits {
    backoff_limit: Option<u32>,
    per_index: Option<u32>,
    max_failed_indexes: Option<u32>,
    restarts_in_place: bool,
    on_failure: FailurePolicy,
    /// Each rule's indexes, and how many of them must succeed.
    success_rules: Vec<(Indexes, u32)>,
    completions: u32,
    /// As its status has them.
    failures: usize,
    completed_indexes: Indexes,
    failed_indexes: Indexes,
}

impl Limits {
    /// Of a Job, or of a template for one.
    pub fn of(job: &Value) -> Self {
        let (spec, status) = (&job["spec"], &job["status"]);
        let (completions, per_index) =
            (spec["completions"].count().unwrap_or(u32::MAX), spec["backoffLimitPerIndex"].count());
        let success_rules = spec["successPolicy"]["rules"].items().filter_map(|rule| {
            let (listed, count) = (&rule["succeededIndexes"], rule["succeededCount"].count());
            let indexes = if listed.is_null() {
                Indexes::from_iter([(0, count.map(|_| completions)?)])
            } else {
                Indexes::parse(listed, completions)
            };
            let needed = count.unwrap_or(u32::MAX).min(indexes.count());
            (needed > 0).then_some((indexes, needed))
        });
        Self {
            backoff_limit: spec["backoffLimit"].count().or(per_index.is_none().then_some(DEFAULT_BACKOFF_LIMIT)),
            per_index,
            max_failed_indexes: spec["maxFailedIndexes"].count(),
            restarts_in_place: spec["template"]["spec"]["restartPolicy"] == "OnFailure",
            on_failure: FailurePolicy::of(spec),
            success_rules: success_rules.collect(),
            completions,
            failures: status["failed"].count().unwrap_or(0) as usize,
            completed_indexes: Indexes::parse(&status["completedIndexes"], completions),
            failed_indexes: Indexes::parse(&status["failedIndexes"], completions),
        }
    }

    /// Whether the failure of this pod is sure to be counted.
    pub(super) fn counts(&self, failed: &PodRecord) -> bool {
        self.on_failure.action(failed) != Action::Ignore
    }

    /// `pods` are all those of one Job.
    pub fn failure<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        let failed = Vec::from_iter(pods.iter().copied().filter(|it| it.stays_failed() && !it.may_have_succeeded()));
        self.failure_by(&failed, pods).or_else(|| self.restarted_too_often(pods))
    }

    pub(super) fn failure_by<'a>(&self, failed: &[&'a PodRecord], pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        let fatal = failed.iter().copied().filter(|record| self.on_failure.action(record) == Action::FailJob);
        if let Some(first) = fatal.min_by_key(|record| record.finished_seen) {
            return Ending::by_pods("a pod has failed that matches a FailJob rule", [first]);
        }
        let counted = Vec::from_iter(failed.iter().copied().filter(|record| self.counts(record)));
        if self.backoff_limit.is_some_and(|limit| self.failures.max(counted.len()) > limit as usize) {
            return Some(Ending::counted("more pods have failed than its backoffLimit allows", &counted));
        }
        let limit = self.per_index?;
        let is_last_try = |record: &&PodRecord| {
            self.on_failure.action(record) == Action::FailIndex
                || record.pod.number(FAILURE_COUNT).unwrap_or(0) >= limit
        };
        let spent = Vec::from_iter(counted.into_iter().filter(is_last_try));
        let (lost, done) = (self.failed_indexes.with(self.indexes_of(&spent)), self.succeeded_indexes(pods));
        let lost = lost.count() - lost.shared(&done);
        if self.max_failed_indexes.is_some_and(|most| lost > most) {
            return Some(Ending::counted("more indexes have failed than its maxFailedIndexes allows", &spent));
        }
        (lost > 0 && lost + done.count() >= self.completions)
            .then(|| Ending::counted("every index has succeeded or is out of retries", pods))
    }

    fn restarted_too_often<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        let limit = self.backoff_limit.filter(|_| self.restarts_in_place)?.max(1);
        let live = pods.iter().filter(|it| it.pod.phase == PodPhase::Running && !it.is_leaving());
        let containers = live.flat_map(|record| record.pod.containers_of(ContainerKind::Regular));
        let restarted = Vec::from_iter(containers.filter(|container| container.restart_count > 0));
        let restarts = restarted.iter().fold(0, |sum: u32, container| sum.saturating_add(container.restart_count));
        // A restart is counted as its run starts, which is before the end of a run that now waits.
        let times = restarted.iter().filter_map(|it| it.started_at().or(it.last_termination.as_ref()?.finished_at));
        let time = times.max().filter(|_| restarts >= limit)?;
        Some(Ending::stated("its containers have restarted as often as its backoffLimit allows", Some(time)))
    }

    /// By `successPolicy`, which does not wait for the other pods.
    pub fn early_success<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        if self.success_rules.is_empty() {
            return None;
        }
        let done = self.succeeded_indexes(pods);
        let is_met = self.success_rules.iter().any(|(indexes, needed)| indexes.shared(&done) >= *needed);
        let succeeded = Vec::from_iter(pods.iter().copied().filter(|record| record.stays_succeeded()));
        is_met.then(|| Ending::counted("its successPolicy is met", &succeeded))
    }

    fn succeeded_indexes(&self, pods: &[&PodRecord]) -> Indexes {
        let succeeded = Vec::from_iter(pods.iter().copied().filter(|record| record.stays_succeeded()));
        self.completed_indexes.with(self.indexes_of(&succeeded))
    }

    fn indexes_of(&self, pods: &[&PodRecord]) -> impl Iterator<Item = u32> {
        pods.iter().filter_map(|record| record.pod.number(INDEX)).filter(|index| *index < self.completions)
    }
}

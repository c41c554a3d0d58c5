//! Compares a run's jobs with their pods: for placements that have changed, pods never seen, and inconsistencies.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use logcollection_analysis::{Finding, JobPods, PodRecord, Reviewer, Sighting, class_without_failure};
use logcollection_api::{GapReason, Outcome};
use logcollection_archive::{Absence, Fact, FailureNotice, Gap, RunInfo, StreamFacts, StreamKey};
use tokio::time::Instant;

use super::confirmation::{ask_again_at, could_be_lag};
use super::jobs::parts_of;
use super::state::{Scope, TrackedRun};
use crate::collect::run_info;

/// How long the watch gets to deliver a pod that no list shows any more, and a kubelet to report on one.
const WATCH_SKEW: SignedDuration = SignedDuration::from_secs(5);
const WAIT_FOR_CLASS: SignedDuration = SignedDuration::from_secs(60);
/// The prefix of the key of a pod that a step's child implies, followed by the child's UID.
const OF_CHILD: &str = "child/";

impl TrackedRun {
    /// Does the work that can wait a moment. Returns the findings that are new.
    pub fn tick(&mut self, scope: Scope) -> Vec<Arc<Finding>> {
        if !self.is_synced(scope) || self.writer.is_closed() {
            return Vec::new();
        }
        let _span = self.span.clone().entered();
        let was_reading = self.is_reading();
        self.renewers.forget_finished();
        if was_reading && !self.followers.is_up_to_date(&self.writer.facts()) {
            self.followers.supervise_all(scope.deps, &self.writer, scope.plan);
        }
        let is_due = self.review_at.is_some_and(|due| due <= scope.now);
        if is_due && self.is_searching() {
            self.link_steps(scope);
        }
        // A child that was just found has its pods taken in first.
        let findings = if is_due && self.is_synced(scope) { self.review(scope) } else { Vec::new() };
        self.diagnoser.tick(&self.writer, scope.analyzers, self.reviews);
        self.watch_progress(scope);
        self.classify_failure(scope);
        self.record_info(scope);
        findings
    }

    /// People are told of a failure once its class is known, or once that has been waited for long enough.
    fn classify_failure(&self, scope: Scope) {
        let (info, now) = (self.writer.facts().run.clone(), scope.now);
        let Some(notice) = info.notice.as_deref().copied().filter(|notice| notice.class.is_none()) else { return };
        let awaits_last_look = info.stuck.is_some() && self.monitor.due().is_some();
        if (self.diagnoser.is_busy() || info.awaits_pods || awaits_last_look)
            && now.duration_since(notice.time) < WAIT_FOR_CLASS
        {
            return;
        }
        let diagnosis = self.writer.facts().diagnosis.clone();
        let class = diagnosis.and_then(|diagnosis| diagnosis.first_failure.as_ref()?.class);
        let class = class.unwrap_or_else(|| class_without_failure(info.stuck.as_deref(), info.failure.as_deref()));
        // A collection that came after the pods had gone knows nothing, and another may have told of it already.
        let came_too_late =
            self.writer.facts().pods.is_empty() && info.ended.is_some() && info.ended < scope.plan.created;
        let notice = (!came_too_late).then(|| FailureNotice { class: Some(class), ..notice }.into());
        self.writer.record(Fact::Run(RunInfo { notice, ..info }));
    }

    pub(super) fn record_info(&self, scope: Scope) {
        let (known, workload) = (self.writer.facts().run.clone(), self.root.last_seen());
        let failed = workload.filter(|workload| workload.outcome == Outcome::Failed);
        let parts = failed.map(|workload| parts_of(workload, scope)).unwrap_or_default();
        let children = self.child_status.as_ref();
        let info = run_info::updated(&known, workload, &parts, self.root.gone, children, scope.plan, scope.now);
        // With neither a workload nor the store's word, there is nothing true to say.
        if !info.uid.is_empty() {
            self.writer.record(Fact::Run(RunInfo { fingerprint: self.fingerprint(scope), ..info }));
        }
    }

    fn review(&mut self, scope: Scope) -> Vec<Arc<Finding>> {
        self.reviews += 1;
        let jobs = (self.synced_at, self.jobs().map(|job| job.tracked.version()).sum());
        if std::mem::replace(&mut self.placed_at, jobs) != jobs {
            self.place_again();
        }
        let (child_status, check_again) = self.check_children(scope);
        self.child_status = Some(child_status);
        self.record_info(scope);
        let straggling = self.wait_for_stragglers(scope);
        self.straggled_at = straggling.map(|_| Instant::now()).or(self.straggled_at);
        let waiting = self.note_unseen_pods(scope).into_iter().chain(straggling).min();
        let waiting = waiting.or_else(|| self.confirm_end(scope));
        let idle_at = self.note_idle_pods(scope.now);
        let (findings, recheck_at) = self.judge(scope);
        self.review_at = waiting.into_iter().chain(recheck_at).chain(check_again).chain(idle_at).min();
        // A finding that is only a few seconds away belongs in the status that says Complete.
        self.settled = waiting.is_none()
            && !scope.watches.related.is_starting()
            && recheck_at.is_none_or(|due| due.duration_since(scope.now) > WATCH_SKEW);
        findings
    }

    /// Argo may list a pod's retry node only after the pod exists.
    fn place_again(&self) {
        let facts = self.writer.facts();
        let mut jobs = self.jobs_with_pods(&facts);
        // A step is placed before the job that it created.
        jobs.sort_by_key(|(job, _)| job.key().map(|step| facts.pods.get(step).map(|step| step.pod.created)));
        for (job, records) in jobs {
            for record in &records {
                let own = job.workload().map_or_else(|| record.own().clone(), |job| job.place_again(record, &records));
                let (placement, origin) = job.situate(own, &self.writer.facts());
                if (&placement, &origin) != (&record.placement, &record.origin) {
                    self.writer.record(Fact::Pod(Arc::new(PodRecord {
                        placement,
                        origin,
                        ..PodRecord::clone(record)
                    })));
                }
            }
        }
    }

    /// Returns when to look again, if a pod may still turn up.
    fn note_unseen_pods(&mut self, scope: Scope) -> Option<Timestamp> {
        let facts = self.writer.facts();
        let (mut implied, mut asked) = (Vec::new(), Vec::new());
        for (job, records) in self.jobs_with_pods(&facts) {
            let Some(workload) = job.workload().filter(|workload| workload.unavailable.is_none()) else { continue };
            let prefix = job.parent.map(|(_, child)| format!("{OF_CHILD}{}/", child.uid));
            let arrived = job.tracked.object.as_ref().map_or_else(Instant::now, |object| object.arrived);
            implied.extend(workload.unseen_pods(&records).into_iter().map(|pod| {
                let key = StreamKey::of_unseen_pod(&format!("{}{}", prefix.as_deref().unwrap_or_default(), pod.key));
                (key, pod.name, job.situate(pod.placement, &facts).0, workload.created, arrived)
            }));
            asked.push(prefix);
        }
        let (since, mut recheck_at) = (std::mem::take(&mut self.unseen), None);
        let mut answers = HashMap::new();
        for (key, name, placement, created, arrived) in implied {
            let first = since.get(&key).copied().unwrap_or((scope.now, arrived));
            let (since, arrived) = *self.unseen.entry(key.clone()).or_insert(first);
            if facts.streams.contains_key(&key) {
                continue;
            } else if scope.now.duration_since(since) < WATCH_SKEW {
                recheck_at = recheck_at.into_iter().chain(since.checked_add(WATCH_SKEW).ok()).min();
                continue;
            } else if !*answers.entry(arrived).or_insert_with(|| self.is_current(scope, arrived)) {
                recheck_at = recheck_at.or_else(|| ask_again_at(scope));
                continue;
            }
            let gap = Gap { reason: GapReason::PodNotSeen, after: created, before: None, record: 0, found: scope.now };
            let (absence, placement) = (Some(Absence::Missed(gap)), Some(placement));
            let stream = StreamFacts { pod: name.unwrap_or_default(), absence, placement, ..StreamFacts::default() };
            self.writer.record(Fact::Stream { key, value: Some(Arc::new(stream)) });
        }
        // A pod that turns up takes its gap back. One that the workload has merely forgotten is still missing.
        let turned_up = |stream: &StreamFacts| {
            let is_it = |record: &Arc<PodRecord>| {
                record.pod.name == stream.pod && Some(&record.placement) == stream.placement.as_ref()
            };
            stream.pod.is_empty() || facts.pods.values().any(is_it)
        };
        let was_asked = |key: &str| {
            asked
                .iter()
                .any(|prefix| prefix.as_ref().map_or(!key.starts_with(OF_CHILD), |prefix| key.starts_with(prefix)))
        };
        for (key, stream) in &facts.streams {
            if key.unseen_pod().is_some_and(was_asked) && !self.unseen.contains_key(key) && turned_up(stream) {
                self.writer.record(Fact::Stream { key: key.clone(), value: None });
            }
        }
        recheck_at
    }

    /// A workload can be seen to end before its last pod is seen to start. It can also end well before that.
    fn wait_for_stragglers(&mut self, scope: Scope) -> Option<Timestamp> {
        let (facts, now) = (self.writer.facts(), scope.now);
        self.ended_seen = (facts.run.outcome != Outcome::Active).then(|| {
            self.ended_seen
                .or(facts.run.retained_from.filter(|from| now.duration_since(*from) > WATCH_SKEW * 12))
                .unwrap_or(now)
        });
        let unfinished =
            facts.pods.values().any(|record| record.sighting == Sighting::Present && !record.pod.phase.is_finished());
        let starting = facts.pods.values().any(|record| record.is_starting());
        let grace = self.ended_seen?.checked_add(scope.plan.settings.grace_period).ok().filter(|_| starting);
        self.ended_seen?.checked_add(WATCH_SKEW).ok().max(grace).filter(|until| unfinished && now < *until)
    }

    fn judge(&mut self, scope: Scope) -> (Vec<Arc<Finding>>, Option<Timestamp>) {
        let facts = self.writer.facts();
        let previous: Vec<Finding> = facts.findings.values().map(|finding| Finding::clone(finding)).collect();
        let jobs = self.jobs_with_pods(&facts).into_iter();
        let jobs = Vec::from_iter(jobs.map(|(job, pods)| {
            let age = job.tracked.object.as_ref().map(|object| object.arrived.elapsed());
            let unchanged_since = age.and_then(|age| scope.now.checked_sub(age).ok());
            JobPods { workload: job.valid_workload(), unchanged_since, pods, parts: job.parts(scope) }
        }));
        let review = Reviewer { grace: scope.plan.settings.grace_period, now: scope.now }.review(&jobs, &previous);
        let mut current: HashMap<String, Arc<Finding>> =
            review.findings.into_iter().map(|finding| (finding.key(), Arc::new(finding))).collect();
        let (asked, now, mut answers) =
            (std::mem::take(&mut self.unconfirmed_findings), Instant::now(), HashMap::new());
        current.retain(|key, finding| {
            let since = asked.get(key).copied().unwrap_or(now);
            let is_sure = facts.findings.contains_key(key)
                || !could_be_lag(finding.reason)
                || *answers.entry(since).or_insert_with(|| self.is_current(scope, since));
            self.unconfirmed_findings.extend((!is_sure).then(|| (key.clone(), since)));
            is_sure
        });
        let ask_at = if self.unconfirmed_findings.is_empty() { None } else { ask_again_at(scope) };
        for key in facts.findings.keys().filter(|key| !current.contains_key(*key)) {
            self.writer.record(Fact::Finding { key: key.clone(), value: None });
        }
        let new = current
            .iter()
            .filter(|(key, _)| !facts.findings.contains_key(*key))
            .map(|(_, finding)| finding.clone())
            .collect();
        current.into_iter().for_each(|(key, finding)| self.writer.record(Fact::Finding { key, value: Some(finding) }));
        (new, review.recheck_at.into_iter().chain(ask_at).min())
    }
}

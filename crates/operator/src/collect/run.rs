//! One run while it is open: takes in its pods, records what they imply, and has it judged.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use logcollection_analysis::{Finding, Judge, Pod, PodRecord, Sighting, Workload};
use logcollection_api::{GapReason, Outcome};
use logcollection_archive::{Absence, Fact, Facts, Gap, RunWriter, StreamFacts, StreamKey};

use super::followers::{Equipment, Followers};
use super::plan::Plan;
use super::run_info;
use super::streams::{Observation, Streams};
use crate::watch::{Snapshot, Warning};

/// How far the pod watch may be behind the workload's.
const WATCH_SKEW: SignedDuration = SignedDuration::from_secs(5);

/// What a run needs of its collection.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub plan: &'a Plan,
    pub equipment: &'a Equipment,
    pub now: Timestamp,
}

pub struct TrackedRun {
    pub writer: RunWriter,
    /// As last seen. `None` if it was gone before this process could see it.
    workload: Option<Arc<Workload>>,
    gone: bool,
    pub followers: Followers,
    /// The pod watch's version and the writer's reloads when all pods were last taken in.
    synced: Option<(u64, u64)>,
    workload_changed: bool,
    review_at: Option<Timestamp>,
    /// Since when each pod that the workload implies has been missing.
    unseen: HashMap<StreamKey, Timestamp>,
    ended_seen: Option<Timestamp>,
    /// Nothing that the status implies is still being waited for.
    pub settled: bool,
}

impl TrackedRun {
    pub fn new(writer: RunWriter, workload: Option<Arc<Workload>>) -> Self {
        let (followers, synced, review_at, unseen, ended_seen) = Default::default();
        let gone = workload.is_none();
        Self {
            writer,
            workload,
            gone,
            followers,
            synced,
            workload_changed: true,
            review_at,
            unseen,
            ended_seen,
            settled: false,
        }
    }

    pub fn see_workload(&mut self, workload: Option<Arc<Workload>>, gone: bool) {
        let same = workload.as_ref().is_none_or(|new| self.workload.as_ref().is_some_and(|old| Arc::ptr_eq(old, new)));
        if !same || gone != self.gone {
            if self.workload.is_none() {
                self.synced = None;
            }
            self.workload = workload.or(self.workload.take());
            (self.gone, self.workload_changed, self.review_at, self.settled) =
                (gone, true, Some(Timestamp::MIN), false);
        }
    }

    pub fn resync(&mut self) {
        self.synced = None;
    }

    pub fn is_synced(&self) -> bool {
        self.synced.is_some_and(|(_, reloads)| reloads == self.writer.reloads())
    }

    /// Takes in all pods at once: at the start, and whenever single updates may have been missed.
    pub fn sync(&mut self, scope: Scope, pods: &Snapshot<Pod>, warnings: &[Arc<Warning>]) {
        self.synced = Some((pods.version, self.writer.reloads()));
        (self.workload_changed, self.review_at) = (true, Some(Timestamp::MIN));
        self.record_info(scope);
        let known = self.writer.facts();
        let present = pods.present.iter().map(|pod| (pod, Sighting::Present));
        let all = pods.departed.iter().map(|pod| (pod, Sighting::Deleted)).chain(present);
        let mut own: Vec<_> = all.filter(|(pod, _)| self.claims(&known, pod)).collect();
        own.sort_by_key(|(pod, sighting)| (pod.created, *sighting == Sighting::Present, &pod.name));
        let seen: HashSet<&str> = own.iter().map(|(pod, _)| pod.uid.as_str()).collect();
        let missing = known
            .pods
            .values()
            .filter(|record| record.sighting == Sighting::Present && !seen.contains(record.pod.uid.as_str()));
        let lost: Vec<PodRecord> =
            missing.map(|record| PodRecord { sighting: Sighting::Lost, ..PodRecord::clone(record) }).collect();
        drop(known);
        lost.into_iter().for_each(|record| self.record_pod(scope, record, None));
        own.into_iter().for_each(|(pod, sighting)| self.take_pod(scope, pod, sighting));
        warnings.iter().for_each(|warning| self.see_warning(scope.plan, warning));
    }

    fn claims(&self, facts: &Facts, pod: &Pod) -> bool {
        facts.pods.contains_key(&pod.uid) || self.workload.as_ref().is_some_and(|workload| workload.owns(pod))
    }

    /// Returns whether the pod is new to this run.
    pub fn see_pod(&mut self, scope: Scope, pod: &Pod, sighting: Sighting, version: u64) -> bool {
        let facts = self.writer.facts();
        if self.synced.is_none_or(|(synced, _)| version <= synced) || !self.claims(&facts, pod) {
            return false;
        }
        let is_new = !facts.pods.contains_key(&pod.uid);
        drop(facts);
        self.take_pod(scope, pod, sighting);
        is_new
    }

    fn take_pod(&mut self, scope: Scope, pod: &Pod, sighting: Sighting) {
        let mut pod = pod.clone();
        pod.texts_mut().for_each(|text| scope.plan.mask(text));
        let earlier = self.writer.facts().pods.get(&pod.uid).cloned();
        let mut record = match (&earlier, &self.workload) {
            (Some(earlier), _) => PodRecord::clone(earlier),
            (None, Some(workload)) => {
                PodRecord::new(pod.clone(), workload.place(&pod, &self.writer.facts().pod_records()), scope.now)
            }
            (None, None) => return,
        };
        record.observe(pod, scope.now);
        record.sighting = sighting;
        self.record_pod(scope, record, earlier.as_ref().map(|earlier| &earlier.pod));
    }

    /// Starts followers at once: a failed pod can be gone 60 ms after it ends.
    fn record_pod(&mut self, scope: Scope, record: PodRecord, earlier: Option<&Pod>) {
        let record = Arc::new(record);
        self.writer.record(Fact::Pod(record.clone()));
        let observation =
            Observation { record: &record, earlier, suspended: scope.plan.settings.suspend, now: scope.now };
        for container in &record.pod.containers {
            let facts = self.writer.facts();
            let known: Streams = facts
                .streams_of(&record.pod.uid, &container.name)
                .map(|(key, stream)| (key.clone(), stream.clone()))
                .collect();
            drop(facts);
            if known.is_empty() && !scope.plan.settings.containers.allows(&container.name) {
                continue;
            }
            let streams = match scope.plan.settings.containers.allows(&container.name) {
                true => observation.streams(container, known.clone()),
                false => known.clone(),
            };
            for key in known.into_keys().filter(|key| !streams.contains_key(key)) {
                self.writer.record(Fact::Stream { key, value: None });
            }
            for (key, stream) in streams {
                let stream = Arc::new(stream);
                self.writer.record(Fact::Stream { key: key.clone(), value: Some(stream.clone()) });
                self.followers.supervise(scope.equipment, &self.writer, scope.plan, &record, (&key, &stream));
            }
        }
        (self.review_at, self.settled) = (Some(Timestamp::MIN), false);
    }

    pub fn see_warning(&mut self, plan: &Plan, warning: &Warning) {
        let Some(known) = self.writer.facts().pods.get(&warning.pod_uid).cloned() else { return };
        let (mut record, mut event) = (PodRecord::clone(&known), warning.event.clone());
        plan.mask(&mut event.message);
        record.note_event(event);
        self.writer.record(Fact::Pod(Arc::new(record)));
        self.review_at = Some(Timestamp::MIN);
    }

    fn record_info(&self, scope: Scope) {
        let info =
            run_info::updated(&self.writer.facts().run, self.workload.as_deref(), self.gone, scope.plan, scope.now);
        // With neither a workload nor the store's word, there is nothing true to say.
        if !info.uid.is_empty() {
            self.writer.record(Fact::Run(info));
        }
    }

    /// The work that can wait a moment. Returns the findings that are new.
    pub fn tick(&mut self, scope: Scope) -> Vec<Arc<Finding>> {
        if !self.is_synced() || self.writer.is_closed() {
            return Vec::new();
        }
        self.record_info(scope);
        if !self.followers.is_empty() {
            let facts = self.writer.facts();
            self.followers.retain(|key| facts.streams.contains_key(key));
            for (record, stream) in facts
                .streams
                .iter()
                .filter_map(|(key, stream)| Some((facts.pods.get(&stream.pod_uid)?, (key, &**stream))))
            {
                self.followers.supervise(scope.equipment, &self.writer, scope.plan, record, stream);
            }
        }
        if self.review_at.take_if(|due| *due <= scope.now).is_none() {
            return Vec::new();
        }
        if std::mem::take(&mut self.workload_changed) {
            self.place_again();
        }
        let waiting = self.note_unseen_pods(scope).into_iter().chain(self.wait_for_stragglers(scope.now)).min();
        let (findings, recheck_at) = self.judge(scope);
        (self.review_at, self.settled) = (waiting.into_iter().chain(recheck_at).min(), waiting.is_none());
        // A finding that is only a few seconds away belongs in the status that says Complete.
        self.settled &= recheck_at.is_none_or(|due| due.duration_since(scope.now) > WATCH_SKEW);
        findings
    }

    /// Argo may list a pod's retry node only after the pod exists.
    fn place_again(&self) {
        let (Some(workload), facts) = (&self.workload, self.writer.facts()) else { return };
        let records = facts.pod_records();
        for record in &records {
            let placement = workload.place(&record.pod, &records);
            if placement != record.placement {
                self.writer.record(Fact::Pod(Arc::new(PodRecord { placement, ..PodRecord::clone(record) })));
            }
        }
    }

    /// Returns when to look again, if a pod may still turn up.
    fn note_unseen_pods(&mut self, scope: Scope) -> Option<Timestamp> {
        let (workload, facts) =
            (self.workload.as_ref().filter(|workload| workload.unavailable.is_none())?, self.writer.facts());
        let (since, mut recheck_at) = (std::mem::take(&mut self.unseen), None);
        for pod in workload.unseen_pods(&facts.pod_records()) {
            let key = StreamKey::of_unseen_pod(&pod.key);
            let since = *self.unseen.entry(key.clone()).or_insert(since.get(&key).copied().unwrap_or(scope.now));
            if facts.streams.contains_key(&key) {
                continue;
            } else if scope.now.duration_since(since) < WATCH_SKEW {
                recheck_at = recheck_at.into_iter().chain(since.checked_add(WATCH_SKEW).ok()).min();
                continue;
            }
            let gap = Gap {
                reason: GapReason::PodNotSeen,
                after: workload.created,
                before: None,
                record: 0,
                found: scope.now,
            };
            let (absence, placement) = (Some(Absence::Missed(gap)), Some(pod.placement));
            let stream =
                StreamFacts { pod: pod.name.unwrap_or_default(), absence, placement, ..StreamFacts::default() };
            self.writer.record(Fact::Stream { key, value: Some(Arc::new(stream)) });
        }
        // A pod that turns up takes its gap back. One that the workload has merely forgotten is still missing.
        let turned_up = |stream: &StreamFacts| {
            let is_it = |record: &Arc<PodRecord>| {
                record.pod.name == stream.pod && Some(&record.placement) == stream.placement.as_ref()
            };
            stream.pod.is_empty() || facts.pods.values().any(is_it)
        };
        for (key, stream) in
            facts.streams.iter().filter(|(key, _)| key.is_unseen_pod() && !self.unseen.contains_key(key))
        {
            if turned_up(stream) {
                self.writer.record(Fact::Stream { key: key.clone(), value: None });
            }
        }
        recheck_at
    }

    /// A workload can be seen to end before its last pod is seen to start.
    fn wait_for_stragglers(&mut self, now: Timestamp) -> Option<Timestamp> {
        let facts = self.writer.facts();
        self.ended_seen = (facts.run.outcome != Outcome::Active).then(|| {
            self.ended_seen
                .or(facts.run.retained_from.filter(|from| now.duration_since(*from) > WATCH_SKEW * 12))
                .unwrap_or(now)
        });
        let unfinished =
            facts.pods.values().any(|record| record.sighting == Sighting::Present && !record.pod.phase.is_finished());
        self.ended_seen?.checked_add(WATCH_SKEW).ok().filter(|until| unfinished && now < *until)
    }

    fn judge(&self, scope: Scope) -> (Vec<Arc<Finding>>, Option<Timestamp>) {
        let facts = self.writer.facts();
        let previous: Vec<Finding> = facts.findings.values().map(|finding| Finding::clone(finding)).collect();
        // What a finished workload last said stays true after its deletion.
        let workload = self.workload.as_deref().filter(|workload| !self.gone || workload.outcome != Outcome::Active);
        let review = Judge { grace: scope.plan.settings.grace_period, now: scope.now }.review(
            workload,
            &facts.pod_records(),
            &previous,
        );
        let current: HashMap<String, Arc<Finding>> =
            review.findings.into_iter().map(|finding| (finding.key(), Arc::new(finding))).collect();
        for key in facts.findings.keys().filter(|key| !current.contains_key(*key)) {
            self.writer.record(Fact::Finding { key: key.clone(), value: None });
        }
        let new = current
            .iter()
            .filter(|(key, _)| !facts.findings.contains_key(*key))
            .map(|(_, finding)| finding.clone())
            .collect();
        current.into_iter().for_each(|(key, finding)| self.writer.record(Fact::Finding { key, value: Some(finding) }));
        (new, review.recheck_at)
    }

    /// How long the run can do without a tick, if nothing happens.
    pub fn rest(&self, now: Timestamp) -> Duration {
        match self.review_at {
            _ if !self.followers.is_empty() || !self.is_synced() => Duration::ZERO,
            Some(due) => due.duration_since(now).try_into().unwrap_or(Duration::ZERO),
            None => Duration::MAX,
        }
    }

    /// Nothing more can happen to it.
    pub fn is_over(&self) -> bool {
        let no_pods = || self.writer.facts().pods.values().all(|record| record.sighting != Sighting::Present);
        self.gone && self.is_synced() && self.review_at.is_none() && self.followers.is_empty() && no_pods()
    }

    pub fn workload(&self) -> Option<&Workload> {
        self.workload.as_deref().filter(|_| !self.gone)
    }
}

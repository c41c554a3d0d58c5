//! The jobs in a run: its workload, and those that the workload's steps created.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use logcollection_analysis::{Child, Miss, ObjectKind, Origin, Placement, PodRecord, Workload};
use logcollection_api::{NotCollected, Outcome};
use logcollection_archive::Facts;

use super::state::{ChildJob, Scope, TrackedRun, TrackedWorkload};
use crate::collect::run_info::ChildStatus;
use crate::watch::Change;

/// An object of an unknown kind that has no pod by then may be no workload at all, and is not waited for.
const WAIT_FOR_FIRST_POD: SignedDuration = SignedDuration::from_secs(30);
const LOOK_AGAIN: SignedDuration = SignedDuration::from_secs(1);
const MAX_NOT_COLLECTED: usize = 10;

#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub tracked: &'a TrackedWorkload,
    /// The UID of the pod of the step that created it, and what that created.
    pub parent: Option<(&'a str, &'a Child)>,
}

impl<'a> Job<'a> {
    pub fn workload(&self) -> Option<&'a Workload> {
        self.tracked.last_seen()
    }

    /// The workload to compare the pods with. What a finished one last said stays true after its deletion.
    pub fn valid_workload(&self) -> Option<&'a Workload> {
        self.workload().filter(|workload| !self.tracked.gone || workload.outcome != Outcome::Active)
    }

    /// The objects between an active workload and its pods.
    pub fn parts(&self, scope: Scope) -> Vec<Arc<Workload>> {
        let active = self.valid_workload().filter(|it| it.outcome == Outcome::Active);
        active.map(|workload| parts_of(workload, scope)).unwrap_or_default()
    }

    pub fn key(&self) -> Option<&'a str> {
        self.parent.map(|(step, _)| step)
    }

    /// Turns a place in this job into one in the run.
    pub fn situate(&self, own: Placement, facts: &Facts) -> (Placement, Option<Origin>) {
        match self.parent.and_then(|(step, child)| Some((facts.pods.get(step)?, child))) {
            Some((step, child)) => (
                child.place_under(&step.placement, &own),
                Some(Origin { step_pod_uid: step.pod.uid.clone(), placement: own }),
            ),
            None => (own, None),
        }
    }
}

pub(super) fn parts_of(workload: &Workload, scope: Scope) -> Vec<Arc<Workload>> {
    let kinds = Vec::from_iter(workload.kind().intermediates());
    let found = scope.watches.related.descendants(&workload.uid.as_str().into(), &kinds);
    found.into_iter().filter(|object| !object.deleted).map(|object| object.item.clone()).collect()
}

/// The key of the pod's job.
pub(super) fn job_key(record: &PodRecord) -> Option<&str> {
    record.origin.as_ref().map(|origin| origin.step_pod_uid.as_str())
}

impl TrackedRun {
    pub(super) fn jobs(&self) -> impl Iterator<Item = Job<'_>> {
        let children =
            self.children.iter().map(|(step, job)| Job { tracked: &job.tracked, parent: Some((step, &job.child)) });
        children.chain([Job { tracked: &self.root, parent: None }])
    }

    pub(super) fn jobs_with_pods<'a>(&'a self, facts: &'a Facts) -> Vec<(Job<'a>, Vec<&'a PodRecord>)> {
        let mut pods = HashMap::<_, Vec<_>>::new();
        facts.pod_records().into_iter().for_each(|record| pods.entry(job_key(record)).or_default().push(record));
        self.jobs().map(|job| (job, pods.remove(&job.key()).unwrap_or_default())).collect()
    }

    /// Brings the children up to date with the stored links and with the watches.
    pub(super) fn refresh_children(&mut self, scope: Scope) {
        let facts = self.writer.facts();
        for (step, child) in facts.links.iter().filter_map(|(step, link)| Some((step, link.child.as_ref()?))) {
            let new = || ChildJob { child: child.clone(), tracked: TrackedWorkload::default() };
            let tracked = &mut self.children.entry(step.clone()).or_insert_with(new).tracked;
            let object = scope.watches.related.find(&child.kind, &child.uid);
            let gone =
                object.as_ref().map_or_else(|| scope.watches.related.is_listed(&child.kind), |object| object.deleted);
            tracked.see(object, gone);
        }
        self.workloads()
            .flat_map(|workload| workload.kind().intermediates())
            .for_each(|kind| scope.watches.related.watch(&kind));
    }

    /// Hears of an object that may be a child, a step's object yet to be linked, or the owner of pods.
    pub fn see_object(&mut self, scope: Scope, change: &Change<Workload>) {
        if !self.is_synced(scope) {
            return;
        }
        let (object, _span) = (&*change.object.item, self.span.clone().entered());
        if let Some(job) = self.children.values_mut().find(|job| job.child.uid == object.uid) {
            // The update may be older than what a sync has taken from the cache.
            let latest = scope.watches.related.find(object.kind(), &object.uid);
            let gone = latest.as_ref().is_none_or(|latest| latest.deleted);
            if job.tracked.see(latest, gone) {
                self.review_soon();
            }
        } else if self.is_searching() || (change.previous.is_none() && !self.searches.is_empty()) {
            // A search that has given up may have done so only because this watch was behind.
            self.link_steps(scope);
        }
        let (is_new, has_ended) = (change.has_new_parents(), object.outcome != Outcome::Active);
        if (is_new || has_ended)
            && self.workloads().any(|workload| workload.is_owner_of(object, &scope.watches.related))
        {
            if has_ended && self.writer.facts().run.outcome == Outcome::Active {
                self.review_soon();
            }
            if is_new {
                self.take_missed_pods(scope);
            }
        }
    }

    pub(super) fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.jobs().filter_map(|job| job.workload())
    }

    /// Whether it may ask about objects of this kind.
    pub fn needs(&self, kind: &ObjectKind) -> bool {
        !self.searches.is_empty()
            || self.writer.facts().run.kind == kind.name()
            || self.children.values().any(|job| job.child.kind == *kind)
            || self.workloads().any(|workload| workload.kind().intermediates().any(|between| between == *kind))
    }

    /// Why the steps of one of the run's Workflows cannot be checked.
    pub fn unavailable(&self) -> Option<String> {
        self.jobs().filter(|job| !job.tracked.gone).find_map(|job| job.workload()?.unavailable.clone())
    }

    /// Returns how things stand with the children, and when to look again if only time can tell.
    pub(super) fn check_children(&self, scope: Scope) -> (ChildStatus, Option<Timestamp>) {
        let facts = self.writer.facts();
        let (mut status, mut recheck_at) = (ChildStatus::default(), None);
        let note = |step: Option<&str>, Miss { reason, message }| {
            let step = step.and_then(|step| facts.pods.get(step)).map(|step| &step.placement);
            let (step, attempt) = (step.and_then(|step| step.step.clone()), step.map(|step| step.attempt));
            NotCollected { run: facts.run.name.clone(), step, attempt, reason, message }
        };
        for (step, link) in &facts.links {
            status.not_collected.extend(link.miss.clone().map(|miss| note(Some(step), miss)));
        }
        for (step, _) in self.searches.iter().filter(|(_, search)| search.waiting) {
            status.awaited |= facts.links.get(step).is_none_or(|link| link.miss.is_none());
        }
        if self.is_searching() || scope.watches.related.is_starting() {
            recheck_at = scope.now.checked_add(LOOK_AGAIN).ok();
        }
        for (job, pods) in self.jobs_with_pods(&facts) {
            let is_active = !job.tracked.gone && job.workload().is_none_or(|job| job.outcome == Outcome::Active);
            let forbidden =
                kinds_needed(job, scope).into_iter().filter_map(|kind| scope.watches.related.forbidden(&kind));
            let notes = forbidden.map(|resource| note(job.key(), Miss::forbidden(&resource, &scope.deps.namespace)));
            // A right that is missing now has cost nothing if the job's pods were taken in before.
            let notes: Vec<_> =
                notes.filter(|note| is_active || pods.is_empty() || facts.run.not_collected.contains(note)).collect();
            if job.parent.is_some() && is_active && notes.is_empty() {
                let patience = job.workload().and_then(|job| job.created?.checked_add(WAIT_FOR_FIRST_POD).ok());
                status.awaited |= match job.workload() {
                    // Its watch has yet to answer.
                    None => facts.run.awaits_children,
                    Some(workload) if workload.is_of_known_kind() || !pods.is_empty() => true,
                    Some(_) => {
                        let until = patience.filter(|until| scope.now < *until);
                        recheck_at = recheck_at.into_iter().chain(until).min();
                        until.is_some()
                    }
                };
            }
            status.not_collected.extend(notes);
        }
        status.not_collected.sort_by(|a, b| {
            (a.reason, &a.step, a.attempt, &a.message).cmp(&(b.reason, &b.step, b.attempt, &b.message))
        });
        status.not_collected.dedup();
        status.not_collected.truncate(MAX_NOT_COLLECTED);
        (status, recheck_at)
    }
}

/// The kinds that must be watched to find a job's pods.
pub(super) fn kinds_needed(job: Job, scope: Scope) -> BTreeSet<ObjectKind> {
    let between = match job.workload() {
        Some(workload) if workload.is_of_known_kind() => workload.kind().intermediates().collect(),
        Some(_) => scope.watches.related.kinds_that_own_pods(),
        None => Vec::new(),
    };
    between.into_iter().chain(job.parent.map(|(_, child)| child.kind.clone())).collect()
}

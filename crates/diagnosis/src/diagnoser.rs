//! Sorts a run's containers into tries, and says which logs can tell why they failed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::{SignedDuration, Timestamp};
use logcollection_analysis::{ContainerKind, Placement, PodRecord, Sighting, Termination};
use logcollection_api::{FirstFailure, StreamState};

use crate::tries::{ContainerRun, EvidenceByLog, Key, RunFacts, Try};
use crate::{Attempt, Rules, limits, status, verdict};

/// What fails this long after a try's first exit cannot change which failure was first.
const LATE_FAILURE: SignedDuration = SignedDuration::from_mins(10);

pub struct Diagnoser<'a> {
    run: &'a RunFacts<'a>,
    /// Steps in the order in which they began, each with its tries in order.
    tries: Vec<Try<'a>>,
    rules: Rules,
}

impl<'a> Diagnoser<'a> {
    pub fn new(run: &'a RunFacts<'a>) -> Self {
        let mut logs = HashMap::<&str, Vec<usize>>::new();
        run.logs.iter().enumerate().for_each(|(index, log)| logs.entry(log.pod_uid).or_default().push(index));
        // A step's own pod ends with the last try of the job that it made.
        let mut last_children = HashMap::new();
        for Placement { step, attempt, child_attempt, .. } in run.pods.iter().map(|record| &record.placement) {
            let last = last_children.entry((step, *attempt)).or_insert(*child_attempt);
            *last = (*last).max(*child_attempt);
        }
        let (mut tries, mut began) = (BTreeMap::<Key, (Vec<ContainerRun>, Vec<usize>)>::new(), HashMap::new());
        let key = |placement: &'a Placement, restart| {
            let last_child = || last_children.get(&(&placement.step, placement.attempt)).copied().flatten();
            let child_attempt = placement.child_attempt.or_else(last_child);
            Key { step: placement.step.as_deref(), attempt: placement.attempt, child_attempt, restart }
        };
        for record in &run.pods {
            let created = record.pod.created.unwrap_or(Timestamp::MAX);
            let first = began.entry(record.placement.step.as_deref()).or_insert(created);
            *first = created.min(*first);
            for unit in units(record, run, &logs.remove(record.pod.uid.as_str()).unwrap_or_default()) {
                tries.entry(key(&record.placement, unit.restart)).or_default().0.push(unit);
            }
        }
        for index in logs.into_values().flatten() {
            tries.entry(key(run.logs[index].placement, 0)).or_default().1.push(index);
        }
        let mut tries = Vec::from_iter(tries.into_iter().map(|(key, (units, unseen))| Try { key, units, unseen }));
        tries.sort_by_key(|one| began.get(&one.key.step).copied().unwrap_or(Timestamp::MAX));
        Self { run, tries, rules: Rules::default() }
    }

    /// For the texts in statuses. A log's rules are given when it is read.
    pub fn with_rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Keeps the tries that `wanted` takes, given each one's step, attempt and restart.
    pub fn retain(&mut self, wanted: impl Fn(Option<&str>, u32, u32) -> bool) {
        self.tries.retain(|one| wanted(one.key.step, one.key.attempt, one.key.restart));
    }

    /// Keeps only the tries in which the run's first failure can be.
    pub fn narrow_to_first(&mut self) {
        let mut failed_steps = HashSet::new();
        self.tries.retain(|one| {
            let is_wanted = one.is_troubled() && !failed_steps.contains(&one.key.step);
            // An init container's failure may have been overcome.
            if one.units.iter().any(|unit| unit.has_failed() && !unit.is_init()) {
                failed_steps.insert(one.key.step);
            }
            is_wanted
        });
    }

    /// Indexes into [`RunFacts::logs`], the most telling first: the first troubled try's, then from the last backwards.
    pub fn wanted_logs(&self) -> Vec<usize> {
        let mut troubled = self.tries.iter().filter(|one| one.is_troubled());
        troubled.next().into_iter().chain(troubled.rev()).flat_map(Try::wanted_logs).collect()
    }

    /// A hash that changes when the first failure may have, and not as logs grow. A container that is blamed while it
    /// runs may yet succeed, so successes count too: each of those near the failure, and later only the try's end.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for one in &self.tries {
            let ended = |unit: &ContainerRun| unit.exit?.finished_at;
            let failures = one.units.iter().filter(|unit| unit.failed && !unit.is_init());
            let horizon = failures.filter_map(ended).min().and_then(|first| first.checked_add(LATE_FAILURE).ok());
            let is_timely =
                |unit: &&ContainerRun| ended(unit).zip(horizon).is_none_or(|(ended, horizon)| ended <= horizon);
            one.units.iter().filter(|unit| unit.succeeded()).filter(is_timely).count().hash(&mut hasher);
            one.units.iter().filter(|unit| unit.is_main).all(|unit| unit.exit.is_some()).hash(&mut hasher);
            for unit in one.units.iter().filter(|unit| unit.has_failed() || unit.was_deleted()).filter(is_timely) {
                let exit = unit.exit.map(|exit| (exit.exit_code, &exit.reason));
                let log = unit.log.map(|log| self.run.logs[log].state == StreamState::Live);
                let status_failure = unit.status_failure.as_ref().map(|status_failure| status_failure.cause.name);
                (one.key, &unit.record.pod.uid, unit.container, exit, log, status_failure).hash(&mut hasher);
            }
        }
        hasher.finish()
    }

    pub fn conclude(&self, evidence: &EvidenceByLog) -> Vec<Attempt> {
        let mut attempts = Vec::from_iter(self.tries.iter().map(|one| {
            let Key { step, attempt, child_attempt, restart } = one.key;
            let pods = HashSet::<&str>::from_iter(one.units.iter().map(|unit| &*unit.record.pod.uid)).len();
            let is_open = |unit: &ContainerRun| {
                unit.exit.is_none() && unit.record.sighting == Sighting::Present && !unit.record.pod.phase.is_finished()
            };
            let active = one.units.iter().any(is_open);
            let found = if one.is_troubled() { verdict::reach(one, evidence, self.rules) } else { Attempt::default() };
            let nodes = one.units.iter().filter_map(|unit| unit.record.pod.node.clone()).collect();
            Attempt { step: step.map(Into::into), attempt, child_attempt, restart, pods, active, nodes, ..found }
        }));
        verdict::look_across(&self.tries, &mut attempts);
        for (one, attempt) in self.tries.iter().zip(&mut attempts) {
            attempt.limits = limits::of(self.run, one, attempt, evidence);
        }
        attempts
    }

    /// The earliest of the attempts' first failures, with no text from a log.
    pub fn for_status(&self, attempts: &[Attempt]) -> Option<FirstFailure> {
        let (attempt, failure) = crate::overview::earliest(attempts)?;
        let units = self.tries.iter().flat_map(|one| &one.units);
        let mut units = units.filter(|unit| unit.record.pod.uid == failure.pod_uid && unit.restart == failure.restart);
        let unit = units.find(|unit| failure.container.as_deref().is_none_or(|name| name == unit.container))?;
        let of_exit = unit.exit.filter(|_| failure.container.is_some()).and_then(|exit| exit.reason.clone());
        Some(FirstFailure {
            pod: failure.pod.clone(),
            container: failure.container.clone(),
            attempt: attempt.attempt,
            exit_code: failure.exit_code,
            reason: unit.status_failure.as_ref().and_then(|status_failure| status_failure.reason.clone()).or(of_exit),
            rank: failure.rank,
            cause: Some(failure.cause.clone()),
            class: Some(failure.class),
            node: failure.node.clone(),
        })
    }
}

/// Streams know every exit, but only of the containers that are collected. The record knows the latest of all.
fn units<'a>(record: &'a PodRecord, run: &'a RunFacts<'a>, logs: &[usize]) -> Vec<ContainerRun<'a>> {
    let (pod, placement) = (&record.pod, &record.placement);
    let first_regular = pod.containers_of(ContainerKind::Regular).next().map(|container| container.name.as_str());
    let main = placement.main_container.as_deref().or(first_regular).unwrap_or_default();
    let blank = |container: &'a str, restart| {
        let is_main = container == main && !placement.daemon && !placement.shut_down;
        ContainerRun { record, container, restart, exit: None, log: None, failed: false, is_main, status_failure: None }
    };
    let mut units = BTreeMap::<(&str, u32), ContainerRun>::new();
    for (index, log) in logs.iter().map(|index| (*index, &run.logs[*index])) {
        let failed = log.exit.is_some_and(|exit| exit.is_failure() && !exit.is_stop());
        let unit = ContainerRun { exit: log.exit, log: Some(index), failed, ..blank(log.container, log.restart) };
        units.insert((log.container, log.restart), unit);
    }
    for exit in &record.exits {
        let id = exit.termination.container_id.as_ref();
        let is_it = |unit: &&ContainerRun| {
            unit.container == exit.container
                && id.is_some()
                && unit.exit.and_then(|end| end.container_id.as_ref()) == id
        };
        let restart = units.values().find(is_it).map_or(exit.restart, |unit| unit.restart);
        let unit = units.entry((&exit.container, restart)).or_insert_with(|| blank(&exit.container, restart));
        unit.exit = Some(&exit.termination);
        unit.failed = record.failures().any(|failure| std::ptr::eq(failure, exit));
    }
    for name in pod.containers.iter().map(|container| container.name.as_str()).chain([main]) {
        if !units.keys().any(|(container, _)| *container == name) {
            units.insert((name, 0), blank(name, 0));
        }
    }
    let kind =
        |unit: &ContainerRun| pod.container(unit.container).map_or(ContainerKind::Regular, |container| container.kind);
    let mut units = Vec::from_iter(units.into_values());
    // A kubelet that removes a container before it reports the exit, as in an eviction, counts a restart that never was.
    units.dedup_by(|later, earlier| {
        let is_phantom = later.container == earlier.container
            && later.log.is_none()
            && later.exit.is_some_and(|exit| exit.is_guess() && exit.container_id.is_none())
            && earlier.exit.is_none_or(Termination::is_guess);
        if is_phantom {
            (earlier.exit, earlier.failed) = (earlier.exit.or(later.exit), earlier.failed || later.failed);
        }
        is_phantom
    });
    status::mark(record, main, &mut units);
    // Whatever a step's containers and its executor exit with when it is shut down, that was asked for.
    if placement.shut_down {
        units.iter_mut().for_each(|unit| (unit.failed, unit.status_failure) = (false, None));
    }
    units.retain(|unit| match kind(unit) {
        ContainerKind::Regular => true,
        ContainerKind::Init => unit.has_failed(),
        ContainerKind::Sidecar | ContainerKind::Ephemeral => unit.status_failure.is_some() && unit.exit.is_none(),
    });
    units
}

//! Groups a run's pods into those that make progress together, and tells their working containers from the rest.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use crate::duties::Duty;
use crate::kinds::{is_ray_submitter, is_replaceable};
use crate::{Container, ContainerKind, PodPhase, PodRecord};

/// Argo reserves these names in a step's pod.
const EXECUTORS: [&str; 3] = ["init", "wait", "supervisor"];
/// Kinds whose pods are steps, each with work of its own.
const PIPELINES: [&str; 3] = ["Workflow", "PipelineRun", "TaskRun"];

/// A job, or one step of a pipeline.
pub struct Work<'a> {
    /// Unique in the run.
    pub key: &'a str,
    /// Those that have ended too.
    pub pods: Vec<&'a PodRecord>,
}

pub fn works<'a>(pods: &[&'a PodRecord]) -> Vec<Work<'a>> {
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    for record in pods {
        let key = if is_step(record) { &record.pod.uid } else { &record.placement.workload };
        by_key.entry(key.as_str()).or_default().push(*record);
    }
    by_key.into_iter().map(|(key, pods)| Work { key, pods }).collect()
}

fn is_step(record: &PodRecord) -> bool {
    PIPELINES.contains(&record.placement.kind())
}

/// Whether the container is Argo's own, and not the step's.
pub fn is_executor(record: &PodRecord, container: &str) -> bool {
    let placement = &record.placement;
    // Format 1 shows an executor in the main container only by what its step created.
    let is_main_executor = (record.pod.runs_executor || record.pod.creation.is_some())
        && placement.main_container.as_deref() == Some(container);
    placement.kind() == "Workflow"
        && !placement.members.iter().any(|member| member == container)
        && (EXECUTORS.contains(&container) || is_main_executor)
}

/// Whether what the container prints can be the job's progress.
fn does_work(record: &PodRecord, container: &Container) -> bool {
    let is_no_helper = record.duty(container).is_some_and(|duty| duty != Duty::Helper);
    !record.placement.daemon
        && !is_executor(record, &container.name)
        && (container.kind == ContainerKind::Init || is_no_helper || is_ray_submitter(record, container))
}

/// Whether the container, or a job in it, ought to come to an end.
fn is_awaited(record: &PodRecord, container: &Container) -> bool {
    !record.only_serves() || is_ray_submitter(record, container) || record.ray_driver_log(container).is_some()
}

impl<'a> Work<'a> {
    /// `Kind/name`
    pub fn job(&self) -> &'a str {
        self.pods.first().map_or("", |record| &record.placement.workload)
    }

    /// What it is called in other runs of its series. Empty for a plain job.
    pub fn step(&self) -> &'a str {
        self.pods.first().and_then(|record| record.placement.step.as_deref()).unwrap_or_default()
    }

    /// The containers whose output counts, in any state.
    pub fn containers(&self) -> impl Iterator<Item = (&'a PodRecord, &'a Container)> + use<'a, '_> {
        let of_pod = |record: &'a PodRecord| record.pod.containers.iter().map(move |container| (record, container));
        self.pods.iter().copied().flat_map(of_pod).filter(|(record, container)| does_work(record, container))
    }

    pub fn running(&self) -> impl Iterator<Item = (&'a PodRecord, &'a Container)> + use<'a, '_> {
        self.containers().filter(|(record, container)| {
            container.is_running() && !record.is_leaving() && !record.pod.phase.is_finished()
        })
    }

    /// Whether something runs that ought to come to an end.
    pub fn is_under_way(&self) -> bool {
        self.running().any(|(record, container)| is_awaited(record, container))
    }

    /// The containers that ought to come to an end, in any state.
    pub fn awaited(&self) -> impl Iterator<Item = (&'a PodRecord, &'a Container)> + use<'a, '_> {
        self.containers().filter(|(record, container)| is_awaited(record, container))
    }

    /// Whether its pods have places of their own, and so may need each other. Indexes that end one by one are shards.
    pub(super) fn is_gang(&self) -> bool {
        self.pods.iter().any(|it| !is_step(it) && (it.own().role.is_some() || it.own().index.is_some()))
            && (self.has_roles() || !self.pods.iter().any(|record| record.stays_succeeded()))
    }

    /// Whether the pods that run surely wait for any that is missing.
    pub(super) fn needs_every_pod(&self) -> bool {
        self.has_roles() && !self.running().any(|(record, _)| is_replaceable(record))
    }

    /// The pods that wait for a node, or on one for their first container to start.
    pub(super) fn unstarted(&self) -> impl Iterator<Item = &'a PodRecord> + use<'a, '_> {
        let works =
            |record: &PodRecord| record.pod.containers.iter().any(|it| it.is_running() && does_work(record, it));
        self.pods.iter().copied().filter(move |it| it.pod.phase == PodPhase::Pending && !it.is_leaving() && !works(it))
    }

    /// The pods that have yet to be given a node.
    pub fn unplaced(&self) -> impl Iterator<Item = &'a PodRecord> + use<'a, '_> {
        self.unstarted().filter(|record| record.pod.node.is_none())
    }

    pub(super) fn has_roles(&self) -> bool {
        self.pods.iter().any(|record| record.own().role.is_some())
    }

    /// When a container last started or succeeded.
    pub fn last_change(&self) -> Option<Timestamp> {
        let successes = self.containers().filter(|(_, container)| container.exited_zero());
        let ends = successes.filter_map(|(_, container)| container.termination()?.finished_at);
        self.running().filter_map(|(_, container)| container.started_at()).chain(ends).max()
    }

    /// When a pod was last made, started, ended or deleted.
    pub(super) fn last_pod_change(&self) -> Option<Timestamp> {
        let changes =
            |it: &&PodRecord| [it.pod.created, it.pod.last_change(), it.finished_seen, it.pod.deletion_started];
        self.pods.iter().flat_map(changes).max().flatten()
    }

    /// Whether the last of its containers to end has succeeded.
    pub fn has_succeeded(&self) -> bool {
        let ends = self.containers().filter_map(|(_, container)| container.termination());
        ends.max_by_key(|end| end.finished_at).is_some_and(|end| !end.is_failure())
    }

    /// The helpers that keep a pod running whose own work has ended for good.
    ///
    /// A Tekton task ends without waiting for its sidecars, and a pod that has yet to start may need them.
    pub(super) fn lingering_helpers(&self) -> Vec<(&'a PodRecord, &'a Container)> {
        let present = || self.pods.iter().copied().filter(|record| !record.is_leaving());
        let is_task = |record: &PodRecord| is_step(record) && record.placement.kind() != "Workflow";
        if self.is_under_way() || present().any(|record| is_task(record) || record.pod.phase == PodPhase::Pending) {
            return Vec::new();
        }
        let is_done = |record: &PodRecord| {
            let mut working = record.pod.containers.iter().filter(|container| does_work(record, container));
            record.work_ended().is_some() && working.all(|it| it.termination().is_some() && !it.may_restart)
        };
        let live = Vec::from_iter(present().filter(|it| it.pod.phase == PodPhase::Running && !it.only_serves()));
        if !live.iter().copied().all(is_done) {
            return Vec::new();
        }
        let helpers = live.into_iter().flat_map(|record| {
            let running = Vec::from_iter(record.pod.containers_of(ContainerKind::Regular).filter(|it| it.is_running()));
            // Any other container may be finishing up, as by uploading the results.
            let are_helpers = running.iter().all(|container| record.is_known_helper(container));
            running.into_iter().filter(move |_| are_helpers).map(move |container| (record, container))
        });
        helpers.collect()
    }

    /// The first pod that failed beside those which still run, and that nothing has replaced; and when it did.
    pub(super) fn dead_peer(&self) -> Option<(&'a PodRecord, Timestamp)> {
        if !self.is_gang() {
            return None;
        }
        let running_since = self.running().filter_map(|(_, container)| container.started_at()).min()?;
        let mut newest = HashMap::new();
        for record in self.pods.iter().copied() {
            let known = newest.entry((&record.own().role, record.own().index)).or_insert(record);
            *known = std::cmp::max_by_key(*known, record, |it| it.age_order());
        }
        let deaths = newest.into_values().filter(|record| !is_replaceable(record)).filter_map(|record| {
            let mut working = record.pod.containers.iter().filter(|container| does_work(record, container));
            let failure = working.find_map(|container| container.termination().filter(|end| end.is_failure()));
            let has_failed = failure.is_some() || record.pod.phase == PodPhase::Failed;
            let time = failure.and_then(|end| end.finished_at).or(record.finished_seen);
            time.filter(|time| has_failed && *time >= running_since).map(|time| (record, time))
        });
        deaths.min_by_key(|(record, time)| (*time, &record.pod.name))
    }
}

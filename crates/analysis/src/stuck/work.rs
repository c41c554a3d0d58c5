//! Groups a run's pods into those that make progress together, and tells their working containers from the rest.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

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
    !record.placement.daemon
        && !is_executor(record, &container.name)
        && (container.kind == ContainerKind::Init || record.is_working(container))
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
        self.running().any(|(record, _)| !record.only_serves())
    }

    /// Whether its pods have places of their own, and so may need each other.
    pub(super) fn is_gang(&self) -> bool {
        self.pods.iter().any(|it| !is_step(it) && (it.own().role.is_some() || it.own().index.is_some()))
    }

    /// The pods that have yet to be given a node.
    pub fn unplaced(&self) -> impl Iterator<Item = &'a PodRecord> + use<'a, '_> {
        let is_unplaced =
            |it: &&PodRecord| it.pod.phase == PodPhase::Pending && it.pod.node.is_none() && !it.is_leaving();
        self.pods.iter().copied().filter(is_unplaced)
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

    /// Whether the last of its containers to end has succeeded.
    pub fn has_succeeded(&self) -> bool {
        let ends = self.containers().filter_map(|(_, container)| container.termination());
        ends.max_by_key(|end| end.finished_at).is_some_and(|end| !end.is_failure())
    }

    /// The first pod that failed beside those which still run, and that nothing has replaced; and when it did.
    pub(super) fn dead_peer(&self) -> Option<(&'a PodRecord, Timestamp)> {
        let running_since = self.running().filter_map(|(_, container)| container.started_at()).min()?;
        let mut newest = HashMap::new();
        for record in self.pods.iter().copied() {
            let known = newest.entry((&record.own().role, record.own().index)).or_insert(record);
            *known = std::cmp::max_by_key(*known, record, |it| it.age_order());
        }
        let deaths = newest.into_values().filter(|_| self.is_gang()).filter_map(|record| {
            let mut working = record.pod.containers.iter().filter(|container| does_work(record, container));
            let failure = working.find_map(|container| container.termination().filter(|end| end.is_failure()));
            let has_failed = failure.is_some() || record.pod.phase == PodPhase::Failed;
            let time = failure.and_then(|end| end.finished_at).or(record.finished_seen);
            time.filter(|time| has_failed && *time >= running_since).map(|time| (record, time))
        });
        deaths.min_by_key(|(record, time)| (*time, &record.pod.name))
    }
}

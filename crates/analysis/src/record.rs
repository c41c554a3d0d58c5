//! All that a run remembers of one pod. Part of the stored format.

use jiff::Timestamp;
use logcollection_api::PodSummary;
use serde::{Deserialize, Serialize};

use crate::kinds::is_given_up_step;
use crate::lag::Lag;
use crate::pod::bounded;
use crate::stuck::is_queued;
use crate::{
    Container, ContainerKind, Exit, Hang, Origin, Placement, Pod, PodEvent, PodPhase, Sighting, Termination, exits,
};

const MAX_EVENTS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodRecord {
    /// As last seen.
    pub pod: Pod,
    pub placement: Placement,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    pub sighting: Sighting,
    pub events: Vec<PodEvent>,
    /// Oldest first. A crash loop keeps its first failure and its latest exits.
    pub exits: Vec<Exit>,
    /// When the pod was first seen finished. Like `lagging_since`, it is by our clock, since a node's may be off.
    pub finished_seen: Option<Timestamp>,
    /// It was seen finished with no deletion under way, so a later deletion explains nothing.
    pub finished_before_deletion: bool,
    /// The final phase that it had before its present one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewritten_from: Option<PodPhase>,
    /// Since when the phase has been seen to lag behind the containers.
    pub lagging_since: Option<Timestamp>,
    /// Its job has ended and left it running with nothing to do. Its logs are still read, but nothing waits for them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub idle: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hang: Option<Hang>,
}

impl PodRecord {
    pub fn new(pod: Pod, placement: Placement, now: Timestamp) -> Self {
        let mut record = Self { placement, ..Self::default() };
        record.observe(pod, now);
        record
    }

    /// Where it stands in its own job, which for the child of a step is not where it stands in the run.
    pub fn own(&self) -> &Placement {
        self.origin.as_ref().map_or(&self.placement, |origin| &origin.placement)
    }

    /// Takes a newer status of the same pod. The same status again changes nothing.
    pub fn observe(&mut self, mut pod: Pod, now: Timestamp) {
        // When the kubelet confirms a deletion, the API server moves its time to that moment.
        pod.deletion_started =
            pod.deletion_started.map(|new| self.pod.deletion_started.map_or(new, |old| old.min(new)));
        exits::remember(&mut self.exits, &pod);
        // Saved copies without UIDs may be of two pods of one name.
        let was_final = Some(self.pod.phase).filter(|phase| phase.is_finished() && self.pod.created == pod.created);
        self.rewritten_from = self.rewritten_from.or(was_final).filter(|first| *first != pod.phase);
        let finished = pod.phase.is_finished();
        self.finished_seen = finished.then(|| self.finished_seen.unwrap_or(now));
        self.finished_before_deletion = finished && (self.finished_before_deletion || !pod.deleting);
        if finished && self.pod.phase.is_finished() {
            // Draining a node marks even finished pods as disrupted, though it is not why they ended.
            (pod.disrupted, pod.disruption) = (self.pod.disrupted, self.pod.disruption.take());
        }
        // The condition keeps its time when a pod leaves a gate or a queue, so that wait would count as one for a node.
        let was_seen = !self.pod.name.is_empty();
        if let Some(misfit) = pod.unschedulable.as_deref_mut().filter(|it| was_seen && !is_queued(&it.message)) {
            let earlier = self.pod.unschedulable.as_deref().filter(|it| !is_queued(&it.message));
            misfit.time = misfit.time.max(earlier.map_or(Some(now), |it| it.time));
        }
        let lag = Lag::of(&pod);
        let same_lag_since = self.lagging_since.filter(|_| lag == Lag::of(&self.pod));
        self.lagging_since = lag.map(|_| same_lag_since.unwrap_or(now));
        self.pod = pod;
    }

    /// Keeps the first of identical Events, and past the limit drops the oldest that is not the first eviction.
    pub fn note_event(&mut self, event: PodEvent) {
        let event = PodEvent { reason: bounded(&event.reason), message: bounded(&event.message), ..event };
        if self.events.iter().any(|known| known.reason == event.reason && known.message == event.message) {
            return;
        }
        self.events.push(event);
        if self.events.len() > MAX_EVENTS {
            let surplus = self.events.iter().position(|event| !event.is_eviction()).unwrap_or(MAX_EVENTS);
            self.events.remove(surplus);
        }
    }

    pub fn summary(&self) -> PodSummary {
        PodSummary {
            name: self.pod.name.clone(),
            phase: self.pod.phase.as_str().to_owned(),
            attempt: self.placement.attempt,
            deleted: self.sighting != Sighting::Present,
            containers: self.pod.containers.iter().map(Container::summary).collect(),
        }
    }

    /// Whether someone who looks for a fault should see this pod before the others.
    pub fn is_troubled(&self) -> bool {
        matches!(self.pod.phase, PodPhase::Failed | PodPhase::Unknown)
            || self.pod.disrupted
            || self.pod.declared_containers().any(Container::cannot_start)
            || self.failures().next().is_some()
            || self.exits.iter().any(|exit| exit.rewritten.is_some())
            || self.rewritten_from.is_some()
            || self.events.iter().any(PodEvent::is_eviction)
    }

    /// Whether a node has it, and nothing says that its containers will not run.
    pub fn is_starting(&self) -> bool {
        self.pod.phase == PodPhase::Pending
            && self.pod.node.is_some()
            && !self.is_leaving()
            && !self.pod.declared_containers().any(Container::cannot_start)
    }

    /// The exits in which the pod's work failed, as opposed to being stopped on purpose.
    pub fn failures(&self) -> impl Iterator<Item = &Exit> {
        self.exits.iter().filter(|exit| {
            let kind = self.pod.container(&exit.container).map(|container| container.kind);
            matches!(kind, Some(ContainerKind::Init | ContainerKind::Regular))
                && exit.termination.is_failure()
                && !self.was_skipped(exit)
                && !self.placement.shut_down
                && (!exit.by_deletion || self.pod.disrupted)
                && !(exit.termination.is_stop() && self.is_meant_to_be_stopped(&exit.container))
        })
    }

    /// A member of a container set or a step of a task gives up, often in the same second, when one that it waits for fails.
    fn was_skipped(&self, exit: &Exit) -> bool {
        let message = exit.termination.message.as_deref().unwrap_or_default();
        self.placement.members.contains(&exit.container)
            && (message.starts_with("dependency \"") || is_given_up_step(&exit.termination))
    }

    /// A daemon, or a container that served others whose work has ended.
    fn is_meant_to_be_stopped(&self, container: &str) -> bool {
        let Placement { main_container, members, daemon, .. } = &self.placement;
        let has_ended = |name: &str| self.pod.container(name).is_some_and(|it| self.end_of(it).is_some());
        let mut working = main_container.iter().chain(members);
        *daemon || (main_container.is_some() && working.all(|name| name != container && has_ended(name)))
    }

    /// How the container's latest run ended, as first reported: a kubelet that loses a container forgets that.
    pub(crate) fn end_of<'a>(&'a self, container: &'a Container) -> Option<&'a Termination> {
        let remembered = self.exits.iter().rev().find(|exit| exit.is_current(container));
        remembered.map(|exit| &exit.termination).or(container.termination())
    }

    pub(crate) fn has_exited(&self, container: &Container) -> bool {
        container.termination().is_some()
            || container.last_termination.is_some()
            || self.exits.iter().any(|exit| exit.container == container.name)
    }

    /// Deleted or being deleted, so that its controller may have made another in its place.
    pub fn is_leaving(&self) -> bool {
        self.sighting != Sighting::Present || self.pod.deleting
    }

    /// Whether its deletion had begun when the other pod was made. Of a pod that vanished unseen, that is assumed.
    pub(crate) fn had_left_by(&self, other: &Pod) -> bool {
        self.is_leaving() && self.pod.deletion_started.zip(other.created).is_none_or(|(deleted, made)| deleted <= made)
    }

    /// Whether a deletion may be why the pod ended.
    pub fn ended_by_deletion(&self) -> bool {
        self.pod.deleting && !self.finished_before_deletion
    }

    pub(crate) fn failed_by_itself(&self) -> bool {
        self.pod.phase == PodPhase::Failed && !self.ended_by_deletion()
    }

    /// It succeeded and is still there, so its controller has no ground to make it again.
    pub(crate) fn stays_succeeded(&self) -> bool {
        self.pod.phase == PodPhase::Succeeded && !self.is_leaving()
    }

    pub(crate) fn stays_failed(&self) -> bool {
        self.pod.phase == PodPhase::Failed && !self.is_leaving()
    }

    /// A kubelet that restarts can fail a pod which its controller has long counted as a success.
    pub(crate) fn may_have_succeeded(&self) -> bool {
        let mut regular = self.pod.containers_of(ContainerKind::Regular).peekable();
        self.rewritten_from == Some(PodPhase::Succeeded)
            || (regular.peek().is_some() && regular.all(Container::exited_zero))
    }

    /// Orders pods that took each other's place.
    pub(crate) fn age_order(&self) -> (Option<Timestamp>, u32, bool) {
        (self.pod.created, self.own().attempt, !self.is_leaving())
    }
}

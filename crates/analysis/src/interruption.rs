//! Whether a pod's work was stopped from outside. Its exit code cannot tell, since a program may exit 0 on SIGTERM.

use jiff::{SignedDuration, Timestamp};

use crate::{Container, PodEvent, PodRecord};

/// The kubelet and Volcano may write their word just after the signal, and times are whole seconds.
const WRITTEN_LATE: SignedDuration = SignedDuration::from_secs(2);
/// For the signal to reach the container, and for the runtime to report its exit.
const DELIVERY: SignedDuration = SignedDuration::from_secs(10);
/// An exit that follows the signal this closely is hardly a coincidence.
const AT_ONCE: SignedDuration = SignedDuration::from_secs(5);
const BY_KUBELET: &str = "TerminationByKubelet";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interruption {
    way: Way,
    /// From when it was told to stop until its work ended, if both are known.
    delay: Option<SignedDuration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Evicted,
    Preempted,
    StoppedByKubelet,
}

impl Interruption {
    fn new(way: Way, told: Option<Timestamp>, ended: Option<Timestamp>) -> Self {
        Self { way, delay: ended.zip(told).map(|(ended, told)| ended.duration_since(told)) }
    }

    /// It ran on for a while. A program that saves its state and quits then looks like one that ignores SIGTERM and finishes.
    pub fn may_have_finished(self) -> bool {
        self.delay.is_some_and(|delay| delay > AT_ONCE)
    }

    /// For a pod that exited 0. It follows "it was".
    pub(crate) fn describe(self) -> String {
        let conclusion = match self.delay.map(|delay| SignedDuration::from_secs(delay.as_secs())) {
            Some(delay) if self.may_have_finished() => {
                format!(
                    "and exited {delay:#} later. Its status cannot show whether it finished its work or stopped early"
                )
            }
            Some(_) => "and exited at once, so its work is probably unfinished".into(),
            None => "so its work may be unfinished".into(),
        };
        format!("{} while it ran, {conclusion}", self.way.words())
    }
}

impl Way {
    fn words(self) -> &'static str {
        match self {
            Self::Evicted => "evicted",
            Self::Preempted => "preempted",
            Self::StoppedByKubelet => "stopped by the kubelet",
        }
    }

    /// From a pod's `status.reason`, or an Event's. `Evict` is Volcano's.
    fn named(reason: &str) -> Option<Self> {
        match reason {
            "Evicted" | "Evict" => Some(Self::Evicted),
            "Preempted" | "Preempting" => Some(Self::Preempted),
            "Terminated" | "Shutdown" | "NodeShutdown" | "DeadlineExceeded" => Some(Self::StoppedByKubelet),
            _ => None,
        }
    }
}

impl PodRecord {
    /// What told a finished pod to stop, unless its work had ended first.
    pub fn interruption(&self) -> Option<Interruption> {
        let ended = self.work_ended();
        let by_condition = || {
            let condition = self.pod.disruption.as_deref();
            let way = match condition.map(|condition| condition.reason.as_str()) {
                Some(BY_KUBELET) => Way::StoppedByKubelet,
                Some(reason) if reason.contains("Preempt") => Way::Preempted,
                _ => Way::Evicted,
            };
            // The signal comes with the deletion, which may be well after the condition.
            let deleted = self.pod.deletion_started.filter(|deleted| Some(*deleted) <= ended);
            let told = condition.and_then(|condition| condition.time).max(deleted);
            (self.pod.disrupted && self.was_disrupted_before(ended)).then(|| Interruption::new(way, told, ended))
        };
        let by_event = || {
            self.events.iter().find_map(|event| Some(Interruption::new(self.way_of(event, ended)?, event.time, ended)))
        };
        // A status's reason has no time, so a condition that has one overrules it.
        let by_reason = || {
            let way = Way::named(self.pod.reason.as_deref().filter(|_| !self.pod.disrupted)?)?;
            Some(Interruption { way, delay: None })
        };
        by_condition().or_else(by_event).or_else(by_reason)
    }

    /// When the last of its working containers exited. A helper that was stopped after that lost no work.
    pub(crate) fn work_ended(&self) -> Option<Timestamp> {
        self.working_containers().filter_map(|container| self.end_of(container)?.finished_at).max()
    }

    pub(crate) fn working_containers(&self) -> impl Iterator<Item = &Container> {
        self.pod.containers.iter().filter(|container| self.is_working(container))
    }

    fn was_disrupted_before(&self, ended: Option<Timestamp>) -> bool {
        let condition = self.pod.disruption.as_deref();
        let by_kubelet = condition.is_some_and(|condition| condition.reason == BY_KUBELET);
        let time = condition.and_then(|condition| condition.time).or(self.pod.deletion_started);
        // Only the kubelet never marks a pod that has finished.
        let Some((time, ended)) = time.zip(ended) else { return by_kubelet };
        if by_kubelet {
            return time.duration_since(ended) <= WRITTEN_LATE;
        }
        // An eviction can be given up after the condition is set, and the pod then runs to its end.
        let was_deleted = self.pod.deletion_started.is_some_and(|deleted| deleted <= ended);
        time <= ended && (was_deleted || self.could_end_by(time, ended))
    }

    /// Whether a stop that began at `time` can have lasted until `ended`.
    fn could_end_by(&self, time: Timestamp, ended: Timestamp) -> bool {
        ended.duration_since(time) <= SignedDuration::from_secs(self.pod.termination_grace_seconds.into()) + DELIVERY
    }

    fn way_of(&self, event: &PodEvent, ended: Option<Timestamp>) -> Option<Way> {
        let times = event.time.zip(ended);
        if times.is_some_and(|(time, ended)| time.duration_since(ended) > WRITTEN_LATE) {
            return None;
        }
        let failed_probe = |container: &Container| {
            container.restart_count == 0 && event.message.starts_with(&format!("Container {} failed ", container.name))
        };
        if event.reason == "Killing" && self.working_containers().any(failed_probe) {
            return Some(Way::StoppedByKubelet);
        }
        Way::named(&event.reason)
    }
}

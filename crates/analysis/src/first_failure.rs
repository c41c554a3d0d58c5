//! What failed first in a run, by the pods' statuses alone.

use jiff::Timestamp;
use logcollection_api::{FailureClass, FirstFailure};

use crate::{PodPhase, PodRecord, Stall, is_deadline, is_refusal};

/// The earliest failure that was not a deliberate stop, whether or not a retry made up for it.
pub fn first_failure(pods: &[&PodRecord]) -> Option<FirstFailure> {
    let candidates = pods.iter().flat_map(|record| candidates(record));
    let first = candidates.min_by(|a, b| a.order().cmp(&b.order()))?;
    Some(first.failure)
}

/// The class of a failed run in which no container is known to have failed. `failure` is what its status says.
pub fn class_without_failure(stall: Option<&Stall>, failure: Option<&str>) -> FailureClass {
    match stall {
        Some(stall) if stall.is_about_output() => FailureClass::Hang,
        Some(_) => FailureClass::Infrastructure,
        None if failure.is_some_and(|it| is_deadline(it) || is_refusal(it)) => FailureClass::Infrastructure,
        None => FailureClass::Unknown,
    }
}

struct Candidate {
    time: Option<Timestamp>,
    /// It was done to the pod from outside, so it is no consequence of another pod's failure.
    imposed: bool,
    /// SIGTERM or SIGKILL, as a launcher sends to the peers of a rank that failed.
    stopped: bool,
    failure: FirstFailure,
}

impl Candidate {
    /// Times are whole seconds, so ties are common, and go to the likelier cause.
    fn order(&self) -> impl Ord {
        (self.time.unwrap_or(Timestamp::MAX), self.failure.attempt, !self.imposed, self.stopped, &self.failure.pod)
    }
}

fn candidates(record: &PodRecord) -> Vec<Candidate> {
    let pod = &record.pod;
    let of_pod = FirstFailure {
        pod: pod.name.clone(),
        attempt: record.placement.attempt,
        reason: pod.reason.clone(),
        node: pod.node.clone(),
        ..FirstFailure::default()
    };
    let imposed = pod.reason.is_some() || pod.disrupted;
    let of_containers = record.failures().map(|exit| {
        let end = &exit.termination;
        // `Evicted` says more than the `Error` of a container that the eviction killed.
        let pod_reason = pod.reason.clone().filter(|_| end.is_stop());
        Candidate {
            time: end.finished_at.or(record.finished_seen),
            imposed: end.is_out_of_memory() || (imposed && end.is_stop()),
            stopped: end.is_stop(),
            failure: FirstFailure {
                container: Some(exit.container.clone()),
                exit_code: Some(end.exit_code),
                reason: pod_reason.or_else(|| end.reason.clone()),
                ..of_pod.clone()
            },
        }
    });
    let mut candidates: Vec<_> = of_containers.collect();
    let stopped_on_purpose = record.ended_by_deletion() || record.exits.iter().any(|exit| exit.termination.is_stop());
    let stopped_on_purpose = stopped_on_purpose || record.placement.shut_down;
    if candidates.is_empty() && pod.phase == PodPhase::Failed && (imposed || !stopped_on_purpose) {
        // A pod in which nothing ever ran was refused or lost near its creation, however late we saw it.
        let time =
            if pod.last_change().is_none() { pod.created.or(record.finished_seen) } else { record.finished_seen };
        candidates.push(Candidate { time, imposed, stopped: false, failure: of_pod });
    }
    candidates
}

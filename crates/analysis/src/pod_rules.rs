//! Where a pod's status contradicts itself. The kubelet's `getPhase` is the measure.

use std::time::Duration;

use logcollection_api::{InconsistencyReason as Reason, Severity};

use crate::ContainerKind::{Init, Regular, Sidecar};
use crate::claim::{Claim, FindingCollector, Wait};
use crate::lag::Lag;
use crate::{Container, PodPhase, PodRecord, Sighting};

/// A virtual kubelet fails a pod with these, and leaves its containers' states as they were.
const VIRTUAL_KUBELET_REASONS: [&str; 2] = ["ProviderFailed", "NotFound"];
const MAX_NAMES_IN_MESSAGE: usize = 5;

/// `peers` are all the pods of its job.
pub(crate) fn review(record: &PodRecord, peers: &[&PodRecord], collector: &mut FindingCollector) {
    let claims = match record.pod.phase {
        PodPhase::Failed => {
            vec![without_termination(record), with_running_container(record), with_all_succeeded(record)]
        }
        PodPhase::Succeeded => {
            vec![with_failed_container(record), with_unfinished_container(record), after_eviction(record, peers)]
        }
        PodPhase::Pending | PodPhase::Running => vec![lagging(record)],
        PodPhase::Unknown => vec![],
    };
    for claim in claims.into_iter().chain([rewritten(record), phase_rewritten(record)]).flatten() {
        collector.raise(claim);
    }
}

/// Some kubelets publish a final phase just before the containers' final states.
pub(crate) fn final_states(record: &PodRecord) -> Wait {
    let may_follow =
        record.sighting == Sighting::Present && record.pod.declared_containers().any(Container::is_running);
    Wait::CatchUp(record.finished_seen.filter(|_| may_follow))
}

/// A list for a message, or `None` if it is empty.
pub(crate) fn listed<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> Option<String> {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(MAX_NAMES_IN_MESSAGE).map(|item| item.as_ref().to_owned()).collect();
    let shown = Some(shown.join(", ")).filter(|_| !shown.is_empty())?;
    Some(match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    })
}

fn is_unexplained(record: &PodRecord) -> bool {
    record.pod.reason.is_none() && !record.pod.disrupted && !record.ended_by_deletion()
}

fn without_termination(record: &PodRecord) -> Option<Claim<'_>> {
    let pod = &record.pod;
    let none_exited = !pod.declared_containers().any(|container| record.has_exited(container));
    let provider_reason = VIRTUAL_KUBELET_REASONS.into_iter().find(|reason| pod.reason.as_deref() == Some(reason));
    let (severity, message) = if let Some(reason) = provider_reason {
        if !none_exited || pod.disrupted || record.ended_by_deletion() {
            return None;
        }
        (Severity::Warning, format!("A virtual kubelet failed the pod ({reason}), but no container ever terminated."))
    } else if !is_unexplained(record) {
        return None;
    } else if none_exited {
        (Severity::Error, "The pod is Failed with no reason, but no container ever terminated.".to_owned())
    } else if pod.declared_containers().all(|container| !record.has_exited(container) || container.exited_zero()) {
        let never_ran = pod.containers_of(Regular).filter(|c| !record.has_exited(c) && !c.is_running());
        let names = listed(never_ran.map(|container| &container.name))?;
        (
            Severity::Error,
            format!("The pod is Failed with no reason, but no container failed, and {names} never terminated."),
        )
    } else {
        return None;
    };
    Some(Claim {
        severity,
        ..Claim::new(record, Reason::FailedWithoutTermination, message).after(final_states(record))
    })
}

fn with_running_container(record: &PodRecord) -> Option<Claim<'_>> {
    let running = record.pod.declared_containers().filter(|container| container.kind != Init && container.is_running());
    let names = listed(running.map(|container| &container.name)).filter(|_| is_unexplained(record))?;
    let message = format!("The pod is Failed with no reason, but shows {names} as running.");
    Some(Claim::new(record, Reason::FailedWithRunningContainer, message).after(final_states(record)))
}

fn with_all_succeeded(record: &PodRecord) -> Option<Claim<'_>> {
    let pod = &record.pod;
    let succeeded = |container: &Container| container.termination().is_some_and(|end| !end.is_failure());
    let all_succeeded = pod.containers_of(Regular).next().is_some()
        && pod.containers_of(Init).chain(pod.containers_of(Regular)).all(succeeded);
    let message = "The pod is Failed with no reason, but its init and regular containers all exited 0.";
    (all_succeeded && is_unexplained(record))
        .then(|| Claim::new(record, Reason::FailedWithAllContainersSucceeded, message))
}

fn with_failed_container(record: &PodRecord) -> Option<Claim<'_>> {
    let failures = record.pod.containers.iter().filter_map(|container| {
        let end = record.end_of(container)?;
        let failed = match container.kind {
            Regular => end.is_failure(),
            // A finished init container may be garbage-collected, after which the kubelet only guesses.
            Init => container.termination().is_some() && end.exit_code != 0 && !end.is_guess(),
            _ => false,
        };
        let how = if end.is_out_of_memory() { "was OOM-killed and exited" } else { "exited" };
        failed.then(|| format!("{} {how} {}", container.name, end.exit_code))
    });
    let message = format!("The pod is Succeeded, but {}.", listed(failures)?);
    Some(Claim::new(record, Reason::SucceededWithFailedContainer, message))
}

fn with_unfinished_container(record: &PodRecord) -> Option<Claim<'_>> {
    let unfinished = record.pod.containers.iter().filter(|container| match container.kind {
        // A kubelet that has removed a deleted pod's containers may show them as waiting again.
        Regular if record.pod.deleting => {
            record.end_of(container).is_none() && (container.is_running() || record.finished_before_deletion)
        }
        Regular => container.termination().is_none(),
        Sidecar => container.is_running(),
        _ => false,
    });
    let names = listed(unfinished.map(|container| &container.name))?;
    let message = format!("The pod is Succeeded, but does not show {names} as terminated.");
    Some(Claim::new(record, Reason::SucceededWithUnfinishedContainer, message).after(final_states(record)))
}

fn after_eviction<'a>(record: &'a PodRecord, peers: &[&PodRecord]) -> Option<Claim<'a>> {
    // Nothing takes the exit 0 of a pod that always restarts for work done.
    let interruption = record.interruption().filter(|_| !record.only_serves() && !record.pod.restarts_always)?;
    let own = record.own();
    let is_redone = peers.iter().map(|peer| peer.own()).any(|other| {
        other.attempt > own.attempt && (&other.step, &other.role, other.index) == (&own.step, &own.role, own.index)
    });
    let message = format!("The pod is Succeeded, but it was {}.", interruption.describe());
    let severity = if interruption.may_have_finished() { Severity::Warning } else { Severity::Error };
    (!is_redone).then(|| Claim { severity, ..Claim::new(record, Reason::SucceededAfterEviction, message) })
}

fn phase_rewritten(record: &PodRecord) -> Option<Claim<'_>> {
    let (first, now) = (record.rewritten_from?.as_str(), record.pod.phase.as_str());
    let message = format!("The pod had finished as {first}, and its phase was then changed to {now}.");
    Some(Claim { severity: Severity::Warning, ..Claim::new(record, Reason::PhaseRewritten, message) })
}

fn rewritten(record: &PodRecord) -> Option<Claim<'_>> {
    let changes = record.exits.iter().filter_map(|exit| {
        let later = exit.rewritten.as_ref()?;
        record.pod.declared_containers().find(|container| container.name == exit.container)?;
        Some(format!("{} from {} to {}", exit.container, exit.termination.exit_code, later.exit_code))
    });
    let message = format!("The pod's status changed the exit code of {}.", listed(changes)?);
    Some(Claim { severity: Severity::Warning, ..Claim::new(record, Reason::TerminationRewritten, message) })
}

fn lagging(record: &PodRecord) -> Option<Claim<'_>> {
    let pod = &record.pod;
    let since = record.lagging_since.filter(|_| record.sighting == Sighting::Present)?;
    let lag = Lag::of(pod)?;
    let (reason, fact) = match lag {
        Lag::AllFinished => {
            (Reason::RunningWithAllContainersFinished, "its containers have finished and none may restart")
        }
        Lag::InitFailed => {
            (Reason::RunningWithAllContainersFinished, "an init container has failed and may not restart")
        }
        Lag::AllRunning => (Reason::PendingWithAllContainersRunning, "all of its containers run"),
    };
    // The final phase waits for the sidecars, which may take the pod's whole termination grace period to stop.
    let stopping_sidecars = lag != Lag::AllRunning && pod.containers_of(Sidecar).any(Container::is_running);
    let extra = Duration::from_secs(if stopping_sidecars { pod.termination_grace_seconds.into() } else { 0 });
    let message = format!("The pod is still {}, but {fact}.", pod.phase.as_str());
    Some(Claim::new(record, reason, message).after(Wait::Grace { since, extra }))
}

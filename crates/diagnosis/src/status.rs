//! Failures that Kubernetes itself reports, in a pod's status or its Events.

use jiff::SignedDuration;

use crate::causes::{
    self, CONFIG_MISSING, Cause, DEADLINE, EVICTED, IMAGE_PULL, NODE_LOST, PREEMPTED, PROBE_FAILED, UNKNOWN,
};
use crate::tries::{ContainerRun, StatusFailure};
use logcollection_analysis::{ContainerState, Pod, PodEvent, PodPhase, PodRecord};

/// About how long a node is silent before its pods are told.
const NODE_GRACE: SignedDuration = SignedDuration::from_secs(50);

fn stated(cause: Cause, subject: &str, reason: &str, message: Option<&String>) -> StatusFailure {
    let message = message.map(|message| format!(": {}", message.trim())).unwrap_or_default();
    let evidence = format!("{subject}: {reason}{message}");
    StatusFailure { cause, reason: Some(reason.into()), evidence, time: None, on_whole_pod: false }
}

fn reported(cause: Cause, event: &PodEvent) -> StatusFailure {
    StatusFailure { time: event.time, ..stated(cause, "Event", &event.reason, Some(&event.message)) }
}

/// Gives each of a pod's units what was done to it. What was done to the whole pod goes to the main container's last run.
pub(crate) fn mark(record: &PodRecord, main: &str, units: &mut [ContainerRun]) {
    for index in 0..units.len() {
        let is_last = units.get(index + 1).is_none_or(|next| next.container != units[index].container);
        units[index].status_failure = on_container(&units[index], is_last);
    }
    let has_failure = units.iter().any(ContainerRun::has_failed);
    let was_stopped = record.ended_by_deletion() || record.exits.iter().any(|exit| exit.termination.is_stop());
    let Some(unit) = units.iter_mut().rfind(|unit| unit.container == main) else { return };
    // A container that a signal ended was stopped, whatever the times say: they are whole seconds, by several clocks.
    let ended_before = |status_failure: &StatusFailure| {
        let ended = unit.exit.filter(|exit| !exit.is_stop()).and_then(|exit| exit.finished_at);
        ended.zip(status_failure.time).is_some_and(|(ended, time)| ended < time)
    };
    let unexplained = (record.pod.phase == PodPhase::Failed && !has_failure && !was_stopped).then(|| StatusFailure {
        reason: record.pod.reason.clone(),
        ..stated(UNKNOWN, "Pod", record.pod.reason.as_deref().unwrap_or("Failed"), record.pod.message.as_ref())
    });
    if unit.status_failure.is_none() {
        let status_failure = match record.pod.phase {
            PodPhase::Succeeded if unit.succeeded() => record.interruption().and(on_pod(record, unit)),
            _ => on_pod(record, unit).filter(|status_failure| !ended_before(status_failure)).or(unexplained),
        };
        unit.status_failure =
            status_failure.map(|status_failure| StatusFailure { on_whole_pod: true, ..status_failure });
    }
}

fn on_container(unit: &ContainerRun, is_last: bool) -> Option<StatusFailure> {
    let (record, subject) = (unit.record, format!("Container {}", unit.container));
    let container = record.pod.container(unit.container);
    if let Some(exit) = unit.exit.filter(|_| unit.failed) {
        let reason = exit.reason.as_deref().unwrap_or_default();
        if let Some(cause) = causes::of_reason(reason) {
            return Some(stated(cause, &subject, reason, exit.message.as_ref()));
        }
        if exit.is_step_timeout() {
            return Some(stated(DEADLINE, &subject, "TimeoutExceeded", None));
        }
        // containerd makes this exit up for a container that it finds gone when it starts.
        if (exit.exit_code, reason) == (255, "Unknown") {
            let evidence = "its runtime found it gone after a restart, as when a node is rebooted";
            let lost = stated(NODE_LOST, &subject, evidence, None);
            return Some(StatusFailure { reason: exit.reason.clone(), time: exit.started_at, ..lost });
        }
        let is_fatal_probe = |event: &&PodEvent| {
            ["Liveness probe failed", "Startup probe failed"].iter().any(|start| event.message.starts_with(start))
        };
        // Only the first of like Events is kept, so a probe that failed once long ago must not explain a later kill.
        let is_near = |event: &&PodEvent| {
            let times = exit.finished_at.zip(event.time);
            unit.restart > 0
                || times.is_none_or(|(ended, time)| (0..600).contains(&ended.duration_since(time).as_secs()))
        };
        let probe = record.events.iter().filter(is_fatal_probe).find(is_near);
        let probe = probe.filter(|_| exit.is_stop() && record.pod.reason.is_none() && !record.pod.disrupted);
        return probe.map(|event| StatusFailure { time: None, ..reported(PROBE_FAILED, event) });
    }
    if let Some(ContainerState::Waiting { reason: Some(reason), message }) = container.map(|container| &container.state)
        && let Some(cause) = causes::of_reason(reason).filter(|_| is_last)
    {
        // The same reason is given for a security context that the image does not fit.
        let is_missing = |it: &String| it.ends_with(" not found") || it.starts_with("couldn't find key ");
        let lacks_config = reason == "CreateContainerConfigError" && message.as_ref().is_some_and(is_missing);
        let cause = if lacks_config { CONFIG_MISSING } else { cause };
        return Some(StatusFailure { time: record.pod.created, ..stated(cause, &subject, reason, message.as_ref()) });
    }
    // Deleting a pod overwrites the reason for which its containers waited.
    let never_ran = |exit: &logcollection_analysis::Termination| exit.is_guess() && exit.container_id.is_none();
    let is_pull =
        |event: &&PodEvent| event.reason == "ErrImageNeverPull" || event.message.starts_with("Failed to pull image");
    let pull = record.events.iter().find(is_pull).filter(|_| unit.is_main && unit.exit.is_some_and(never_ran));
    pull.map(|event| reported(IMAGE_PULL, event))
}

fn on_pod(record: &PodRecord, main: &ContainerRun) -> Option<StatusFailure> {
    let pod = &record.pod;
    let event = |reason: &str| record.events.iter().find(|event| event.reason == reason);
    let not_ready = event("NodeNotReady").map(|event| StatusFailure {
        time: event.time.and_then(|time| time.checked_sub(NODE_GRACE).ok()),
        ..reported(NODE_LOST, event)
    });
    if let Some((reason, cause)) = pod.reason.as_deref().and_then(|reason| Some((reason, causes::of_reason(reason)?))) {
        let time = not_ready.filter(|_| cause.is(&NODE_LOST)).and_then(|lost| lost.time);
        let time = time.or(event(reason).and_then(|event| event.time));
        return Some(StatusFailure { time, ..stated(cause, "Pod", reason, pod.message.as_ref()) });
    }
    if main.failed && record.was_stopped_by_executor() {
        return Some(StatusFailure { reason: None, ..stated(DEADLINE, "Argo", "Step exceeded its deadline", None) });
    }
    // Volcano's word is `Evict`.
    if let Some(event) = event("Evicted").or(event("Evict")) {
        return Some(reported(EVICTED, event));
    }
    // A node that came back reports a true exit, or lets the pod run on.
    let never_reported = main.exit.is_none_or(|exit| exit.is_guess());
    let was_given_up =
        pod.disrupted || record.is_leaving() || matches!(pod.phase, PodPhase::Failed | PodPhase::Unknown);
    if not_ready.is_some() && never_reported && was_given_up {
        return not_ready;
    }
    if pod.phase == PodPhase::Unknown {
        return Some(StatusFailure { reason: None, ..stated(NODE_LOST, "Pod", "its phase is Unknown", None) });
    }
    // A program may exit 0 when it is told to stop, with its work undone.
    let was_cut_short = !main.succeeded() || record.interruption().is_some();
    (pod.disrupted && was_cut_short).then(|| of_disruption(pod))
}

/// What the `DisruptionTarget` condition says. Format 1 kept only that it was true.
fn of_disruption(pod: &Pod) -> StatusFailure {
    let Some(PodEvent { reason, message, time }) = pod.disruption.as_deref() else {
        let evidence = "its DisruptionTarget condition is true, as after a drain, a preemption or a taint";
        return StatusFailure { reason: None, time: pod.deletion_started, ..stated(EVICTED, "Pod", evidence, None) };
    };
    let cause = match reason.as_str() {
        "PreemptionByScheduler" | "PreemptionByKubeScheduler" | "WorkloadEvictedDueToPreempted" => PREEMPTED,
        "DeletionByPodGC" => NODE_LOST,
        "TerminationByKubelet" if message.contains("preempted") => PREEMPTED,
        "TerminationByKubelet" if message.contains("shutdown") => NODE_LOST,
        _ => EVICTED,
    };
    let message = Some(message).filter(|message| !message.is_empty());
    StatusFailure { time: time.or(pod.deletion_started), ..stated(cause, "Pod", reason, message) }
}

//! Pods that contradict themselves.

use logcollection_api::InconsistencyReason::*;
use logcollection_api::Severity;
use serde_json::json;

use super::fixtures::*;
use crate::{PodEvent, Sighting};

#[test]
fn a_finished_pod_is_reported_within_seconds() {
    let cases = [
        (founding_pod(), vec![FailedWithoutTermination]),
        (pod("Failed", "main=missing"), vec![FailedWithoutTermination]),
        (pod("Failed", "init:i=0 main=waiting"), vec![FailedWithoutTermination]),
        (pod("Failed", "main=waiting ephemeral:debug=1"), vec![FailedWithoutTermination]),
        (pod("Failed", "main=running"), vec![FailedWithoutTermination, FailedWithRunningContainer]),
        (pod("Failed", "init:i=0 main=running"), vec![FailedWithRunningContainer]),
        (pod("Failed", "sidecar:s=running main=1"), vec![FailedWithRunningContainer]),
        (pod("Failed", "init:i=0 sidecar:s=137 main=0"), vec![FailedWithAllContainersSucceeded]),
        (pod("Succeeded", "a=0 b=2"), vec![SucceededWithFailedContainer]),
        (pod("Succeeded", "main=0/OOMKilled"), vec![SucceededWithFailedContainer]),
        (pod("Succeeded", "init:i=1 main=0"), vec![SucceededWithFailedContainer]),
        (pod("Succeeded", "a=0 b=running"), vec![SucceededWithUnfinishedContainer]),
        (pod("Succeeded", "main=waiting"), vec![SucceededWithUnfinishedContainer]),
        (pod("Succeeded", "main=missing"), vec![SucceededWithUnfinishedContainer]),
        (pod("Succeeded", "sidecar:s=running main=0"), vec![SucceededWithUnfinishedContainer]),
    ];
    for (pod, expected) in cases {
        let mut run = Run::of_pod([pod.clone()]);
        assert_eq!(run.reasons(15), expected, "{pod:?}");
        assert!(run.findings.iter().all(|finding| finding.settled && finding.severity == Severity::Error));
    }
}

#[test]
fn a_virtual_kubelets_reason_lowers_the_severity() {
    for reason in ["ProviderFailed", "NotFound"] {
        let mut run = Run::of_pod([founding_pod().reason(reason)]);
        assert_eq!(run.reasons(10), [FailedWithoutTermination]);
        assert_eq!(run.findings[0].severity, Severity::Warning);
    }
}

#[test]
fn final_states_may_follow_the_phase() {
    let mut run = Run::of_pod([pod("Failed", "main=running")]);
    let review = run.review(10);
    assert_eq!((review.findings, review.recheck_at), (vec![], Some(at(15))));
    run.see(pod("Failed", "main=1"));
    run.assert_clean("caught up");
}

#[test]
fn a_pod_that_is_gone_is_not_waited_for() {
    let mut run = Run::of_pod([pod("Succeeded", "main=running")]);
    run.mark_all(Sighting::Deleted);
    assert_eq!(run.reasons(10), [SucceededWithUnfinishedContainer]);
}

#[test]
fn a_later_drain_and_deletion_explain_nothing_even_before_the_first_review() {
    let mut run = Run::of_pod([founding_pod(), founding_pod().disrupted(), founding_pod().disrupted().deleted_at(11)]);
    run.mark_all(Sighting::Deleted);
    assert_eq!(run.reasons(12), [FailedWithoutTermination]);
}

#[test]
fn a_finding_keeps_its_first_sighting_and_outlives_the_record() {
    let mut run = Run::of_pod([founding_pod()]);
    let first = run.review(10);
    assert_eq!(first.findings[0].first_seen, at(10));
    assert_eq!(run.review(500), first);
    run.records.clear();
    assert_eq!(run.review(600), first);
}

#[test]
fn a_finding_heals_when_the_status_is_corrected() {
    for corrected in [founding_pod().reason("Evicted"), pod("Failed", "init:init=1 wait=waiting main=waiting")] {
        let mut run = Run::of_pod([founding_pod()]);
        assert_eq!(run.reasons(10), [FailedWithoutTermination]);
        run.see(corrected);
        run.assert_clean("corrected");
    }
}

#[test]
fn a_lagging_phase_is_reported_after_the_grace_period_and_heals() {
    let cases = [
        (pod("Running", "a=0 b=1"), RunningWithAllContainersFinished),
        (pod("Running", "main=0").policy("OnFailure"), RunningWithAllContainersFinished),
        (pod("Pending", "main=0"), RunningWithAllContainersFinished),
        (pod("Pending", "init:i=1 main=waiting"), RunningWithAllContainersFinished),
        (pod("Pending", "init:i=0 sidecar:s=running main=running"), PendingWithAllContainersRunning),
    ];
    for (lagging, reason) in cases {
        let mut run = Run::of_pod([lagging.clone()]);
        let early = run.review(9 + GRACE);
        assert_eq!((early.findings, early.recheck_at), (vec![], Some(at(10 + GRACE))));
        run.see(lagging);
        assert_eq!(run.reasons(10 + GRACE), [reason]);
        assert!(!run.findings[0].settled);
        run.see(pod("Running", "other=running"));
        run.assert_clean("healed");
    }
}

#[test]
fn the_grace_period_ignores_the_nodes_clock_and_restarts_with_each_lag() {
    let mut run = Run::of_pod([pod("Pending", "main=running")]);
    run.now = 150;
    run.see(pod("Running", "main=0").ended("main", -5000));
    assert_eq!(run.review(150).recheck_at, Some(at(150 + GRACE)));
}

#[test]
fn sidecars_get_their_termination_grace_period_too() {
    let stopping =
        pod("Running", "sidecar:s=running main=0").with(json!({"spec": {"terminationGracePeriodSeconds": 600}}));
    let mut run = Run::of_pod([stopping]);
    assert_eq!(run.reasons(609 + GRACE), NONE);
    assert_eq!(run.reasons(610 + GRACE), [RunningWithAllContainersFinished]);
}

#[test]
fn a_lag_ends_with_the_pod() {
    for sighting in [Sighting::Deleted, Sighting::Lost] {
        let mut run = Run::of_pod([pod("Running", "main=0")]);
        assert_eq!(run.reasons(500), [RunningWithAllContainersFinished]);
        run.mark_all(sighting);
        run.assert_clean("gone");
    }
}

#[test]
fn success_after_eviction_needs_the_event() {
    let event = |reason: &str| PodEvent { reason: reason.into(), message: "secret".into(), time: None };
    let mut run = Run::of_pod([pod("Succeeded", "main=0")]);
    run.records[0].note_event(event("FailedMount"));
    run.assert_clean("no eviction");
    run.records[0].note_event(event("Evicted"));
    assert_eq!(run.reasons(LATE), [SucceededAfterEviction]);
    assert!(!run.findings[0].message.contains("secret"));
}

#[test]
fn a_rewritten_exit_is_a_warning_and_no_failure() {
    let mut run = Run::of_pod([pod("Succeeded", "main=0"), pod("Succeeded", "main=137/ContainerStatusUnknown")]);
    assert_eq!(run.reasons(10), [TerminationRewritten]);
    assert_eq!(run.findings[0].severity, Severity::Warning);
    assert_eq!(run.findings[0].message, "The pod's status changed the exit code of main from 0 to 137.");
    let exit = &run.records[0].exits[0];
    assert_eq!((exit.termination.exit_code, exit.rewritten.as_ref().map(|end| end.exit_code)), (0, Some(137)));
    assert_eq!(crate::first_failure(&run.known()), None);
}

#[test]
fn a_guess_that_is_corrected_and_another_runs_exit_are_no_rewrites() {
    Run::of_pod([pod("Failed", "main=137/ContainerStatusUnknown"), pod("Failed", "main=1")]).assert_clean("corrected");
    let first_run =
        pod("Running", "main=1").patch("status", "main", json!({"state": {"terminated": {"containerID": "a"}}}));
    Run::of_pod([first_run.policy("OnFailure"), pod("Succeeded", "main=0")]).assert_clean("restart count was reset");
}

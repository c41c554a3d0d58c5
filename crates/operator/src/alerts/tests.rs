use jiff::{SignedDuration, Timestamp};
use logcollection_analysis::Stall;
use logcollection_api::{FailureClass, FirstFailure, StuckReason};
use logcollection_archive::{FailureNotice, RunSummary};

use super::Alert;
use super::outbox::Outbox;

fn minute(count: i64) -> Timestamp {
    Timestamp::constant(1_700_000_000, 0) + SignedDuration::from_mins(count)
}

fn run(change: impl FnOnce(&mut RunSummary)) -> RunSummary {
    let mut run = RunSummary::default();
    (run.info.kind, run.info.name, run.info.uid) = ("Job".into(), "train".into(), "u1".into());
    (run.id.collection.namespace, run.id.collection.name) = ("ml".into(), "all".into());
    change(&mut run);
    run
}

fn failed(class: Option<FailureClass>, alerted: Option<i64>) -> RunSummary {
    run(|run| run.info.notice = Some(FailureNotice { time: minute(0), class, alerted: alerted.map(minute) }.into()))
}

fn alerts(run: &RunSummary, now: i64) -> Vec<Alert> {
    Alert::of(run, minute(now)).collect()
}

#[test]
fn a_failure_is_told_once_its_class_is_known_and_until_an_hour_after_its_delivery() {
    let class = Some(FailureClass::GPUMemory);
    let cases =
        [(None, None, 0), (class, None, 600), (class, None, 1500), (class, Some(600), 659), (class, Some(600), 660)];
    let counts = cases.map(|(class, alerted, now)| alerts(&failed(class, alerted), now).len());
    assert_eq!(counts, [0, 1, 0, 1, 0]);
}

#[test]
fn an_alert_has_a_verdict_a_command_and_a_link() {
    let mut run = failed(Some(FailureClass::GPUMemory), None);
    let (rank, node, cause) = (Some(3), Some("gpu-4".into()), Some("CUDAOutOfMemory".into()));
    run.first_failure =
        Some(FirstFailure { pod: "p".into(), rank, node, cause, exit_code: Some(1), ..Default::default() });
    let alert = &alerts(&run, 0)[0];
    assert_eq!(
        alert.verdict,
        "Job train failed (GPUMemory: CUDAOutOfMemory). Rank 3 in pod p on node gpu-4 failed first, with exit code 1."
    );
    assert_eq!(alert.command(), "kubectl logcollection why job/train -n ml --run u1");
    for base in ["https://example.com/logs", "https://example.com/logs/", "https://example.com/logs/ui/"] {
        let link = alert.link(&base.parse().unwrap());
        assert_eq!(link.as_str(), "https://example.com/logs/ui/?namespace=ml&collection=all&run=u1");
    }
}

#[test]
fn a_failure_outlasts_an_outage_and_its_own_run_and_then_fires_for_an_hour() {
    let (run, mut outbox) = (failed(Some(FailureClass::Unknown), None), Outbox::default());
    let collection = &run.id.collection;
    assert!(outbox.set(collection, &alerts(&run, 0), minute(0)));
    assert!(!outbox.set(collection, &alerts(&run, 1), minute(1)));
    assert!(!outbox.set(collection, &[], minute(2)));
    assert_eq!(outbox.unrecorded(collection), []);

    let sent = outbox.due(minute(300)).remove(0);
    outbox.note(sent, Some(minute(300)));
    assert_eq!(outbox.unrecorded(collection), [(run.id.clone(), minute(300))]);
    assert_eq!(outbox.due(minute(330))[0].ends_at(minute(330)), minute(360));
    assert!(outbox.due(minute(360)).is_empty());
}

#[test]
fn a_stuck_run_is_resolved_until_that_has_been_heard_and_can_be_stuck_again() {
    let stall = |since| Stall::new(StuckReason::Silent, minute(since), Vec::new(), "pod p silent".into(), "");
    let stuck = |since| alerts(&run(|run| run.info.stuck = Some(stall(since).into())), since);
    let (collection, mut outbox) = (run(|_| ()).id.collection, Outbox::default());
    outbox.set(&collection, &stuck(0), minute(10));
    let firing = outbox.due(minute(10)).remove(0);
    assert!(firing.ends_at(minute(10)) > minute(70));

    // It moves again while the firing alert is on its way.
    assert!(outbox.set(&collection, &[], minute(11)));
    outbox.note(firing, Some(minute(11)));
    let resolved = outbox.due(minute(60)).remove(0);
    assert_eq!(resolved.ends_at(minute(60)), minute(11));
    outbox.note(resolved, Some(minute(60)));

    assert!(outbox.set(&collection, &stuck(61), minute(71)));
    assert!(outbox.due(minute(500))[0].ends_at(minute(500)) > minute(500));
    outbox.forget(&collection);
    assert!(outbox.due(minute(500)).is_empty());
}

#[test]
fn a_pod_that_exited_0_when_it_was_evicted_is_not_said_to_have_failed_first() {
    let mut run = failed(Some(FailureClass::Infrastructure), None);
    let cause = Some("Evicted".into());
    run.first_failure = Some(FirstFailure { pod: "p".into(), cause, exit_code: Some(0), ..Default::default() });
    assert!(alerts(&run, 0)[0].verdict.ends_with("Pod p was told to stop, and exited 0."));
}

#[test]
fn a_run_that_failed_for_a_refused_pod_says_so_without_quoting_its_status() {
    let failure = r#"pods "fit" is forbidden: error looking up service account ml/trainer"#;
    let run = run(|run| run.info.failure = Some(failure.into()));
    assert_eq!(
        super::describe_failure(FailureClass::Infrastructure, &run),
        "failed (Infrastructure), because the API server refused a pod or another object that it needs."
    );
}

#[test]
fn a_failure_after_a_silence_tells_of_both() {
    let run = run(|run| {
        run.first_failure = Some(FirstFailure { pod: "p".into(), ..Default::default() });
        let stall = Stall::new(StuckReason::Silent, minute(0), Vec::new(), "pod p silent".into(), "");
        run.info.stuck = Some(Stall { until: Some(minute(20)), ..stall }.into());
    });
    let said = super::describe_failure(FailureClass::Infrastructure, &run);
    assert!(said.ends_with("failed first. It had been stuck: pod p silent since 2023-11-14T22:13:20Z."), "{said}");
}

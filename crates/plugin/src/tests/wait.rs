//! `wait`.

use logcollection_analysis::Finding;
use logcollection_api::{InconsistencyReason, Severity};

use super::*;

fn end(run: &RunWriter, outcome: Outcome) {
    run.record(Fact::Run(RunInfo { outcome, retained_from: Some(at(0)), ..run.facts().run.clone() }));
}

#[tokio::test]
async fn it_exits_by_the_outcome_of_the_named_run_alone() {
    let store = Fixture::new();
    for (name, created, outcome) in
        [("a", 1, Outcome::Succeeded), ("b", 2, Outcome::Failed), ("c", 3, Outcome::Deleted)]
    {
        let run = store.run(name, created);
        end(&run, outcome);
        store.finish(run).await;
    }
    let _active = store.run("newest", 9);
    assert_eq!(store.plugin("wait a").await.text(), "Job a succeeded.\n");
    let failed = store.plugin("wait job/b --timeout 0s").await;
    assert_eq!((failed.status, failed.out), (ExitStatus::Findings, store.plugin("why job/b").await.out));
    assert_eq!(store.plugin("wait c").await.status, ExitStatus::Failed);
    let late = store.through_operator("wait newest --timeout 1s").await;
    assert_eq!(late.failure(), "error: timed out waiting for newest: it has not ended\n");
    let unknown = store.through_operator("wait tpyo --timeout 1s").await;
    assert!(unknown.failure().contains("nothing is stored for a collection or run named tpyo"), "{}", unknown.err);
}

#[tokio::test]
async fn it_waits_for_the_run_to_appear_and_for_its_last_lines() {
    let store = Fixture::new();
    let (mut waiting, pause) =
        (Box::pin(store.through_operator("wait train --timeout 2m")), Duration::from_millis(1200));
    assert!(tokio::time::timeout(pause, &mut waiting).await.is_err());
    let run = store.run("train", 1);
    let mut live = stream(&run, "pod");
    append(&mut live, &[(1, "first\n")]);
    end(&run, Outcome::Succeeded);
    assert!(tokio::time::timeout(pause, &mut waiting).await.is_err());
    write(live, &[(2, "last\n")]);
    assert_eq!(waiting.await.text(), "Job train succeeded.\n");
}

fn find(run: &RunWriter, reason: InconsistencyReason, severity: Severity) {
    let finding = Finding {
        reason,
        severity,
        pod: None,
        pod_uid: None,
        pod_phase: None,
        containers: Vec::new(),
        message: "Something is off.".into(),
        first_seen: at(0),
        settled: true,
    };
    run.record(Fact::Finding { key: finding.key(), value: Some(Arc::new(finding)) });
}

#[tokio::test]
async fn a_false_success_fails_with_its_reason() {
    let cases = [
        (InconsistencyReason::SucceededAfterEviction, Severity::Error, ExitStatus::Findings),
        (InconsistencyReason::StepSucceededButPodFailed, Severity::Error, ExitStatus::Findings),
        (InconsistencyReason::SucceededAfterEviction, Severity::Warning, ExitStatus::Clean),
        (InconsistencyReason::SidecarIgnored, Severity::Error, ExitStatus::Clean),
    ];
    for (reason, severity, status) in cases {
        let store = Fixture::new();
        let run = store.run("a", 1);
        find(&run, reason, severity);
        end(&run, Outcome::Succeeded);
        store.finish(run).await;
        let waited = store.through_operator("wait a").await;
        assert_eq!((waited.err.contains(reason.as_str()), waited.status), (status == ExitStatus::Findings, status));
    }
}

#[tokio::test]
async fn a_stale_status_is_named_by_why_and_by_a_timeout() {
    let store = Fixture::new();
    let run = store.run("a", 1);
    find(&run, InconsistencyReason::WorkloadActiveButFinished, Severity::Error);
    let words = "Something is off (WorkloadActiveButFinished)";
    assert!(store.through_operator("why a").await.text().starts_with(&format!("Job a has a stale status: {words}.")));
    let late = store.through_operator("wait a --timeout 1s").await;
    assert!(late.failure().contains(&format!("its status is stale: {words}")), "{}", late.err);
}

//! Argo nodes and Workflows that have not taken in how their pods ended.

use logcollection_api::InconsistencyReason::*;
use logcollection_api::Severity;
use serde_json::{Value, json};

use super::fixtures::*;
use crate::Sighting;

const NODE: &str = "wf[0].train";

fn step(phase: &str, node: Value) -> Value {
    merged(workflow(&[(NODE, phase)]), json!({"status": {"nodes": {NODE: node}}}))
}

fn done() -> TestPod {
    pod("Succeeded", "wait=0 main=0").in_workflow(NODE)
}

/// Each node is `NAME=TYPE/PHASE`.
fn tree(nodes: &str) -> Value {
    let node = |node: &str| {
        let (name, rest) = node.split_once('=').unwrap();
        let (kind, phase) = rest.split_once('/').unwrap();
        let finished = (!matches!(phase, "Running" | "Pending")).then(|| at(10));
        (name.to_owned(), json!({"name": name, "type": kind, "phase": phase, "finishedAt": finished}))
    };
    merged(workflow(&[]), json!({"status": {"nodes": Value::from_iter(nodes.split_whitespace().map(node))}}))
}

#[test]
fn a_step_that_outlasts_its_pod_is_reported_after_the_grace_period() {
    for (phase, pod) in
        [("Running", done()), ("Pending", done()), ("Running", pod("Failed", "main=1").in_workflow(NODE))]
    {
        let mut run = Run::of(&step(phase, json!({})), [pod]);
        assert_eq!(run.review(9 + GRACE).recheck_at, Some(at(10 + GRACE)));
        assert_eq!(run.reasons(10 + GRACE), [StepActiveButPodFinished]);
        run.update(&step("Failed", json!({"message": "Step exceeded its deadline"})));
        run.assert_clean("it caught up");
    }
    let mut ended = Run::of(&merged(step("Running", json!({})), json!({"status": {"phase": "Error"}})), [done()]);
    assert_eq!(ended.review(LATE).findings[0].severity, Severity::Warning);
}

#[test]
fn an_active_step_may_speak_of_another_pod() {
    let running = || step("Running", json!({}));
    let cases = [
        ("argo retry", step("Running", json!({"startedAt": at(100)})), done()),
        ("made anew", step("Pending", json!({})), pod("Failed", "main=waiting").in_workflow(NODE).deleted_at(5)),
        ("suspended", merged(running(), json!({"spec": {"suspend": true}})), done()),
        ("being deleted", merged(running(), json!({"metadata": {"deletionTimestamp": at(5)}})), done()),
        ("a daemon", step("Running", json!({"daemoned": true})), done()),
    ];
    for (case, workflow, pod) in cases {
        Run::of(&workflow, [pod]).assert_clean(case);
    }
}

#[test]
fn a_step_that_failed_though_its_pod_succeeded() {
    let lost = |seconds| step("Error", json!({"message": "pod deleted", "finishedAt": at(seconds)}));
    let cases = [
        (lost(60), done()),
        (lost(2), done()),
        (lost(60), done().deleted_at(30)),
        (step("Failed", json!({"finishedAt": at(10)})), done()),
    ];
    for (workflow, pod) in cases {
        let mut run = Run::of(&workflow, [pod]);
        assert_eq!(run.reasons(60), [StepFailedButPodSucceeded], "{workflow}");
        run.mark_all(Sighting::Deleted);
        run.update(&step("Pending", json!({"startedAt": at(100)})));
        assert_eq!(run.reasons(100), [StepFailedButPodSucceeded], "argo retry does not undo it");
    }
}

#[test]
fn a_step_may_fail_for_what_its_pod_does_not_show() {
    let failed = |message: &str| step("Failed", json!({"message": message}));
    let cases = [
        (failed("Step exceeded its deadline"), done()),
        (failed("timeout"), done()),
        (failed("Stopped with strategy 'Terminate'"), done()),
        (failed("failed to save outputs: no such file"), done()),
        (failed("template has failed or errored children and failFast enabled"), done()),
        (merged(failed(""), json!({"spec": {"shutdown": "Stop"}})), done()),
        (step("Failed", json!({"finishedAt": at(3)})), done()),
        (failed("pod deleted"), done().deleted_at(9)),
        // The watch of Workflows has not shown `argo retry` yet.
        (step("Error", json!({"message": "pod deleted", "finishedAt": at(-20)})), done()),
    ];
    for (workflow, pod) in cases {
        Run::of(&workflow, [pod]).assert_clean(&workflow.to_string());
    }
}

#[test]
fn a_workflow_with_nothing_left_to_wait_for() {
    for nodes in [
        "wf=Pod/Succeeded",
        "wf=Retry/Failed wf(0)=Pod/Failed wf(1)=Pod/Error",
        "wf=DAG/Running wf.a=Pod/Succeeded wf.b=Skipped/Omitted",
        "wf=Retry/Running wf(0)=Pod/Failed wf(1)=Pod/Succeeded",
        "wf=Pod/Failed wf.a=Container/Running wf.b=Container/Pending",
    ] {
        for phase in [json!("Running"), json!("Pending"), json!(""), Value::Null] {
            let mut run = Run::of(&merged(tree(nodes), json!({"status": {"phase": phase}})), []);
            assert_eq!(run.reasons(9 + GRACE), NONE, "{phase} {nodes}");
            assert_eq!(run.reasons(10 + GRACE), [WorkloadActiveButFinished], "{phase} {nodes}");
        }
    }
}

#[test]
fn a_workflow_that_says_that_it_is_postponed_though_it_has_run() {
    let postponed = |nodes| merged(tree(nodes), json!({"status": {"phase": "Pending", "message": "postponed"}}));
    assert_eq!(Run::of(&postponed("wf=Pod/Succeeded"), []).reasons(LATE), [WorkloadActiveButFinished]);
    assert_eq!(Run::of(&postponed(""), [done()]).reasons(LATE), [WorkloadActiveButFinished]);
    let working = pod("Running", "wait=running main=running").in_workflow("wf[0].other").named("other", "other");
    Run::of(&postponed(""), [done(), working]).assert_clean("a pod still works");
    Run::of(&tree(""), [done()]).assert_clean("an excerpt may leave the nodes out");
}

#[test]
fn a_retry_node_ends_with_the_last_try_that_its_limit_allows() {
    let limited = |limit: Value| json!({"name": "work", "retryStrategy": {"limit": limit}});
    let shared = json!({"templateRef": {"name": "shared", "template": "work"}});
    let stored =
        |limit| json!({"storedTemplates": {"namespaced/shared/work": limited(limit)}, "nodes": {"wf": shared}});
    let cases = [
        (json!({"spec": {"templates": [limited(json!("1"))]}}), true),
        (json!({"spec": {"retryStrategy": {"limit": 1}}}), true),
        (json!({"status": stored(json!(1))}), true),
        (json!({"spec": {"templates": [limited(json!(1))]}, "status": stored(json!(2))}), false),
        (json!({"spec": {"templates": [limited(json!(2))], "retryStrategy": {"limit": 1}}}), false),
        (json!({"spec": {"templateDefaults": limited(json!(2)), "retryStrategy": {"limit": 1}}}), false),
        (json!({"spec": {"templates": [limited(Value::Null)], "retryStrategy": {"limit": 1}}}), false),
        (json!({"spec": {"templates": [limited(json!("{{inputs.parameters.retries}}"))]}}), false),
    ];
    let twice = tree("wf=Retry/Running wf(0)=Pod/Failed wf(1)=Pod/Failed");
    let twice =
        merged(twice, json!({"status": {"nodes": {"wf": {"templateName": "work", "templateScope": "local/wf"}}}}));
    for (patch, is_stale) in cases {
        assert_eq!(
            Run::of(&merged(twice.clone(), patch.clone()), []).reasons(LATE).len(),
            usize::from(is_stale),
            "{patch}"
        );
    }
}

#[test]
fn argo_is_given_its_time_to_wait_for_a_task_result() {
    let awaiting = json!({"status": {"taskResultsCompletionStatus": {"wf": false}}});
    let mut run = Run::of(&merged(tree("wf=Pod/Failed"), awaiting), []);
    assert_eq!(run.reasons(609 + GRACE), NONE);
    assert_eq!(run.reasons(610 + GRACE), [WorkloadActiveButFinished]);
}

#[test]
fn a_workflow_that_waits_for_something_raises_nothing() {
    let between = |patch| merged(tree("wf=Steps/Running wf[0].a=Pod/Succeeded"), patch);
    for workflow in [
        tree(""),
        tree("wf=Steps/Running"),
        tree("wf=Pod/Running wf.a=Container/Succeeded wf.b=Container/Running"),
        tree("wf=Retry/Running wf(0)=Pod/Failed"),
        tree("wf=Steps/Running wf[0].a=Pod/Succeeded wf[1].b=Suspend/Running"),
        tree("wf=DAG/Running wf.a=Pod/Succeeded wf.b=HTTP/Running"),
        tree("wf=DAG/Running wf.a=Pod/Succeeded wf.b=Pod/Pending"),
        tree("wf=DAG/Running wf.a=Pod/Succeeded wf.b=Steps/Pending"),
        tree("wf=Pod/Succeeded wf.onExit=Pod/Running"),
        merged(tree("wf=Pod/Succeeded"), json!({"spec": {"onExit": "notify"}})),
        between(json!({"spec": {"suspend": true}})),
        between(json!({"spec": {"parallelism": 0}})),
        between(json!({"status": {"phase": "Pending", "message": "Waiting for a PVC to be created. exceeded quota"}})),
        merged(tree("wf=Skipped/Skipped"), json!({"status": {"phase": "Pending"}})),
        merged(tree("wf=Steps/Pending wf[0].a=Skipped/Skipped"), json!({"status": {"phase": null}})),
        merged(tree(""), json!({"status": {"phase": "Pending"}})),
        between(json!({"status": {"synchronization": {"mutex": {"waiting": [{"mutex": "ml/Mutex/gpu"}]}}}})),
        between(json!({"status": {"nodes": {"wf": {"synchronizationStatus": {"waiting": "ml/Mutex/gpu"}}}}})),
        between(json!({"status": {"nodes": {"wf[0].a": {"daemoned": true}}}})),
    ] {
        Run::of(&workflow, []).assert_clean(&workflow.to_string());
    }
    let saving = pod("Running", "wait=running main=143").in_workflow("wf");
    Run::of(&tree("wf=Pod/Failed"), [saving]).assert_clean("a stopped step saves its artifacts");
}

#[test]
fn the_wait_starts_again_on_resumption_and_a_finding_survives_other_changes() {
    let mut run = Run::of(&tree("wf=Steps/Running wf[0].a=Pod/Succeeded"), []);
    run.changed = Some(1000);
    assert_eq!(run.reasons(999 + GRACE), NONE);
    let found = run.review(1000 + GRACE).findings;
    assert_eq!((found.len(), found[0].settled), (1, false));
    run.changed = Some(2000);
    assert_eq!(run.review(2000).findings, found);
    run.workload = None;
    assert!(run.review(3000).findings[0].settled);
    run.update(&merged(tree("wf=Steps/Succeeded"), json!({"status": {"phase": "Succeeded"}})));
    run.assert_clean("it caught up");
}

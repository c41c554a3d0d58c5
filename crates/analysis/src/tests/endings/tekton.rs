//! Tekton's runs.

use super::*;

#[test]
fn a_tekton_run() {
    let running = json!({"conditions": [{"type": "Succeeded", "status": "Unknown"}]});
    let task = object("tekton.dev/v1", "TaskRun", "ci-build", json!({}), running.clone());
    let labels = json!({"tekton.dev/pipelineRun": "ci", "tekton.dev/taskRun": "ci-build"});
    let pod = |state| [pod_in("step-a", state).under(&task, labels.clone())];
    let ended = json!({"terminated": {"finishedAt": at(10)}});
    stale(&task, &pod("0"));
    stale(&task, &pod("1"));
    stale(&status(&task, json!({"steps": [ended]})), &[]);
    sound(&status(&task, json!({"steps": [ended, {"running": {}}]})), &[]);
    sound(&spec(&task, json!({"retries": 1})), &pod("1"));
    sound(&task, &pod("137").map(|pod| pod.deleted_at(5)));

    let beside = |others: &str| {
        [crate::tests::fixtures::pod("Running", &format!("step-a=0 {others}")).under(&task, labels.clone())]
    };
    stale(&task, &beside("sidecar-db=running"));
    sound(&task, &beside("step-b=running"));
    sound(&task, &beside("sidecar-tekton-log-results=running"));

    let retried = spec(&task, json!({"retries": 1}));
    stale(&retried, &pod("1").map(|pod| pod.named("ci-build-pod-retry1", "b")));
    let [deleted] = pod("137").map(|pod| pod.named("ci-build-pod", "a").deleted_at(5));
    let [again] = pod("1").map(|pod| pod.named("ci-build-pod", "b").created(6));
    Run::of(&retried, [deleted, again]).assert_clean("a pod that was made anew has used no retry");

    let child = json!({"kind": "TaskRun", "name": "ci-build", "pipelineTaskName": "build"});
    let tasks = json!({"childReferences": [child], "pipelineSpec": {"tasks": [{"name": "build"}]}});
    let pipeline = object("tekton.dev/v1", "PipelineRun", "ci", json!({}), merged(running, tasks));
    let with_finally = status(&pipeline, json!({"pipelineSpec": {"finally": [{"name": "report"}]}}));
    stale(&pipeline, &pod("0"));
    stale(&status(&with_finally, json!({"skippedTasks": [{"name": "report"}]})), &pod("1"));
    sound(&with_finally, &pod("0"));
    sound(&pipeline, &[]);

    let before_test = |on_error: &str| {
        status(
            &pipeline,
            json!({"pipelineSpec": {"tasks": [{"name": "build", "onError": on_error}, {"name": "test"}]}}),
        )
    };
    stale(&before_test("stopAndFail"), &pod("1"));
    sound(&before_test("stopAndFail"), &pod("0"));
    sound(&before_test("continue"), &pod("1"));
    assert!(parse(&spec(&pipeline, json!({"status": "PipelineRunPending"}))).suspended);
}

#[test]
fn only_the_reason_says_that_a_pipeline_was_cancelled() {
    let cases = [
        ("Stopped with strategy 'Stop'", true),
        ("Cancelled: PipelineRun \"ci\" was cancelled", true),
        ("TaskRunCancelled: TaskRun \"a\" was cancelled.", true),
        ("TaskRunCancelled: TaskRun cancelled as the PipelineRun it belongs to has timed out.", false),
        ("Failed: Tasks Completed: 2 (Failed: 1, Cancelled 0), Skipped: 0", false),
    ];
    for (failure, expected) in cases {
        assert_eq!(crate::is_deliberate_stop(failure), expected, "{failure}");
    }
}

#[test]
fn a_pipeline_is_judged_by_its_task_runs_once_their_pods_are_gone() {
    let cases = [("True", 1, true), ("Unknown", 1, false), ("True", 2, false), ("False", 2, true)];
    for (succeeded, tasks, is_stale) in cases {
        let child = json!({"kind": "TaskRun", "name": "ci-build", "pipelineTaskName": "build"});
        let tasks = &[json!({"name": "build"}), json!({"name": "push"})][..tasks];
        let running = json!({"childReferences": [child], "pipelineSpec": {"tasks": tasks}});
        let pipeline = object("tekton.dev/v1", "PipelineRun", "ci", json!({}), running);
        let ended = json!({"conditions": [{"type": "Succeeded", "status": succeeded, "lastTransitionTime": at(10)}]});
        let task = status(&child_of(&pipeline, "tekton.dev/v1", "TaskRun", "ci-build"), ended);
        assert_eq!(reasons_with(&pipeline, task) == [WorkloadActiveButFinished], is_stale, "{succeeded} {tasks:?}");
    }
}

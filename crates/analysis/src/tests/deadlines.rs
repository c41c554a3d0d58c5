//! Workloads that failed because their time ran out, or that of one of their parts.

use std::sync::Arc;

use serde_json::{Value, json};

use super::fixtures::*;
use crate::is_deadline;

#[test]
fn each_controller_has_its_own_words() {
    let cases = [
        ("DeadlineExceeded: Job was active longer than specified deadline", true),
        ("DeadlineExceeded: The RayJob has passed the activeDeadlineSeconds.", true),
        ("PyTorchJobFailed: Job fit has failed because it was active longer than specified deadline", true),
        ("Pod was active on the node longer than the specified deadline", true),
        ("Step exceeded its deadline", true),
        ("retry exceeded workflow deadline 2026-03-01 02:00:00 +0000 UTC", true),
        ("PipelineRunTimeout: PipelineRun \"ci\" failed to finish within \"1h0m0s\"", true),
        ("TaskRunCancelled: TaskRun cancelled as the PipelineRun it belongs to has timed out.", true),
        ("Failed: \"step-test\" exited because the step exceeded the specified timeout limit", true),
        ("timeout", true),
        ("child 'fit-123' failed: timeout", true),
        ("main: Error (exit code 1): timeout", false),
        ("dial tcp 10.0.0.1:443: i/o timeout", false),
        ("child 'deadline-report-123' failed", false),
        ("failed to run spark-submit: context deadline exceeded", false),
    ];
    for (failure, expected) in cases {
        assert_eq!(is_deadline(failure), expected, "{failure}");
    }
}

#[test]
fn a_workflow_tells_of_the_deadline_of_the_step_that_failed_last() {
    for (other_ended, expected) in [(10, &["Step exceeded its deadline"][..]), (50, &[])] {
        let nodes = json!({
            "wf.a": {"message": "Step exceeded its deadline", "finishedAt": at(20)},
            "wf.b": {"message": "Error (exit code 1)", "finishedAt": at(other_ended)},
        });
        let dag = workflow(&[("wf.a", "Failed"), ("wf.b", "Failed")]);
        assert_eq!(parse(&merged(dag, json!({"status": {"phase": "Failed", "nodes": nodes}}))).failure, expected);
    }
}

#[test]
fn a_pipeline_tells_of_the_timeout_of_a_task_unless_it_was_cancelled() {
    let failed = |kind: &str, reason: &str| {
        let status = json!({"conditions": [{"type": "Succeeded", "status": "False", "reason": reason}]});
        Arc::new(parse(&object("tekton.dev/v1", kind, "ci", Value::Null, status)))
    };
    let tasks = ["Failed", "TaskRunTimeout", "TaskRunTimeout"].map(|reason| failed("TaskRun", reason));
    assert_eq!(failed("PipelineRun", "Failed").failure_among(&tasks), ["Failed", "TaskRunTimeout"]);
    assert_eq!(failed("PipelineRun", "Failed").failure_among(&tasks[..1]), ["Failed"]);
    assert_eq!(failed("PipelineRun", "Cancelled").failure_among(&tasks), ["Cancelled"]);
}

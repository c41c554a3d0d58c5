//! Jobs that stay active after all that decides their end has ended, and the ones that only look so.

mod any_kind;
mod app_wrapper;
mod batch;
mod jobset;
mod kubeflow;
mod ray;
mod spark;
mod tekton;
mod volcano;

use logcollection_api::InconsistencyReason::{self, *};
use serde_json::{Value, json};

use super::fixtures::*;

fn reasons(workload: &Value, pods: &[TestPod], seconds: i64) -> Vec<InconsistencyReason> {
    let objects = Vec::from_iter(pods.iter().map(|pod| pod.0.clone()).chain([workload.clone()]));
    let report = check_report(&objects, at(seconds)).unwrap();
    assert_eq!(report.unmatched_pods, [""; 0]);
    report.findings.iter().map(|checked| checked.finding.reason).collect()
}

/// Only after the grace period, and never while it is suspended or being deleted.
#[track_caller]
fn stale(workload: &Value, pods: &[TestPod]) {
    assert_eq!(reasons(workload, pods, LATE), [WorkloadActiveButFinished]);
    assert_eq!(reasons(workload, pods, GRACE - 2), NONE);
    sound(&merged(workload.clone(), json!({"spec": {"suspend": true}})), pods);
    sound(&merged(workload.clone(), json!({"metadata": {"deletionTimestamp": at(20)}})), pods);
}

#[track_caller]
fn sound(workload: &Value, pods: &[TestPod]) {
    assert_eq!(reasons(workload, pods, LATE), NONE);
}

fn spec(workload: &Value, spec: Value) -> Value {
    merged(workload.clone(), json!({"spec": spec}))
}

fn status(workload: &Value, status: Value) -> Value {
    merged(workload.clone(), json!({"status": status}))
}

/// `state` is that of its one container.
fn pod_in(container: &str, state: &str) -> TestPod {
    let phase = match state {
        "running" => "Running",
        "0" => "Succeeded",
        _ => "Failed",
    };
    pod(phase, &format!("{container}={state}"))
}

fn job_set() -> Value {
    let role = |name, job: Value| json!({"name": name, "template": {"spec": job}});
    let roles = [role("leader", json!({"backoffLimit": 0})), role("node", json!({"completions": 2}))];
    object("jobset.x-k8s.io/v1alpha2", "JobSet", "set", json!({"replicatedJobs": roles}), json!({"restarts": 0}))
}

fn wrapper(phase: &str) -> Value {
    let status = json!({"phase": phase, "componentStatus": [{"podSets": [{"replicas": 2}]}]});
    object("workload.codeflare.dev/v1beta2", "AppWrapper", "aw", json!({}), status)
}

fn reasons_with(workload: &Value, part: Value) -> Vec<InconsistencyReason> {
    check(&[workload.clone(), part], at(LATE)).unwrap().iter().map(|checked| checked.finding.reason).collect()
}

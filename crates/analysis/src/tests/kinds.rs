//! Finding a kind, and reading its objects.

use logcollection_api::Outcome::{Active, Failed, Succeeded};
use serde_json::{Value, json};

use super::fixtures::*;
use crate::{Workload, find_kind};

#[test]
fn a_bare_job_is_kubernetes_own() {
    assert_eq!(find_kind("Job", None).unwrap().resource().group, "batch");
    assert_eq!(find_kind("Job", Some("batch.volcano.sh/v1alpha1")).unwrap().resource().group, "batch.volcano.sh");
}

#[test]
fn an_unknown_kind_says_what_to_write() {
    let message = |kind, api_version| find_kind(kind, api_version).unwrap_err().to_string();
    assert!(message("pytorchjob", None).contains("write kind PyTorchJob and apiVersion kubeflow.org/v1"));
    assert!(message("workflows", None).contains("write kind Workflow "));
    assert!(
        message("Job", Some("batch.volcano.sh/v1")).contains("write kind Job and apiVersion batch.volcano.sh/v1alpha1")
    );
    assert!(
        message("Sandwich", None)
            .starts_with("unknown workload kind \"Sandwich\": use one of Workflow (argoproj.io/v1alpha1), ")
    );
}

#[test]
fn only_a_final_state_ends_a_run() {
    let argo = |phase| merged(workflow(&[]), json!({"status": {"phase": phase, "finishedAt": at(20)}}));
    let volcano = |phase| volcano(phase, 1, json!({}), json!({}));
    let job = |condition| job(Some(condition), json!({}), json!({}));
    let pytorch = |condition| pytorch(condition, "Never");
    let untrue = merged(job("Complete"), json!({"status": {"conditions": [{"type": "Complete", "status": "False"}]}}));
    let cases = [
        (Succeeded, vec![argo("Succeeded"), pytorch("Succeeded"), volcano("Completed"), job("Complete")]),
        (
            Failed,
            vec![
                argo("Failed"),
                argo("Error"),
                pytorch("Failed"),
                volcano("Failed"),
                volcano("Terminated"),
                job("Failed"),
            ],
        ),
        (
            Active,
            vec![
                argo(""),
                pytorch("Restarting"),
                volcano("Aborted"),
                volcano("Completing"),
                job("FailureTarget"),
                untrue,
            ],
        ),
    ];
    for (outcome, objects) in cases {
        for object in objects {
            let workload = parse(&object);
            assert_eq!((workload.outcome, workload.ended), (outcome, (outcome != Active).then(|| at(20))), "{object}");
        }
    }
}

fn one_of_each() -> [(Value, TestPod); 4] {
    let failed = || pod("Failed", "main=1");
    let counts = || json!({"retryCount": 1, "version": 1, "failed": 1, "succeeded": 1});
    [
        (workflow(&[("wf(0).a(1)", "Succeeded")]), failed().in_workflow("wf(0).a(1)")),
        (pytorch("Succeeded", "ExitCode"), failed().in_pytorch("master", 0, "a")),
        (volcano("Completed", 2, restart_policy("RestartJob"), counts()), failed().in_volcano(0, "a", 1, None)),
        (job(Some("Complete"), json!({"parallelism": 2}), counts()), failed().in_job("a", None)),
    ]
}

#[test]
fn a_pod_of_an_earlier_workload_of_the_same_name_is_not_owned() {
    for (object, pod) in one_of_each() {
        assert!(parse(&object).owns(&pod.trimmed()));
        assert!(!parse(&merged(object, json!({"metadata": {"uid": "recreated"}}))).owns(&pod.trimmed()));
    }
}

#[test]
fn labels_of_older_releases_and_of_manual_selectors_are_understood() {
    let relabelled = |pod: TestPod, labels| {
        pod.with(json!({"metadata": {"labels": null}})).with(json!({"metadata": {"labels": labels}}))
    };
    let old = json!({"job-name": "pt", "replica-type": "worker", "replica-index": "3"});
    let run = Run::of(&pytorch("Running", "Never"), [relabelled(pod("Pending", "").in_pytorch("worker", 3, "a"), old)]);
    assert_eq!((run.records[0].placement.role.as_deref(), run.records[0].placement.index), (Some("worker"), Some(3)));
    let unlabelled = relabelled(pod("Pending", "").in_job("a", None), json!({}));
    assert!(parse(&job(None, json!({}), json!({}))).owns(&unlabelled.trimmed()));
}

fn pointers(value: &Value, prefix: &str) -> Vec<String> {
    let keys: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        _ => vec![],
    };
    let below = keys.into_iter().flat_map(|(key, child)| pointers(child, &format!("{prefix}/{key}")));
    below.chain([prefix.to_owned()]).collect()
}

#[test]
fn any_field_of_spec_or_status_may_be_odd() {
    let odd = [json!(null), json!(-1), json!(u32::MAX), json!("é(("), json!([null]), json!({"x": 1}), json!(true)];
    for (object, pod) in one_of_each() {
        for pointer in [pointers(&object["spec"], "/spec"), pointers(&object["status"], "/status")].concat() {
            for value in &odd {
                let mut object = object.clone();
                *object.pointer_mut(&pointer).unwrap() = value.clone();
                let mut run = Run::of(&object, [pod.clone()]);
                run.review(LATE);
                assert!(
                    run.workload.as_ref().unwrap().unseen_pods(&run.known()).len() <= 20_000,
                    "{pointer} = {value}"
                );
            }
        }
    }
}

#[test]
fn an_object_needs_a_name() {
    let error = Workload::parse(&find_kind("Workflow", None).unwrap().into(), &json!([])).unwrap_err();
    assert_eq!(error.to_string(), "a Workflow has no metadata.name");
}

#[test]
fn a_ray_head_names_its_job_only_while_that_runs_without_a_submitter() {
    let cases = [
        ("HTTPMode", "RUNNING", "lab", "head", true),
        ("InteractiveMode", "RUNNING", "lab", "head", true),
        ("K8sJobMode", "RUNNING", "lab", "head", false),
        ("HTTPMode", "PENDING", "lab", "head", false),
        ("HTTPMode", "SUCCEEDED", "lab", "head", false),
        ("HTTPMode", "RUNNING", "earlier", "head", false),
        ("HTTPMode", "RUNNING", "lab", "worker", false),
    ];
    for case @ (mode, state, cluster, node, expected) in cases {
        let status = json!({"jobId": "ray-1", "jobStatus": state, "rayClusterName": "lab"});
        let job = object("ray.io/v1", "RayJob", "ray", json!({"submissionMode": mode}), status);
        let labels = json!({"ray.io/cluster": cluster, "ray.io/node-type": node});
        let pod = pod("Running", "ray=running").under(&job, labels).trimmed();
        assert_eq!(parse(&job).place(&pod, &[]).ray_job.as_deref(), expected.then_some("ray-1"), "{case:?}");
    }
}

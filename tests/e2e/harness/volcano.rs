//! Volcano Jobs, staged: the test does what the controller would. Also the simplest owner for any pod that a test
//! wants to create and delete itself.

use serde_json::{Value, json};

use super::pods::{self, IMAGE, name};

/// A Job with one task, `worker`.
pub fn job(name: &str, replicas: u32) -> Value {
    json!({
        "apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": name},
        "spec": {
            "minAvailable": replicas, "maxRetry": 3,
            "policies": [{"event": "PodFailed", "action": "RestartJob"}],
            "tasks": [{
                "name": "worker", "replicas": replicas,
                "template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": IMAGE}]}},
            }],
        },
    })
}

/// The pod `<job>-worker-<index>`, as Volcano 1.10 and later make it.
pub fn pod(job: &Value, index: u32, retry: u32, spec: Value) -> Value {
    // A restart raises the version by more than one.
    let mut pod = pod_before_retry_counts(job, index, retry * 2, spec);
    pod["metadata"]["annotations"]["volcano.sh/job-retry-count"] = json!(retry.to_string());
    for map in ["labels", "annotations"] {
        pod["metadata"][map]["volcano.sh/task-index"] = json!(index.to_string());
    }
    pod
}

/// The same pod as Volcano 1.8 makes it, with neither a retry count nor an index.
pub fn pod_before_retry_counts(job: &Value, index: u32, version: u32, spec: Value) -> Value {
    let name = name(job);
    let metadata = json!({
        "name": format!("{name}-worker-{index}"),
        "labels": {"volcano.sh/job-name": name, "volcano.sh/task-spec": "worker"},
        "annotations": {
            "volcano.sh/job-name": name, "volcano.sh/task-spec": "worker",
            "volcano.sh/job-version": version.to_string(),
        },
    });
    pods::owned_by(job, metadata, spec)
}

pub fn status(phase: &str, retries: u32) -> Value {
    json!({"state": {"phase": phase, "lastTransitionTime": pods::now()}, "retryCount": retries})
}

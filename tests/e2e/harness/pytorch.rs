//! PyTorchJobs, staged: the test does what the training operator would.

use serde_json::{Value, json};

use super::pods::{self, IMAGE, name};

/// A job of a master and one worker, whose pods are replaced when they fail with a retryable exit code.
pub fn job(name: &str) -> Value {
    let replica = json!({
        "replicas": 1, "restartPolicy": "ExitCode",
        "template": {"spec": {"containers": [{"name": "pytorch", "image": IMAGE}]}},
    });
    json!({
        "apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": name},
        "spec": {"pytorchReplicaSpecs": {"Master": replica, "Worker": replica}},
    })
}

/// The pod `<job>-<role>-0`, where the role is `master` or `worker`.
pub fn pod(job: &Value, role: &str, spec: Value) -> Value {
    let name = name(job);
    let mut labels = json!({
        "training.kubeflow.org/operator-name": "pytorchjob-controller",
        "training.kubeflow.org/job-name": name,
        "training.kubeflow.org/replica-type": role,
        "training.kubeflow.org/replica-index": "0",
    });
    if role == "master" {
        labels["training.kubeflow.org/job-role"] = json!("master");
    }
    pods::owned_by(job, json!({"name": format!("{name}-{role}-0"), "labels": labels}), spec)
}

/// The status of a job that is `Running`, `Restarting`, `Succeeded` or `Failed`.
pub fn status(condition: &str) -> Value {
    let conditions = ["Created", condition].map(|kind| {
        json!({"type": kind, "status": "True", "reason": format!("PyTorchJob{kind}"), "lastTransitionTime": pods::now()})
    });
    json!({"conditions": conditions})
}

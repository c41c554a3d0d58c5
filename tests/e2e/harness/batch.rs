//! batch Jobs, which the cluster's real controller runs.

use serde_json::{Value, json};

/// A Job of one pod that is not retried.
pub fn job(name: &str, pod_spec: Value) -> Value {
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name},
        "spec": {"backoffLimit": 0, "template": {"spec": pod_spec}},
    })
}

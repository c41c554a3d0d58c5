//! Pods: real ones that run a busybox script, and virtual ones whose status the test writes.

use serde_json::{Value, json};

use super::Scenario;
pub use super::objects::{name, uid};

pub const IMAGE: &str = "local.test/busybox:1";
/// A script that runs until its pod is deleted.
pub const IDLE: &str = "trap 'exit 143' TERM; sleep infinity & wait";

/// A container that runs `script` in `sh`. The scenario's folder `shared` is mounted at `/shared`, and the shell
/// function `await NAME` blocks until the test calls [`Scenario::release`] with that name.
pub fn container(name: &str, script: &str) -> Value {
    let script = format!("await() {{ until [ -e /shared/$1 ]; do sleep 0.2; done; }}\n{script}");
    json!({
        "name": name, "image": IMAGE,
        // The kubelet reads `$$` as `$`.
        "command": ["sh", "-c", script.replace('$', "$$")],
        "volumeMounts": [{"name": "shared", "mountPath": "/shared"}],
    })
}

/// A pod that `owner`, an object from the cluster, controls.
pub fn owned_by(owner: &Value, mut metadata: Value, spec: Value) -> Value {
    metadata["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner), "uid": uid(owner),
        "controller": true,
    }]);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// An entry of `containerStatuses` for a virtual pod; `state` is such as `{"waiting": {}}`.
pub fn container_status(name: &str, state: Value) -> Value {
    json!({
        "name": name, "state": state, "containerID": format!("virtual://{name}"),
        "image": IMAGE, "imageID": "", "ready": false, "restartCount": 0,
    })
}

pub fn running() -> Value {
    json!({"running": {"startedAt": now()}})
}

pub fn exited(code: i32) -> Value {
    let reason = if code == 0 { "Completed" } else { "Error" };
    json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": now(), "finishedAt": now()}})
}

/// The time, as Kubernetes writes it.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

impl Scenario {
    /// The spec of a pod that is never restarted.
    pub fn pod_spec(&self, containers: impl IntoIterator<Item = Value>) -> Value {
        json!({
            "containers": Vec::from_iter(containers),
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "terminationGracePeriodSeconds": 1,
            "volumes": [{"name": "shared", "hostPath": {"path": self.path("shared")}}],
        })
    }

    /// The spec of a pod whose one container, `main`, runs `script`.
    pub fn script(&self, script: &str) -> Value {
        self.pod_spec([container("main", script)])
    }

    /// Lets the containers that `await` this name go on.
    pub fn release(&self, name: &str) {
        std::fs::write(self.path("shared").join(name), "").unwrap();
    }

    pub async fn wait_pod(&self, pod: &Value, phase: &str) -> Value {
        self.wait_for(pod, phase, |pod| pod["status"]["phase"] == phase).await
    }

    /// A Node with no kubelet, named after the namespace, and removed along with it.
    pub async fn virtual_node(&self) -> Value {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
        let namespace = self.get(&namespace).await.unwrap();
        let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": self.namespace, "uid": uid(&namespace)});
        self.create(json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": self.namespace, "labels": {"type": "virtual-kubelet"}, "ownerReferences": [owner]},
            "spec": {"unschedulable": true},
        }))
        .await
    }

    /// The spec of a pod on [`Self::virtual_node`]. Nothing runs: write its status with [`Self::set_status`].
    pub fn virtual_pod_spec(&self, containers: &[&str]) -> Value {
        let mut spec = self.pod_spec(containers.iter().map(|name| container(name, "")));
        spec["nodeName"] = json!(self.namespace);
        spec["tolerations"] = json!([{"operator": "Exists"}]);
        // No kubelet would ever confirm a graceful deletion.
        spec["terminationGracePeriodSeconds"] = json!(0);
        spec
    }
}

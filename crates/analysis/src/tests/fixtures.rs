use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as k8s;
use logcollection_api::InconsistencyReason as Reason;
use serde_json::{Value, json};

use crate::{
    CheckError, CheckReport, Checked, Checker, Finding, JobPods, Listing, ObjectKind, Objects, Pod, PodRecord, Review,
    Reviewer, Sighting, Workload,
};

pub const GRACE: i64 = 180;
/// Long after every waiting time.
pub const LATE: i64 = 100_000;
pub const NONE: [Reason; 0] = [];

/// Seconds into the test. Pods are made at 0, and their containers end at 10.
pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_700_000_000 + seconds).unwrap()
}

/// Merges like a JSON merge patch.
pub fn merged(mut base: Value, patch: Value) -> Value {
    let Value::Object(fields) = patch else { return patch };
    if !base.is_object() {
        base = json!({});
    }
    for (key, value) in fields {
        if value.is_null() {
            base.as_object_mut().unwrap().remove(&key);
        } else {
            base[&key] = merged(base[&key].take(), value);
        }
    }
    base
}

#[derive(Clone, Debug)]
pub struct TestPod(pub Value);

/// A pod that never restarts. `containers` lists `[init:|sidecar:|ephemeral:]NAME=STATE`, where a state is `missing`,
/// `running`, `waiting[/REASON]` or `EXIT_CODE[/REASON]`.
pub fn pod(phase: &str, containers: &str) -> TestPod {
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "p", "namespace": "ml", "uid": "uid-p", "creationTimestamp": at(0)},
        "spec": {"restartPolicy": "Never", "containers": [], "initContainers": [], "ephemeralContainers": []},
        "status": {"phase": phase, "containerStatuses": [], "initContainerStatuses": [], "ephemeralContainerStatuses": []},
    });
    for container in containers.split_whitespace() {
        let (name, state) = container.split_once('=').unwrap();
        let (kind, name) = name.split_once(':').unwrap_or(("", name));
        let (list, statuses) = match kind {
            "init" | "sidecar" => ("initContainers", "initContainerStatuses"),
            "ephemeral" => ("ephemeralContainers", "ephemeralContainerStatuses"),
            _ => ("containers", "containerStatuses"),
        };
        let policy = (kind == "sidecar").then_some("Always");
        pod["spec"][list].as_array_mut().unwrap().push(merged(json!({"name": name}), json!({"restartPolicy": policy})));
        if state != "missing" {
            let id = format!("containerd://{name}");
            let status = json!({"name": name, "containerID": id, "started": state == "running", "state": container_state(state, &id)});
            pod["status"][statuses].as_array_mut().unwrap().push(status);
        }
    }
    TestPod(pod)
}

pub fn container_state(state: &str, id: &str) -> Value {
    let (state, reason) = state.split_once('/').map_or((state, None), |(state, reason)| (state, Some(reason)));
    let state = match state {
        "running" => json!({"running": {"startedAt": at(1)}}),
        "waiting" => json!({"waiting": {"reason": reason}}),
        _ if reason == Some("ContainerStatusUnknown") => json!({"terminated": {"exitCode": 137, "reason": reason}}),
        code => json!({"terminated": {
            "exitCode": code.parse::<i32>().unwrap(), "reason": reason, "containerID": id, "startedAt": at(1), "finishedAt": at(10),
        }}),
    };
    merged(json!({}), state)
}

impl TestPod {
    pub fn with(self, patch: Value) -> Self {
        Self(merged(self.0, patch))
    }

    pub fn named(self, name: &str, uid: &str) -> Self {
        self.with(json!({"metadata": {"name": name, "uid": uid}}))
    }

    pub fn created(self, seconds: i64) -> Self {
        self.with(json!({"metadata": {"creationTimestamp": at(seconds)}}))
    }

    pub fn policy(self, policy: &str) -> Self {
        self.with(json!({"spec": {"restartPolicy": policy}}))
    }

    pub fn reason(self, reason: &str) -> Self {
        self.with(json!({"status": {"reason": reason}}))
    }

    pub fn disrupted(self) -> Self {
        self.with(json!({"status": {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}}))
    }

    pub fn deleted_at(self, seconds: i64) -> Self {
        self.with(json!({"metadata": {"deletionTimestamp": at(seconds + 30), "deletionGracePeriodSeconds": 30}}))
    }

    /// Patches a container's status, or with `part` set to `spec`, its spec.
    pub fn patch(mut self, part: &str, name: &str, patch: Value) -> Self {
        let lists = self.0[part].as_object_mut().unwrap().values_mut().filter_map(Value::as_array_mut);
        let container = lists.flatten().find(|container| container["name"] == name).unwrap();
        *container = merged(container.take(), patch);
        self
    }

    /// Gives the container an earlier run.
    pub fn restarted(self, name: &str, last: &str) -> Self {
        self.patch(
            "status",
            name,
            json!({"restartCount": 1, "lastState": container_state(last, "containerd://earlier")}),
        )
    }

    pub fn ended(self, name: &str, seconds: i64) -> Self {
        self.patch("status", name, json!({"state": {"terminated": {"finishedAt": at(seconds)}}}))
    }

    fn owned(self, kind: &str, name: &str, labels: Value, annotations: Value) -> Self {
        let owner = json!({"apiVersion": "any/v1", "kind": kind, "name": name, "uid": format!("uid-{name}")});
        self.with(json!({"metadata": {"ownerReferences": [owner], "labels": labels, "annotations": annotations}}))
    }

    /// The node's ID is its name too.
    pub fn in_workflow(self, node: &str) -> Self {
        let annotations = json!({"workflows.argoproj.io/node-name": node, "workflows.argoproj.io/node-id": node});
        self.owned("Workflow", "wf", json!({"workflows.argoproj.io/workflow": "wf"}), annotations)
    }

    pub fn in_pytorch(self, role: &str, index: u32, uid: &str) -> Self {
        let labels = json!({
            "training.kubeflow.org/job-name": "pt",
            "training.kubeflow.org/replica-type": role,
            "training.kubeflow.org/replica-index": index.to_string(),
        });
        self.named(&format!("pt-{role}-{index}"), uid).owned("PyTorchJob", "pt", labels, json!({}))
    }

    pub fn in_volcano(self, index: u32, uid: &str, version: u32, retry: Option<u32>) -> Self {
        let annotations = json!({
            "volcano.sh/task-spec": "work",
            "volcano.sh/job-version": version.to_string(),
            "volcano.sh/job-retry-count": retry.map(|retry| retry.to_string()),
        });
        self.named(&format!("vc-work-{index}"), uid).owned(
            "Job",
            "vc",
            json!({"volcano.sh/job-name": "vc"}),
            annotations,
        )
    }

    pub fn in_job(self, uid: &str, index: Option<u32>) -> Self {
        let annotations = json!({"batch.kubernetes.io/job-completion-index": index.map(|index| index.to_string())});
        self.named(&format!("job-{uid}"), uid).owned(
            "Job",
            "job",
            json!({"batch.kubernetes.io/job-name": "job"}),
            annotations,
        )
    }

    /// Makes it the pod of an Argo `resource` step. It must have the containers `init` and `main`.
    pub fn creating(self, action: &str, resource: Value) -> Self {
        let command = json!(["/var/run/argo/argoexec", "emissary", "--", "argoexec", "resource", action]);
        let template = json!({"name": "ARGO_TEMPLATE", "value": json!({"resource": resource}).to_string()});
        self.patch("spec", "main", json!({"command": command})).patch("spec", "init", json!({"env": [template]}))
    }

    pub fn under(self, owner: &Value, labels: Value) -> Self {
        self.with(json!({"metadata": {"ownerReferences": references(owner), "labels": labels}}))
    }

    pub fn trimmed(&self) -> Pod {
        Pod::from(&serde_json::from_value::<k8s::Pod>(self.0.clone()).unwrap())
    }
}

pub fn object(api_version: &str, kind: &str, name: &str, spec: Value, status: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "ml", "uid": format!("uid-{name}"), "creationTimestamp": at(-1)});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

fn references(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]}])
}

pub fn child_of(owner: &Value, api_version: &str, kind: &str, name: &str) -> Value {
    merged(
        object(api_version, kind, name, json!({}), json!({})),
        json!({"metadata": {"ownerReferences": references(owner)}}),
    )
}

pub fn template(container: &str) -> Value {
    json!({"spec": {"containers": [{"name": container, "image": "trainer"}]}})
}

/// Each node is `(name, phase)`, and has a pod.
pub fn workflow(nodes: &[(&str, &str)]) -> Value {
    let node = |(name, phase): &(&str, &str)| {
        let node = json!({"id": name, "name": name, "type": "Pod", "phase": phase, "templateName": "work", "startedAt": at(0)});
        (name.to_string(), node)
    };
    let nodes: Value = nodes.iter().map(node).collect();
    let spec = json!({"templates": [{"name": "work", "container": {"image": "trainer"}}]});
    object(
        "argoproj.io/v1alpha1",
        "Workflow",
        "wf",
        spec,
        json!({"phase": "Running", "startedAt": at(0), "nodes": nodes}),
    )
}

fn conditions(condition: &str) -> Value {
    json!([{"type": condition, "status": "True", "lastTransitionTime": at(20)}])
}

/// A master and a worker.
pub fn pytorch(condition: &str, policy: &str) -> Value {
    let role = json!({"replicas": 1, "restartPolicy": policy, "template": template("pytorch")});
    let spec = json!({"pytorchReplicaSpecs": {"Master": role, "Worker": role}});
    object("kubeflow.org/v1", "PyTorchJob", "pt", spec, json!({"conditions": conditions(condition)}))
}

pub fn volcano(phase: &str, replicas: u32, spec: Value, status: Value) -> Value {
    let spec = merged(json!({"tasks": [{"name": "work", "replicas": replicas, "template": template("main")}]}), spec);
    let status = merged(json!({"state": {"phase": phase, "lastTransitionTime": at(20)}}), status);
    object("batch.volcano.sh/v1alpha1", "Job", "vc", spec, status)
}

pub fn restart_policy(action: &str) -> Value {
    json!({"policies": [{"event": "PodFailed", "action": action}]})
}

pub fn job(condition: Option<&str>, spec: Value, status: Value) -> Value {
    object("batch/v1", "Job", "job", spec, merged(status, json!({"conditions": condition.map(conditions)})))
}

pub fn parse(object: &Value) -> Workload {
    let kind = ObjectKind::requested(object["kind"].as_str().unwrap(), object["apiVersion"].as_str()).unwrap();
    Workload::parse(&kind, object).unwrap()
}

pub fn check_report(objects: &[Value], now: Timestamp) -> Result<CheckReport, CheckError> {
    let mut checker = Checker::new(now);
    objects.iter().try_for_each(|object| checker.add(object))?;
    checker.finish()
}

pub fn check(objects: &[Value], now: Timestamp) -> Result<Vec<Checked>, CheckError> {
    Ok(check_report(objects, now)?.findings)
}

impl Objects for Vec<Arc<Workload>> {
    fn get(&self, kind: &ObjectKind, uid: &str) -> Option<Arc<Workload>> {
        self.iter().find(|object| object.kind() == kind && object.uid == uid).cloned()
    }

    fn list(&self, kind: &ObjectKind) -> Listing {
        Listing::Listed(self.iter().filter(|object| object.kind() == kind).cloned().collect())
    }
}

/// Calls the crate as the operator does.
#[derive(Default)]
pub struct Run {
    pub workload: Option<Workload>,
    pub records: Vec<PodRecord>,
    pub findings: Vec<Finding>,
    pub now: i64,
    /// When the workload was last seen to change.
    pub changed: Option<i64>,
    between: Vec<Arc<Workload>>,
}

impl Run {
    pub fn of(object: &Value, pods: impl IntoIterator<Item = TestPod>) -> Self {
        Self::through(object, &[], pods)
    }

    pub fn through(object: &Value, between: &[Value], pods: impl IntoIterator<Item = TestPod>) -> Self {
        let between = between.iter().map(|object| Arc::new(parse(object))).collect();
        Self { workload: Some(parse(object)), between, ..Self::default() }.seeing(pods)
    }

    pub fn of_pod(statuses: impl IntoIterator<Item = TestPod>) -> Self {
        Self::default().seeing(statuses)
    }

    fn seeing(mut self, pods: impl IntoIterator<Item = TestPod>) -> Self {
        self.now = 10;
        pods.into_iter().for_each(|pod| self.see(pod));
        self
    }

    pub fn known(&self) -> Vec<&PodRecord> {
        self.records.iter().collect()
    }

    pub fn see(&mut self, pod: TestPod) {
        let pod = pod.trimmed();
        if let Some(record) = self.records.iter_mut().find(|record| record.pod.uid == pod.uid) {
            return record.observe(pod, at(self.now));
        }
        assert!(self.workload.as_ref().is_none_or(|workload| workload.claims(&pod, &self.between)));
        let placement = self.workload.as_ref().map(|workload| workload.place(&pod, &self.known())).unwrap_or_default();
        self.records.push(PodRecord::new(pod, placement, at(self.now)));
    }

    pub fn update(&mut self, object: &Value) {
        let workload = parse(object);
        for position in 0..self.records.len() {
            self.records[position].placement = workload.place_again(&self.records[position], &self.known());
        }
        self.workload = Some(workload);
    }

    pub fn mark_all(&mut self, sighting: Sighting) {
        self.records.iter_mut().for_each(|record| record.sighting = sighting);
    }

    pub fn review(&mut self, seconds: i64) -> Review {
        self.now = seconds;
        let reviewer = Reviewer { grace: Duration::from_secs(GRACE as u64), now: at(seconds) };
        let review = reviewer.review(
            &[JobPods {
                workload: self.workload.as_ref(),
                unchanged_since: self.changed.map(at),
                pods: self.known(),
                parts: self.between.clone(),
            }],
            &self.findings,
        );
        self.findings = review.findings.clone();
        review
    }

    pub fn reasons(&mut self, seconds: i64) -> Vec<Reason> {
        let mut reasons: Vec<_> = self.review(seconds).findings.iter().map(|finding| finding.reason).collect();
        reasons.sort();
        reasons
    }

    /// Nothing is found, now or by waiting.
    #[track_caller]
    pub fn assert_clean(&mut self, case: &str) {
        assert_eq!(self.review(self.now), Review::default(), "{case}");
        assert_eq!(self.review(LATE), Review::default(), "{case}");
    }

    /// Each pod's `role index attempt`, with `-` for none.
    pub fn places(&self) -> Vec<String> {
        let place = |PodRecord { placement, .. }: &PodRecord| {
            let index = placement.index.map_or("-".to_owned(), |index| index.to_string());
            format!("{} {index} {}", placement.role.as_deref().unwrap_or("-"), placement.attempt)
        };
        self.records.iter().map(place).collect()
    }

    pub fn attempts(&self) -> Vec<u32> {
        self.records.iter().map(|record| record.placement.attempt).collect()
    }
}

/// argoproj/argo-workflows#3879.
pub fn founding_pod() -> TestPod {
    pod("Failed", "init:init=waiting wait=waiting main=waiting")
}

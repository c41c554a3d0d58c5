//! What a `resource` step's pod and its executor's log say of the object.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::{Creation, Report};

const JOB: &str =
    "apiVersion: kubeflow.org/v1\nkind: PyTorchJob\nmetadata:\n  generateName: fit-\nspec: {token: hunter2}";

fn creation(action: &str, resource: Value) -> Option<Creation> {
    pod("Running", "init:init=0 main=running").creating(action, resource).trimmed().creation
}

fn named(creation: &Creation, line: &str) -> Option<String> {
    match creation.read_log_line(&format!("2026-01-01T00:00:00.5Z {line}\n"))? {
        Report::Made { kind, namespace, name, time } => {
            assert_eq!(time, "2026-01-01T00:00:00.5Z".parse().ok());
            Some(format!("{namespace} {kind} {name}"))
        }
        other => Some(format!("{other:?}")),
    }
}

#[test]
fn only_names_are_kept_of_a_manifest() {
    let step = pod("Running", "init:init=0 main=running").creating("create", json!({"manifest": JOB})).trimmed();
    let stored = json!(step);
    assert_eq!(stored["creation"]["generateName"], "fit-");
    assert_eq!(stored["creation"]["kind"], json!({"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}));
    assert!(!stored.to_string().contains("hunter2"));
}

#[test]
fn a_step_that_can_make_no_pods_is_no_creation() {
    for action in ["get", "patch", "delete"] {
        assert_eq!(creation(action, json!({"manifest": JOB})), None);
    }
    assert_eq!(creation("create", json!({"manifest": JOB, "flags": ["--dry-run=server"]})), None);
    assert_eq!(creation("apply", json!({"manifest": "apiVersion: v1\nkind: Secret"})), None);
}

#[test]
fn the_manifest_is_read_as_kubectl_would() {
    let manifest = format!("apiVersion: v1\r\nkind: ConfigMap\r\n---\r\n{JOB}");
    let read = creation("create", json!({"manifest": manifest, "flags": ["-n", "other"]})).unwrap();
    assert_eq!((read.kind.unwrap().name(), read.namespace.as_deref()), ("PyTorchJob", Some("other")));
    for unreadable in
        [json!({"manifestFrom": {}}), json!({"manifest": "a: ["}), json!({"manifest": "apiVersion: ../x\nkind: Y"})]
    {
        assert_eq!(creation("create", unreadable), Some(Creation::default()));
    }
}

#[test]
fn argo_3_1_has_the_template_in_an_annotation() {
    let template = json!({"resource": {"manifest": JOB}}).to_string();
    let step = pod("Running", "main=running")
        .patch("spec", "main", json!({"command": ["argoexec", "resource", "apply"]}))
        .with(json!({"metadata": {"annotations": {"workflows.argoproj.io/template": template}}}));
    assert_eq!(step.trimmed().creation, creation("apply", json!({"manifest": JOB})));
}

#[test]
fn every_format_of_the_line_is_read() {
    let link = "apis/kubeflow.org/v1/namespaces/ml/pytorchjobs/fit-a.b";
    let resource = "pytorchjob.kubeflow.org/fit-a.b";
    let lines = [
        r#"time="2020-01-01T00:00:00Z" level=info msg=ml/PyTorchJob.kubeflow.org/fit-a.b"#.to_owned(),
        format!(r#"time="2024-01-01T00:00:00Z" level=info msg="Resource: ml/{resource}. SelfLink: {link}""#),
        json!({"level": "info", "msg": format!("Resource: ml/{resource}. SelfLink: {link}")}).to_string(),
        format!("time=2026-01-01T00:00:00Z level=INFO msg=Resource selfLink={link} resource={resource} namespace=ml"),
        json!({"level": "INFO", "msg": "Resource", "namespace": "ml", "resource": resource, "selfLink": link})
            .to_string(),
        format!(
            r#"level=info msg="Waiting for resource {resource} in namespace ml resulted in retryable error: \"x\"""#
        ),
        format!(
            r#"level=INFO msg="Waiting for resource resulted in retryable error" error="a \" b" name={resource} namespace=ml"#
        ),
    ];
    for creation in [creation("create", json!({"manifest": JOB})).unwrap(), Creation::default()] {
        for line in &lines {
            assert_eq!(named(&creation, line).as_deref(), Some("ml PyTorchJob (kubeflow.org/v1) fit-a.b"), "{line}");
        }
    }
}

#[test]
fn without_a_manifest_the_link_gives_the_version() {
    let line = |resource, link| format!("level=INFO msg=Resource namespace=ml resource={resource} selfLink={link}");
    let read = |resource, link| named(&Creation::default(), &line(resource, link)).unwrap();
    assert_eq!(read("pod./a", "api/v1/namespaces/ml/pods/a"), "ml pod (v1) a");
    assert_eq!(read("mpijob.kubeflow.org/a", "apis/kubeflow.org/v2beta1/x"), "ml MPIJob (kubeflow.org/v2beta1) a");
    assert_eq!(read("rayjob.ray.io/a", "apis/ray.io/v1alpha1/x"), "ml RayJob (ray.io/v1) a");
}

#[test]
fn quoted_text_another_kind_and_a_bad_name_are_not_believed() {
    let creation = creation("create", json!({"manifest": JOB})).unwrap();
    for line in [
        r#"level=info msg="Executor initialized" template="x\" msg=\"Resource: ml/pytorchjob.kubeflow.org/a. SelfLink: b""#,
        r#"level=info msg="Loading manifest" text="(AlreadyExists)""#,
        "level=INFO msg=Resource namespace=ml resource=job.batch/a",
        "level=INFO msg=Resource namespace=ml resource=pytorchjob.kubeflow.org/../a",
        "level=INFO msg=Resource namespace=PASSWORD resource=pytorchjob.kubeflow.org/a",
        "msg=\"é",
        "",
    ] {
        assert_eq!(named(&creation, line), None, "{line}");
    }
    let refusal = r#"level=error msg="executor error: no more retries Error from server (Forbidden): quota""#;
    assert_eq!(named(&creation, refusal).as_deref(), Some("Refused"));
}

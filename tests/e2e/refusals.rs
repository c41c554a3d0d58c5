//! A collection that cannot work says why, and harms no other.

use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::Api;
use serde_json::{Value, json};

use crate::harness::{Operator, Scenario, argo, batch};

#[tokio::test]
async fn the_api_server_refuses_a_malformed_spec_and_names_the_field() {
    let test = Scenario::new().await;
    let job = json!({"kind": "Job", "name": "train"});
    let cases = [
        (json!({}), "spec.workload"),
        (json!({"workload": {"name": "train"}}), "spec.workload.kind"),
        (json!({"workload": {"kind": "Job"}}), "exactly one of workload.name and workload.selector"),
        (json!({"workload": {"kind": "Job", "name": "a", "selector": {}}}), "exactly one of workload.name"),
        (json!({"workload": {"kind": "Job", "name": "train-*"}}), "workload.name must be"),
        (json!({"workload": {"kind": "Job", "name": "a", "apiVersion": "a/b/c"}}), "workload.apiVersion must be"),
        (json!({"workload": job, "gracePeriod": "soon"}), "gracePeriod must be"),
        (json!({"workload": job, "retention": "30 days"}), "retention must be"),
        (json!({"workload": job, "retention": "0s"}), "retention must be"),
        (json!({"workload": job, "maxSize": "500m"}), "maxSize must be"),
        (json!({"workload": job, "maxSize": 0}), "maxSize must be"),
        (json!({"workload": job, "deletionPolicy": "delete"}), "spec.deletionPolicy"),
        (json!({"workload": job, "redact": vec!["secret"; 33]}), "spec.redact"),
    ];
    for (spec, expected) in cases {
        let error = test.try_create(Scenario::collection("bad", spec.clone())).await.expect_err(expected);
        let kube::Error::Api(refusal) = error else { panic!("{spec}: {error}") };
        assert!(refusal.code == 422 && refusal.message.contains(expected), "{spec}: {}", refusal.message);
    }
}

#[tokio::test]
async fn the_api_server_fills_in_the_defaults() {
    let test = Scenario::new().await;
    let spec = &test.collect(&argo::workflow("train")).await["spec"];
    let defaults = ["gracePeriod", "retention", "maxSize", "deletionPolicy"].map(|field| &spec[field]);
    assert_eq!(defaults, ["3m", "30d", "10Gi", "Retain"]);
}

async fn assert_stalls(test: &Scenario, collection: &str, reason: &str, advice: &str) {
    let status = test.wait_phase(collection, "Stalled").await;
    assert!(status.is("Ready", "False") && status.is("Stalled", "True"), "{status:#?}");
    let stalled = status.condition("Stalled").unwrap();
    assert!(stalled.reason == reason && stalled.message.contains(advice), "expected {reason}, {advice}: {stalled:#?}");
}

async fn assert_a_neighbour_works(test: &Scenario, operator: &Operator) {
    let job = test.create(batch::job("train", test.script("echo unharmed"))).await;
    test.collect(&job).await;
    assert!(test.wait_phase("train", "Complete").await.is("Ready", "True"));
    assert_eq!(operator.logs("train", &[]).await, "unharmed\n");
}

#[tokio::test]
async fn a_spec_that_only_the_operator_can_judge_stalls_until_it_is_mended() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let job = json!({"kind": "Job", "name": "train"});
    let cases = [
        ("unknown", json!({"workload": {"kind": "Sandwich", "name": "train"}}), "UnknownKind", "Workflow"),
        ("miscased", json!({"workload": {"kind": "pytorchjob", "name": "train"}}), "UnknownKind", "PyTorchJob"),
        ("regex", json!({"workload": job, "redact": ["fine", "(unclosed"]}), "InvalidPattern", "redact[1]"),
        ("glob", json!({"workload": job, "containers": {"include": ["[a-"]}}), "InvalidPattern", "containers.include"),
    ];
    for (name, spec, ..) in &cases {
        test.create(Scenario::collection(name, spec.clone())).await;
    }
    for (name, _, reason, advice) in cases {
        assert_stalls(&test, name, reason, advice).await;
    }
    assert_a_neighbour_works(&test, &operator).await;

    test.patch(&Scenario::collection("regex", Value::Null), json!({"spec": {"redact": ["fine"]}})).await;
    assert!(!test.wait_phase("regex", "Complete").await.is("Stalled", "True"));
    assert_eq!(operator.logs("regex", &[]).await, "unharmed\n");
}

/// Starts an operator that has, in its namespace, the shipped rules less the one for `resource`. Returns it, and the
/// patch of its Role that grants the rest.
async fn operator_without(test: &Scenario, resource: &str) -> (Operator, Value) {
    let shipped = Api::<ClusterRole>::all(test.client.clone()).get("logcollection-operator").await.unwrap();
    let all = shipped.rules.unwrap();
    let fewer = Vec::from_iter(all.iter().filter(|rule| !rule.resources.iter().flatten().any(|name| name == resource)));
    let (rbac, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "limited"}));
    test.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).await;
    test.create(json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": fewer})).await;
    test.create(json!({
        "apiVersion": rbac, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"kind": "Role", "name": "limited"}, "subjects": [{"kind": "ServiceAccount", "name": "limited"}],
    }))
    .await;

    let mut operator = test.operator().await;
    operator.token = test.token(&test.namespace, "limited").await;
    operator.start().await;
    (operator, json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": all}))
}

/// A namespace takes the operator's binding with it.
#[tokio::test]
async fn a_chosen_namespace_that_is_gone_is_counted_and_leaves_the_operator_ready() {
    let test = Scenario::new().await;
    let (mut operator, _) = operator_without(&test, "nothing").await;
    operator.terminate().await;
    operator.args = vec!["--namespace=deleted".into()];
    operator.start().await;

    operator.wait_metric("logcollection_watch_errors_total", &[], |errors| errors > 1.0).await;
    assert_eq!(operator.metric("logcollection_ready", &[]).await, 1.0);
    assert_a_neighbour_works(&test, &operator).await;
}

#[tokio::test]
async fn a_kind_that_may_not_be_read_stalls_its_collection_until_the_rule_is_granted() {
    let test = Scenario::new().await;
    let (operator, full_role) = operator_without(&test, "workflows").await;
    let workflow = test.create(argo::workflow("pipeline")).await;
    test.collect(&workflow).await;

    assert_stalls(&test, "pipeline", "Forbidden", "workflows").await;
    assert_a_neighbour_works(&test, &operator).await;

    test.patch(&full_role, full_role.clone()).await;
    test.wait_status("pipeline", "its run", |status| status.is("Ready", "True") && status.totals.runs == 1).await;
}

#[tokio::test]
async fn logs_that_may_not_be_read_stall_the_collection_until_the_rule_is_granted() {
    let test = Scenario::new().await;
    let (operator, full_role) = operator_without(&test, "pods/log").await;
    let job = test.create(batch::job("train", test.script("echo kept"))).await;
    test.collect(&job).await;

    assert_stalls(&test, "train", "Forbidden", "pods/log").await;

    test.patch(&full_role, full_role.clone()).await;
    assert!(test.wait_phase("train", "Complete").await.is("Lossless", "True"));
    assert_eq!(operator.logs("train", &[]).await, "kept\n");
}

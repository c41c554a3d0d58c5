//! Argo can end a Workflow while the pod of one of its steps is still starting.

use serde_json::json;

use crate::harness::{Scenario, argo, container, pods};

#[tokio::test]
async fn a_pod_that_is_starting_holds_complete_back() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let workflow = test.create(argo::workflow("wf")).await;
    let mut spec = test.pod_spec([container("main", "echo late")]);
    spec["volumes"].as_array_mut().unwrap().push(json!({"name": "late", "configMap": {"name": "late"}}));
    spec["containers"][0]["volumeMounts"][0]["name"] = json!("late");
    let pod = test.create(argo::pod(&workflow, 0, spec)).await;
    test.wait_for(&pod, "on a node", |pod| pod["spec"]["nodeName"].is_string()).await;
    test.set_status(&workflow, json!({"phase": "Failed", "finishedAt": pods::now()})).await;

    // A collection that is made later, and waits only a little, shows that the usual wait is over.
    test.collect(&workflow).await;
    test.wait_status("wf", "the pod", |status| status.totals.pods == 1).await;
    let brief = json!({"workload": {"kind": "Workflow", "name": "wf"}, "gracePeriod": "8s"});
    test.create(Scenario::collection("brief", brief)).await;
    test.wait_phase("brief", "Complete").await;
    assert_eq!(test.wait_status("wf", "anything", |_| true).await.phase, "Collecting");

    test.create(super::object("v1", "ConfigMap", "late")).await;
    test.wait_phase("wf", "Complete").await;
    assert_eq!(operator.logs("wf", &[]).await, "late\n");
}

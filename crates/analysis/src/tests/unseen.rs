//! Pods that a workload's status implies.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::Sighting;

/// `NAME#ATTEMPT` for each unseen pod, once the given ones are gone.
fn unseen(object: &Value, pods: impl IntoIterator<Item = TestPod>) -> String {
    let mut run = Run::of(object, pods);
    run.mark_all(Sighting::Deleted);
    let unseen = parse(object).unseen_pods(&run.known());
    let keys: std::collections::BTreeSet<_> = unseen.iter().map(|pod| &pod.key).collect();
    assert_eq!(keys.len(), unseen.len());
    let names = unseen.iter().map(|pod| format!("{}#{}", pod.name.as_deref().unwrap_or("?"), pod.placement.attempt));
    names.collect::<Vec<_>>().join(" ")
}

fn failed(code: i32) -> TestPod {
    pod("Failed", &format!("pytorch={code}"))
}

#[test]
fn an_argo_node_implies_a_pod_only_if_one_ran() {
    let nodes = [
        ("wf.seen", "Succeeded"),
        ("wf.collected(1)", "Succeeded"),
        ("wf.crashed", "Failed"),
        ("wf.refused", "Error"),
        ("wf.cached", "Succeeded"),
        ("wf.http", "Succeeded"),
        ("wf.running", "Running"),
        ("wf.skipped", "Skipped"),
    ];
    let details = json!({
        "wf.crashed": {"hostNodeName": "node-1"},
        "wf.running": {"hostNodeName": "node-1"},
        "wf.cached": {"memoizationStatus": {"hit": true}},
        "wf.http": {"type": "HTTP"},
    });
    let metadata = json!({"annotations": {"workflows.argoproj.io/pod-name-format": "v1"}});
    let object = merged(workflow(&nodes), json!({"metadata": metadata, "status": {"nodes": details}}));
    assert_eq!(
        unseen(&object, [pod("Running", "main=running").in_workflow("wf.seen")]),
        "wf.collected(1)#1 wf.crashed#0"
    );
}

#[test]
fn an_unseen_argo_pod_is_named_as_argo_names_it() {
    // 0xbf9cf968 is the published FNV-1a hash of "foobar".
    let format = json!({"metadata": {"annotations": {"workflows.argoproj.io/pod-name-format": "v2"}}});
    let object = merged(workflow(&[("foobar", "Succeeded"), ("wf", "Succeeded")]), format);
    assert_eq!(unseen(&object, []), format!("wf-work-{}#0 wf#0", 0xbf9c_f968_u32));
}

#[test]
fn a_pod_from_before_argo_retry_does_not_stand_for_the_new_one() {
    let retried = json!({"status": {"startedAt": at(100), "nodes": {"wf.a": {"startedAt": at(100)}}}});
    assert_eq!(unseen(&merged(workflow(&[("wf.a", "Succeeded")]), retried), [failed(1).in_workflow("wf.a")]), "?#1");
}

#[test]
fn a_pytorch_job_implies_the_pods_that_decided_it() {
    let master = |code| [failed(code).in_pytorch("master", 0, "a")];
    assert_eq!(unseen(&pytorch("Running", "Never"), []), "");
    assert_eq!(unseen(&pytorch("Failed", "Never"), []), "");
    assert_eq!(unseen(&pytorch("Succeeded", "Never"), []), "pt-master-0#0");
    assert_eq!(unseen(&pytorch("Succeeded", "ExitCode"), master(137)), "pt-master-0#1");
    assert_eq!(unseen(&pytorch("Succeeded", "ExitCode"), master(1)), "");
    let counted = merged(pytorch("Failed", "Never"), json!({"status": {"replicaStatuses": {"Master": {"failed": 1}}}}));
    assert_eq!(unseen(&counted, []), "pt-master-0#0");
    assert_eq!(unseen(&counted, master(1)), "");
}

#[test]
fn a_volcano_job_implies_the_attempts_that_it_restarted() {
    let job = |phase, action, status| volcano(phase, 1, restart_policy(action), status);
    let tries = |retries: &[u32]| -> Vec<_> {
        retries.iter().map(|n| failed(1).in_volcano(0, &n.to_string(), *n, Some(*n))).collect()
    };
    assert_eq!(unseen(&job("Running", "RestartJob", json!({"retryCount": 2})), tries(&[1, 2])), "?#0");
    assert_eq!(unseen(&job("Restarting", "RestartJob", json!({"retryCount": 1})), tries(&[0])), "");
    assert_eq!(unseen(&job("Running", "RestartTask", json!({"retryCount": 2})), tries(&[0, 2])), "");
    let exhausted = job("Failed", "RestartJob", json!({"retryCount": 3, "failed": 1}));
    assert_eq!(unseen(&exhausted, tries(&[0, 1, 2])), "");
    assert_eq!(unseen(&exhausted, []), "?#0 ?#1 vc-work-0#2");
    let completed = job("Completed", "RestartJob", json!({"retryCount": 1, "succeeded": 1}));
    assert_eq!(unseen(&completed, tries(&[0])), "vc-work-0#1");
    assert_eq!(unseen(&job("Terminated", "RestartJob", json!({})), []), "");
}

#[test]
fn a_job_implies_as_many_pods_as_it_counted() {
    let counted = job(None, json!({}), json!({"active": 1, "failed": 2, "succeeded": 1}));
    assert_eq!(unseen(&counted, [failed(1).in_job("a", None)]), "?#0 ?#0");
    assert_eq!(unseen(&counted, ["a", "b", "c"].map(|uid| pod("Running", "main=running").in_job(uid, None))), "");
}

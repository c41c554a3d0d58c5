//! How Argo CD and Flux judge a collection. Neither is run: the shipped script is, and Flux's rule is restated here.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{documents, items, kustomize, read, run, text};
use crate::harness::{Scenario, batch, cluster};

const REPOSITORY: &str = "config/gitops/repository";

fn lua_literal(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Null => "nil".into(),
        Value::String(string) => format!("[==[{string}]==]"),
        Value::Array(values) => table(values.iter().map(lua_literal).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(key, value)| format!("[{key:?}]={}", lua_literal(value))).collect())
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

/// The status and the message. Argo CD runs Lua 5.1 without most of its library, so the script gets only `ipairs`.
fn argo_cd_health(object: &Value) -> (String, String) {
    let settings = &documents(&read("config/gitops/argocd-cm.yaml"))[0]["data"];
    let script = lua_literal(&settings["resource.customizations.health.logcollection.dev_LogCollection"]);
    let program = format!(
        "local health = setfenv(assert(loadstring({script})), {{ipairs = ipairs, obj = {}}})()
         io.write(health.status, ' ', health.message)",
        lua_literal(object)
    );
    let answer = run("lua5.1", &["-e", &program]);
    answer.split_once(' ').map(|(status, message)| (status.into(), message.into())).unwrap()
}

/// As kstatus, the library that Flux uses, decides.
fn flux_health(object: &Value) -> &'static str {
    let is = |kind: &str, status: &str| {
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|condition| condition["type"] == kind && condition["status"] == status)
    };
    let seen = &object["status"]["observedGeneration"];
    if (!seen.is_null() && *seen != object["metadata"]["generation"]) || is("Reconciling", "True") {
        "InProgress"
    } else if is("Stalled", "True") {
        "Failed"
    } else if is("Ready", "False") || is("Ready", "Unknown") {
        "InProgress"
    } else {
        "Current"
    }
}

#[tokio::test]
async fn a_collection_is_healthy_before_its_job_exists_and_after_it_fails() {
    let test = Scenario::new().await;
    let mut operator = test.operator().await;
    let committed = documents(&read(&format!("{REPOSITORY}/teams/ml/collection.yaml"))).remove(0);
    let created = test.create(committed).await;
    let assert_health = async |argo_cd: &str, flux: &str| {
        let object = test.get(&created).await.unwrap();
        let (status, message) = argo_cd_health(&object);
        assert_eq!((status.as_str(), flux_health(&object)), (argo_cd, flux), "{object:#}");
        message
    };
    assert_health("Progressing", "InProgress").await;

    operator.start().await;
    test.wait_phase("train", "Waiting").await;
    assert_health("Healthy", "Current").await;

    let mut job = batch::job("train-1", test.script("echo failing; exit 1"));
    job["metadata"]["labels"] = json!({"app": "train"});
    test.create(job).await;
    let status = test.wait_status("train", "a stored run", |status| status.is("Complete", "True")).await;
    assert_eq!(status.runs[0].outcome.as_deref(), Some("Failed"));
    assert_health("Healthy", "Current").await;
    let now = test.get(&created).await.unwrap();
    assert_eq!((&now["spec"], &now["metadata"]["generation"]), (&created["spec"], &json!(1)));
    let owners = items(&now["metadata"]["managedFields"]).iter().filter(|entry| !entry["fieldsV1"]["f:spec"].is_null());
    assert_eq!(owners.count(), 1, "{now:#}");

    // A status about the spec before the edit says nothing of the edit.
    operator.terminate().await;
    test.patch(&created, json!({"spec": {"workload": {"kind": "job"}}})).await;
    assert_health("Progressing", "InProgress").await;
    operator.start().await;
    test.wait_phase("train", "Stalled").await;
    assert!(assert_health("Degraded", "Failed").await.contains("Job"));
}

/// Helm's `--wait` judges with the real kstatus.
#[tokio::test]
async fn kstatus_passes_a_collection_whose_job_is_absent_or_failed_and_fails_a_stalled_one() {
    let test = Scenario::new().await;
    let _operator = test.start_operator().await;
    fs::create_dir_all(test.path("chart/templates")).unwrap();
    fs::write(test.path("chart/Chart.yaml"), "{apiVersion: v2, name: team, version: 1.0.0}").unwrap();
    let sync = |kind: &str| {
        let collection = Scenario::collection("train", json!({"workload": {"kind": kind, "name": "train"}}));
        fs::write(test.path("chart/templates/collection.yaml"), collection.to_string()).unwrap();
        let mut helm = Command::new("helm");
        helm.args(["upgrade", "--install", "team", "--wait=watcher", "--timeout=2m", "--namespace", &test.namespace]);
        helm.arg(test.path("chart")).env("KUBECONFIG", cluster::state().join("kubeconfig")).output().unwrap()
    };
    cluster::stdout(sync("Job"));

    test.create(batch::job("train", test.script("exit 1"))).await;
    assert_eq!(test.wait_phase("train", "Complete").await.runs[0].outcome.as_deref(), Some("Failed"));
    cluster::stdout(sync("Job"));

    let stalled = sync("Sandwich");
    assert!(String::from_utf8_lossy(&stalled.stderr).contains("status: Failed"), "{stalled:?}");
}

#[test]
fn every_path_that_the_example_repository_syncs_builds() {
    let syncs = ["flux/kustomizations.yaml", "argocd/applications.yaml"]
        .map(|file| documents(&read(&format!("{REPOSITORY}/clusters/{file}"))));
    for sync in syncs.iter().flatten() {
        let path = sync["spec"].get("path").unwrap_or(&sync["spec"]["source"]["path"]);
        let objects = kustomize(&format!("{REPOSITORY}/{}", text(path)));
        for check in sync["spec"]["healthChecks"].as_array().into_iter().flatten() {
            let is_checked = |object: &Value| {
                object["kind"] == check["kind"]
                    && ["name", "namespace"].iter().all(|key| object["metadata"][key] == check[key])
            };
            assert!(objects.iter().any(is_checked), "{check}");
        }
    }
}

//! LogCollections as a client sees them. The types are the tests' own, so that a renamed field fails a test.

use anyhow::ensure;
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Api;
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::{Value, json};

use super::objects::name;
use super::{Scenario, eventually};

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub observed_generation: i64,
    pub phase: String,
    pub shard: Option<String>,
    pub conditions: Vec<Condition>,
    pub totals: Totals,
    pub runs: Vec<Run>,
    pub inconsistencies: Vec<Inconsistency>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Totals {
    pub runs: u64,
    pub pods: u64,
    pub streams: u64,
    pub lines: u64,
    pub bytes: u64,
    pub stored_bytes: u64,
    pub gaps: u64,
    pub inconsistencies: u64,
}

#[derive(Debug, Deserialize)]
pub struct Run {
    pub name: String,
    pub uid: String,
    pub outcome: Option<String>,
    pub attempts: u32,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inconsistency {
    pub reason: String,
    pub severity: String,
    pub pod: Option<String>,
    pub pod_phase: Option<String>,
    #[serde(default)]
    pub containers: Vec<Value>,
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    /// Whether a condition is there with this status: `True`, `False` or `Unknown`.
    pub fn is(&self, kind: &str, status: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == status)
    }

    pub fn has_reason(&self, kind: &str, reason: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.reason == reason)
    }

    /// The reasons of the inconsistencies, sorted.
    pub fn reasons(&self) -> Vec<&str> {
        let mut reasons: Vec<_> = self.inconsistencies.iter().map(|found| found.reason.as_str()).collect();
        reasons.sort_unstable();
        reasons
    }
}

impl Scenario {
    /// The manifest of a LogCollection.
    pub fn collection(name: &str, spec: Value) -> Value {
        json!({
            "apiVersion": "logcollection.dev/v1alpha1", "kind": "LogCollection",
            "metadata": {"name": name}, "spec": spec,
        })
    }

    /// Creates a collection for a workload, which need not exist yet, under the workload's name.
    pub async fn collect(&self, workload: &Value) -> Value {
        self.collect_with(workload, json!({})).await
    }

    /// As [`Self::collect`], with more fields of the spec.
    pub async fn collect_with(&self, workload: &Value, mut spec: Value) -> Value {
        let name = name(workload);
        spec["workload"] = json!({"apiVersion": workload["apiVersion"], "kind": workload["kind"], "name": name});
        self.create(Self::collection(name, spec)).await
    }

    /// Waits for a status that is about the current spec and passes `test`.
    pub async fn wait_status(&self, collection: &str, what: &str, test: impl Fn(&Status) -> bool) -> Status {
        eventually(&format!("collection {collection} to show {what}"), async || {
            let object = self.get(&Self::collection(collection, Value::Null)).await?;
            let status = Status::deserialize(&object["status"])?;
            ensure!(object["metadata"]["generation"] == status.observed_generation, "the spec was not yet seen");
            ensure!(test(&status), "its status is {}", object["status"]);
            Ok(status)
        })
        .await
    }

    pub async fn wait_phase(&self, collection: &str, phase: &str) -> Status {
        self.wait_status(collection, &format!("phase {phase}"), |status| status.phase == phase).await
    }

    /// The Events about a collection.
    pub async fn events(&self, collection: &str) -> Vec<Event> {
        let about = format!("involvedObject.kind=LogCollection,involvedObject.name={collection}");
        let events = Api::namespaced(self.client.clone(), &self.namespace);
        events.list(&ListParams::default().fields(&about)).await.unwrap().items
    }
}

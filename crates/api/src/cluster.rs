//! The resource that covers many namespaces. Doc comments here become the CRD's field descriptions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, OwnerReference};
use kube::core::Selector;
use kube::{CustomResource, Resource, ResourceExt};
use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use crate::{DeletionPolicy, InvalidSpec, LogCollection, LogCollectionSpec, WorkloadRef, target};

/// Which namespaces to collect in, and how.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "logcollection.dev",
    version = "v1alpha1",
    kind = "ClusterLogCollection",
    doc = "Keeps a LogCollection of its own name in each matching namespace, and lets that namespace's users read the logs.",
    shortname = "clc",
    status = "ClusterLogCollectionStatus",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Namespaces","type":"integer","jsonPath":".status.namespaces"}"#,
    printcolumn = r#"{"name":"Covered","type":"integer","jsonPath":".status.covered"}"#,
    printcolumn = r#"{"name":"Runs","type":"integer","jsonPath":".status.runs"}"#,
    printcolumn = r#"{"name":"Size","type":"string","jsonPath":".status.size"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Covered\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ClusterLogCollectionSpec {
    /// Selects namespaces by their labels. An empty selector means all, present and future.
    #[serde(default)]
    pub namespace_selector: LabelSelector,

    /// The spec of each LogCollection. Its workload is every built-in kind by default, and its deletionPolicy is ignored:
    /// the logs always stay until they expire.
    #[serde(default = "default_template", deserialize_with = "template")]
    pub template: LogCollectionSpec,
}

fn default_template() -> LogCollectionSpec {
    let workload = WorkloadRef { kind: WorkloadRef::ANY_KIND.into(), ..WorkloadRef::default() };
    LogCollectionSpec { workload, ..LogCollectionSpec::default() }
}

fn template<'de, D: Deserializer<'de>>(deserializer: D) -> Result<LogCollectionSpec, D::Error> {
    let mut fields = Map::deserialize(deserializer)?;
    fields.entry("workload").or_insert(json!(default_template().workload));
    serde_json::from_value(Value::Object(fields)).map_err(D::Error::custom)
}

impl Default for ClusterLogCollectionSpec {
    fn default() -> Self {
        Self { namespace_selector: LabelSelector::default(), template: default_template() }
    }
}

impl ClusterLogCollectionSpec {
    /// Checks `namespaceSelector`.
    pub fn namespaces(&self) -> Result<Selector, InvalidSpec> {
        target::selector("namespaceSelector", &self.namespace_selector)
    }

    /// The spec of each LogCollection. Those go when their owner does, so they must not delete their logs.
    pub fn collection(&self) -> LogCollectionSpec {
        LogCollectionSpec { deletion_policy: DeletionPolicy::Retain, ..self.template.clone() }
    }
}

impl LogCollection {
    /// The ClusterLogCollection that keeps it, unless it is a user's own.
    pub fn cluster_owner(&self) -> Option<&OwnerReference> {
        self.owner_references().iter().find(|owner| {
            owner.kind == ClusterLogCollection::kind(&()) && Some(&owner.name) == self.metadata.name.as_ref()
        })
    }
}

/// How far the namespaces are covered. Each one's LogCollection has the details.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterLogCollectionStatus {
    /// The generation of the spec that this status describes; -1 until the operator has seen it.
    pub observed_generation: i64,
    /// Ready, Stalled and Covered.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// How many of the namespaces that the operator serves match.
    pub namespaces: u64,
    /// In how many of those its LogCollection is ready, and the logs can be read.
    pub covered: u64,
    /// How many runs its LogCollections hold.
    pub runs: u64,
    /// What those take in the store.
    pub stored_bytes: u64,
    /// The same, for display.
    pub size: Option<String>,
    /// At most 20 of the namespaces that are not covered.
    pub uncovered: Vec<UncoveredNamespace>,
}

impl Default for ClusterLogCollectionStatus {
    fn default() -> Self {
        Self {
            observed_generation: -1,
            conditions: Vec::new(),
            namespaces: 0,
            covered: 0,
            runs: 0,
            stored_bytes: 0,
            size: None,
            uncovered: Vec::new(),
        }
    }
}

/// A namespace that matches, but is not covered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UncoveredNamespace {
    /// Its name.
    pub namespace: String,
    /// Pending, NameTaken, CannotWrite, CannotGrantAccess, or why its LogCollection is not ready.
    pub reason: String,
    /// What is wrong, and what to do.
    pub message: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(yaml: &str) -> ClusterLogCollectionSpec {
        serde_saphyr::from_str(yaml).unwrap()
    }

    #[test]
    fn by_default_it_takes_every_kind_in_every_namespace() {
        assert_eq!(spec("{}"), spec("{namespaceSelector: {}, template: {workload: {kind: '*'}}}"));
        assert_eq!(spec("template: {retention: 1d}").template.workload, spec("{}").template.workload);
        assert!(spec("{}").namespaces().unwrap().selects_all() && spec("{}").template.validate().is_ok());
    }

    #[test]
    fn its_collections_never_purge() {
        assert_eq!(spec("template: {deletionPolicy: Delete}").collection().deletion_policy, DeletionPolicy::Retain);
    }
}

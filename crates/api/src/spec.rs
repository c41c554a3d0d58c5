//! The resource as users write it. Doc comments here become the CRD's field descriptions.
//!
//! Values stay text until [`LogCollectionSpec::validate`], so that a bad one gives a condition on its own collection
//! and not an error in the watch of all of them.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{InvalidSpec, LogCollectionStatus, Target, containers, redact};

/// Which workload to collect logs from, and how long to keep them.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "logcollection.dev",
    version = "v1alpha1",
    kind = "LogCollection",
    doc = "Keeps the logs of every container in every attempt of a workload, and reports where its status is wrong.",
    namespaced,
    shortname = "lc",
    status = "LogCollectionStatus",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Workload","type":"string","jsonPath":".status.workload"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Pods","type":"integer","jsonPath":".status.totals.pods"}"#,
    printcolumn = r#"{"name":"Inconsistencies","type":"integer","jsonPath":".status.totals.inconsistencies"}"#,
    printcolumn = r#"{"name":"Gaps","type":"integer","jsonPath":".status.totals.gaps"}"#,
    printcolumn = r#"{"name":"Size","type":"string","jsonPath":".status.size"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Runs","type":"integer","priority":1,"jsonPath":".status.totals.runs"}"#,
    printcolumn = r#"{"name":"Lines","type":"integer","priority":1,"jsonPath":".status.totals.lines"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct LogCollectionSpec {
    /// The workload, in this namespace. It may be created before or after the collection.
    pub workload: WorkloadRef,

    /// Which containers to collect. By default all of them: init, sidecar and ephemeral too.
    #[serde(default, skip_serializing_if = "ContainerPatterns::is_empty")]
    pub containers: ContainerPatterns,

    /// How long an unfinished pod may contradict itself before it is reported, such as 90s or 3m.
    #[serde(default = "default_grace_period")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h|d|w))+$')",
        "message": "gracePeriod must be a duration such as 90s, 3m or 1h30m",
    }]))]
    pub grace_period: String,

    /// How long a run may make no progress before it is reported as stuck, such as 30m; or never. With auto, that is
    /// learned from the run and its series.
    #[serde(default = "default_stuck_after")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [{
        "rule": "self in ['auto', 'never'] || (self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h|d|w))+$') && self.matches('[1-9]'))",
        "message": "stuckAfter must be auto, never, or a duration above zero such as 30m",
    }]))]
    pub stuck_after: String,

    /// How long a run's logs are kept after it ends, such as 12h or 30d; or forever.
    #[serde(default = "default_retention")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [{
        "rule": "self == 'forever' || (self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h|d|w))+$') && self.matches('[1-9]'))",
        "message": "retention must be a duration above zero, such as 12h or 30d, or the word forever",
    }]))]
    pub retention: String,

    /// The most stored bytes for each run, such as 10Gi or 500M. Past it, the start and end of each stream are kept,
    /// and the middle becomes a gap.
    #[serde(default)]
    pub max_size: Size,

    /// Regular expressions. What they match is masked before anything is stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = redact::MAX_PATTERNS), inner(length(min = 1, max = redact::MAX_PATTERN_LENGTH)))]
    pub redact: Vec<String>,

    /// Masks well-known credentials before anything is stored: keys of clouds, Git hosts and model hubs, bearer tokens,
    /// passwords and signatures in URLs, and private keys.
    #[serde(default = "default_redact_credentials")]
    pub redact_credentials: bool,

    /// Also keep the log folder of each Ray head and worker, which needs pods/exec in this namespace. See docs/ray.md.
    #[serde(default)]
    pub ray_files: bool,

    /// What happens to the logs when this collection is deleted: Retain keeps them until they expire, Delete removes
    /// them.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,

    /// Stops collecting. What is stored stays readable.
    #[serde(default)]
    pub suspend: bool,
}

fn default_grace_period() -> String {
    "3m".to_owned()
}

fn default_stuck_after() -> String {
    "auto".to_owned()
}

fn default_redact_credentials() -> bool {
    true
}

fn default_retention() -> String {
    "30d".to_owned()
}

/// The CRD's defaults, with a workload still to be filled in.
impl Default for LogCollectionSpec {
    fn default() -> Self {
        Self {
            workload: WorkloadRef::default(),
            containers: ContainerPatterns::default(),
            grace_period: default_grace_period(),
            stuck_after: default_stuck_after(),
            retention: default_retention(),
            max_size: Size::default(),
            redact: Vec::new(),
            redact_credentials: default_redact_credentials(),
            ray_files: false,
            deletion_policy: DeletionPolicy::default(),
            suspend: false,
        }
    }
}

/// One workload by name, or many by label.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.kind == '*' || has(self.name) != has(self.selector)",
    "message": "set exactly one of workload.name and workload.selector",
}, {
    "rule": "self.kind != '*' || !(has(self.name) || has(self.apiVersion))",
    "message": "with kind '*', set neither workload.name nor workload.apiVersion; workload.selector can narrow it",
}]))]
pub struct WorkloadRef {
    /// The workload's kind, such as Workflow, PyTorchJob or Job; or "*" for every built-in kind. With CronJob or
    /// CronWorkflow, each execution is a run.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,

    /// The workload's group and version. Optional for known kinds: a bare Job is batch/v1, and a bare MPIJob
    /// kubeflow.org/v1. With it, any other kind can be named, and its pods are found through owner references.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 317), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",
        "message": "workload.apiVersion must be a group and a version, such as argoproj.io/v1alpha1",
    }]))]
    pub api_version: Option<String>,

    /// The workload's name. Set this or selector.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')",
        "message": "workload.name must be an object's name: lower-case letters, digits, '-' and '.'; to match several, use workload.selector",
    }]))]
    pub name: Option<String>,

    /// Selects workloads, not pods, by their labels. An empty selector means all of this kind. Set this or name,
    /// unless kind is "*".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
}

impl WorkloadRef {
    /// The `kind` that stands for every built-in kind.
    pub const ANY_KIND: &str = "*";

    /// Checks it alone, which is cheap, as checking a whole spec is not.
    pub fn target(&self) -> Result<Target, InvalidSpec> {
        Target::new(self)
    }
}

/// Globs over container names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ContainerPatterns {
    /// Collect only containers whose name matches one of these globs. Empty means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = containers::MAX_GLOBS), inner(length(min = 1, max = containers::MAX_GLOB_LENGTH)))]
    pub include: Vec<String>,

    /// Never collect containers whose name matches one of these globs, even if include matches it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = containers::MAX_GLOBS), inner(length(min = 1, max = containers::MAX_GLOB_LENGTH)))]
    pub exclude: Vec<String>,
}

impl ContainerPatterns {
    fn is_empty(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }
}

/// What happens to the logs when their collection is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    /// They stay until they expire.
    #[default]
    Retain,
    /// They are deleted.
    Delete,
}

/// A size as it was written. Kubernetes' own `IntOrString` ends at 2 GiB.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a size such as 10Gi, or a whole number of bytes")]
pub enum Size {
    /// A bare integer.
    Bytes(i64),
    /// A number with a unit, such as `10Gi`.
    Text(String),
}

impl Default for Size {
    fn default() -> Self {
        Self::Text("10Gi".to_owned())
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "maxLength": 32,
            "x-kubernetes-validations": [{
                "rule": "type(self) == int ? self > 0 : (self.matches('^[0-9]+([.][0-9]+)? ?([kKMGTP]i?)?B?$') && self.matches('[1-9]'))",
                "message": "maxSize must be a size above zero, such as 10Gi or 500M, or a number of bytes",
            }],
        })
    }
}

//! What listings hold. These types are the API's JSON, and the plugin's.

use std::collections::BTreeMap;

use jiff::Timestamp;
use logcollection_analysis::{ContainerKind, Finding, Stall, class_without_failure, is_deliberate_stop};
use logcollection_api::{
    ContainerSummary, FailureClass, FirstFailure, GapReason, InconsistencyReason, Outcome, Severity, StreamState,
    StuckReason, Totals,
};
use logcollection_archive::{CollectionId, Gap, Run, RunId, RunSummary, Stream};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::Scope;

/// Stands in for a [`Timestamp`] in schemas.
pub(crate) enum Time {}

impl JsonSchema for Time {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Listing<Row> {
    pub items: Vec<Row>,
    /// What could not be read, and so is missing from the items.
    pub errors: Vec<String>,
}

impl<Row> Default for Listing<Row> {
    fn default() -> Self {
        Self { items: Vec::new(), errors: Vec::new() }
    }
}

impl Listing<RunRow> {
    /// Adds the runs of another namespace, and keeps the newest first.
    pub fn merge(&mut self, other: Self, limit: Option<usize>) {
        self.items.extend(other.items);
        self.errors.extend(other.errors);
        self.items.sort_by_key(|run| std::cmp::Reverse(run.created));
        self.items.truncate(limit.unwrap_or(usize::MAX));
    }
}

/// A collection with stored runs. It may have been deleted from the cluster.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Collection")]
pub struct CollectionRow {
    pub namespace: String,
    #[serde(rename = "namespaceUID")]
    pub namespace_uid: String,
    pub name: String,
    pub newest_run: String,
    /// Of the newest run.
    pub outcome: Outcome,
    #[schemars(with = "Option<Time>")]
    pub last_output: Option<Timestamp>,
    pub totals: Totals,
}

/// One workload object.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Run")]
pub struct RunRow {
    pub namespace: String,
    #[serde(rename = "namespaceUID")]
    pub namespace_uid: String,
    /// The collection that holds it.
    #[serde(default)]
    pub collection: String,
    pub name: String,
    pub uid: String,
    pub api_version: String,
    pub kind: String,
    /// The workload's, up to 1 KiB of them.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// What it is an execution of, such as `CronJob/nightly`; else its own kind and name.
    #[serde(default)]
    pub series: String,
    /// `Kind/name` of each job inside it.
    #[serde(default)]
    pub jobs: Vec<String>,
    pub outcome: Outcome,
    /// Its collection was deleted, or no longer names it.
    #[serde(default)]
    pub released: bool,
    pub attempts: u32,
    #[schemars(with = "Option<Time>")]
    pub created: Option<Timestamp>,
    #[schemars(with = "Option<Time>")]
    pub ended: Option<Timestamp>,
    #[schemars(with = "Option<Time>")]
    pub expires: Option<Timestamp>,
    #[schemars(with = "Option<Time>")]
    pub last_output: Option<Timestamp>,
    pub totals: Totals,
    pub first_failure: Option<FirstFailure>,
    /// That of its first failure. A run also has one if it failed though no container did, unless it was stopped on purpose.
    #[serde(default)]
    pub class: Option<FailureClass>,
    pub inconsistencies: Vec<InconsistencyRow>,
    /// Null unless it is stuck now.
    #[serde(default)]
    pub stuck: Option<StuckRow>,
    /// It has ended, and the store holds all of its lines.
    #[serde(default)]
    pub complete: bool,
}

/// What a run is stuck on, or was when it was stopped.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Stuck")]
pub struct StuckRow {
    pub reason: StuckReason,
    #[schemars(with = "Time")]
    pub since: Timestamp,
    /// At most 20, the likeliest culprit first.
    pub pods: Vec<String>,
    pub message: String,
}

impl StuckRow {
    pub fn new(stall: &Stall) -> Self {
        let message = stall.describe(Timestamp::now());
        Self { reason: stall.reason, since: stall.since, pods: stall.pods.clone(), message }
    }
}

pub(crate) fn class_of(run: &RunSummary) -> Option<FailureClass> {
    let (info, failure) = (&run.info, run.info.failure.as_deref());
    let announced = info.notice.as_ref().and_then(|notice| notice.class);
    if let Some(first) = &run.first_failure {
        return Some(first.class.or(announced).unwrap_or_default());
    }
    let has_failed = info.outcome == Outcome::Failed && !failure.is_some_and(is_deliberate_stop);
    announced.or(has_failed.then(|| class_without_failure(info.stuck.as_deref(), failure)))
}

impl RunRow {
    pub fn new(summary: &RunSummary) -> Self {
        let (collection, info) = (&summary.id.collection, &summary.info);
        Self {
            namespace: collection.namespace.clone(),
            namespace_uid: collection.namespace_uid.clone(),
            collection: collection.name.clone(),
            labels: info.labels.to_map(),
            series: info.series().to_string(),
            jobs: summary.jobs.iter().map(ToString::to_string).collect(),
            released: info.released,
            last_output: summary.last_output,
            expires: summary.expires(),
            name: info.name.clone(),
            uid: info.uid.clone(),
            api_version: info.api_version.clone(),
            kind: info.kind.clone(),
            outcome: info.outcome,
            attempts: summary.attempts,
            created: info.created,
            ended: info.ended,
            totals: summary.totals,
            first_failure: summary.first_failure.clone().map(|mut failure| {
                failure.node = failure.node.or_else(|| summary.nodes.of_first_failure().map(String::from));
                failure
            }),
            class: class_of(summary),
            inconsistencies: summary.findings.iter().map(|finding| InconsistencyRow::new(finding)).collect(),
            stuck: info.stall().map(StuckRow::new),
            complete: info.has_ended() && summary.streams_in(StreamState::Live) == 0 && summary.lines_stored,
        }
    }

    pub fn id(&self) -> RunId {
        let (namespace, namespace_uid) = (self.namespace.clone(), self.namespace_uid.clone());
        RunId::new(CollectionId { namespace, namespace_uid, name: self.collection.clone() }, &self.name, &self.uid)
    }

    /// Its collection alone.
    pub fn scope(&self) -> Scope {
        self.id().collection.into()
    }

    /// `kind/name`, as commands take it.
    pub fn full_name(&self) -> String {
        if self.kind.is_empty() { self.name.clone() } else { format!("{}/{}", self.kind.to_lowercase(), self.name) }
    }
}

/// A contradiction in the status of a pod or a workload.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Inconsistency")]
pub struct InconsistencyRow {
    pub reason: InconsistencyReason,
    pub severity: Severity,
    pub pod: Option<String>,
    #[serde(rename = "podUID")]
    pub pod_uid: Option<String>,
    pub pod_phase: Option<String>,
    pub containers: Vec<ContainerSummary>,
    pub message: String,
    #[schemars(with = "Time")]
    pub first_seen: Timestamp,
    /// Nothing is expected to heal it.
    pub settled: bool,
}

impl InconsistencyRow {
    fn new(finding: &Finding) -> Self {
        let Finding { reason, severity, first_seen, settled, .. } = *finding;
        let Finding { pod, pod_uid, pod_phase, containers, message, .. } = finding.clone();
        Self { reason, severity, pod, pod_uid, pod_phase, containers, message, first_seen, settled }
    }
}

/// One run of one container, or one of Ray's files.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Stream")]
pub struct StreamRow {
    pub namespace: String,
    pub run: String,
    #[serde(rename = "runUID")]
    pub run_uid: String,
    /// `Kind/name` of the job that the pod belongs to.
    pub workload: String,
    pub step: Option<String>,
    /// The Argo steps that lead to it, outermost first and itself last, if there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub step_path: Vec<String>,
    pub role: Option<String>,
    pub index: Option<u32>,
    /// The item of the Argo loop that the step runs in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    pub attempt: u32,
    pub child_attempt: Option<u32>,
    pub pod: String,
    #[serde(rename = "podUID")]
    pub pod_uid: String,
    pub node: Option<String>,
    pub container: String,
    /// The container is the one that does the pod's work.
    pub main: bool,
    /// A path below /tmp/ray, as the pod gave it: do not trust it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The container's restart; for a file, how often it had been truncated or replaced.
    pub restart: u32,
    pub state: StreamState,
    pub exit_code: Option<i32>,
    pub lines: u64,
    pub bytes: u64,
    #[schemars(with = "Option<Time>")]
    pub first_output: Option<Timestamp>,
    #[schemars(with = "Option<Time>")]
    pub last_output: Option<Timestamp>,
    pub gaps: Vec<GapRow>,
    /// Where its last line came from.
    pub source: Option<Source>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Source {
    #[serde(rename = "agent")]
    Agent,
    #[serde(rename = "pods/log")]
    PodLog,
    #[serde(rename = "pods/exec")]
    PodExec,
}

impl std::fmt::Display for Source {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl StreamRow {
    pub fn new(run: &Run, stream: &Stream) -> Self {
        let (facts, placement) = (&stream.facts, stream.placement.clone());
        let mut containers = run.facts().pods.get(&facts.pod_uid).into_iter().flat_map(|record| &record.pod.containers);
        let first = containers.find(|container| container.kind == ContainerKind::Regular);
        let main = placement.main_container.as_ref().or(first.map(|container| &container.name));
        let origin = run.facts().pods.get(&facts.pod_uid).and_then(|record| record.origin.as_ref());
        let step_pod = run.facts().pods.get(origin.map_or(&facts.pod_uid, |origin| &origin.step_pod_uid));
        Self {
            item: step_pod.and_then(|record| record.pod.item.clone()),
            main: main == Some(&facts.container),
            namespace: run.id().collection.namespace.clone(),
            run: run.info().name.clone(),
            run_uid: run.info().uid.clone(),
            workload: placement.workload,
            step: placement.step,
            step_path: placement.path,
            role: placement.role,
            index: placement.index,
            attempt: placement.attempt,
            child_attempt: placement.child_attempt,
            pod: facts.pod.clone(),
            pod_uid: facts.pod_uid.clone(),
            node: stream.node.clone(),
            container: facts.container.clone(),
            file: facts.file.clone(),
            restart: facts.restart,
            state: stream.state,
            exit_code: facts.exit.as_ref().map(|exit| exit.exit_code),
            lines: stream.lines,
            bytes: stream.bytes,
            first_output: stream.earliest,
            last_output: stream.latest,
            gaps: stream.gaps.iter().map(GapRow::new).collect(),
            source: stream.cursor.map(|cursor| match cursor.node {
                Some(_) => Source::Agent,
                None if facts.file.is_some() => Source::PodExec,
                None => Source::PodLog,
            }),
        }
    }
}

/// Output that may be missing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Gap")]
pub struct GapRow {
    pub reason: GapReason,
    #[schemars(with = "Option<Time>")]
    pub after: Option<Timestamp>,
    #[schemars(with = "Option<Time>")]
    pub before: Option<Timestamp>,
    /// The number of the record that follows it.
    pub record: u64,
    #[schemars(with = "Time")]
    pub found: Timestamp,
}

impl GapRow {
    pub fn new(&Gap { reason, after, before, record, found }: &Gap) -> Self {
        Self { reason, after, before, record, found }
    }
}

//! One object that a collection names, cut down to what decisions need, and the traits that each kind implements.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use jiff::Timestamp;
use logcollection_api::{InconsistencyReason as Reason, Outcome};
use serde::Deserialize;
use serde_json::Value;

use crate::claim::FindingCollector;
use crate::ending::Ending;
use crate::json::{Lenient, condition, true_condition};
use crate::pod::bounded;
use crate::{JobPods, ObjectKind, Owner, Placement, Pod, PodRecord, Refusal, Series, is_deadline};

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub series: Option<Series>,
    pub created: Option<Timestamp>,
    pub outcome: Outcome,
    /// When it ended, if it has and says when.
    pub ended: Option<Timestamp>,
    /// The reason and the message with which it has failed, where its status has them. They are not masked.
    pub failure: Vec<String>,
    /// Why its steps cannot be compared with their pods.
    pub unavailable: Option<String>,
    /// It is held back on purpose, as by Kueue.
    pub suspended: bool,
    pub(crate) deleting: bool,
    /// A manifest, or an excerpt without a status, does not say that it is active.
    has_status: bool,
    pub owners: Vec<Owner>,
    pub(crate) known: Option<&'static dyn Kind>,
    kind: ObjectKind,
    /// `Kind/name`
    title: String,
    controller: Arc<dyn Controller>,
}

/// A pod that the workload's status implies, and that we never saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnseenPod {
    /// The same from one call to the next, and unique in the run.
    pub key: String,
    pub name: Option<String>,
    pub placement: Placement,
}

#[derive(Debug, thiserror::Error)]
#[error("a {kind} has no metadata.name")]
pub struct MalformedWorkload {
    kind: String,
}

impl Workload {
    /// `read` is given the name, and gives what only the kind can tell.
    pub(crate) fn new(
        kind: &ObjectKind,
        known: Option<&'static dyn Kind>,
        object: &Value,
        read: impl FnOnce(&str) -> WorkloadState,
    ) -> Result<Self, MalformedWorkload> {
        let metadata = &object["metadata"];
        // A manifest that was never submitted may have only the start of a name.
        let name = metadata["name"].text().or(metadata["generateName"].text());
        let name = name.ok_or(MalformedWorkload { kind: kind.name().to_owned() })?;
        let labels =
            metadata["labels"].entries().filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
        let owners = metadata["ownerReferences"].items().filter_map(|owner| Owner::deserialize(owner).ok());
        let state = read(name);
        Ok(Self {
            name: name.to_owned(),
            uid: metadata["uid"].text().unwrap_or_default().to_owned(),
            labels: labels.collect(),
            series: Series::of(kind.name(), object),
            created: metadata["creationTimestamp"].time(),
            outcome: state.outcome,
            ended: state.ended.filter(|_| matches!(state.outcome, Outcome::Succeeded | Outcome::Failed)),
            failure: match state.outcome {
                Outcome::Failed => with_deadline(stated_failure(object), state.controller.missed_deadline()),
                _ => Vec::new(),
            },
            unavailable: state.unavailable,
            suspended: object["spec"]["suspend"] == true
                || object["spec"]["runPolicy"]["suspend"] == true
                || state.controller.is_held(),
            deleting: !metadata["deletionTimestamp"].is_null(),
            has_status: object["status"].entries().next().is_some(),
            owners: owners.collect(),
            known,
            kind: kind.clone(),
            title: format!("{}/{name}", object["kind"].text().unwrap_or(kind.name())),
            controller: state.controller,
        })
    }

    /// `Kind/name`, as its pods' placements have it.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// What its status says of a pod that cannot be made. The message is not masked.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.controller.refusal()
    }

    /// Its `failure`, and the deadline of one of the `parts` that run it, of which its own status says nothing.
    pub fn failure_among(&self, parts: &[Arc<Self>]) -> Vec<String> {
        let failed = parts.iter().filter(|part| part.outcome == Outcome::Failed && self.outcome == Outcome::Failed);
        let of_parts = failed.map(|part| part.failure.join(": "));
        of_parts.fold(self.failure.clone(), |failure, of_part| with_deadline(failure, Some(&of_part)))
    }

    pub fn kind(&self) -> &ObjectKind {
        &self.kind
    }

    /// Whether its kind, and any that it wraps, has a file of its own. Of any other, it is not known whether it ever
    /// ends, has pods at all, or what stands between it and them.
    pub fn is_of_known_kind(&self) -> bool {
        self.known.is_some() && !self.controller.has_unlisted_intermediates()
    }

    /// A label holds only a name, and names get reused, so the owner's UID has the last word.
    pub(crate) fn owns(&self, pod: &Pod) -> bool {
        let is_owner = pod.owners.iter().any(|owner| owner.uid == self.uid);
        if self.known.is_some() { is_owner && self.is_named_by(pod) } else { is_owner || pod.uid == self.uid }
    }

    pub(crate) fn is_named_by(&self, pod: &Pod) -> bool {
        self.controller.workload_name(pod) == Some(&self.name)
    }

    /// A label that selects all of its pods, if those that are `known` show one.
    pub fn pod_label<'a>(&self, known: &[&'a PodRecord]) -> Option<(&'a str, &'a str)> {
        let names_it = |(key, value): &(&String, &String)| {
            let bare = Pod { labels: [((*key).clone(), (*value).clone())].into(), ..Pod::default() };
            self.is_named_by(&bare) && known.iter().all(|record| record.pod.label(key) == Some(value))
        };
        let label = known.first()?.pod.labels.iter().find(names_it).filter(|_| self.controller.is_named_by_every_pod());
        label.map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Places a new pod among its `known` pods. Pods that are first seen together must come in creation order.
    pub fn place(&self, pod: &Pod, known: &[&PodRecord]) -> Placement {
        self.named(self.controller.place(pod, None, known))
    }

    /// Places one of its `known` pods by a newer status. An attempt that was derived is never lowered.
    pub fn place_again(&self, record: &PodRecord, known: &[&PodRecord]) -> Placement {
        self.named(self.controller.place(&record.pod, Some(record.own()), known))
    }

    /// The pods that must have run, by the workload's status, and that are not `known`.
    ///
    /// The pod watch may be behind the workload's, so a pod is lost only if it stays on this list for a while.
    pub fn unseen_pods(&self, known: &[&PodRecord]) -> Vec<UnseenPod> {
        let unseen = self.controller.unseen_pods(self, known).into_iter();
        unseen.map(|pod| UnseenPod { placement: self.named(pod.placement), ..pod }).collect()
    }

    pub(crate) fn review(
        &self,
        JobPods { pods, parts, unchanged_since, .. }: &JobPods,
        collector: &mut FindingCollector,
    ) {
        self.controller.ignored_sidecars().iter().for_each(|message| collector.raise_ignored_sidecar(message));
        if self.unavailable.is_some() {
            return;
        }
        let claims = collector.all_failed_claims;
        self.controller.review(self, pods, collector);
        if self.outcome == Outcome::Active
            && self.has_status
            && !self.suspended
            && let Some(ending) = self.controller.ending(pods).or_else(|| self.ending_by_parts(parts))
        {
            // One fault needs one finding, and `WorkloadActiveButPodsFailed` says more.
            let all_failed = collector.all_failed_claims > claims;
            if !(all_failed && pods.iter().any(|record| collector.has(record, Reason::WorkloadActiveButPodsFailed))) {
                // Controllers leave a deleted workload alone.
                collector.raise_ending(self, *unchanged_since, ending, self.deleting || all_failed);
            }
        }
    }

    fn ending_by_parts(&self, parts: &[Arc<Self>]) -> Option<Ending<'static>> {
        let ended = parts.iter().filter(|part| part.outcome != Outcome::Active && !part.deleting);
        let own = ended.filter(|part| part.owners.iter().any(|owner| owner.uid == self.uid));
        self.controller.ending_by_parts(self, &Vec::from_iter(own.map(Arc::as_ref)))
    }

    fn named(&self, placement: Placement) -> Placement {
        Placement { workload: self.title.clone(), ..placement }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KindName {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

impl KindName {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_owned() } else { format!("{}/{}", self.group, self.version) }
    }
}

impl Display for KindName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.kind, self.api_version())
    }
}

pub trait Kind: Debug + Send + Sync {
    fn resource(&self) -> KindName;

    /// Other versions by which a collection may name the same objects.
    fn older_versions(&self) -> &'static [&'static str] {
        &[]
    }

    /// The pod labels and annotations that this kind reads. No others are kept.
    fn pod_keys(&self) -> &'static [&'static str];

    /// The kinds of the objects that stand between it and its pods.
    fn intermediates(&self) -> &'static [&'static dyn Kind] {
        &[]
    }

    /// Use [`Workload::parse`].
    fn read(&self, name: &str, object: &Value) -> WorkloadState;
}

/// What a kind makes of one of its objects.
pub struct WorkloadState {
    pub(crate) outcome: Outcome,
    pub(crate) ended: Option<Timestamp>,
    pub(crate) unavailable: Option<String>,
    pub(crate) controller: Arc<dyn Controller>,
}

impl WorkloadState {
    /// For a kind that ends when its condition `success`, or `Failed`, is true.
    pub(crate) fn by_conditions(object: &Value, success: &str, controller: impl Controller + 'static) -> Self {
        let (outcome, end) = match (true_condition(object, success), true_condition(object, "Failed")) {
            (_, Some(failed)) => (Outcome::Failed, Some(failed)),
            (Some(succeeded), None) => (Outcome::Succeeded, Some(succeeded)),
            (None, None) => (Outcome::Active, None),
        };
        let ended = object["status"]["completionTime"].time().or(end.and_then(|end| end["lastTransitionTime"].time()));
        Self { outcome, ended, unavailable: None, controller: Arc::new(controller) }
    }
}

/// How a workload's controller treats its pods, given that workload's spec and status.
pub(crate) trait Controller: Debug + Send + Sync {
    /// The name of the workload of this kind that the pod says it belongs to.
    fn workload_name<'a>(&self, pod: &'a Pod) -> Option<&'a str>;

    /// Whether its pods all carry its name, also those that it owns through other objects.
    fn is_named_by_every_pod(&self) -> bool {
        true
    }

    /// Whether objects of kinds that its own does not list may stand between it and its pods.
    fn has_unlisted_intermediates(&self) -> bool {
        false
    }

    /// Whether it is held back on purpose, in a way other than `suspend` in its spec.
    fn is_held(&self) -> bool {
        false
    }

    /// `stored` is the pod's earlier placement. `Placement::workload` is filled in by the caller, here and below.
    fn place(&self, pod: &Pod, stored: Option<&Placement>, known: &[&PodRecord]) -> Placement;

    fn unseen_pods(&self, _workload: &Workload, _known: &[&PodRecord]) -> Vec<UnseenPod> {
        Vec::new()
    }

    /// For a controller that tells of this in its status, and not in Events.
    fn refusal(&self) -> Option<&Refusal> {
        None
    }

    /// The message of the step that failed last, if a deadline ended that.
    fn missed_deadline(&self) -> Option<&str> {
        None
    }

    /// A message for each template whose sidecars never run.
    fn ignored_sidecars(&self) -> &[String] {
        &[]
    }

    /// What should have ended a workload that is active and not suspended. A pod that is missing proves nothing.
    fn ending<'a>(&self, _pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        None
    }

    /// The same, by an object that it owns and that has ended.
    fn ending_by_part(&self, _part: &Workload) -> Option<Ending<'static>> {
        None
    }

    /// The same, where it may take several of them.
    fn ending_by_parts(&self, _workload: &Workload, parts: &[&Workload]) -> Option<Ending<'static>> {
        parts.iter().find_map(|part| self.ending_by_part(part))
    }

    /// Reports where the workload's status and its pods disagree.
    fn review(&self, _workload: &Workload, _pods: &[&PodRecord], _collector: &mut FindingCollector) {}
}

/// Whether a failure, as `reason: message`, is what Argo or Tekton says of a run that someone stopped.
pub fn is_deliberate_stop(failure: &str) -> bool {
    // The message of every PipelineRun counts its `Cancelled` tasks, so only the reason tells.
    let is_cancelled =
        matches!(failure.split(':').next(), Some("Cancelled" | "PipelineRunCancelled" | "TaskRunCancelled"));
    failure.contains("Stopped with strategy") || (is_cancelled && !failure.contains("has timed out"))
}

fn with_deadline(mut failure: Vec<String>, of_part: Option<&str>) -> Vec<String> {
    let own = failure.join(": ");
    if !is_deadline(&own) && !is_deliberate_stop(&own) {
        failure.extend(of_part.filter(|it| is_deadline(it)).map(String::from));
    }
    failure
}

fn stated_failure(object: &Value) -> Vec<String> {
    let status = &object["status"];
    let conditions = [("Failed", "True"), ("Succeeded", "False"), ("Unhealthy", "True")];
    let conditions = conditions.into_iter().filter_map(|(name, status)| condition(object, name, status));
    let places = conditions.chain([&status["state"], &status["applicationState"], status]);
    let statement = |place: &Value| {
        Vec::from_iter(
            ["reason", "message", "errorMessage"].iter().filter_map(|field| place[field].text()).map(bounded),
        )
    };
    places.map(statement).find(|parts| !parts.is_empty()).unwrap_or_default()
}

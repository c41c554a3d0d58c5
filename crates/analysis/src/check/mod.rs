//! The rules on saved objects, with no cluster.

mod workloads;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as k8s;
use logcollection_api::InconsistencyReason;
use serde::Deserialize;
use serde_json::Value;

use self::workloads::Workloads;
use crate::json::Lenient;
use crate::kinds::{holds_templates, ignored_sidecars};
use crate::{Finding, JobPods, MalformedWorkload, ObjectKind, Pod, PodEvent, PodRecord, Reviewer, Workload, find_kind};

/// The default of a collection's `gracePeriod`.
const GRACE: Duration = Duration::from_secs(180);
/// The earliest first.
const EVENT_TIMES: [&str; 4] = ["firstTimestamp", "deprecatedFirstTimestamp", "eventTime", "lastTimestamp"];

#[derive(Clone, Debug, PartialEq)]
pub struct Checked {
    pub namespace: Option<String>,
    /// The name of the pod's workload, if that was among the objects.
    pub run: Option<String>,
    pub finding: Finding,
}

#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    #[error("nothing to check: no Pod, workload or Argo template was given")]
    NothingToCheck,
    #[error("Pod {name:?} is malformed: {cause}")]
    MalformedPod { name: String, cause: serde_json::Error },
    #[error(transparent)]
    MalformedWorkload(#[from] MalformedWorkload),
}

/// What came of a check.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CheckReport {
    pub findings: Vec<Checked>,
    /// A sentence for each workload that could not be compared with its pods.
    pub skipped: Vec<String>,
    /// The pods that should have been compared with a workload, and match none that was given.
    pub unmatched_pods: Vec<String>,
}

/// Applies the rules to Pods, their Events, their workloads and Argo's templates; other objects are ignored.
pub struct Checker {
    now: Timestamp,
    namespaces: BTreeMap<Option<String>, Namespace>,
}

impl Checker {
    pub fn new(now: Timestamp) -> Self {
        Self { now, namespaces: BTreeMap::new() }
    }

    /// Several copies of one object are taken as its history, oldest first. One that is refused changes nothing.
    pub fn add(&mut self, object: &Value) -> Result<(), CheckError> {
        let name = object["metadata"]["namespace"].text().map(str::to_owned);
        self.namespaces.entry(name).or_default().add(object, self.now)
    }

    pub fn finish(self) -> Result<CheckReport, CheckError> {
        if self.namespaces.values().all(Namespace::is_empty) {
            return Err(CheckError::NothingToCheck);
        }
        let has_workloads = self.namespaces.values().any(|namespace| !namespace.workloads.all.is_empty());
        let (reviewer, mut report) = (Reviewer { grace: GRACE, now: self.now }, CheckReport::default());
        for (name, namespace) in self.namespaces {
            namespace.review(name.as_deref(), reviewer, has_workloads, &mut report);
        }
        Ok(report)
    }
}

/// Whether any rule reads this object.
pub fn is_checked(object: &Value) -> bool {
    is_pod(object) || object["kind"] == "Event" || workload_kind(object).is_some() || holds_templates(object)
}

fn is_pod(object: &Value) -> bool {
    object["kind"] == "Pod" && matches!(object["apiVersion"].text(), None | Some("v1"))
}

fn workload_kind(object: &Value) -> Option<ObjectKind> {
    find_kind(object["kind"].text()?, object["apiVersion"].text()).ok().map(ObjectKind::from)
}

#[derive(Default)]
struct Namespace {
    /// By UID.
    pods: BTreeMap<String, PodRecord>,
    /// The highest `resourceVersion` of each pod so far.
    versions: BTreeMap<String, u64>,
    workloads: Workloads,
    /// Each object that holds Argo templates but is no Workflow: its name, and its sidecars that never run.
    templates: Vec<(Option<String>, Vec<String>)>,
    events: Vec<Event>,
}

/// An Event about a pod.
struct Event {
    pod: String,
    pod_uid: Option<String>,
    event: PodEvent,
}

impl Event {
    fn of(event: &Value) -> Option<Self> {
        // The second is the field's name in `events.k8s.io`.
        let about = [&event["involvedObject"], &event["regarding"]].into_iter().find(|about| about["kind"] == "Pod")?;
        Some(Self {
            pod: about["name"].text().unwrap_or_default().to_owned(),
            pod_uid: about["uid"].text().map(str::to_owned),
            event: PodEvent {
                reason: event["reason"].text()?.to_owned(),
                message: event["message"].text().or(event["note"].text()).unwrap_or_default().to_owned(),
                time: EVENT_TIMES.into_iter().find_map(|field| event[field].time()),
            },
        })
    }
}

/// Stands in for the UID that an edited file may lack.
fn uid_by_name(name: &str) -> String {
    format!("name:{name}")
}

impl Namespace {
    fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.workloads.all.is_empty() && self.templates.is_empty()
    }

    fn add(&mut self, object: &Value, now: Timestamp) -> Result<(), CheckError> {
        if is_pod(object) {
            self.add_pod(object, now)?;
        } else if object["kind"] == "Event" {
            self.events.extend(Event::of(object));
        } else if let Some(kind) = workload_kind(object) {
            self.workloads.add(Workload::parse(&kind, object)?);
        } else if holds_templates(object) {
            let metadata = &object["metadata"];
            let name = metadata["name"].text().or(metadata["generateName"].text());
            let title = format!("{}/{}", object["kind"].text().unwrap_or_default(), name.unwrap_or_default());
            self.templates.push((name.map(str::to_owned), ignored_sidecars(&title, object)));
        }
        Ok(())
    }

    fn add_pod(&mut self, object: &Value, now: Timestamp) -> Result<(), CheckError> {
        let name = object["metadata"]["name"].text().unwrap_or_default().to_owned();
        let pod = k8s::Pod::deserialize(object).map_err(|cause| CheckError::MalformedPod { name, cause })?;
        let mut pod = Pod::from(&pod);
        if pod.uid.is_empty() {
            pod.uid = uid_by_name(&pod.name);
        }
        if let Some(version) = object["metadata"]["resourceVersion"].text().and_then(|text| text.parse().ok()) {
            let highest = self.versions.entry(pod.uid.clone()).or_default();
            // Files come in any order, and an older copy would look like a rewritten status.
            if version < *highest {
                return Ok(());
            }
            *highest = version;
        }
        // Nobody watched the pod, so its own times must say how long it has been as it is.
        let since = pod.last_change().or(pod.created).map_or(now, |since| since.min(now));
        self.pods.entry(pod.uid.clone()).or_default().observe(pod, since);
        Ok(())
    }

    fn attach_events(&mut self) {
        let uids: HashMap<_, _> =
            self.pods.iter().map(|(uid, record)| (record.pod.name.clone(), uid.clone())).collect();
        for Event { pod, pod_uid, event } in std::mem::take(&mut self.events) {
            let uid = match pod_uid {
                Some(uid) if self.pods.contains_key(&uid) => Some(uid),
                Some(_) => Some(uid_by_name(&pod)),
                None => uids.get(&pod).cloned(),
            };
            if let Some(record) = uid.and_then(|uid| self.pods.get_mut(&uid)) {
                record.note_event(event);
            }
        }
    }

    fn review(mut self, name: Option<&str>, reviewer: Reviewer, has_workloads: bool, report: &mut CheckReport) {
        self.attach_events();
        let mut pods: Vec<_> = self.pods.into_values().collect();
        pods.sort_by(|a, b| (a.pod.created, &a.pod.name).cmp(&(b.pod.created, &b.pod.name)));
        // A pod is reviewed under the first of its workloads. It only tells the others whether they have ended.
        let (mut runs, mut lent) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for mut record in pods {
            let mut positions = self.workloads.positions_of(&record.pod).into_iter();
            let position = positions.next();
            for (other, workload) in positions.filter_map(|other| Some((other, self.workloads.at(other)?))) {
                let placement = workload.place(&record.pod, &[]);
                lent.entry(Some(other)).or_default().push(PodRecord { placement, ..record.clone() });
            }
            match position.and_then(|position| self.workloads.at(position)) {
                // The rules order a place's pods by age, so they need no attempt that is derived from that order.
                Some(workload) => record.placement = workload.place(&record.pod, &[]),
                None if has_workloads || has_known_owner(&record.pod) => {
                    report.unmatched_pods.push(record.pod.name.clone());
                }
                None => {}
            }
            runs.entry(position).or_default().push(record);
        }
        let (namespace, mut owned) = (name.map(str::to_owned), self.workloads.by_owner());
        for position in (0..self.workloads.all.len()).map(Some).chain([None]) {
            let workload = position.and_then(|position| self.workloads.at(position)).map(Arc::as_ref);
            let lent = lent.remove(&position).unwrap_or_default();
            let pods = runs.get(&position).into_iter().flatten().chain(&lent).collect();
            let parts = workload.and_then(|workload| owned.remove(workload.uid.as_str())).unwrap_or_default();
            // No update is on its way to a file.
            let mut review =
                reviewer.review_with(Duration::ZERO, &[JobPods { workload, unchanged_since: None, pods, parts }], &[]);
            let lent: HashSet<_> = lent.iter().map(|record| &record.pod.uid).collect();
            review.findings.retain(|finding| {
                finding.reason == InconsistencyReason::WorkloadActiveButFinished
                    || finding.pod_uid.as_ref().is_none_or(|uid| !lent.contains(uid))
            });
            report.findings.extend(review.findings.into_iter().map(|mut finding| {
                finding.pod_uid.take_if(|uid| Some(&*uid) == finding.pod.as_deref().map(uid_by_name).as_ref());
                Checked { namespace: namespace.clone(), run: workload.map(|workload| workload.name.clone()), finding }
            }));
            report.skipped.extend(workload.and_then(|Workload { name, unavailable, .. }| {
                Some(format!("the steps of {name:?} were not checked: {}", unavailable.as_ref()?))
            }));
        }
        for (run, messages) in self.templates {
            report.findings.extend(messages.into_iter().map(|message| Checked {
                namespace: namespace.clone(),
                run: run.clone(),
                finding: Finding::sidecar_ignored(message, reviewer.now),
            }));
        }
    }
}

fn has_known_owner(pod: &Pod) -> bool {
    pod.owners.iter().any(|owner| find_kind(&owner.kind, Some(&owner.api_version)).is_ok())
}

//! All that a run stores besides lines.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use logcollection_analysis::{Finding, Link, Pace, Placement, PodRecord, Series, Stall, Termination};
use logcollection_api::{FailureClass, FirstFailure, NotCollected, Outcome};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Edits, Forwarded, Forwarding, Gap, Labels};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RunInfo {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    /// The workload's, as last seen, with their values masked.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// Unset if nothing but its name ties it to other runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<Series>,
    pub created: Option<Timestamp>,
    /// When we first saw it. It orders runs that were created in the same second.
    pub found: Option<Timestamp>,
    pub outcome: Outcome,
    pub ended: Option<Timestamp>,
    /// What its status gave as the reason, if it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<str>>,
    /// It is active, and held back on purpose.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
    /// `None` is forever.
    pub retention_seconds: Option<u64>,
    /// When retention began to count: the run's end, its disappearance or the collection's deletion.
    pub retained_from: Option<Timestamp>,
    /// The collection was deleted, or no longer names this run.
    pub released: bool,
    /// A job that one of its steps created has not ended, or is still being looked for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub awaits_children: bool,
    /// It has ended, and the API server has yet to confirm that all of its pods are known.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub awaits_pods: bool,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub not_collected: Box<[NotCollected]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stuck: Option<Box<Stall>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub paces: Box<[Pace]>,
    /// Only for a failure that was news when it was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<Box<FailureNotice>>,
    /// A hash of the workload, its pods and the collection's spec, set once the finished run has recorded all of them.
    /// While the cluster still gives this hash, the operator leaves the run unopened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<u64>,
}

/// How far people have been told of a run's failure, so that a restart neither drops nor repeats the news.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailureNotice {
    /// When the failure was seen, by our clock.
    pub time: Timestamp,
    /// Nobody is told until it is set, and it is never changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<FailureClass>,
    /// When an Alertmanager first took its alert.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alerted: Option<Timestamp>,
}

impl RunInfo {
    /// What it is stuck on now.
    pub fn stall(&self) -> Option<&Stall> {
        self.stuck.as_deref().filter(|stall| stall.until.is_none() && !self.released)
    }

    /// Within a namespace, it is the same for all executions of one thing.
    pub fn series(&self) -> Series {
        self.series.clone().unwrap_or_else(|| Series::new(&self.kind, &self.name))
    }

    /// The greatest is the newest.
    pub fn age_order(&self) -> impl Ord + use<> {
        (self.created, self.found, self.ended.is_none(), self.ended, self.name.clone(), self.uid.clone())
    }

    /// As `age_order`, for sorting many: the newest comes first.
    pub fn newest_first<'a>(&'a self, other: &'a Self) -> std::cmp::Ordering {
        let key = |run: &'a Self| (run.created, run.found, run.ended.is_none(), run.ended, &run.name, &run.uid);
        key(other).cmp(&key(self))
    }

    /// The workload and the jobs that its steps created have ended, and no further pod is expected.
    pub fn has_ended(&self) -> bool {
        self.outcome != Outcome::Active && !self.awaits_children && !self.awaits_pods
    }

    pub fn expires(&self, max_retention: Option<Duration>) -> Option<Timestamp> {
        let retention = self.retention_seconds.map(Duration::from_secs).into_iter().chain(max_retention).min()?;
        self.retained_from?.checked_add(retention).ok()
    }
}

/// Names a stream within its run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StreamKey(Arc<str>);

impl StreamKey {
    pub fn of_container(pod_uid: &str, container: &str, container_id: &str) -> Self {
        Self(format!("{pod_uid}/{container}/{container_id}").into())
    }

    /// For a run of a container whose ID is unknown.
    pub fn of_restart(pod_uid: &str, container: &str, restart: u32) -> Self {
        Self(format!("{pod_uid}/{container}/#{restart}").into())
    }

    /// `file` tells it from every other file that the container has had.
    pub fn of_file(pod_uid: &str, container: &str, file: &str) -> Self {
        Self(format!("{pod_uid}/{container}:files/{file}").into())
    }

    pub fn of_unseen_pod(key: &str) -> Self {
        Self(format!("unseen/{key}").into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What [`Self::of_unseen_pod`] was given.
    pub fn unseen_pod(&self) -> Option<&str> {
        self.0.strip_prefix("unseen/")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StreamFacts {
    pub pod: String,
    #[serde(rename = "podUID")]
    pub pod_uid: String,
    pub container: String,
    #[serde(rename = "containerID")]
    pub container_id: Option<String>,
    pub restart: u32,
    pub exit: Option<Termination>,
    /// Why there is nothing to read.
    pub absence: Option<Absence>,
    /// Only for a pod that was never seen, which has no record of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// For one of Ray's files: its path under `/tmp/ray` when first seen. `restart` then counts the files that had the path before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Absence {
    NeverStarted,
    Missed(Gap),
}

/// What the logs showed of the run's first failure, so that status need not read them again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Diagnosis {
    pub first_failure: Option<FirstFailure>,
    /// Of the exits that it was drawn from.
    pub fingerprint: Option<u64>,
    /// The version of the rules that it was drawn by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<String>,
}

/// Sets one thing, or with no value removes it. Applying it twice changes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::large_enum_variant, reason = "facts are held only until their commit")]
pub enum Fact {
    Run(RunInfo),
    Pod(Arc<PodRecord>),
    Stream { key: StreamKey, value: Option<Arc<StreamFacts>> },
    Finding { key: String, value: Option<Arc<Finding>> },
    Link { key: String, value: Arc<Link> },
    Diagnosis(Arc<Diagnosis>),
    Edits(Arc<Edits>),
    Forwarding(Forwarding),
    Forwarded { key: StreamKey, value: Arc<Forwarded> },
}

/// What a fact is about; a later fact on the same subject replaces it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Run,
    Pod(String),
    Stream(StreamKey),
    Finding(String),
    Link(String),
    Diagnosis,
    Edits,
    Forwarding,
    Forwarded(StreamKey),
    /// A kind of fact that a later release added, and its key.
    Other(String, String),
}

impl Subject {
    /// Losing such a fact only has lines sent twice, so nothing waits for it to be stored.
    pub(crate) fn is_forwarding(&self) -> bool {
        matches!(self, Self::Forwarding | Self::Forwarded(_))
    }

    /// For a fact that cannot be read as a [`Fact`].
    pub(crate) fn of_json(fact: &Value) -> Self {
        let kind = fact.as_object().and_then(|fields| fields.keys().next()).map_or("", String::as_str);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let key = text(&fact[kind]["key"]);
        match kind {
            "run" => Self::Run,
            "pod" => Self::Pod(text(&fact[kind]["pod"]["uid"])),
            "stream" => Self::Stream(StreamKey(key.into())),
            "finding" => Self::Finding(key),
            "link" => Self::Link(key),
            "diagnosis" => Self::Diagnosis,
            "edits" => Self::Edits,
            "forwarding" => Self::Forwarding,
            "forwarded" => Self::Forwarded(StreamKey(key.into())),
            _ => Self::Other(kind.into(), key),
        }
    }
}

impl Fact {
    pub(crate) fn subject(&self) -> Subject {
        match self {
            Self::Run(_) => Subject::Run,
            Self::Pod(record) => Subject::Pod(record.pod.uid.clone()),
            Self::Stream { key, .. } => Subject::Stream(key.clone()),
            Self::Finding { key, .. } => Subject::Finding(key.clone()),
            Self::Link { key, .. } => Subject::Link(key.clone()),
            Self::Diagnosis(_) => Subject::Diagnosis,
            Self::Edits(_) => Subject::Edits,
            Self::Forwarding(_) => Subject::Forwarding,
            Self::Forwarded { key, .. } => Subject::Forwarded(key.clone()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub run: RunInfo,
    /// By UID.
    pub pods: BTreeMap<String, Arc<PodRecord>>,
    pub streams: BTreeMap<StreamKey, Arc<StreamFacts>>,
    pub findings: BTreeMap<String, Arc<Finding>>,
    /// What each Argo `resource` step created, by the UID of its pod.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub links: BTreeMap<String, Arc<Link>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Arc<Diagnosis>>,
    #[serde(skip_serializing_if = "Edits::is_empty")]
    pub edits: Arc<Edits>,
    /// These two are the operator's own business, and no part of an export.
    #[serde(skip)]
    pub forwarding: Option<Forwarding>,
    #[serde(skip)]
    pub forwarded: BTreeMap<StreamKey, Arc<Forwarded>>,
}

impl Facts {
    pub fn holds(&self, fact: &Fact) -> bool {
        match fact {
            Fact::Run(run) => self.run == *run,
            Fact::Pod(record) => self.pods.get(&record.pod.uid) == Some(record),
            Fact::Stream { key, value } => self.streams.get(key) == value.as_ref(),
            Fact::Finding { key, value } => self.findings.get(key) == value.as_ref(),
            Fact::Link { key, value } => self.links.get(key) == Some(value),
            Fact::Diagnosis(diagnosis) => self.diagnosis.as_ref() == Some(diagnosis),
            Fact::Edits(edits) => self.edits == *edits,
            Fact::Forwarding(forwarding) => self.forwarding == Some(*forwarding),
            Fact::Forwarded { key, value } => self.forwarded.get(key) == Some(value),
        }
    }

    pub fn apply(&mut self, fact: Fact) {
        match fact {
            Fact::Run(run) => self.run = run,
            Fact::Pod(record) => drop(self.pods.insert(record.pod.uid.clone(), record)),
            Fact::Stream { key, value: Some(value) } => drop(self.streams.insert(key, value)),
            Fact::Stream { key, value: None } => drop(self.streams.remove(&key)),
            Fact::Finding { key, value: Some(value) } => drop(self.findings.insert(key, value)),
            Fact::Finding { key, value: None } => drop(self.findings.remove(&key)),
            Fact::Link { key, value } => drop(self.links.insert(key, value)),
            Fact::Diagnosis(diagnosis) => self.diagnosis = Some(diagnosis),
            Fact::Edits(edits) => {
                if edits.deleted {
                    (self.pods, self.streams, self.findings, self.diagnosis) = Default::default();
                    (self.forwarding, self.forwarded) = Default::default();
                }
                self.edits = edits;
            }
            Fact::Forwarding(forwarding) => self.forwarding = Some(forwarding),
            Fact::Forwarded { key, value } => drop(self.forwarded.insert(key, value)),
        }
    }

    /// The facts that add up to these.
    pub(crate) fn list(&self) -> impl Iterator<Item = Fact> {
        let pods = self.pods.values().cloned().map(Fact::Pod);
        let streams = self.streams.clone().into_iter().map(|(key, value)| Fact::Stream { key, value: Some(value) });
        let findings = self.findings.clone().into_iter().map(|(key, value)| Fact::Finding { key, value: Some(value) });
        let links = self.links.clone().into_iter().map(|(key, value)| Fact::Link { key, value });
        let diagnosis = self.diagnosis.clone().map(Fact::Diagnosis);
        [Fact::Run(self.run.clone())]
            .into_iter()
            .chain(pods)
            .chain(streams)
            .chain(findings)
            .chain(links)
            .chain(diagnosis)
            .chain((!self.edits.is_empty()).then(|| Fact::Edits(self.edits.clone())))
            .chain(self.forwarding.map(Fact::Forwarding))
            .chain(self.forwarded.clone().into_iter().map(|(key, value)| Fact::Forwarded { key, value }))
    }

    /// What remains of a fact that was decided without knowing these, while the store could not be read.
    pub(crate) fn inform(&self, guess: Fact, now: Timestamp) -> Option<Fact> {
        match &guess {
            Fact::Run(_) if !self.run.uid.is_empty() => None,
            Fact::Pod(seen) if let Some(known) = self.pods.get(&seen.pod.uid) => {
                let mut record = PodRecord::clone(known);
                record.observe(seen.pod.clone(), now);
                record.sighting = seen.sighting;
                seen.events.iter().for_each(|event| record.note_event(event.clone()));
                Some(Fact::Pod(Arc::new(record)))
            }
            Fact::Stream { key, .. } if self.streams.contains_key(key) => None,
            Fact::Finding { key, .. } if self.findings.contains_key(key) => None,
            Fact::Link { key, .. }
                if self.links.get(key).is_some_and(|link| link.child.is_some() || link.report.is_some()) =>
            {
                None
            }
            _ => Some(guess),
        }
    }

    pub fn streams_of(&self, pod_uid: &str, container: &str) -> impl Iterator<Item = (&StreamKey, &StreamFacts)> {
        self.streams_under(StreamKey::of_container(pod_uid, container, ""))
    }

    pub fn files_of(&self, pod_uid: &str, container: &str) -> impl Iterator<Item = (&StreamKey, &StreamFacts)> {
        self.streams_under(StreamKey::of_file(pod_uid, container, ""))
    }

    fn streams_under(&self, prefix: StreamKey) -> impl Iterator<Item = (&StreamKey, &StreamFacts)> {
        let from = self.streams.range(prefix.clone()..).map(|(key, stream)| (key, &**stream));
        from.take_while(move |(key, _)| key.0.starts_with(&*prefix.0))
    }

    pub fn pod_records(&self) -> Vec<&PodRecord> {
        self.pods.values().map(Arc::as_ref).collect()
    }
}

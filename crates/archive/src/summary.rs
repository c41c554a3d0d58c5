//! The little that status, metrics and listings need of a run. The catalog stores it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use logcollection_analysis::{Finding, PodRecord, Sighting, first_failure};
use logcollection_api::{FirstFailure, GapReason, PodSummary, StreamState, Totals};
use serde::{Deserialize, Serialize};

use crate::facts::Subject;
use crate::store::Usage;
use crate::{Error, ForwardingSummary, Nodes, Run, RunId, RunInfo, StreamKey};

const MAX_PODS: usize = 50;
const MAX_LABEL_BYTES: usize = 1024;

/// Gaps of one reason that were found in the same minute, or more than an hour before the run's last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GapCount {
    pub reason: GapReason,
    /// When the last of them was found.
    pub found: Timestamp,
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RunSummary {
    #[serde(skip)]
    pub id: RunId,
    pub info: RunInfo,
    /// `info` has only the first of the run's labels.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_more_labels: bool,
    #[serde(skip_serializing_if = "Nodes::is_empty")]
    pub nodes: Nodes,
    /// `Kind/name` of each job that its steps created, and their UIDs.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub jobs: Box<[Box<str>]>,
    #[serde(rename = "jobUIDs", skip_serializing_if = "<[_]>::is_empty")]
    pub job_uids: Box<[Box<str>]>,
    /// As in [`Edits`](crate::Edits). No listing shows a run that is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_until: Option<Timestamp>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deleted: bool,
    pub totals: Totals,
    pub attempts: u32,
    pub first_failure: Option<FirstFailure>,
    /// With `other_pods`, at most 50. The catalog keeps them only for a collection's newest runs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub troubled_pods: Vec<PodSummary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_pods: Vec<PodSummary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Arc<Finding>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<GapCount>,
    /// How many files and folders it takes, or objects in a bucket.
    pub objects: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    damaged_commits: Vec<u64>,
    /// How many streams are `Live`, `Complete`, `Incomplete` and `NeverStarted`.
    states: [u64; 4],
    pub last_output: Option<Timestamp>,
    /// How many of its pods have run Ray, and of how many some of Ray's files are stored.
    pub ray_pods: usize,
    pub ray_pods_with_files: usize,
    /// How many streams have their last line from a node agent, and how many from `pods/log`.
    pub streams_from_agent: u64,
    pub streams_from_pod_log: u64,
    /// How many of its pods still exist.
    pub present_pods: usize,
    /// The store holds all of its lines, except what idle pods have printed since its end.
    pub lines_stored: bool,
    /// The store holds all else.
    pub facts_stored: bool,
    /// Unset if it has never been forwarded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forwarding: Option<ForwardingSummary>,
}

impl RunSummary {
    pub(crate) fn holds_job(&self, name: &str) -> bool {
        self.jobs.iter().any(|job| job.split_once('/').is_some_and(|(_, own)| own == name))
    }

    /// Its retention has begun, no stream is live, and the store holds all of it.
    pub fn is_finished(&self) -> bool {
        let is_stored = self.lines_stored && self.facts_stored;
        self.info.retained_from.is_some() && self.streams_in(StreamState::Live) == 0 && is_stored
    }

    /// By its retention and what it is kept for. The operator's cap may end it sooner.
    pub fn expires(&self) -> Option<Timestamp> {
        Some(self.info.expires(None)?).max(self.kept_until).filter(|time| *time != Timestamp::MAX)
    }

    pub fn streams_in(&self, state: StreamState) -> u64 {
        self.states[slot(state)]
    }

    /// An error for each commit that could not be read.
    pub fn damage(&self) -> Vec<Error> {
        crate::run::damage(&self.id, &self.damaged_commits)
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage { bytes: self.totals.stored_bytes, objects: self.objects }
    }

    pub(crate) fn without_pods(&self) -> Self {
        Self { troubled_pods: Vec::new(), other_pods: Vec::new(), ..self.clone() }
    }

    fn count_stream(&mut self, state: StreamState) {
        self.totals.streams += 1;
        self.states[slot(state)] += 1;
    }
}

fn slot(state: StreamState) -> usize {
    match state {
        StreamState::Live => 0,
        StreamState::Complete => 1,
        StreamState::Incomplete => 2,
        _ => 3,
    }
}

/// Gauges count the gaps of the last hour, and nothing needs the time of an older one.
fn count_gaps(gaps: &[(GapReason, Timestamp)]) -> Vec<GapCount> {
    let minute = |time: &Timestamp| time.as_second() / 60;
    let horizon = gaps.iter().map(|(_, found)| minute(found)).max().unwrap_or(0) - 61;
    let mut counts = BTreeMap::new();
    for &(reason, found) in gaps {
        let count = counts.entry((reason, minute(&found).max(horizon))).or_insert(GapCount { reason, found, count: 0 });
        (count.found, count.count) = (count.found.max(found), count.count + 1);
    }
    counts.into_values().collect()
}

fn nodes(pods: &[&PodRecord], first_failure: Option<&FirstFailure>) -> Nodes {
    // Some controllers give each attempt's pod the same name.
    let has_failed = |record: &&&PodRecord| {
        first_failure.is_some_and(|it| it.pod == record.pod.name && it.attempt == record.placement.attempt)
    };
    let failed = pods.iter().find(has_failed).and_then(|record| record.pod.node.as_deref());
    Nodes::new(pods.iter().filter_map(|record| record.pod.node.as_deref()), failed)
}

impl Run {
    fn spools_only_idle_output(&self, key: &StreamKey) -> bool {
        let pod = self.facts.streams.get(key).and_then(|stream| self.facts.pods.get(&stream.pod_uid));
        pod.is_some_and(|record| record.idle)
            && self.segments(key).iter().all(|segment| segment.span.extent.earliest > self.facts.run.retained_from)
    }

    pub fn summary(&self) -> RunSummary {
        let mut pods = self.facts.pod_records();
        let diagnosed = self.facts.diagnosis.as_ref().and_then(|diagnosis| diagnosis.first_failure.clone());
        let mut summary = RunSummary {
            id: self.id.clone(),
            objects: self.usage.objects,
            damaged_commits: self.head.damaged_commits.clone(),
            info: self.facts.run.clone(),
            kept_until: self.facts.edits.kept_until,
            deleted: self.facts.edits.deleted,
            first_failure: diagnosed.or_else(|| first_failure(&pods)),
            findings: self.facts.findings.values().cloned().collect(),
            present_pods: pods.iter().filter(|record| record.sighting == Sighting::Present).count(),
            lines_stored: self.spooled.keys().all(|key| self.spools_only_idle_output(key)),
            facts_stored: !self.blind && self.pending.keys().all(Subject::is_forwarding),
            forwarding: self.forwarding_summary(),
            attempts: pods.iter().map(|record| record.placement.attempt.saturating_add(1)).max().unwrap_or(0),
            ..RunSummary::default()
        };
        summary.has_more_labels = summary.info.labels.truncate(MAX_LABEL_BYTES);
        summary.nodes = nodes(&pods, summary.first_failure.as_ref());
        let children = || self.facts.links.values().filter_map(|link| link.child.as_ref());
        let jobs = BTreeSet::from_iter(children().map(|child| format!("{}/{}", child.kind.name(), child.name)));
        summary.jobs = jobs.into_iter().map(Into::into).collect();
        summary.job_uids = children().map(|child| child.uid.as_str().into()).collect();
        let (mut ray_pods, mut gaps) = (HashSet::new(), Vec::new());
        for stream in self.unordered_streams() {
            if stream.placement.runs_ray
                && stream.facts.absence.is_none()
                && stream.placement.main_container.as_ref() == Some(&stream.facts.container)
                && ray_pods.insert(stream.facts.pod_uid.clone())
            {
                summary.ray_pods += 1;
                summary.ray_pods_with_files +=
                    self.facts.files_of(&stream.facts.pod_uid, &stream.facts.container).take(1).count();
            }
            summary.count_stream(stream.state);
            match stream.cursor.map(|cursor| cursor.node) {
                Some(Some(_)) => summary.streams_from_agent += 1,
                Some(None) => summary.streams_from_pod_log += 1,
                None => {}
            }
            summary.totals += Totals {
                lines: stream.lines,
                bytes: stream.bytes,
                gaps: stream.gaps.len() as u64,
                ..Totals::default()
            };
            summary.attempts = summary.attempts.max(stream.placement.attempt.saturating_add(1));
            gaps.extend(stream.gaps.iter().map(|gap| (gap.reason, gap.found)));
            // Retention counts from this, and an idle pod may answer a probe for ever.
            let is_idle = self.facts.pods.get(&stream.facts.pod_uid).is_some_and(|record| record.idle);
            let latest = if is_idle { stream.latest.min(self.facts.run.retained_from) } else { stream.latest };
            summary.last_output = summary.last_output.max(latest);
        }
        summary.gaps = count_gaps(&gaps);
        let (inconsistencies, stored_bytes) = (summary.findings.len() as u64, self.usage.bytes);
        summary.totals +=
            Totals { runs: 1, pods: pods.len() as u64, inconsistencies, stored_bytes, ..Totals::default() };

        let accused: HashSet<&str> =
            self.facts.findings.values().filter_map(|finding| finding.pod_uid.as_deref()).collect();
        pods.sort_by_key(|record| (std::cmp::Reverse(record.placement.attempt), &record.pod.name, record.pod.created));
        let (troubled, others): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|record| record.is_troubled() || accused.contains(record.pod.uid.as_str()));
        summary.troubled_pods = troubled.iter().take(MAX_PODS).map(|record| record.summary()).collect();
        let room = MAX_PODS - summary.troubled_pods.len();
        summary.other_pods = others.iter().take(room).map(|record| record.summary()).collect();
        summary
    }
}

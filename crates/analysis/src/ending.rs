//! What shows that a workload which calls itself active has in fact ended.

use std::time::Duration;

use jiff::Timestamp;
use logcollection_api::Severity;
use serde_json::Value;

use crate::PodRecord;
use crate::json::Lenient;

pub(crate) struct Ending<'a> {
    /// Completes "Job/train is still active, but".
    pub fact: &'static str,
    /// The pod that decided it, or the last of them to end.
    pub pod: Option<&'a PodRecord>,
    pub time: Option<Timestamp>,
    /// How long its controller waits on purpose.
    pub patience: Duration,
    pub severity: Severity,
}

impl<'a> Ending<'a> {
    /// The workload's own status shows it.
    pub fn stated(fact: &'static str, time: Option<Timestamp>) -> Self {
        Self { fact, pod: None, time, patience: Duration::ZERO, severity: Severity::Error }
    }

    /// These pods show it, if there are any.
    pub fn by_pods(fact: &'static str, pods: impl IntoIterator<Item = &'a PodRecord>) -> Option<Self> {
        let ended = |record: &PodRecord| record.finished_seen.or(record.pod.last_change());
        let last = pods.into_iter().max_by_key(|record| (ended(record), &record.pod.name))?;
        Some(Self { pod: Some(last), ..Self::stated(fact, ended(last)) })
    }

    /// The status shows it without saying when, so the last of the pods to finish must date it.
    pub fn counted(fact: &'static str, pods: &[&'a PodRecord]) -> Self {
        let finished = pods.iter().copied().filter(|record| record.pod.phase.is_finished());
        Self::by_pods(fact, finished).unwrap_or(Self::stated(fact, None))
    }

    pub fn by_completion_time(time: Option<Timestamp>) -> Option<Self> {
        time.map(|time| Self::stated("its status has a completion time", Some(time)))
    }
}

pub(crate) fn completion_time(object: &Value) -> Option<Timestamp> {
    object["status"]["completionTime"].time()
}

//! Gathers a run's findings: applies the rules, their waiting times, and what earlier reviews found.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use logcollection_api::InconsistencyReason as Reason;

use crate::claim::FindingCollector;
use crate::{Finding, PodRecord, Workload, pod_rules};

/// How long to wait for an update that may be on its way, from the kubelet or from the other watch.
const CATCH_UP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub struct Reviewer {
    /// How long an unfinished pod or job may contradict itself.
    pub grace: Duration,
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Review {
    /// Oldest first.
    pub findings: Vec<Finding>,
    /// When a contradiction that is still being waited out becomes a finding, if nothing changes.
    pub recheck_at: Option<Timestamp>,
}

/// One of a run's jobs: the workload itself, or one that a step created.
pub struct JobPods<'a> {
    /// `None` once it is deleted.
    pub workload: Option<&'a Workload>,
    /// When the workload was last seen to change, if it is watched.
    pub unchanged_since: Option<Timestamp>,
    pub pods: Vec<&'a PodRecord>,
    /// The objects between it and its pods, such as a TrainJob's JobSet.
    pub parts: Vec<Arc<Workload>>,
}

impl Reviewer {
    /// The complete current list for a run.
    pub fn review(&self, jobs: &[JobPods], previous: &[Finding]) -> Review {
        self.review_with(CATCH_UP, jobs, previous)
    }

    pub(crate) fn review_with(&self, catch_up: Duration, jobs: &[JobPods], previous: &[Finding]) -> Review {
        let mut collector = FindingCollector::new(self.grace, catch_up, self.now, previous);
        let mut workloads_by_pod = HashMap::new();
        for job @ JobPods { workload, pods, .. } in jobs {
            for record in pods {
                pod_rules::review(record, pods, &mut collector);
                workloads_by_pod.insert(record.pod.uid.as_str(), *workload);
            }
            workload.iter().for_each(|workload| workload.review(job, &mut collector));
        }
        for finding in previous {
            let (kept, settled) = match finding.pod_uid.as_deref().map(|uid| workloads_by_pod.get(uid)) {
                // Its message starts with the title of its workload.
                None if finding.reason == Reason::WorkloadActiveButFinished => {
                    let title = finding.message.split(' ').next();
                    let own = jobs.iter().filter_map(|job| job.workload).find(|it| Some(it.title()) == title);
                    (own.is_none_or(|workload| workload.unavailable.is_some()), own.is_none())
                }
                // It is about a template, whose Workflow may be the one that is gone.
                None => (jobs.iter().any(|job| job.workload.is_none()), true),
                Some(None) => (finding.settled, true),
                Some(Some(workload)) => {
                    let unreadable = workload.is_none_or(|workload| workload.unavailable.is_some());
                    (unreadable && needs_workload(finding.reason), finding.settled || workload.is_none())
                }
            };
            if kept {
                collector.findings.insert(finding.key(), Finding { settled, ..finding.clone() });
            }
        }
        let mut findings: Vec<_> = collector.findings.into_values().collect();
        findings.sort_by_key(|finding| finding.first_seen);
        Review { findings, recheck_at: collector.recheck_at }
    }
}

fn needs_workload(reason: Reason) -> bool {
    matches!(
        reason,
        Reason::StepSucceededButPodFailed
            | Reason::StepSucceededWithoutRunning
            | Reason::WorkloadActiveButPodsFailed
            | Reason::WorkloadSucceededButPodFailed
            | Reason::StepActiveButPodFinished
            | Reason::StepFailedButPodSucceeded
            | Reason::WorkloadActiveButFinished
    )
}

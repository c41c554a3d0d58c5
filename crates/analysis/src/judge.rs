//! Gathers a run's findings: applies the rules, their waiting times, and what earlier reviews found.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use logcollection_api::{InconsistencyReason as Reason, Severity};

use crate::{Container, Finding, PodRecord, Sighting, Workload, pod_rules};

/// How long to wait for an update that may be on its way, from the kubelet or from the other watch.
const CATCH_UP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub struct Judge {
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
    pub pods: Vec<&'a PodRecord>,
}

impl Judge {
    /// The complete current list for a run.
    pub fn review(&self, jobs: &[JobPods], previous: &[Finding]) -> Review {
        self.review_with(CATCH_UP, jobs, previous)
    }

    pub(crate) fn review_with(&self, catch_up: Duration, jobs: &[JobPods], previous: &[Finding]) -> Review {
        let mut hearing = Hearing {
            judge: *self,
            catch_up,
            previous: previous.iter().map(|finding| (finding.key(), finding)).collect(),
            findings: BTreeMap::new(),
            recheck_at: None,
        };
        let mut workloads_by_pod = HashMap::new();
        for JobPods { workload, pods } in jobs {
            for record in pods {
                pod_rules::review(record, &mut hearing);
                workloads_by_pod.insert(record.pod.uid.as_str(), *workload);
            }
            workload.iter().for_each(|workload| workload.review(pods, &mut hearing));
        }
        for finding in previous {
            let (kept, settled) = match finding.pod_uid.as_deref().map(|uid| workloads_by_pod.get(uid)) {
                // It is about a template, whose Workflow may be the one that is gone.
                None => (jobs.iter().any(|job| job.workload.is_none()), true),
                Some(None) => (finding.settled, true),
                Some(Some(workload)) => {
                    let unreadable = workload.is_none_or(|workload| workload.unavailable.is_some());
                    (unreadable && needs_workload(finding.reason), finding.settled || workload.is_none())
                }
            };
            if kept {
                hearing.findings.insert(finding.key(), Finding { settled, ..finding.clone() });
            }
        }
        let mut findings: Vec<_> = hearing.findings.into_values().collect();
        findings.sort_by_key(|finding| finding.first_seen);
        Review { findings, recheck_at: hearing.recheck_at }
    }
}

fn needs_workload(reason: Reason) -> bool {
    matches!(
        reason,
        Reason::StepSucceededButPodFailed
            | Reason::StepSucceededWithoutRunning
            | Reason::WorkloadActiveButPodsFailed
            | Reason::WorkloadSucceededButPodFailed
    )
}

/// A contradiction that a rule sees now.
pub(crate) struct Claim<'a> {
    pub record: &'a PodRecord,
    pub reason: Reason,
    pub severity: Severity,
    pub message: String,
    pub wait: Wait,
}

impl<'a> Claim<'a> {
    pub fn new(record: &'a PodRecord, reason: Reason, message: impl Into<String>) -> Self {
        Self { record, reason, severity: Severity::Error, message: message.into(), wait: Wait::No }
    }

    pub fn after(self, wait: Wait) -> Self {
        Self { wait, ..self }
    }
}

/// How long a contradiction must last to be reported.
#[derive(Clone, Copy)]
pub(crate) enum Wait {
    No,
    /// A few seconds from this moment, if it is known.
    CatchUp(Option<Timestamp>),
    /// The grace period and `extra` from this moment. What needs it may heal at any time, so it is never settled.
    Grace {
        since: Timestamp,
        extra: Duration,
    },
}

/// One review in progress, to which the rules report.
pub struct Hearing<'a> {
    judge: Judge,
    catch_up: Duration,
    previous: BTreeMap<String, &'a Finding>,
    findings: BTreeMap<String, Finding>,
    recheck_at: Option<Timestamp>,
}

impl<'a> Hearing<'a> {
    pub(crate) fn raise(&mut self, claim: Claim) {
        let previous = self.previous(claim.record, claim.reason);
        let now = self.judge.now;
        let later = |time: Timestamp, by: Duration| time.checked_add(by).unwrap_or(Timestamp::MAX);
        let due = match claim.wait {
            Wait::Grace { since, extra } => later(since, self.judge.grace.saturating_add(extra)),
            // A moment far ahead comes from a clock that is off, and is not worth waiting for.
            Wait::CatchUp(Some(since)) if previous.is_none() && since <= later(now, self.catch_up) => {
                later(since, self.catch_up)
            }
            Wait::CatchUp(_) | Wait::No => now,
        };
        if due > now {
            self.recheck_at = Some(self.recheck_at.map_or(due, |earlier| earlier.min(due)));
            return;
        }
        let pod = &claim.record.pod;
        let finding = Finding {
            reason: claim.reason,
            severity: claim.severity,
            pod: Some(pod.name.clone()),
            pod_uid: Some(pod.uid.clone()).filter(|uid| !uid.is_empty()),
            pod_phase: Some(pod.phase.as_str().to_owned()),
            containers: pod.declared_containers().map(Container::summary).collect(),
            message: claim.message,
            first_seen: previous.map_or(now, |finding| finding.first_seen),
            settled: !matches!(claim.wait, Wait::Grace { .. })
                && (pod.phase.is_finished() || claim.record.sighting != Sighting::Present),
        };
        self.findings.insert(finding.key(), finding);
    }

    pub(crate) fn raise_ignored_sidecar(&mut self, message: &str) {
        let finding = Finding::sidecar_ignored(message.to_owned(), self.judge.now);
        let finding = self.previous.get(&finding.key()).map_or(finding, |previous| Finding::clone(previous));
        self.findings.insert(finding.key(), finding);
    }

    pub(crate) fn previous(&self, record: &PodRecord, reason: Reason) -> Option<&'a Finding> {
        if self.previous.is_empty() {
            return None;
        }
        let pod = if record.pod.uid.is_empty() { &record.pod.name } else { &record.pod.uid };
        self.previous.get(&Finding::key_of(pod, reason)).copied()
    }

    /// Carries an earlier finding over, where the evidence for it is gone but nothing speaks against it.
    pub(crate) fn keep(&mut self, record: &PodRecord, reason: Reason) {
        if let Some(finding) = self.previous(record, reason) {
            self.findings.insert(finding.key(), Finding { settled: true, ..finding.clone() });
        }
    }
}

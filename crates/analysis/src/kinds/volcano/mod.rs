//! Volcano's Job, which restarts by deleting its pods and making new ones of the same names.

mod ending;

use std::sync::Arc;

use logcollection_api::Outcome;
use serde_json::Value;

use self::ending::Ends;
use super::replicas::{self, MAX_UNSEEN_PODS};
use crate::claim::FindingCollector;
use crate::ending::Ending;
use crate::json::Lenient;
use crate::workload::{Controller, Kind, KindName, WorkloadState};
use crate::{Placement, Pod, PodRecord, UnseenPod, Workload};

const JOB_NAME: &str = "volcano.sh/job-name";
const TASK: &str = "volcano.sh/task-spec";
/// From Volcano 1.9.
const INDEX: &str = "volcano.sh/task-index";
/// From Volcano 1.10.
const RETRY_COUNT: &str = "volcano.sh/job-retry-count";
/// Rises whenever the whole job is killed, which can be several times in one restart.
const VERSION: &str = "volcano.sh/job-version";
const DEFAULT_MAX_RETRY: u32 = 3;

#[derive(Debug)]
pub(super) struct Jobs;

impl Kind for Jobs {
    fn resource(&self) -> KindName {
        KindName { group: "batch.volcano.sh", version: "v1alpha1", kind: "Job", plural: "jobs" }
    }

    fn pod_keys(&self) -> &'static [&'static str] {
        &[JOB_NAME, TASK, INDEX, RETRY_COUNT, VERSION]
    }

    fn read(&self, _name: &str, object: &Value) -> WorkloadState {
        let (spec, status) = (&object["spec"], &object["status"]);
        let count = |value: &Value| value.count().unwrap_or(0);
        let phase = status["state"]["phase"].text();
        let outcome = match phase {
            Some("Completed") => Outcome::Succeeded,
            Some("Failed" | "Terminated") => Outcome::Failed,
            // `Aborted` too, since it can be resumed.
            _ => Outcome::Active,
        };
        let tasks = spec["tasks"]
            .items()
            .map(|task| (task["name"].text().unwrap_or_default().to_owned(), count(&task["replicas"])));
        let tasks: Vec<_> = tasks.collect();
        let replicas = tasks.iter().fold(0, |sum: u32, (_, replicas)| sum.saturating_add(*replicas));
        let of_tasks = spec["tasks"].items().flat_map(|task| task["policies"].items());
        let policies: Vec<_> = spec["policies"].items().chain(of_tasks).collect();
        let actions = || policies.iter().filter_map(|policy| policy["action"].text());
        let tolerant = |part: &Value, replicas| part["minAvailable"].count().is_some_and(|needed| needed < replicas);
        // Volcano 1.15 resets the counts of pods once a job has ended. The phases that it went through remain.
        let went_through = |phase: &str| status["conditions"].items().any(|condition| condition["status"] == phase);
        let may_end_early =
            went_through("Completing") || spec["minSuccess"].count().is_some_and(|needed| needed < replicas);
        let max_retry = spec["maxRetry"].count().filter(|limit| *limit > 0).unwrap_or(DEFAULT_MAX_RETRY);
        let job = Job {
            ends: Ends::of(object, count(&status["retryCount"]) >= max_retry),
            has_run: went_through("Running"),
            was_aborted: went_through("Aborted"),
            is_aborted: phase == Some("Aborted"),
            may_end_early,
            active_as: ["Running", "Restarting"].into_iter().find(|state| phase == Some(state)),
            restarts_whole: actions().any(|action| action == "RestartJob"),
            restarts_parts: actions().any(|action| action.starts_with("Restart") && action != "RestartJob"),
            restarts_on_failure: policies.iter().any(|policy| restarts_on_failure(policy)),
            delays_actions: policies.iter().any(|policy| !policy["timeout"].is_null()),
            needs_every_pod: !may_end_early
                && !tolerant(spec, replicas)
                && !spec["tasks"].items().any(|task| tolerant(task, count(&task["replicas"])))
                && !actions().any(|action| action == "CompleteJob"),
            tasks,
            replicas,
            max_retry,
            retry_count: count(&status["retryCount"]),
            version: count(&status["version"]),
            succeeded: count(&status["succeeded"]),
            failed: count(&status["failed"]),
        };
        WorkloadState {
            outcome,
            ended: status["state"]["lastTransitionTime"].time(),
            unavailable: None,
            controller: Arc::new(job),
        }
    }
}

fn restarts_on_failure(policy: &Value) -> bool {
    let mut events = policy["events"].items().chain([&policy["event"]]).filter_map(Lenient::text);
    policy["action"].text().is_some_and(|action| action.starts_with("Restart"))
        && (!policy["exitCode"].is_null() || events.any(|event| matches!(event, "*" | "PodFailed" | "TaskFailed")))
}

#[derive(Debug)]
struct Job {
    active_as: Option<&'static str>,
    ends: Option<Ends>,
    /// Each task's name and number of replicas.
    tasks: Vec<(String, u32)>,
    replicas: u32,
    restarts_whole: bool,
    restarts_parts: bool,
    restarts_on_failure: bool,
    delays_actions: bool,
    has_run: bool,
    was_aborted: bool,
    is_aborted: bool,
    /// It can complete before all of its pods have ended.
    may_end_early: bool,
    /// Nothing lets it complete with a failed pod.
    needs_every_pod: bool,
    max_retry: u32,
    retry_count: u32,
    version: u32,
    succeeded: u32,
    failed: u32,
}

fn text<'a>(pod: &'a Pod, key: &str) -> Option<&'a str> {
    pod.annotation(key).or(pod.label(key))
}

impl Job {
    fn attempt_by_version(&self, version: u32, known: &[&PodRecord]) -> u32 {
        let versions = known.iter().filter_map(|record| Some((record.pod.number(VERSION)?, record.own().attempt)));
        let by_order = match versions.filter(|(other, _)| *other <= version).max() {
            Some((other, attempt)) if other == version => return attempt,
            Some((_, attempt)) => attempt.saturating_add(1),
            None => 0,
        };
        // The status numbers the current version, which also counts the attempts that ended before we looked.
        if version > 0 && version == self.version { by_order.max(self.retry_count) } else { by_order }
    }

    fn is_retry_due(&self) -> bool {
        let wanted = self.restarts_on_failure || self.active_as == Some("Restarting");
        self.delays_actions || (wanted && self.retry_count < self.max_retry)
    }

    /// The attempt in which a finished job counted every one of its pods, where its status tells.
    fn counted_attempt(&self, workload: &Workload) -> Option<u32> {
        let waited_for_all = workload.outcome == Outcome::Succeeded && self.has_run && !self.may_end_early;
        let all_counted = waited_for_all
            || (workload.outcome != Outcome::Active && self.succeeded.saturating_add(self.failed) >= self.replicas);
        // A job that runs out of retries has counted one that it never made.
        let exhausted = workload.outcome == Outcome::Failed && self.retry_count >= self.max_retry;
        all_counted.then(|| self.retry_count.saturating_sub(exhausted.into()))
    }
}

impl Controller for Job {
    fn workload_name<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        text(pod, JOB_NAME)
    }

    fn is_held(&self) -> bool {
        self.is_aborted
    }

    fn place(&self, pod: &Pod, stored: Option<&Placement>, known: &[&PodRecord]) -> Placement {
        let role = text(pod, TASK);
        let index = pod.number(INDEX).or_else(|| pod.name.rsplit('-').next()?.parse().ok());
        let attempt = pod
            .number(RETRY_COUNT)
            .or(stored.map(|stored| stored.attempt))
            .or_else(|| Some(self.attempt_by_version(pod.number(VERSION)?, known)))
            .unwrap_or_else(|| replicas::next_attempt((role, index), known));
        Placement { role: role.map(str::to_owned), index, attempt, ..Placement::default() }
    }

    fn unseen_pods(&self, workload: &Workload, known: &[&PodRecord]) -> Vec<UnseenPod> {
        // A restart of some pods, or resuming, can raise the count without making any pod under it.
        let numbered = self.restarts_whole && !self.restarts_parts && !self.was_aborted;
        let counted = self.counted_attempt(workload);
        let left_no_pod = workload.outcome != Outcome::Active && self.has_run && known.is_empty();
        let restarts = if numbered { self.retry_count } else { 0 };
        let restarted = replicas::unseen_attempts(restarts.max(left_no_pod.into()), known);
        let whole_attempts = restarted.into_iter().filter(|unseen| counted != Some(unseen.placement.attempt));
        let latest = replicas::latest_by_slot(known);
        let slots = self.tasks.iter().flat_map(|(task, replicas)| (0..*replicas).map(move |index| (task, index)));
        let counted_pods = slots.take(MAX_UNSEEN_PODS).filter_map(|(task, index)| {
            let attempt = counted?;
            let last = latest.get(&(Some(task.as_str()), Some(index)));
            let is_earlier = |last: &&PodRecord| {
                numbered && last.is_leaving() && last.pod.number(RETRY_COUNT).is_some_and(|own| own < attempt)
            };
            last.is_none_or(is_earlier).then(|| UnseenPod {
                key: format!("{task}/{index}/{attempt}"),
                name: Some(format!("{}-{task}-{index}", workload.name)),
                placement: Placement { role: Some(task.clone()), index: Some(index), attempt, ..Placement::default() },
            })
        });
        whole_attempts.chain(counted_pods).collect()
    }

    fn ending<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        self.ends.as_ref()?.ending(self, pods)
    }

    fn review(&self, workload: &Workload, pods: &[&PodRecord], collector: &mut FindingCollector) {
        let current: Vec<_> = replicas::latest_by_slot(pods).into_values().collect();
        // Volcano judges a job that no policy covers only once all of its replicas have ended.
        if let Some(state) = self.active_as
            && current.len() >= self.replicas as usize
            && !self.is_retry_due()
        {
            replicas::review_active(workload, state, &current, collector);
        }
        // Without its phases, only a count of failed pods shows that a command completed the job.
        if workload.outcome == Outcome::Succeeded && self.needs_every_pod && self.failed == 0 {
            for decider in current {
                let replaceable = decider.own().attempt < self.retry_count || self.restarts_parts;
                replicas::review_decider(workload, decider, replaceable, collector);
            }
        }
    }
}

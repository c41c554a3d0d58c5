//! What ends a Volcano Job: all of its replicas have ended, enough have succeeded, or a policy says so.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Job, RETRY_COUNT};
use crate::ending::Ending;
use crate::json::Lenient;
use crate::kinds::replicas;
use crate::{PodRecord, Sighting};

#[derive(Debug)]
pub(super) struct Ends {
    min_success: Option<u32>,
    /// The tasks whose completion ends the job, and those in which one failed pod does.
    on_completion: BTreeSet<String>,
    on_failure: BTreeSet<String>,
    /// It has begun to end, and its status counts no pod that it could be waiting for.
    has_wound_up: bool,
}

/// Whether the first policy that matches ends the job. A task's own policies come before the job's.
fn ends_on(event: &str, task: &Value, spec: &Value) -> bool {
    let may_match = |policy: &&Value| {
        let mut events = policy["events"].items().chain([&policy["event"]]);
        events.any(|it| it == event || it == "*") || (event == "PodFailed" && !policy["exitCode"].is_null())
    };
    let first = task["policies"].items().chain(spec["policies"].items()).find(may_match);
    let action = first.filter(|policy| policy["exitCode"].is_null()).and_then(|policy| policy["action"].text());
    matches!(action, Some("CompleteJob" | "TerminateJob" | "AbortJob"))
}

impl Ends {
    /// A job that is aborted, or restarts with a retry left, is not on its way to an end.
    pub fn of(object: &Value, is_out_of_retries: bool) -> Option<Self> {
        let (spec, status) = (&object["spec"], &object["status"]);
        let phase = status["state"]["phase"].text().unwrap_or_default();
        let is_winding_up =
            matches!(phase, "Completing" | "Terminating") || (phase == "Restarting" && is_out_of_retries);
        let tasks = |event| {
            let tasks = spec["tasks"].items().filter(|task| ends_on(event, task, spec));
            tasks.filter_map(|task| Some(task["name"].text()?.to_owned())).collect()
        };
        let live = ["pending", "running", "terminating", "unknown"];
        let has_wound_up = is_winding_up && live.iter().all(|field| status[field].count().unwrap_or(0) == 0);
        // Volcano takes any phase that it does not know for `Pending`.
        (is_winding_up || !matches!(phase, "Aborting" | "Aborted" | "Restarting")).then(|| Self {
            min_success: spec["minSuccess"].count().filter(|needed| *needed > 0),
            on_completion: tasks("TaskCompleted"),
            on_failure: tasks("PodFailed"),
            has_wound_up,
        })
    }

    pub fn ending<'a>(&self, job: &Job, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        let is_stopping =
            |it: &&PodRecord| it.pod.deleting && !it.pod.phase.is_finished() && it.sighting == Sighting::Present;
        // Where the pods of a last restart are known, `WorkloadActiveButPodsFailed` goes by them.
        let is_left_to_pods = job.active_as == Some("Restarting") && !pods.is_empty();
        if is_left_to_pods || job.delays_actions || job.replicas == 0 || pods.iter().any(is_stopping) {
            return None;
        }
        if self.has_wound_up {
            return Some(Ending::counted("it has begun to end and counts no pod to wait for", pods));
        }
        let is_current = |record: &&PodRecord| {
            let own = record.own();
            let is_wanted =
                |(task, replicas): &(String, u32)| own.role.as_ref() == Some(task) && own.index < Some(*replicas);
            let is_old =
                !job.restarts_parts && record.pod.number(RETRY_COUNT).is_some_and(|count| count < job.retry_count);
            record.pod.phase.is_finished() && !record.is_leaving() && !is_old && job.tasks.iter().any(is_wanted)
        };
        let ended = replicas::latest_by_slot(pods).into_values().filter(is_current);
        let (succeeded, failed): (Vec<_>, Vec<_>) = ended.partition(|record| record.stays_succeeded());
        if (job.failed > 0 || !failed.is_empty()) && job.is_retry_due() {
            return None;
        }
        let counted = job.succeeded.saturating_add(job.failed) as usize;
        if counted.max(succeeded.len() + failed.len()) >= job.replicas as usize {
            return Some(Ending::counted("all of its replicas have ended", pods));
        }
        if self.min_success.is_some_and(|needed| succeeded.len().max(job.succeeded as usize) >= needed as usize) {
            return Some(Ending::counted("as many replicas have succeeded as minSuccess asks for", &succeeded));
        }
        // Resuming a job overrules the policy that aborted it.
        job.tasks.iter().filter(|_| !job.was_aborted).find_map(|(task, replicas)| {
            let of_task = |record: &&PodRecord| record.own().role.as_ref() == Some(task);
            let done = Vec::from_iter(succeeded.iter().copied().filter(of_task));
            if self.on_completion.contains(task) && done.len() >= *replicas as usize {
                return Ending::by_pods("a task has completed, on which a policy ends it", done);
            }
            let fatal = failed.iter().copied().find(of_task).filter(|_| self.on_failure.contains(task));
            Ending::by_pods("a replica has failed, on which a policy ends it", fatal)
        })
    }
}

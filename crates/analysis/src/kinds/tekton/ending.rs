//! What ends a Tekton run: the last try of each of its tasks has ended.

use std::collections::HashMap;

use jiff::Timestamp;
use logcollection_api::Outcome;
use serde_json::Value;

use super::{STEP_PREFIX, TASK_RUN, retry_of};
use crate::ending::{Ending, completion_time};
use crate::json::Lenient;
use crate::{Container, ContainerKind, PodPhase, PodRecord, Workload};

/// The only regular sidecar that a TaskRun waits for. It stops the others once it has ended.
const RESULTS_SIDECAR: &str = "sidecar-tekton-log-results";

#[derive(Debug, Default)]
pub(super) struct Awaited {
    /// Empty if a `finally` task has yet to start, or if a task runs without a pod.
    task_runs: Vec<TaskRun>,
    has_unstarted_task: bool,
    /// When the last step ended, if the status shows that all have and that no retry follows.
    steps_ended: Option<Timestamp>,
    completed: Option<Timestamp>,
}

#[derive(Debug)]
struct TaskRun {
    name: String,
    retries: u32,
    /// After its failure, only `finally` tasks are started.
    is_vital: bool,
}

impl Awaited {
    pub fn of_task(name: &str, object: &Value) -> Self {
        let retries = object["spec"]["retries"].count().unwrap_or(0);
        let ends = object["status"]["steps"].items().map(|step| step["terminated"]["finishedAt"].time());
        let ends: Option<Vec<_>> = ends.collect();
        Self {
            task_runs: vec![TaskRun { name: name.to_owned(), retries, is_vital: true }],
            has_unstarted_task: false,
            // A retry leaves the steps of the failed try in the status.
            steps_ended: ends.filter(|_| retries == 0).and_then(|ends| ends.into_iter().max()),
            completed: completion_time(object).filter(|_| retries == 0),
        }
    }

    pub fn of_pipeline(object: &Value) -> Self {
        Self { completed: completion_time(object), ..Self::of_tasks(&object["status"]).unwrap_or_default() }
    }

    fn of_tasks(status: &Value) -> Option<Self> {
        let mut children = HashMap::<_, Vec<_>>::new();
        for child in status["childReferences"].items() {
            let name = child["name"].text().filter(|_| child["kind"] == "TaskRun")?;
            children.entry(child["pipelineTaskName"].text()?).or_default().push(name);
        }
        let mut awaited = Self::default();
        for (list, is_final) in [("tasks", false), ("finally", true)] {
            let is_skipped = |task: &&Value| status["skippedTasks"].items().any(|it| it["name"] == task["name"]);
            for task in status["pipelineSpec"][list].items().filter(|task| !is_skipped(task)) {
                let (retries, is_vital) = (task["retries"].count().unwrap_or(0), task["onError"] != "continue");
                let task_run = |name: &&str| TaskRun { name: (*name).to_owned(), retries, is_vital };
                match children.get(task["name"].text()?) {
                    Some(names) => awaited.task_runs.extend(names.iter().map(task_run)),
                    None if is_final => return None,
                    None => awaited.has_unstarted_task = true,
                }
            }
        }
        Some(awaited)
    }

    pub fn ending<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        let mut by_age = pods.to_vec();
        by_age.sort_by_key(|record| record.age_order());
        let latest: HashMap<_, _> = by_age.into_iter().map(|record| (record.pod.label(TASK_RUN), record)).collect();
        let is_quiet = latest.values().all(|record| has_ended(record));
        let last_tries = self.task_runs.iter().map(|run| {
            let record = *latest.get(&Some(run.name.as_str())).filter(|it| has_ended(it) && !it.is_leaving())?;
            // A pod that was deleted is made anew without using up a retry, so its attempt is no guide.
            (!has_failed(record) || retry_of(&record.pod) >= run.retries).then_some((run, record))
        });
        let is_over = |tries: &Vec<(&TaskRun, &PodRecord)>| {
            !self.has_unstarted_task || (is_quiet && tries.iter().any(|(run, pod)| run.is_vital && has_failed(pod)))
        };
        let last_tries = last_tries.collect::<Option<Vec<_>>>().filter(is_over).into_iter().flatten();
        let steps_ended = self.steps_ended.filter(|_| is_quiet);
        Ending::by_pods(
            "the steps of every task that is to run have ended and no retry is due",
            last_tries.map(|it| it.1),
        )
        .or(steps_ended.map(|time| Ending::stated("its status says that every step has ended", Some(time))))
        .or(Ending::by_completion_time(self.completed))
    }

    /// `ended` are a pipeline's TaskRuns that have ended, which they do only after their last try. They outlast their pods.
    pub fn ending_by_task_runs(&self, ended: &[&Workload]) -> Option<Ending<'static>> {
        let by_name: HashMap<_, _> = ended.iter().map(|part| (part.name.as_str(), *part)).collect();
        let all = self.task_runs.iter().map(|run| Some((run, *by_name.get(run.name.as_str())?)));
        let all: Vec<_> = all.collect::<Option<_>>()?;
        let time = all.iter().map(|(_, part)| part.ended).max()?;
        (!self.has_unstarted_task || all.iter().any(|(run, part)| run.is_vital && part.outcome == Outcome::Failed))
            .then(|| Ending::stated("the TaskRun of every task that is to run has ended", time))
    }
}

fn is_step(container: &Container) -> bool {
    container.name.starts_with(STEP_PREFIX)
}

fn has_ended(record: &PodRecord) -> bool {
    let pod = &record.pod;
    let is_awaited = |it: &&Container| is_step(it) || it.name == RESULTS_SIDECAR || it.kind == ContainerKind::Sidecar;
    pod.phase.is_finished()
        || (pod.phase == PodPhase::Running
            && pod.containers.iter().any(is_step)
            && pod.containers.iter().filter(is_awaited).all(|it| it.termination().is_some()))
}

/// An OOM kill fails a try even in a pod that succeeded.
fn has_failed(record: &PodRecord) -> bool {
    let mut ends = record.pod.containers.iter().filter(|it| is_step(it)).filter_map(Container::termination);
    record.pod.phase == PodPhase::Failed || ends.any(|end| end.is_failure())
}

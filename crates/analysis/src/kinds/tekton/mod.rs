//! Tekton's runs. A TaskRun has one pod for each try, and a PipelineRun one TaskRun for each task.

mod ending;

use std::collections::HashSet;
use std::sync::Arc;

use logcollection_api::Outcome;
use serde_json::Value;

use self::ending::Awaited;
use super::replicas::MAX_UNSEEN_PODS;
use crate::ending::Ending;
use crate::json::{Lenient, condition};
use crate::workload::{Controller, Kind, KindName, WorkloadState};
use crate::{ContainerKind, Placement, Pod, PodRecord, Termination, UnseenPod, Workload};

const PIPELINE_RUN: &str = "tekton.dev/pipelineRun";
const TASK_RUN: &str = "tekton.dev/taskRun";
const TASK: &str = "tekton.dev/pipelineTask";
const STEP_PREFIX: &str = "step-";
/// What a step that gave up, through no fault of its own, leaves in its termination message.
const GIVEN_UP: [&str; 2] = [r#""key":"Reason","value":"Skipped""#, r#""key":"Reason","value":"Cancelled""#];

#[derive(Debug)]
pub(super) struct PipelineRuns;

impl Kind for PipelineRuns {
    fn resource(&self) -> KindName {
        KindName { kind: "PipelineRun", plural: "pipelineruns", ..TaskRuns.resource() }
    }

    fn older_versions(&self) -> &'static [&'static str] {
        TaskRuns.older_versions()
    }

    fn pod_keys(&self) -> &'static [&'static str] {
        &[PIPELINE_RUN]
    }

    /// A task can be a pipeline.
    fn intermediates(&self) -> &'static [&'static dyn Kind] {
        &[&TaskRuns, &PipelineRuns]
    }

    fn read(&self, _name: &str, object: &Value) -> WorkloadState {
        let status = &object["status"];
        let tasks = status["pipelineSpec"]["tasks"].items().chain(status["pipelineSpec"]["finally"].items());
        // Such a task may have failed for want of a pod.
        let optional: HashSet<_> =
            tasks.filter(|task| task["onError"] == "continue").filter_map(|task| task["name"].text()).collect();
        let children = || status["childReferences"].items();
        let tries = children().filter(|child| child["kind"] == "TaskRun").filter_map(|child| {
            let (name, task) = (child["name"].text()?, child["pipelineTaskName"].text()?);
            let placement = Placement { step: Some(task.into()), index: matrix_index(name, task), ..<_>::default() };
            (!optional.contains(task)).then(|| UnseenPod { key: name.to_owned(), name: None, placement })
        });
        let succeeded = condition(object, "Succeeded", "True").is_some();
        let ran = if succeeded { tries.take(MAX_UNSEEN_PODS).collect() } else { Vec::new() };
        state(
            object,
            Run { label: PIPELINE_RUN, ran, awaited: Awaited::of_pipeline(object), is_pending: is_pending(object) },
        )
    }
}

#[derive(Debug)]
pub(super) struct TaskRuns;

impl Kind for TaskRuns {
    fn resource(&self) -> KindName {
        KindName { group: "tekton.dev", version: "v1", kind: "TaskRun", plural: "taskruns" }
    }

    fn older_versions(&self) -> &'static [&'static str] {
        &["v1beta1"]
    }

    fn pod_keys(&self) -> &'static [&'static str] {
        &[TASK_RUN, TASK]
    }

    fn read(&self, name: &str, object: &Value) -> WorkloadState {
        let (status, task) = (&object["status"], object["metadata"]["labels"][TASK].text());
        let ended = status["retriesStatus"].items().chain(status["completionTime"].time().map(|_| status));
        let ran = ended.zip(0..).filter_map(|(status, attempt)| {
            // A timeout marks the steps as terminated even if they never started.
            status["steps"].items().find(|step| step["terminated"]["containerID"].text().is_some())?;
            let (pod, index) = (status["podName"].text()?, task.and_then(|task| matrix_index(name, task)));
            let placement = Placement { step: task.map(str::to_owned), index, attempt, ..Placement::default() };
            Some(UnseenPod { key: pod.to_owned(), name: Some(pod.to_owned()), placement })
        });
        state(
            object,
            Run {
                label: TASK_RUN,
                ran: ran.take(MAX_UNSEEN_PODS).collect(),
                awaited: Awaited::of_task(name, object),
                is_pending: is_pending(object),
            },
        )
    }
}

fn state(object: &Value, run: Run) -> WorkloadState {
    let end = |status, outcome| Some((outcome, condition(object, "Succeeded", status)?["lastTransitionTime"].time()));
    let (outcome, since) =
        end("True", Outcome::Succeeded).or_else(|| end("False", Outcome::Failed)).unwrap_or((Outcome::Active, None));
    let ended = object["status"]["completionTime"].time().or(since);
    WorkloadState { outcome, ended, unavailable: None, controller: Arc::new(run) }
}

#[derive(Debug)]
struct Run {
    /// The label that has its name.
    label: &'static str,
    /// The pods that its status proves, by their own name or by their TaskRun's.
    ran: Vec<UnseenPod>,
    awaited: Awaited,
    is_pending: bool,
}

fn is_pending(object: &Value) -> bool {
    matches!(object["spec"]["status"].text(), Some("PipelineRunPending" | "TaskRunPending"))
}

/// A TaskRun's name ends with its task's, and under a matrix with a number after that.
fn matrix_index(task_run: &str, task: &str) -> Option<u32> {
    task_run.rsplit_once('-').filter(|_| !task_run.ends_with(&format!("-{task}")))?.1.parse().ok()
}

fn retry_of(pod: &Pod) -> u32 {
    pod.name.rsplit_once("-retry").and_then(|(_, retry)| retry.parse().ok()).unwrap_or(0)
}

/// All of a task's steps start at once, and those that wait for one that fails exit 1.
pub(crate) fn is_given_up_step(end: &Termination) -> bool {
    end.message.as_ref().is_some_and(|message| GIVEN_UP.iter().any(|reason| message.contains(reason)))
}

impl Controller for Run {
    fn workload_name<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        pod.label(self.label)
    }

    /// The pods of a nested pipeline carry that one's.
    fn is_named_by_every_pod(&self) -> bool {
        self.label == TASK_RUN
    }

    fn is_held(&self) -> bool {
        self.is_pending
    }

    fn place(&self, pod: &Pod, stored: Option<&Placement>, known: &[&PodRecord]) -> Placement {
        let (task_run, task) = (pod.label(TASK_RUN), pod.label(TASK));
        // Tekton makes a deleted pod anew, under the same name.
        let earlier = known.iter().filter(|record| task_run.is_some() && record.pod.label(TASK_RUN) == task_run);
        let derived = || earlier.map(|record| record.own().attempt.saturating_add(1)).fold(retry_of(pod), u32::max);
        let names = pod.containers_of(ContainerKind::Regular).map(|container| &container.name);
        let members: Vec<_> = names.filter(|name| name.starts_with(STEP_PREFIX)).cloned().collect();
        Placement {
            step: task.map(str::to_owned),
            index: task_run.zip(task).and_then(|(task_run, task)| matrix_index(task_run, task)),
            attempt: stored.map_or_else(derived, |stored| stored.attempt),
            main_container: members.first().cloned(),
            members,
            ..Placement::default()
        }
    }

    fn ending<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        self.awaited.ending(pods)
    }

    fn ending_by_parts(&self, _workload: &Workload, parts: &[&Workload]) -> Option<Ending<'static>> {
        self.awaited.ending_by_task_runs(parts)
    }

    fn unseen_pods(&self, _workload: &Workload, known: &[&PodRecord]) -> Vec<UnseenPod> {
        let names = known.iter().flat_map(|record| [Some(record.pod.name.as_str()), record.pod.label(TASK_RUN)]);
        let seen: HashSet<_> = names.flatten().collect();
        self.ran.iter().filter(|pod| !seen.contains(pod.key.as_str())).cloned().collect()
    }
}

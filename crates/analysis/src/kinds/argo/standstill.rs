//! Tells when an active Workflow has nothing left to wait for.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::raw_node::RawNode;
use super::retries::retry_limit;
use crate::ending::Ending;
use crate::json::Lenient;
use crate::{PodRecord, Sighting};

/// How long Argo waits by default for the outputs of a pod that died without reporting them.
const TASK_RESULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub(super) struct Standstill {
    /// If not, only nodes that group others, or are part of an ended pod, still run.
    all_ended: bool,
    since: Option<Timestamp>,
    awaits_result: bool,
}

impl Standstill {
    pub fn of(name: &str, workflow: &Value, nodes: &BTreeMap<String, RawNode>) -> Option<Self> {
        let (spec, status) = (&workflow["spec"], &workflow["status"]);
        let specs = [spec, &status["storedWorkflowTemplateSpec"]];
        let awaits_lock =
            status["synchronization"].entries().any(|(_, locks)| locks["waiting"].items().next().is_some());
        let is_held = specs.iter().any(|spec| spec["parallelism"] == 0 || spec["suspend"] == true);
        let all_ended = nodes.values().all(RawNode::has_ended);
        // A resubmitted Workflow may be queued with `Skipped` copies of nodes, and a retried one may wait for a volume.
        let has_run = nodes.values().any(|node| node.has_ended() && node.kind != "Skipped");
        let is_queued =
            status["phase"] != "Running" && (!has_run || (!all_ended && status["message"].text().is_some()));
        if is_queued || awaits_lock || is_held {
            return None;
        }
        let by_name: HashMap<_, _> = nodes.values().map(|node| (node.name.as_str(), node)).collect();
        let has_no_work = |node: &RawNode| match node.kind.as_str() {
            // A member of a container set cannot outlast its pod.
            "Container" => {
                node.name.rsplit_once('.').and_then(|(pod, _)| by_name.get(pod)).is_some_and(|pod| pod.has_ended())
            }
            _ if node.phase != "Running" || node.awaits_lock => false,
            "Steps" | "StepGroup" | "DAG" | "TaskGroup" => true,
            // After a failed try it backs off for as long as it likes, unless that was the last.
            "Retry" => {
                let tries = (0..).map_while(|number: u32| by_name.get(format!("{}({number})", node.name).as_str()));
                let is_spent = |retries| retry_limit(workflow, node).is_some_and(|limit| retries >= limit);
                tries.zip(0..).last().is_some_and(|(last, retries)| !last.has_failed() || is_spent(retries))
            }
            _ => false,
        };
        let root = by_name.get(name)?;
        let has_exit_handler =
            specs.iter().any(|spec| spec["onExit"].text().is_some() || !spec["hooks"]["exit"].is_null());
        let owes_exit_handler = root.has_ended()
            && has_exit_handler
            && spec["shutdown"] != "Terminate"
            && !by_name.contains_key(format!("{name}.onExit").as_str());
        let is_still = nodes.values().any(RawNode::has_ended)
            && nodes.values().all(|node| !node.daemoned && (node.has_ended() || has_no_work(node)));
        (is_still && !owes_exit_handler).then(|| Self {
            all_ended,
            since: nodes
                .values()
                .map(|node| node.finished.max(node.started))
                .chain([status["startedAt"].time()])
                .max()
                .flatten(),
            awaits_result: nodes.values().any(|node| node.awaits_result)
                || status["taskResultsCompletionStatus"].entries().any(|(_, is_complete)| *is_complete == false),
        })
    }

    pub fn ending<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        // Argo fails a step first and stops its pod afterwards, and then waits for its outputs.
        let is_stopping = |record: &&PodRecord| {
            record.sighting == Sighting::Present && !record.pod.phase.is_finished() && record.own().step.is_some()
        };
        if pods.iter().any(is_stopping) {
            return None;
        }
        let fact = if self.all_ended {
            "all of its nodes have ended"
        } else {
            "every step that it started has ended, and it starts no other"
        };
        let ending = Ending::counted(fact, pods);
        let patience = if self.awaits_result { TASK_RESULT_TIMEOUT } else { Duration::ZERO };
        Some(Ending { time: ending.time.max(self.since), patience, ..ending })
    }
}

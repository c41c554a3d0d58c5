//! Argo's Workflow.

mod daemons;
mod executor;
mod node_name;
mod nodes;
mod raw_node;
mod retries;
mod rules;
mod sidecars;
mod stale;
mod standstill;
mod steps;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use logcollection_api::Outcome;
use serde_json::Value;

pub(crate) use self::executor::executor_task;
use self::node_name::NodeName;
use self::nodes::Node;
pub(crate) use self::sidecars::{holds_templates, ignored_sidecars};
use self::standstill::Standstill;
use self::steps::StepNames;
pub(crate) use self::steps::whole_path;
use crate::claim::FindingCollector;
use crate::ending::Ending;
use crate::json::{Lenient, true_condition};
use crate::pod::bounded;
use crate::workload::{Controller, Kind, KindName, WorkloadState};
use crate::{Container, ContainerKind, Placement, Pod, PodRecord, Refusal, UnseenPod, Workload};

const WORKFLOW: &str = "workflows.argoproj.io/workflow";
const COMPONENT: &str = "workflows.argoproj.io/component";
const NODE_NAME: &str = "workflows.argoproj.io/node-name";
/// From Argo 3.2.
const NODE_ID: &str = "workflows.argoproj.io/node-id";
const POD_NAME_FORMAT: &str = "workflows.argoproj.io/pod-name-format";
const MAIN_CONTAINER: &str = "main";
/// Argo's executor, which saves a step's outputs. The second replaces the first in pods without `init`.
const EXECUTORS: [&str; 2] = ["wait", "supervisor"];
const MAX_POD_NAME_PREFIX: usize = 242;
/// A node starts before its pod is made, but the two times are whole seconds from different clocks.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug)]
pub(super) struct Workflows;

impl Kind for Workflows {
    fn resource(&self) -> KindName {
        KindName { group: "argoproj.io", version: "v1alpha1", kind: "Workflow", plural: "workflows" }
    }

    fn pod_keys(&self) -> &'static [&'static str] {
        &[WORKFLOW, COMPONENT, NODE_NAME, NODE_ID]
    }

    fn read(&self, name: &str, object: &Value) -> WorkloadState {
        let status = &object["status"];
        let outcome = match status["phase"].text() {
            Some("Succeeded") => Outcome::Succeeded,
            Some("Failed" | "Error") => Outcome::Failed,
            _ => Outcome::Active,
        };
        let ((nodes, standstill), unavailable) = match nodes::read(name, object) {
            Ok(nodes) => (nodes, None),
            Err(why) => ((BTreeMap::new(), None), Some(why.to_string())),
        };
        let names = Vec::from_iter(nodes.values().map(|node| NodeName::parse(name, &node.name)));
        let workflow = Workflow {
            steps: StepNames::of(object, unavailable.is_none().then_some(&names)),
            name: name.to_owned(),
            started: status["startedAt"].time(),
            pod_name_format: object["metadata"]["annotations"][POD_NAME_FORMAT].text().map(str::to_owned),
            ids_by_name: nodes.iter().map(|(id, node)| (node_name::split_items(&node.name).0, id.clone())).collect(),
            has_yet_to_start: status["phase"] == "Pending" && nodes.is_empty(),
            nodes,
            standstill,
            finished: status["finishedAt"].time(),
            is_completed: true_condition(object, "Completed").is_some(),
            is_shut_down: object["spec"]["shutdown"].text().is_some(),
            ignored_sidecars: ignored_sidecars(&format!("Workflow/{name}"), object),
        };
        WorkloadState { outcome, ended: status["finishedAt"].time(), unavailable, controller: Arc::new(workflow) }
    }
}

#[derive(Debug)]
struct Workflow {
    name: String,
    /// `argo retry` resets it.
    started: Option<Timestamp>,
    pod_name_format: Option<String>,
    nodes: BTreeMap<String, Node>,
    standstill: Option<Standstill>,
    /// It is `Pending` and lists no step, so it should have no pod.
    has_yet_to_start: bool,
    /// `argo retry` removes it.
    finished: Option<Timestamp>,
    /// By its condition, which `argo retry` makes false.
    is_completed: bool,
    is_shut_down: bool,
    /// By the name without its loop items, as pods keep it.
    ids_by_name: BTreeMap<String, String>,
    steps: StepNames,
    ignored_sidecars: Vec<String>,
}

impl Workflow {
    fn node_id<'a>(&'a self, pod: &'a Pod) -> &'a str {
        let by_name = || self.ids_by_name.get(pod.annotation(NODE_NAME)?).map(String::as_str);
        // Up to Argo 3.3, a pod is named after its node's ID.
        pod.annotation(NODE_ID).or_else(by_name).unwrap_or(&pod.name)
    }

    fn node_name(&self, pod: &Pod) -> Option<NodeName> {
        let name = pod.annotation(NODE_NAME).or_else(|| Some(&self.nodes.get(self.node_id(pod))?.name))?;
        Some(NodeName::parse(&self.name, name))
    }

    /// The step, its path and its index.
    fn place_step(&self, name: NodeName, stored: Option<&Placement>) -> Placement {
        let step = self.steps.name(&name, stored.and_then(|stored| stored.step.as_deref()));
        let path = if name.path.len() > 1 { name.path } else { Vec::new() };
        Placement { step: step.or_else(|| Some(self.name.clone())), path, index: name.index, ..Placement::default() }
    }

    /// Each node's pods, oldest first.
    fn pods_by_node<'a>(&'a self, pods: &[&'a PodRecord]) -> BTreeMap<&'a str, Vec<&'a PodRecord>> {
        let mut by_age = pods.to_vec();
        by_age.sort_by_key(|record| record.age_order());
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for record in by_age {
            by_node.entry(self.node_id(&record.pod)).or_default().push(record);
        }
        by_node
    }

    /// Whether the node speaks of a later pod than `last`, the latest of the `count` that we know for it.
    fn has_replaced(&self, node: &Node, last: &PodRecord, count: usize) -> bool {
        let after_pod =
            |time: Timestamp| last.pod.created.is_some_and(|created| time.duration_since(created) > CLOCK_SLACK);
        let retried = node.started.is_some_and(after_pod) && self.started.is_none_or(after_pod);
        // The replacement takes the same name, so there is none while this pod stays.
        last.is_leaving() && (retried || count <= node.restarts as usize)
    }

    fn pod_name(&self, id: &str, node: &Node) -> Option<String> {
        match self.pod_name_format.as_deref()? {
            "v2" if node.name != self.name => {
                let prefix =
                    node.template.as_ref().map_or(self.name.clone(), |template| format!("{}-{template}", self.name));
                let prefix = &prefix[..prefix.floor_char_boundary(MAX_POD_NAME_PREFIX)];
                Some(format!("{prefix}-{}", node_name::hash(&node.name)))
            }
            _ => Some(id.to_owned()),
        }
    }

    /// One more than the step's last attempt so far, which is what counts once `argo retry` repeats Argo's numbers.
    fn attempt_after(&self, name: &NodeName, pod: &Pod, known: &[&PodRecord]) -> u32 {
        let innermost = name.path.last().unwrap_or(&self.name);
        let alike = known.iter().filter(|record| {
            let own = record.own();
            own.index == name.index && own.path.last().or(own.step.as_ref()) == Some(innermost)
        });
        let earlier = alike.filter(|record| {
            self.node_name(&record.pod).is_some_and(|other| {
                other.identity == name.identity && (record.pod.created, &other.retries) <= (pod.created, &name.retries)
            })
        });
        earlier.map(|record| record.own().attempt.saturating_add(1)).max().unwrap_or(0)
    }
}

/// Moves the texts of a pod's loop items out of its `kept` annotations, which are never masked.
pub(crate) fn take_loop_item(
    all: Option<&BTreeMap<String, String>>,
    kept: &mut BTreeMap<String, String>,
) -> Option<String> {
    let (name, items) = node_name::split_items(all?.get(NODE_NAME)?);
    kept.insert(NODE_NAME.to_owned(), bounded(&name));
    (!items.is_empty()).then(|| bounded(&items.join("/")))
}

/// A container set need not have a `main`. Its members come after the executor, and before any sidecar.
fn main_container(pod: &Pod) -> Option<&Container> {
    let first_member = || pod.containers_of(ContainerKind::Regular).find(|it| !EXECUTORS.contains(&it.name.as_str()));
    pod.container(MAIN_CONTAINER).or_else(first_member)
}

/// The attempt by Argo's numbers alone.
fn numbered_attempt(name: &NodeName, node: Option<&Node>) -> u32 {
    match name.retries.as_slice() {
        [] => 0,
        [only] => *only,
        // Until the node appears, its own retries are all that is sure to have come before.
        [.., innermost] => node.map_or(*innermost, |node| node.earlier_executions),
    }
}

impl Controller for Workflow {
    fn workload_name<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        pod.label(WORKFLOW)
    }

    fn refusal(&self) -> Option<&Refusal> {
        self.nodes.values().filter_map(|node| node.refusal.as_ref()).min_by_key(|refusal| refusal.since)
    }

    fn missed_deadline(&self) -> Option<&str> {
        let failed = self.nodes.values().filter(|node| node.failed);
        failed.max_by_key(|node| (node.finished, node.missed_deadline.is_some()))?.missed_deadline.as_deref()
    }

    fn place(&self, pod: &Pod, stored: Option<&Placement>, known: &[&PodRecord]) -> Placement {
        let node = self.nodes.get(self.node_id(pod));
        let members = node.map(|node| &node.members).filter(|members| !members.is_empty());
        let placement = Placement {
            role: pod.label(COMPONENT).map(str::to_owned),
            main_container: main_container(pod).map(|main| main.name.clone()),
            members: members.or(stored.map(|stored| &stored.members)).cloned().unwrap_or_default(),
            daemon: node.is_some_and(|node| node.daemon) || stored.is_some_and(|stored| stored.daemon),
            shut_down: node.is_some_and(|node| node.shut_down) || stored.is_some_and(|stored| stored.shut_down),
            ..stored.cloned().unwrap_or_default()
        };
        let Some(name) = self.node_name(pod) else { return placement };
        let derived = stored.map_or_else(|| self.attempt_after(&name, pod, known), |stored| stored.attempt);
        let attempt = derived.max(numbered_attempt(&name, node));
        let Placement { step, path, index, .. } = self.place_step(name, stored);
        Placement { attempt, step, path, index, ..placement }
    }

    fn unseen_pods(&self, _workload: &Workload, known: &[&PodRecord]) -> Vec<UnseenPod> {
        let by_node = self.pods_by_node(known);
        let unseen = self.nodes.iter().filter(|(_, node)| node.ran).filter_map(|(id, node)| {
            let pods = by_node.get(id.as_str()).map_or(&[][..], Vec::as_slice);
            if pods.last().is_some_and(|last| !self.has_replaced(node, last, pods.len())) {
                return None;
            }
            let name = NodeName::parse(&self.name, &node.name);
            let after_known = pods.last().map_or(0, |last| last.own().attempt.saturating_add(1));
            Some(UnseenPod {
                // `argo retry` runs a node again under the same ID.
                key: format!("{id}@{}", node.started.map_or(0, Timestamp::as_second)),
                name: self.pod_name(id, node),
                placement: Placement {
                    attempt: numbered_attempt(&name, Some(node)).max(after_known),
                    daemon: node.daemon,
                    ..self.place_step(name, pods.last().map(|last| last.own()))
                },
            })
        });
        unseen.collect()
    }

    fn ignored_sidecars(&self) -> &[String] {
        &self.ignored_sidecars
    }

    fn ending<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        let has_ended = |record: &&PodRecord| record.pod.phase.is_finished() && !record.is_leaving();
        let unlisted = (self.has_yet_to_start && pods.iter().all(has_ended))
            .then(|| Ending::by_pods("its pods have ended while its status lists no step", pods.iter().copied()));
        let standstill = self.standstill.as_ref().and_then(|it| it.ending(pods));
        let completed = self.is_completed.then(|| Ending::stated("its condition Completed is true", None));
        standstill.or(unlisted.flatten()).or(Ending::by_completion_time(self.finished)).or(completed)
    }

    fn review(&self, workload: &Workload, pods: &[&PodRecord], collector: &mut FindingCollector) {
        for (id, pods) in self.pods_by_node(pods) {
            rules::review(self, self.nodes.get(id), &pods, collector);
            stale::review((workload, self), self.nodes.get(id), &pods, collector);
        }
    }
}

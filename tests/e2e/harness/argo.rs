//! Argo Workflows, staged: the test does what the workflow controller would.

use serde_json::{Value, json};

use super::pods::{self, IMAGE, name};

/// A Workflow whose one step, `train`, may be retried.
pub fn workflow(name: &str) -> Value {
    json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"name": name},
        "spec": {
            "entrypoint": "pipeline",
            "templates": [
                {"name": "pipeline", "steps": [[{"name": "train", "template": "train"}]]},
                {"name": "train", "retryStrategy": {"limit": "2"}, "container": {"image": IMAGE}},
            ],
        },
    })
}

/// The pod of one try of the step.
pub fn pod(workflow: &Value, retry: u32, spec: Value) -> Value {
    let name = name(workflow);
    let node = try_name(name, retry);
    let metadata = json!({
        "name": format!("{name}-train-{}", hash(&node)),
        "labels": {"workflows.argoproj.io/workflow": name},
        "annotations": {"workflows.argoproj.io/node-name": node, "workflows.argoproj.io/node-id": id(name, &node)},
    });
    pods::owned_by(workflow, metadata, spec)
}

/// The status of a Workflow in `phase`, whose step's tries are in the phases `tries`.
pub fn status(workflow: &Value, phase: &str, tries: &[&str]) -> Value {
    let name = name(workflow);
    let (group, step) = (format!("{name}[0]"), format!("{name}[0].train"));
    let try_names = Vec::from_iter((0..).take(tries.len()).map(|retry| try_name(name, retry)));
    let node = |node: &str, kind: &str, template: &str, phase: &str, children: &[String]| {
        let display_name = node.rsplit('.').next();
        let children = Vec::from_iter(children.iter().map(|child| id(name, child)));
        let mut fields = json!({
            "id": id(name, node), "name": node, "displayName": display_name, "type": kind,
            "templateName": template, "phase": phase, "children": children,
        });
        if kind == "Pod" {
            fields["nodeFlag"] = json!({"retried": true});
        }
        (id(name, node), fields)
    };
    let mut nodes = serde_json::Map::from_iter([
        node(name, "Steps", "pipeline", phase, std::slice::from_ref(&group)),
        node(&group, "StepGroup", "pipeline", phase, std::slice::from_ref(&step)),
        node(&step, "Retry", "train", phase, &try_names),
    ]);
    nodes.extend(try_names.iter().zip(tries).map(|(name, phase)| node(name, "Pod", "train", phase, &[])));
    let finished_at = (phase != "Running").then(pods::now);
    json!({
        "phase": phase, "nodes": nodes,
        "startedAt": workflow["metadata"]["creationTimestamp"], "finishedAt": finished_at,
    })
}

fn try_name(workflow: &str, retry: u32) -> String {
    format!("{workflow}[0].train({retry})")
}

fn id(workflow: &str, node: &str) -> String {
    if node == workflow { workflow.into() } else { format!("{workflow}-{}", hash(node)) }
}

/// FNV-1a, from which Argo makes node IDs and pod names.
fn hash(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

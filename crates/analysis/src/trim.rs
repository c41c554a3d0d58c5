//! Trims a Kubernetes pod to what is kept of it.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1 as k8s;

use crate::kinds::{executor_task, take_loop_item};
use crate::pod::bounded;
use crate::{
    Container, ContainerKind, ContainerState, Creation, Owner, Pod, PodEvent, PodPhase, Termination, registry,
};

const DEFAULT_TERMINATION_GRACE_SECONDS: i64 = 30;

fn kept(text: &Option<String>) -> Option<String> {
    text.as_deref().filter(|text| !text.is_empty()).map(bounded)
}

impl From<&k8s::Pod> for Pod {
    fn from(pod: &k8s::Pod) -> Self {
        let (no_spec, no_status) = (k8s::PodSpec::default(), k8s::PodStatus::default());
        let spec = pod.spec.as_ref().unwrap_or(&no_spec);
        let status = pod.status.as_ref().unwrap_or(&no_status);
        let metadata = &pod.metadata;
        let owners = metadata.owner_references.iter().flatten();
        let deletion_grace = SignedDuration::from_secs(metadata.deletion_grace_period_seconds.unwrap_or(0));
        let termination_grace = spec.termination_grace_period_seconds.unwrap_or(DEFAULT_TERMINATION_GRACE_SECONDS);
        let mut annotations = read_by_kinds(&metadata.annotations);
        let item = take_loop_item(metadata.annotations.as_ref(), &mut annotations);
        // Kueue marks a plain pod in its own way before it deletes it.
        let by_kueue =
            || stated(status, "TerminationTarget", "True").filter(|it| it.reason.starts_with("WorkloadEvicted"));
        let disruption = stated(status, "DisruptionTarget", "True").or_else(by_kueue);
        Self {
            name: metadata.name.clone().unwrap_or_default(),
            uid: metadata.uid.clone().unwrap_or_default(),
            labels: read_by_kinds(&metadata.labels),
            annotations,
            item,
            owners: owners
                .map(|o| Owner {
                    api_version: o.api_version.clone(),
                    kind: o.kind.clone(),
                    name: o.name.clone(),
                    uid: o.uid.clone(),
                })
                .collect(),
            node: kept(&spec.node_name),
            created: metadata.creation_timestamp.as_ref().map(|time| time.0),
            admitted: status.start_time.as_ref().filter(|_| status.phase.as_deref() == Some("Pending")).map(|it| it.0),
            deleting: metadata.deletion_timestamp.is_some(),
            // `deletionTimestamp` is the end of the grace period, not its start.
            deletion_started: metadata
                .deletion_timestamp
                .as_ref()
                .and_then(|end| end.0.checked_sub(deletion_grace).ok()),
            termination_grace_seconds: termination_grace.max(0).try_into().unwrap_or(u32::MAX),
            restarts_always: spec.restart_policy.as_deref() == Some("Always"),
            phase: match status.phase.as_deref() {
                None | Some("" | "Pending") => PodPhase::Pending,
                Some("Running") => PodPhase::Running,
                Some("Succeeded") => PodPhase::Succeeded,
                Some("Failed") => PodPhase::Failed,
                Some(_) => PodPhase::Unknown,
            },
            reason: kept(&status.reason),
            message: kept(&status.message),
            disrupted: disruption.is_some(),
            disruption,
            // A pod that is nominated for a node only waits for the pods that it has preempted to stop.
            unschedulable: stated(status, "PodScheduled", "False")
                .filter(|it| it.reason == "Unschedulable" && kept(&status.nominated_node_name).is_none()),
            containers: containers(spec, status),
            creation: Creation::of(pod),
            runs_executor: executor_task(pod).is_some(),
        }
    }
}

fn holds(status: &k8s::PodStatus, condition: &str) -> bool {
    status.conditions.iter().flatten().any(|it| it.type_ == condition && it.status == "True")
}

fn stated(status: &k8s::PodStatus, condition: &str, value: &str) -> Option<Box<PodEvent>> {
    let condition = status.conditions.iter().flatten().find(|it| it.type_ == condition && it.status == value)?;
    Some(Box::new(PodEvent {
        reason: kept(&condition.reason).unwrap_or_default(),
        message: kept(&condition.message).unwrap_or_default(),
        time: condition.last_transition_time.as_ref().map(|time| time.0),
    }))
}

fn read_by_kinds(all: &Option<BTreeMap<String, String>>) -> BTreeMap<String, String> {
    let read = all.iter().flatten().filter(|(key, _)| registry::reads_pod_key(key));
    read.map(|(key, value)| (key.clone(), bounded(value))).collect()
}

/// A container's name, and its own restart policy.
type Declared<'a> = (&'a str, Option<&'a str>);

fn containers(spec: &k8s::PodSpec, status: &k8s::PodStatus) -> Vec<Container> {
    fn declared(list: &[k8s::Container]) -> Vec<Declared<'_>> {
        list.iter().map(|container| (container.name.as_str(), container.restart_policy.as_deref())).collect()
    }
    let ephemeral = spec.ephemeral_containers.iter().flatten().map(|container| (container.name.as_str(), None));
    let groups = [
        (
            ContainerKind::Init,
            declared(spec.init_containers.as_deref().unwrap_or_default()),
            &status.init_container_statuses,
        ),
        (ContainerKind::Regular, declared(&spec.containers), &status.container_statuses),
        (ContainerKind::Ephemeral, ephemeral.collect(), &status.ephemeral_container_statuses),
    ];
    let (mut containers, all_restart) = (Vec::new(), holds(status, "AllContainersRestarting"));
    for (kind, mut declared, statuses) in groups {
        let statuses = statuses.as_deref().unwrap_or_default();
        // A pod pasted into a bug report often has its spec cut away.
        if spec.containers.is_empty() && declared.is_empty() {
            declared = statuses.iter().map(|status| (status.name.as_str(), None)).collect();
        }
        for (name, own_policy) in declared {
            let is_sidecar = kind == ContainerKind::Init && own_policy == Some("Always");
            let kind = if is_sidecar { ContainerKind::Sidecar } else { kind };
            let mut container = container(name, kind, statuses.iter().find(|status| status.name == name));
            container.image = image(spec, name);
            container.may_restart = (all_restart && kind != ContainerKind::Ephemeral)
                || may_restart(&container, own_policy, spec.restart_policy.as_deref());
            containers.push(container);
        }
    }
    containers
}

fn image(spec: &k8s::PodSpec, name: &str) -> Option<String> {
    let declared = spec.init_containers.iter().flatten().chain(&spec.containers).map(|it| (&it.name, &it.image));
    let ephemeral = spec.ephemeral_containers.iter().flatten().map(|it| (&it.name, &it.image));
    kept(declared.chain(ephemeral).find(|(other, _)| *other == name)?.1)
}

/// Runtimes write `REPOSITORY@DIGEST`, `SCHEME://DIGEST` or the digest alone.
fn digest(image_id: &str) -> Option<String> {
    image_id.rsplit(['@', '/']).next().filter(|digest| !digest.is_empty()).map(bounded)
}

fn container(name: &str, kind: ContainerKind, status: Option<&k8s::ContainerStatus>) -> Container {
    let unlisted = Container { name: name.to_owned(), kind, ..Container::default() };
    let Some(status) = status else { return unlisted };
    let state = match &status.state {
        Some(k8s::ContainerState { terminated: Some(end), .. }) => ContainerState::Terminated(termination(end)),
        Some(k8s::ContainerState { running: Some(running), .. }) => {
            ContainerState::Running { started_at: running.started_at.as_ref().map(|time| time.0) }
        }
        Some(k8s::ContainerState { waiting: Some(waiting), .. }) => {
            ContainerState::Waiting { reason: kept(&waiting.reason), message: kept(&waiting.message) }
        }
        _ => ContainerState::Waiting { reason: None, message: None },
    };
    Container {
        container_id: kept(&status.container_id),
        digest: digest(&status.image_id),
        restart_count: status.restart_count.try_into().unwrap_or(0),
        state,
        last_termination: status.last_state.as_ref().and_then(|last| last.terminated.as_ref()).map(termination),
        started: status.started == Some(true),
        ..unlisted
    }
}

fn termination(end: &k8s::ContainerStateTerminated) -> Termination {
    // The kubelet writes the epoch for a time that it does not know.
    let known = |time: &jiff::Timestamp| time.as_second() > 0;
    Termination {
        container_id: kept(&end.container_id),
        exit_code: end.exit_code,
        reason: kept(&end.reason),
        message: kept(&end.message),
        started_at: end.started_at.as_ref().map(|time| time.0).filter(known),
        finished_at: end.finished_at.as_ref().map(|time| time.0).filter(known),
    }
}

fn may_restart(container: &Container, own_policy: Option<&str>, pod_policy: Option<&str>) -> bool {
    let succeeded = container.termination().is_some_and(|end| end.exit_code == 0);
    match (container.kind, pod_policy) {
        (ContainerKind::Ephemeral, _) => false,
        (ContainerKind::Init, _) if succeeded => false,
        // A policy of its own may come with `restartPolicyRules`, which the oldest API that we support does not show.
        _ if own_policy.is_some() => true,
        (_, Some("Never")) => false,
        (_, Some("OnFailure")) => !succeeded,
        _ => true,
    }
}

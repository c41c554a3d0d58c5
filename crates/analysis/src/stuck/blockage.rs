//! Finds what keeps pods from being made, placed or started.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use logcollection_api::StuckReason;

use super::{Stall, name_pods};
use crate::refusal::{Refusal, is_refusal};
use crate::{ContainerState, PodEvent, PodPhase, PodRecord};

const CANNOT_START: [&str; 7] = [
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImageInspectError",
    "ImagePullBackOff",
    "InvalidImageName",
];
/// Of these, a pod's status says only that its containers are being created.
const SET_UP_WARNINGS: [&str; 4] = ["FailedAttachVolume", "FailedCreatePodSandBox", "FailedMapVolume", "FailedMount"];
/// The kubelet repeats a warning that goes on at least every five minutes.
const WARNS_WITHIN: SignedDuration = SignedDuration::from_mins(11);
/// A controller that is refused backs off for up to 1000 s.
const RETRIES_WITHIN: SignedDuration = SignedDuration::from_mins(20);

/// A warning Event, as the API server has it now.
#[derive(Clone, Debug)]
pub struct Warning {
    pub event: PodEvent,
    /// When it last occurred.
    pub last: Option<Timestamp>,
}

impl Warning {
    /// For a warning about a workload.
    pub fn refusal(&self) -> Option<Refusal> {
        let PodEvent { reason, message, time } = &self.event;
        let is_of_creation = ["FailedCreate", "FailedToCreate"].iter().any(|start| reason.starts_with(start));
        let refusal = Refusal { since: (*time)?, last: self.last.or(*time), message: message.clone() };
        ((is_of_creation && !message.contains("already exists")) || is_refusal(message)).then_some(refusal)
    }
}

#[derive(Clone, Debug)]
pub struct Blockage {
    pub stall: Stall,
    /// `Kind/name` of the job.
    pub(super) job: String,
    pub(super) step: String,
    /// When it was last known to hold, if it may have ceased since.
    pub(super) last: Option<Timestamp>,
}

/// At most one of each reason for each job and step. `refusals` come with their job's `Kind/name`.
pub fn blockages(
    pods: &[&PodRecord],
    warnings_of: impl Fn(&PodRecord) -> Vec<Warning>,
    refusals: &[(String, Refusal)],
    now: Timestamp,
) -> Vec<Blockage> {
    let is_current = |last: Option<Timestamp>, within| last.is_none_or(|last| now.duration_since(last) < within);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for record in pods.iter().filter(|record| !record.is_leaving() && !record.pod.phase.is_finished()) {
        let found = unschedulable(record).or_else(|| cannot_start(record));
        let found = found.or_else(|| cannot_set_up(record, &warnings_of));
        if let Some(found) = found.filter(|it| is_current(it.last, WARNS_WITHIN)) {
            let key = (found.reason, &record.placement.workload, record.placement.step.clone().unwrap_or_default());
            groups.entry(key).or_default().push((record.pod.name.clone(), found));
        }
    }
    let mut blockages = Vec::from_iter(groups.into_iter().map(|((reason, job, step), mut group)| {
        group.sort_by(|(a, one), (b, other)| (one.since, a).cmp(&(other.since, b)));
        let (pods, first) = (Vec::from_iter(group.iter().map(|(pod, _)| pod.clone())), &group[0].1);
        let state = match reason {
            StuckReason::Unschedulable => format!("{} Pending", name_pods(&pods)),
            _ => format!("{} unable to start", name_pods(&pods)),
        };
        let stall = Stall::new(reason, first.since, pods, state, &first.message);
        Blockage { stall, job: job.clone(), step, last: first.last }
    }));
    for (job, Refusal { since, last, message }) in refusals {
        // An Event outlasts its cause, so those from before the newest pod say nothing.
        let made = pods.iter().filter(|it| last.is_some() && it.placement.workload == *job).map(|it| it.pod.created);
        let made = made.max().flatten();
        if is_current(*last, RETRIES_WITHIN) && (last.is_none() || made < *last) {
            let since = made.map_or(*since, |made| made.max(*since));
            let stall = Stall::new(StuckReason::PodsNotCreated, since, Vec::new(), "no pod made".into(), message);
            blockages.push(Blockage { stall, job: job.clone(), step: String::new(), last: None });
        }
    }
    blockages.sort_by_key(|it| (it.stall.reason != StuckReason::CannotStart, it.stall.reason, it.stall.since));
    blockages
}

struct Found {
    reason: StuckReason,
    since: Timestamp,
    last: Option<Timestamp>,
    message: String,
}

fn unschedulable(record: &PodRecord) -> Option<Found> {
    let PodEvent { message, time, .. } = record.pod.unschedulable.as_deref().filter(|_| record.pod.node.is_none())?;
    let lacks_volume = message.to_lowercase().contains("persistentvolumeclaim");
    let reason = if lacks_volume { StuckReason::CannotStart } else { StuckReason::Unschedulable };
    (!is_queued(message)).then_some(Found {
        reason,
        since: time.or(record.pod.created)?,
        last: None,
        message: reasons(message),
    })
}

/// Whether the message of an `Unschedulable` pod only says that its turn has not come.
///
/// Volcano gives that reason to every pending pod, for the autoscaler's sake, and to one that no node fits a message of its own.
pub(crate) fn is_queued(message: &str) -> bool {
    let of_volcano = message.starts_with("pod group is ")
        || message == "all nodes are unavailable"
        || [" can possibly be assigned to ", " has already predicated failed"].iter().any(|it| message.contains(it));
    let names_queue = message.split(|it: char| !it.is_alphanumeric()).any(|word| word.eq_ignore_ascii_case("queue"));
    of_volcano || (names_queue && against_nodes(message).is_none())
}

fn against_nodes(message: &str) -> Option<&str> {
    [" nodes are available: ", " nodes are unavailable: "].iter().find_map(|words| Some(message.split_once(words)?.1))
}

/// What the scheduler holds against the nodes, without their numbers.
fn reasons(message: &str) -> String {
    let Some(rest) = against_nodes(message) else { return message.into() };
    let reasons = rest.split(". ").next().unwrap_or_default().split(", ");
    let without_count = |reason| str::trim_start_matches(reason, |it: char| it.is_ascii_digit()).trim_start();
    Vec::from_iter(reasons.map(without_count)).join(", ")
}

fn cannot_start(record: &PodRecord) -> Option<Found> {
    let since = record.pod.last_change().or(record.pod.admitted).or(record.pod.created)?;
    record.pod.declared_containers().find_map(|container| match &container.state {
        ContainerState::Waiting { reason: Some(reason), message } if CANNOT_START.contains(&reason.as_str()) => {
            let message = message.as_ref().map_or_else(|| reason.clone(), |message| format!("{reason}: {message}"));
            Some(Found { reason: StuckReason::CannotStart, since, last: None, message })
        }
        _ => None,
    })
}

fn cannot_set_up(record: &PodRecord, warnings_of: impl Fn(&PodRecord) -> Vec<Warning>) -> Option<Found> {
    let is_setting_up = record.pod.phase == PodPhase::Pending && record.pod.last_change().is_none();
    let mut warnings = if is_setting_up { warnings_of(record) } else { Vec::new() };
    warnings.retain(|warning| SET_UP_WARNINGS.contains(&warning.event.reason.as_str()));
    let since = warnings.iter().filter_map(|warning| warning.event.time).min()?;
    let Warning { event, last } = warnings.into_iter().max_by_key(|warning| warning.last)?;
    Some(Found { reason: StuckReason::CannotStart, since, last: last.or(Some(since)), message: event.message })
}

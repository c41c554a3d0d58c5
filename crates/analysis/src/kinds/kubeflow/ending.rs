//! What ends a Kubeflow job: the success of the replicas that decide, or the failure of one that is not made again.

use std::collections::BTreeMap;

use super::{Deciders, Job, LAUNCHER, Retry, WORKER};
use crate::PodRecord;
use crate::ending::Ending;
use crate::kinds::replicas::{self, Slot};

const LAUNCHER_IS_SPENT: &str = "its launcher has failed more often than it may";

type Latest<'a> = BTreeMap<Slot<'a>, &'a PodRecord>;

pub(super) fn of<'a>(job: &Job, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
    if job.halted {
        return None;
    }
    let mut latest = replicas::latest_by_slot(pods);
    // Scaling down leaves pods that no longer count.
    latest.retain(|(role, index), _| {
        role.and_then(|role| job.roles.get(role)).is_some_and(|role| index.is_none_or(|index| index < role.replicas))
    });
    let by_pods = succeeded(job, &latest).or_else(|| failed(job, &latest)).or_else(|| by_mpi_operator(job, pods));
    by_pods.or_else(|| counted(job, &latest)).or(Ending::by_completion_time(job.completed))
}

/// The role that decides success, and how many of its replicas must succeed, if any of them will do.
fn quorum(job: &Job) -> Option<(&'static str, u32)> {
    let all = |name| Some((name, job.roles.get(name)?.replicas)).filter(|(_, replicas)| *replicas > 0);
    match job.deciders {
        Deciders::Leader(leader) => all(leader),
        Deciders::EveryWorker | Deciders::FirstWorker => all(WORKER),
        Deciders::Unknown if job.launcher_retries.is_some() => Some((LAUNCHER, 1)),
        Deciders::Unknown => job.is_elastic.then_some((WORKER, 1)),
    }
}

fn succeeded<'a>(job: &Job, latest: &Latest<'a>) -> Option<Ending<'a>> {
    let (name, needed) = quorum(job)?;
    let first_decides = job.deciders == Deciders::FirstWorker;
    let done = latest.iter().filter(|((role, index), record)| {
        *role == Some(name) && (!first_decides || *index == Some(0)) && record.stays_succeeded()
    });
    let done = Vec::from_iter(done.map(|(_, record)| *record));
    let is_enough = first_decides || done.len() >= needed as usize;
    Ending::by_pods("the replicas that decide its success have succeeded", done).filter(|_| is_enough)
}

fn is_vital(job: &Job, role: &str) -> bool {
    // A TFJob that is restarting one replica overlooks the failure of another.
    let overlooks = job.server == Some("ps") && job.active_as == Some("Restarting");
    !(overlooks || (role == WORKER && (job.spares_workers || job.is_elastic)))
}

fn failed<'a>(job: &Job, latest: &Latest<'a>) -> Option<Ending<'a>> {
    let fatal = latest.iter().filter(|((role, _), record)| {
        record.stays_failed() && !job.is_retryable(record) && role.is_some_and(|role| is_vital(job, role))
    });
    let first = fatal.map(|(_, record)| *record).min_by_key(|record| record.finished_seen);
    Ending::by_pods("a replica has failed that may not restart", first)
}

/// The MPI Operator fails a job for a worker that the kubelet evicted, and for no other failure of a worker.
fn by_mpi_operator<'a>(job: &Job, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
    let limit = job.launcher_retries? as usize;
    let failed =
        |role| pods.iter().copied().filter(move |it| it.stays_failed() && it.own().role.as_deref() == Some(role));
    let evicted = failed(WORKER).filter(|record| record.pod.reason.as_deref() == Some("Evicted"));
    let launchers = Vec::from_iter(failed(LAUNCHER));
    let is_spent = launchers.len() > limit;
    Ending::by_pods("a worker was evicted", evicted.min_by_key(|record| record.finished_seen)).or(Ending::by_pods(
        LAUNCHER_IS_SPENT,
        launchers,
    )
    .filter(|_| is_spent))
}

/// The status is heard only about roles of which no pod is known, since it counts a pod that is being deleted as failed.
fn counted<'a>(job: &Job, latest: &Latest<'a>) -> Option<Ending<'a>> {
    if job.launcher_retries.zip(job.roles.get(LAUNCHER)).is_some_and(|(limit, launcher)| launcher.failed > limit) {
        let launcher = latest.get(&(Some(LAUNCHER), Some(0))).copied();
        return Some(Ending::counted(LAUNCHER_IS_SPENT, launcher.as_slice()));
    }
    let mut unknown = job.roles.iter().filter(|(name, _)| !latest.keys().any(|(role, _)| *role == Some(name.as_str())));
    unknown.find_map(|(name, role)| {
        if quorum(job).is_some_and(|(deciding, needed)| deciding == name && role.succeeded >= needed) {
            return Some(Ending::stated("its status counts the replicas that decide as succeeded", None));
        }
        let is_fatal = role.failed > 0 && matches!(role.retry, Retry::Never) && is_vital(job, name);
        is_fatal.then(|| Ending::stated("its status counts a failed replica that may not restart", None))
    })
}

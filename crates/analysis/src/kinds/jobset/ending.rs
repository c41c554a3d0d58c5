//! What ends a JobSet or a TrainJob: enough of its Jobs complete, or one fails with no restart left.

use std::collections::BTreeMap;

use logcollection_api::Outcome;
use serde_json::Value;

use super::{JOB_INDEX, ROLE};
use crate::ending::Ending;
use crate::json::{Lenient, true_condition};
use crate::kinds::batch::{Limits, completions};
use crate::{PodRecord, Workload};

const TRAINER: &str = "node";
const COMPLETED: &str = "the Jobs that decide its success have completed";
const FAILED: &str = "one of its Jobs has failed and no restart is left";

#[derive(Debug, Default)]
pub(in crate::kinds) struct Plan {
    roles: Vec<Role>,
    /// One Job of the roles that decide is enough.
    any_decides: bool,
    /// The failure of one Job ends it.
    is_last_try: bool,
    /// Its spec does not list its roles, so a pod of any role may be one that it waits for.
    is_partial: bool,
    has_terminal_state: bool,
}

#[derive(Debug, Default)]
struct Role {
    name: String,
    jobs: u32,
    decides: bool,
    /// How many pods of one Job must succeed, where that is known.
    completions: Option<u32>,
    limits: Limits,
    /// Jobs, as the status counts them.
    succeeded: u32,
    failed: u32,
}

impl Role {
    fn counted(name: &str, statuses: &Value) -> Self {
        let status = statuses.items().find(|status| status["name"] == name);
        let count = |field: &str| status.and_then(|status| status[field].count()).unwrap_or(0);
        Self { name: name.to_owned(), succeeded: count("succeeded"), failed: count("failed"), ..Self::default() }
    }

    /// The pods of each of its Jobs that are `wanted`.
    fn pods<'a>(&self, pods: &[&'a PodRecord], wanted: fn(&PodRecord) -> bool) -> Vec<Vec<&'a PodRecord>> {
        let mut by_job = BTreeMap::<_, Vec<_>>::new();
        for record in pods.iter().filter(|record| record.pod.label(ROLE) == Some(&self.name) && wanted(record)) {
            by_job.entry(record.pod.number(JOB_INDEX)).or_default().push(*record);
        }
        by_job.into_values().collect()
    }

    fn complete_jobs(&self, pods: &[&PodRecord]) -> usize {
        let is_complete = |job: &&Vec<_>| {
            self.completions.is_some_and(|all| completions(job, all) >= all as usize)
                || self.limits.early_success(job).is_some()
        };
        self.pods(pods, PodRecord::stays_succeeded).iter().filter(is_complete).count().max(self.succeeded as usize)
    }
}

impl Plan {
    pub fn of_job_set(object: &Value) -> Self {
        let (spec, status) = (&object["spec"], &object["status"]);
        let (success, failure) = (&spec["successPolicy"], &spec["failurePolicy"]);
        let targets = Vec::from_iter(success["targetReplicatedJobs"].items().filter_map(Lenient::text));
        let roles = spec["replicatedJobs"].items().filter_map(|role| {
            let (name, job) = (role["name"].text()?, &role["template"]["spec"]);
            Some(Role {
                jobs: role["replicas"].count().unwrap_or(1),
                decides: targets.is_empty() || targets.contains(&name),
                completions: job["completions"].count().or(job["parallelism"].count()).or(Some(1)),
                limits: Limits::of(&role["template"]),
                ..Role::counted(name, &status["replicatedJobsStatus"])
            })
        });
        let plan = Self {
            roles: roles.collect(),
            any_decides: success["operator"] == "Any",
            is_last_try: failure["rules"].items().next().is_none()
                && status["restarts"].count().unwrap_or(0) >= failure["maxRestarts"].count().unwrap_or(0),
            is_partial: false,
            has_terminal_state: status["terminalState"].text().is_some(),
        };
        plan.unless_suspended(object)
    }

    /// Its runtime has the policies, and is another object. So every role is taken to decide, and a restart to be left.
    pub fn of_train_job(object: &Value) -> Self {
        let statuses = &object["status"]["jobsStatus"];
        let mut names = Vec::from_iter(statuses.items().filter_map(|status| status["name"].text()));
        if names.is_empty() {
            names.push(TRAINER);
        }
        let roles = names.into_iter().map(|name| {
            let role = Role::counted(name, statuses);
            let active = statuses.items().find(|status| status["name"] == name).and_then(|it| it["active"].count());
            Role {
                jobs: role.succeeded.saturating_add(role.failed).saturating_add(active.unwrap_or(0)).max(1),
                decides: true,
                completions: object["spec"]["trainer"]["numNodes"].count().filter(|_| name == TRAINER),
                ..role
            }
        });
        Self { roles: roles.collect(), is_partial: true, ..Self::default() }.unless_suspended(object)
    }

    fn unless_suspended(self, object: &Value) -> Self {
        if true_condition(object, "Suspended").is_some() { Self::default() } else { self }
    }

    /// `pods` are those of its latest restart.
    pub(super) fn ending<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        let deciding = Vec::from_iter(self.roles.iter().filter(|role| role.decides && role.jobs > 0));
        let has_succeeded = if self.any_decides {
            deciding.iter().any(|role| role.complete_jobs(pods) > 0)
        } else {
            // A status does not count a Job that backs off, but its pods show it.
            let jobs = |role: &Role| role.pods(pods, |_| true).len().max(role.jobs as usize);
            !deciding.is_empty() && deciding.iter().all(|role| role.complete_jobs(pods) >= jobs(role))
        };
        if has_succeeded && (!self.is_partial || pods.iter().all(|record| record.pod.phase.is_finished())) {
            return Some(Ending::counted(COMPLETED, pods));
        }
        let stated = || self.has_terminal_state.then(|| Ending::counted("its status has a terminal state", pods));
        self.roles.iter().find_map(|role| self.failure_of(role, pods)).or_else(stated)
    }

    /// `jobs` are those of its latest restart that have ended, each with its role. They outlast their pods.
    pub(super) fn ending_by_jobs(&self, jobs: &[(&str, &Workload)]) -> Option<Ending<'static>> {
        let ends = |role: &Role, outcome: Outcome| {
            let own = jobs.iter().filter(|(name, job)| *name == role.name && job.outcome == outcome);
            Vec::from_iter(own.map(|(_, job)| job.ended))
        };
        let first_failure = self.roles.iter().flat_map(|role| ends(role, Outcome::Failed)).min();
        if let Some(time) = first_failure.filter(|_| self.is_last_try) {
            return Some(Ending::stated(FAILED, time));
        }
        let deciding = || self.roles.iter().filter(|role| role.decides && role.jobs > 0);
        let is_complete = |role: &Role| ends(role, Outcome::Succeeded).len() >= role.jobs as usize;
        let last_success = deciding().flat_map(|role| ends(role, Outcome::Succeeded)).max()?;
        (self.any_decides || deciding().all(is_complete)).then(|| Ending::stated(COMPLETED, last_success))
    }

    fn failure_of<'a>(&self, role: &Role, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        if self.is_last_try {
            let by_pods = role.pods(pods, |_| true).iter().find_map(|job| role.limits.failure(job));
            let ending = by_pods.or((role.failed > 0).then(|| Ending::stated("", None)))?;
            return Some(Ending { fact: FAILED, ..ending });
        }
        // The update that counts a failed Job also ends or restarts the JobSet, and a restart deletes the pods.
        let failed = role.pods(pods, PodRecord::stays_failed).concat();
        Ending::by_pods("it counts a failed Job and has neither failed nor restarted", failed)
            .filter(|_| role.failed > 0)
    }
}

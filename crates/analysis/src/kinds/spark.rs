//! The Spark Operator's SparkApplication. Each submission has one driver, which makes its own executors.

use std::sync::Arc;

use jiff::Timestamp;
use logcollection_api::Outcome;
use serde_json::Value;

use super::{other, replicas};
use crate::ending::Ending;
use crate::json::Lenient;
use crate::workload::{Controller, Kind, KindName, WorkloadState};
use crate::{Placement, Pod, PodPhase, PodRecord, UnseenPod, Workload};

const NAME: &str = "sparkoperator.k8s.io/app-name";
const SUBMISSION: &str = "sparkoperator.k8s.io/submission-id";
const ROLE: &str = "spark-role";
const EXECUTOR_ID: &str = "spark-exec-id";
/// The last is the executor's before Spark 3.
const MAIN_CONTAINERS: [&str; 3] = ["spark-kubernetes-driver", "spark-kubernetes-executor", "executor"];

#[derive(Debug)]
pub(super) struct SparkApplications;

impl Kind for SparkApplications {
    fn resource(&self) -> KindName {
        let (kind, plural) = ("SparkApplication", "sparkapplications");
        KindName { group: "sparkoperator.k8s.io", version: "v1beta2", kind, plural }
    }

    fn pod_keys(&self) -> &'static [&'static str] {
        &[NAME, SUBMISSION, ROLE, EXECUTOR_ID]
    }

    /// An executor's owner is the driver.
    fn intermediates(&self) -> &'static [&'static dyn Kind] {
        &[&other::PODS]
    }

    fn read(&self, _name: &str, object: &Value) -> WorkloadState {
        let status = &object["status"];
        let outcome = match status["applicationState"]["state"].text() {
            Some("COMPLETED") => Outcome::Succeeded,
            Some("FAILED") => Outcome::Failed,
            _ => Outcome::Active,
        };
        let (policy, ended) = (&object["spec"]["restartPolicy"], status["terminationTime"].time());
        let executions = status["executionAttempts"].count().unwrap_or(0);
        // Without a number of retries, `OnFailure` makes none.
        let is_retried = |retries: &str, tries| {
            policy["type"] == "Always"
                || (policy["type"] == "OnFailure" && policy[retries].count().is_some_and(|most| tries <= most))
        };
        let application = Application {
            submission: status["submissionID"].text().map(str::to_owned),
            executions,
            state: status["applicationState"]["state"].text().unwrap_or_default().to_owned(),
            ended,
            reruns_success: policy["type"] == "Always",
            reruns_failure: is_retried("onFailureRetries", executions),
            resubmits: is_retried("onSubmissionFailureRetries", status["submissionAttempts"].count().unwrap_or(0)),
            submitted: status["lastSubmissionAttemptTime"].time(),
        };
        WorkloadState { outcome, ended, unavailable: None, controller: Arc::new(application) }
    }
}

#[derive(Debug)]
struct Application {
    /// The latest.
    submission: Option<String>,
    /// How many submissions have made a driver since the spec was last edited.
    executions: u32,
    state: String,
    ended: Option<Timestamp>,
    reruns_success: bool,
    reruns_failure: bool,
    resubmits: bool,
    submitted: Option<Timestamp>,
}

pub(super) fn is_executor(pod: &Pod) -> bool {
    pod.label(ROLE) == Some("executor")
}

impl Controller for Application {
    fn workload_name<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        pod.label(NAME)
    }

    fn place(&self, pod: &Pod, stored: Option<&Placement>, known: &[&PodRecord]) -> Placement {
        let submission = pod.label(SUBMISSION);
        let derived = || match known.iter().rfind(|record| record.pod.label(SUBMISSION) == submission) {
            Some(sibling) => sibling.own().attempt,
            None => known.iter().map(|record| record.own().attempt.saturating_add(1)).max().unwrap_or(0),
        };
        let is_latest = submission.is_some() && submission == self.submission.as_deref();
        let counted = if is_latest { self.executions.saturating_sub(1) } else { 0 };
        Placement {
            role: pod.label(ROLE).map(str::to_owned),
            index: pod.number(EXECUTOR_ID),
            attempt: stored.map_or_else(derived, |stored| stored.attempt).max(counted),
            main_container: MAIN_CONTAINERS.into_iter().find(|name| pod.container(name).is_some()).map(str::to_owned),
            ..Placement::default()
        }
    }

    fn ending<'a>(&self, pods: &[&'a PodRecord]) -> Option<Ending<'a>> {
        let is_final = |succeeded| if succeeded { !self.reruns_success } else { !self.reruns_failure };
        let driver = pods.iter().copied().find(|record| {
            let is_latest = self.submission.is_none() || record.pod.label(SUBMISSION) == self.submission.as_deref();
            record.pod.label(ROLE) == Some("driver") && is_latest && !record.is_leaving()
        });
        match self.state.as_str() {
            state @ ("SUCCEEDING" | "FAILING") if is_final(state == "SUCCEEDING") => {
                let ending = Ending::counted("its status says that its driver has ended", driver.as_slice());
                Some(Ending { time: ending.time.max(self.ended), ..ending })
            }
            // A new application has no state, and keeps none if its submission cannot be recorded.
            "" | "SUBMITTED" | "RUNNING" | "UNKNOWN" => {
                let pod = &driver?.pod;
                // The operator goes by the driver's container, so a sidecar does not hold it up.
                let exit = pod.container(MAIN_CONTAINERS[0]).and_then(|main| main.termination());
                let succeeded = match pod.phase {
                    PodPhase::Succeeded => true,
                    PodPhase::Failed => exit.is_some_and(|exit| exit.exit_code == 0),
                    PodPhase::Running => exit?.exit_code == 0,
                    PodPhase::Pending | PodPhase::Unknown => return None,
                };
                Ending::by_pods("its driver has ended and no rerun is due", driver).filter(|_| is_final(succeeded))
            }
            "SUBMISSION_FAILED" if !self.resubmits => {
                Some(Ending::stated("its submission has failed and no retry is due", self.submitted))
            }
            _ => None,
        }
    }

    fn unseen_pods(&self, workload: &Workload, known: &[&PodRecord]) -> Vec<UnseenPod> {
        replicas::unseen_attempts(self.executions.saturating_sub((workload.outcome == Outcome::Active).into()), known)
    }
}

//! SparkApplications.

use super::*;

#[test]
fn a_spark_application() {
    let app = |state: &str, policy: &str| {
        let status = json!({"applicationState": {"state": state}, "submissionID": "a", "executionAttempts": 1});
        let spec = json!({"restartPolicy": {"type": policy, "onFailureRetries": 1}});
        object("sparkoperator.k8s.io/v1beta2", "SparkApplication", "etl", spec, status)
    };
    let running = app("RUNNING", "Never");
    let pod = |role: &str, submission: &str, state| {
        let labels = json!({
            "sparkoperator.k8s.io/app-name": "etl", "sparkoperator.k8s.io/submission-id": submission, "spark-role": role,
        });
        [pod_in("spark-kubernetes-driver", state).under(&running, labels)]
    };
    stale(&running, &pod("driver", "a", "1"));
    stale(&app("SUBMITTED", "OnFailure"), &pod("driver", "a", "0"));
    stale(&status(&app("", "Never"), json!({"submissionID": null})), &pod("driver", "a", "0"));
    sound(&app("", "Never"), &[]);
    sound(&app("PENDING_RERUN", "Never"), &pod("driver", "a", "0"));
    stale(&app("SUCCEEDING", "Never"), &[]);
    stale(&status(&app("FAILING", "OnFailure"), json!({"executionAttempts": 2})), &[]);
    let no_retries = json!({"restartPolicy": {"onFailureRetries": null}});
    let resubmits = |times: u32| {
        spec(&app("SUBMISSION_FAILED", "OnFailure"), json!({"restartPolicy": {"onSubmissionFailureRetries": times}}))
    };
    let in_phase =
        |phase: &str| pod("driver", "a", "0").map(|pod| pod.reason("Any").with(json!({"status": {"phase": phase}})));
    stale(&spec(&app("FAILING", "OnFailure"), no_retries), &[]);
    stale(&app("SUBMISSION_FAILED", "Never"), &[]);
    stale(&status(&resubmits(1), json!({"submissionAttempts": 2})), &[]);
    stale(&app("RUNNING", "OnFailure"), &in_phase("Failed"));
    sound(&status(&resubmits(2), json!({"submissionAttempts": 2})), &[]);
    sound(&app("UNKNOWN", "Never"), &in_phase("Unknown"));
    sound(&running, &pod("executor", "a", "1"));
    sound(&running, &pod("driver", "earlier", "1"));
    sound(&app("FAILING", "OnFailure"), &pod("driver", "a", "1"));
    sound(&app("SUCCEEDING", "Always"), &pod("driver", "a", "0"));
}

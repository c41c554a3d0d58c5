//! What several kinds have in common.

use super::*;

#[test]
fn a_workload_ends_with_the_object_that_runs_it() {
    let found = |owner: &Value, (api_version, kind): (&str, &str), condition: &str, patch: Value| {
        let ended = json!({"conditions": [{"type": condition, "status": "True", "lastTransitionTime": at(1000)}]});
        let part = merged(status(&child_of(owner, api_version, kind, "part"), ended), patch);
        let objects = [owner.clone(), part];
        assert_eq!(check(&objects, at(1000 + GRACE - 1)).unwrap(), []);
        check(&objects, at(LATE)).unwrap().iter().any(|it| it.finding.reason == WorkloadActiveButFinished)
    };
    let (set, job) = (("jobset.x-k8s.io/v1alpha2", "JobSet"), ("batch/v1", "Job"));
    let train =
        object("trainer.kubeflow.org/v1alpha1", "TrainJob", "t", json!({}), json!({"jobsStatus": [{"name": "node"}]}));
    let mpi = merged(pytorch("Running", "Never"), json!({"apiVersion": "kubeflow.org/v2beta1", "kind": "MPIJob"}));
    assert!(found(&train, set, "Failed", json!({})) && found(&train, set, "Completed", json!({})));
    assert!(found(&mpi, job, "Failed", json!({})));
    assert!(found(&wrapper("Running"), job, "Failed", json!({})));
    assert!(!found(&train, set, "Suspended", json!({})));
    assert!(!found(&train, set, "Failed", json!({"metadata": {"deletionTimestamp": at(1000)}})));
    assert!(!found(&train, set, "Failed", json!({"metadata": {"ownerReferences": null}})));
    assert!(!found(&job_set(), job, "Complete", json!({})));
    assert!(!found(&wrapper("Running"), job, "Complete", json!({})));
    assert!(!found(&wrapper("Resetting"), job, "Failed", json!({})));
}

#[test]
fn a_workflow_or_a_job_set_whose_own_status_says_that_it_has_ended() {
    let flow = object("argoproj.io/v1alpha1", "Workflow", "flow", json!({}), json!({"phase": "Running"}));
    let completed = |is: &str| status(&flow, json!({"conditions": [{"type": "Completed", "status": is}]}));
    sound(&flow, &[]);
    sound(&completed("False"), &[]);
    stale(&completed("True"), &[]);
    stale(&status(&flow, json!({"finishedAt": at(10)})), &[]);
    stale(&status(&job_set(), json!({"terminalState": "Completed"})), &[]);
}

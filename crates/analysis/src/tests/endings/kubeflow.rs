//! Kubeflow's jobs with replicas.

use super::*;

fn replica(role: &str, index: u32, state: &str) -> TestPod {
    pod_in("pytorch", state).in_pytorch(role, index, &format!("{role}{index}"))
}

#[test]
fn a_pytorch_job() {
    let job = pytorch("Running", "Never");
    stale(&job, &[replica("master", 0, "0"), replica("worker", 0, "running")]);
    stale(&job, &[replica("master", 0, "running"), replica("worker", 0, "1")]);
    stale(&pytorch("Created", "Never"), &[replica("master", 0, "1")]);
    stale(&status(&job, json!({"replicaStatuses": {"Master": {"succeeded": 1}}})), &[]);
    stale(&status(&job, json!({"replicaStatuses": {"Worker": {"failed": 1}}})), &[]);
    stale(&status(&job, json!({"completionTime": at(10)})), &[]);
    assert_eq!(reasons(&job, &[replica("master", 0, "1")], LATE), [WorkloadActiveButPodsFailed]);
    sound(&job, &[replica("worker", 0, "0")]);
    sound(&job, &[replica("master", 0, "0").deleted_at(20)]);
    sound(&job, &[replica("master", 0, "running"), replica("worker", 1, "1")]);
    sound(&pytorch("Suspended", "Never"), &[replica("master", 0, "0")]);
    sound(&pytorch("Running", "ExitCode"), &[replica("master", 0, "running"), replica("worker", 0, "137")]);

    let workers = spec(&job, json!({"pytorchReplicaSpecs": {"Master": null, "Worker": {"replicas": 2}}}));
    let elastic = spec(&workers, json!({"elasticPolicy": {}}));
    stale(&workers, &[replica("worker", 0, "0"), replica("worker", 1, "0")]);
    stale(&elastic, &[replica("worker", 1, "0")]);
    sound(&workers, &[replica("worker", 0, "0")]);
    sound(&elastic, &[replica("worker", 0, "running"), replica("worker", 1, "1")]);
}

#[test]
fn one_failed_replica_gives_way_to_the_finding_that_all_have_failed() {
    let mut run = Run::of(&pytorch("Running", "Never"), [replica("master", 0, "1"), replica("worker", 0, "running")]);
    assert_eq!(run.reasons(1000), [WorkloadActiveButFinished]);
    run.see(replica("worker", 0, "1"));
    assert_eq!(run.reasons(1001), [WorkloadActiveButFinished]);
    assert_eq!(run.reasons(1000 + GRACE), [WorkloadActiveButPodsFailed]);
}

#[test]
fn a_tensorflow_or_mpi_job() {
    let like = |api_version: &str, kind: &str, spec: Value| {
        let job = merged(pytorch("Running", "Never"), json!({"apiVersion": api_version, "kind": kind}));
        merged(job, json!({"spec": spec}))
    };
    let tf = like("kubeflow.org/v1", "TFJob", json!({"tfReplicaSpecs": {"PS": {}, "Worker": {"replicas": 2}}}));
    let pods = |ps, first, second| [replica("ps", 0, ps), replica("worker", 0, first), replica("worker", 1, second)];
    stale(&tf, &pods("1", "running", "running"));
    stale(&tf, &pods("running", "0", "running"));
    sound(&tf, &pods("running", "running", "0"));
    sound(&spec(&tf, json!({"successPolicy": "AllWorkers"})), &pods("running", "0", "running"));
    sound(&spec(&tf, json!({"enableDynamicWorker": true})), &pods("running", "running", "1"));

    let roles = json!({"mpiReplicaSpecs": {"Launcher": {}, "Worker": {}}});
    let [v1, v2] = ["kubeflow.org/v1", "kubeflow.org/v2beta1"].map(|version| like(version, "MPIJob", roles.clone()));
    let pods = |launcher, worker| [replica("launcher", 0, launcher), replica("worker", 0, worker)];
    for job in [&v1, &v2] {
        stale(job, &pods("0", "running"));
        sound(job, &pods("running", "1"));
    }
    stale(&v1, &pods("1", "running"));
    sound(&v2, &pods("1", "running"));
    stale(&spec(&v2, json!({"runPolicy": {"backoffLimit": 0}})), &pods("1", "running"));
    stale(&v2, &[replica("launcher", 0, "running"), replica("worker", 0, "137").reason("Evicted")]);
    sound(&v2, &[replica("launcher", 0, "137").reason("Evicted"), replica("worker", 0, "running")]);
    stale(&status(&v2, json!({"replicaStatuses": {"Launcher": {"failed": 7}}})), &pods("1", "running"));
}

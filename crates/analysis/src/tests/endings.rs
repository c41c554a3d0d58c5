//! Jobs that stay active after all that decides their end has ended, and the ones that only look so.

use logcollection_api::InconsistencyReason::{self, *};
use serde_json::{Value, json};

use super::fixtures::*;

fn reasons(workload: &Value, pods: &[TestPod], seconds: i64) -> Vec<InconsistencyReason> {
    let objects = Vec::from_iter(pods.iter().map(|pod| pod.0.clone()).chain([workload.clone()]));
    let report = check_report(&objects, at(seconds)).unwrap();
    assert_eq!(report.unmatched_pods, [""; 0]);
    report.findings.iter().map(|checked| checked.finding.reason).collect()
}

/// Only after the grace period, and never while it is suspended or being deleted.
#[track_caller]
fn stale(workload: &Value, pods: &[TestPod]) {
    assert_eq!(reasons(workload, pods, LATE), [WorkloadActiveButFinished]);
    assert_eq!(reasons(workload, pods, GRACE - 2), NONE);
    sound(&merged(workload.clone(), json!({"spec": {"suspend": true}})), pods);
    sound(&merged(workload.clone(), json!({"metadata": {"deletionTimestamp": at(20)}})), pods);
}

#[track_caller]
fn sound(workload: &Value, pods: &[TestPod]) {
    assert_eq!(reasons(workload, pods, LATE), NONE);
}

fn spec(workload: &Value, spec: Value) -> Value {
    merged(workload.clone(), json!({"spec": spec}))
}

fn status(workload: &Value, status: Value) -> Value {
    merged(workload.clone(), json!({"status": status}))
}

/// `state` is that of its one container.
fn pod_in(container: &str, state: &str) -> TestPod {
    let phase = match state {
        "running" => "Running",
        "0" => "Succeeded",
        _ => "Failed",
    };
    pod(phase, &format!("{container}={state}"))
}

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

#[test]
fn a_batch_job() {
    let active = |spec| job(None, spec, json!({"active": 1}));
    let pod = |uid, index, state| pod_in("main", state).in_job(uid, index);
    let two = active(json!({"completions": 2, "parallelism": 2, "backoffLimit": 1}));
    stale(&active(json!({})), &[pod("a", None, "1"), pod("b", None, "0")]);
    stale(&two, &[pod("a", Some(0), "0"), pod("b", Some(1), "0")]);
    stale(&two, &[pod("a", None, "1"), pod("b", None, "1"), pod("c", None, "running")]);
    stale(&status(&two, json!({"succeeded": 2})), &[]);
    sound(&two, &[pod("a", Some(0), "0")]);
    sound(&two, &[pod("a", Some(0), "0"), pod("b", Some(0), "0"), pod("c", Some(2), "0")]);
    sound(&two, &[pod("a", None, "1"), pod("c", None, "running")]);
    sound(&active(json!({"parallelism": 2})), &[pod("a", None, "0")]);
    sound(&active(json!({"parallelism": 0})), &[]);
    sound(&job(None, json!({}), json!({})), &[pod("a", None, "0")]);

    let decided = job(Some("SuccessCriteriaMet"), json!({}), json!({}));
    stale(&decided, &[pod("a", None, "0")]);
    sound(&decided, &[pod("a", None, "0"), pod("b", None, "running").deleted_at(20)]);
}

fn indexed(extra: Value) -> Value {
    job(
        None,
        merged(json!({"completionMode": "Indexed", "completions": 3, "parallelism": 3}), extra),
        json!({"active": 3}),
    )
}

/// The pods of the first indexes, after so many failures of each.
fn indexes(states: &[&str], failures: u32) -> Vec<TestPod> {
    let count =
        json!({"metadata": {"annotations": {"batch.kubernetes.io/job-index-failure-count": failures.to_string()}}});
    let pod = |(index, state): (u32, &&str)| {
        pod_in("main", state).in_job(&index.to_string(), Some(index)).with(count.clone())
    };
    (0..).zip(states).map(pod).collect()
}

#[test]
fn a_batch_job_with_a_success_policy() {
    let with = |rule: Value| indexed(json!({"successPolicy": {"rules": [rule]}}));
    let (leader, two) = (with(json!({"succeededIndexes": "0"})), with(json!({"succeededCount": 2})));
    let one_of = with(json!({"succeededIndexes": "1-2", "succeededCount": 1}));
    stale(&leader, &indexes(&["0", "running", "running"], 0));
    stale(&status(&two, json!({"completedIndexes": "2"})), &indexes(&["0", "running"], 0));
    stale(&status(&with(json!({"succeededIndexes": "0,2"})), json!({"completedIndexes": "0-2"})), &[]);
    stale(&one_of, &indexes(&["running", "running", "0"], 0));
    sound(&leader, &indexes(&["running", "0", "0"], 0));
    sound(&status(&two, json!({"completedIndexes": "0"})), &indexes(&["0", "running"], 0));
    sound(&one_of, &indexes(&["0", "running", "running"], 0));
    for unreadable in ["x", "2-1", "7", "4294967295", "-"] {
        sound(&with(json!({"succeededIndexes": unreadable})), &indexes(&["0", "0", "running"], 0));
    }
}

#[test]
fn a_batch_job_with_a_limit_for_each_index() {
    let job = indexed(json!({"backoffLimit": i32::MAX, "backoffLimitPerIndex": 1}));
    let strict = spec(&job, json!({"maxFailedIndexes": 1}));
    stale(&job, &indexes(&["0", "1", "0"], 1));
    stale(&status(&job, json!({"completedIndexes": "0,2", "failedIndexes": "1"})), &[]);
    stale(&strict, &indexes(&["1", "1", "running"], 1));
    assert_eq!(reasons(&job, &indexes(&["1", "1", "1"], 1), LATE), [WorkloadActiveButPodsFailed]);
    sound(&job, &indexes(&["0", "1", "0"], 0));
    sound(&job, &indexes(&["1", "1"], 1));
    sound(&status(&strict, json!({"failedIndexes": "0"})), &indexes(&["1", "running", "running"], 1));
    sound(&status(&strict, json!({"completedIndexes": "0"})), &indexes(&["1", "1", "running"], 1));

    let on_3 = |action| json!({"podFailurePolicy": {"rules": [on_exit(action, "In", 3)]}});
    stale(&spec(&job, on_3("FailIndex")), &indexes(&["0", "3", "0"], 0));
    sound(&spec(&job, on_3("FailIndex")), &indexes(&["0", "1", "0"], 0));
    sound(&spec(&job, on_3("Ignore")), &indexes(&["0", "3", "0"], 1));
}

fn on_exit(action: &str, operator: &str, code: i32) -> Value {
    json!({"action": action, "onExitCodes": {"operator": operator, "values": [code]}})
}

#[test]
fn a_batch_job_with_a_failure_policy() {
    let with = |limit: u32, rules: Value| indexed(json!({"backoffLimit": limit, "podFailurePolicy": {"rules": rules}}));
    let ignore_on =
        |condition: &str| json!({"action": "Ignore", "onPodConditions": [{"type": condition, "status": "True"}]});
    let (fatal, drain) = (on_exit("FailJob", "NotIn", 75), ignore_on("DisruptionTarget"));
    let failed = |state| indexes(&[state, "running"], 0);
    let drained = Vec::from_iter(failed("137").into_iter().map(TestPod::disrupted));
    stale(&with(6, json!([drain, fatal])), &failed("1"));
    stale(&with(6, json!([fatal, drain])), &drained);
    stale(&with(0, json!([drain])), &failed("1"));
    sound(&with(6, json!([fatal])), &failed("75"));
    sound(&with(0, json!([drain, fatal])), &drained);
    sound(&with(6, json!([on_exit("Count", "In", 1), fatal])), &failed("1"));
    sound(&with(0, json!([ignore_on("ConfigIssue"), fatal])), &failed("1"));
    sound(&with(6, json!([fatal])), &failed("137/ContainerStatusUnknown"));
    sound(&with(6, json!([merged(fatal, json!({"onExitCodes": {"containerName": "other"}}))])), &failed("1"));
}

#[test]
fn a_batch_job_counts_restarts_in_place_but_no_success_that_was_rewritten() {
    let job = |limit: u32, policy: &str| {
        indexed(json!({"backoffLimit": limit, "template": {"spec": {"restartPolicy": policy}}}))
    };
    let looping = [pod("Running", "main=waiting/CrashLoopBackOff")
        .policy("OnFailure")
        .restarted("main", "1")
        .in_job("a", Some(0))];
    stale(&job(1, "OnFailure"), &looping);
    sound(&job(2, "OnFailure"), &looping);
    sound(&job(1, "Never"), &looping);
    sound(&job(0, "OnFailure"), &indexes(&["running"], 0));

    let mut pods = indexes(&["0", "running"], 0);
    pods[0] = pods[0].clone().with(json!({"status": {"phase": "Failed", "reason": "NodeAffinity"}}));
    sound(&job(0, "Never"), &pods);
}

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
fn a_volcano_job() {
    let job = |phase, spec| volcano(phase, 2, spec, json!({"running": 2}));
    let pods = |states: &[&str]| {
        let pod =
            |(index, state): (u32, &&str)| pod_in("main", state).in_volcano(index, &index.to_string(), 0, Some(0));
        Vec::from_iter((0..).zip(states).map(pod))
    };
    let on = |event: &str, action: &str| json!({"policies": [{"event": event, "action": action}]});
    let running = job("Running", json!({}));
    stale(&running, &pods(&["0", "1"]));
    stale(&job("Pending", json!({})), &pods(&["0", "0"]));
    stale(&status(&running, json!({"succeeded": 2})), &[]);
    stale(&job("Running", json!({"minSuccess": 1})), &pods(&["0", "running"]));
    stale(&job("Running", on("PodFailed", "TerminateJob")), &pods(&["1", "running"]));
    stale(&volcano("Completing", 2, json!({}), json!({})), &[]);
    sound(&running, &pods(&["0"]));
    sound(&status(&job("Pending", json!({})), json!({"retryCount": 1})), &pods(&["0", "0"]));
    sound(&job("Running", on("PodFailed", "RestartJob")), &pods(&["0", "1"]));
    sound(&job("Aborted", json!({})), &pods(&["0", "0"]));
    sound(&job("Completing", json!({})), &pods(&["0", "running"]));

    let tasks = |own: Value| json!({"tasks": [merged(json!({"name": "work", "replicas": 2}), own), {"name": "ps", "replicas": 1}]});
    let led = job("Running", tasks(on("TaskCompleted", "CompleteJob")));
    stale(&led, &pods(&["0", "0"]));
    sound(&led, &pods(&["0", "running"]));
    let overruled = merged(on("PodFailed", "TerminateJob"), tasks(on("PodFailed", "SyncJob")));
    sound(&job("Running", overruled), &pods(&["1", "running"]));
}

fn job_set() -> Value {
    let role = |name, job: Value| json!({"name": name, "template": {"spec": job}});
    let roles = [role("leader", json!({"backoffLimit": 0})), role("node", json!({"completions": 2}))];
    object("jobset.x-k8s.io/v1alpha2", "JobSet", "set", json!({"replicatedJobs": roles}), json!({"restarts": 0}))
}

fn member(role: &str, index: u32, state: &str) -> TestPod {
    let labels = json!({
        "jobset.sigs.k8s.io/jobset-name": "set", "jobset.sigs.k8s.io/replicatedjob-name": role,
        "jobset.sigs.k8s.io/job-index": "0", "jobset.sigs.k8s.io/restart-attempt": "0",
    });
    pod_in("main", state).in_job(&format!("{role}{index}"), Some(index)).with(json!({"metadata": {"labels": labels}}))
}

#[test]
fn a_job_set() {
    let set = job_set();
    let pods = |leader, node| [member("leader", 0, leader), member("node", 0, node), member("node", 1, node)];
    let counts =
        json!({"replicatedJobsStatus": [{"name": "leader", "succeeded": 1}, {"name": "node", "succeeded": 1}]});
    let restarting = spec(&set, json!({"failurePolicy": {"maxRestarts": 1}}));
    stale(&set, &pods("0", "0"));
    stale(&set, &pods("1", "running"));
    stale(&status(&set, counts), &[]);
    stale(&spec(&set, json!({"successPolicy": {"targetReplicatedJobs": ["leader"]}})), &pods("0", "running"));
    stale(&spec(&set, json!({"successPolicy": {"operator": "Any"}})), &pods("running", "0"));
    sound(&set, &pods("0", "running"));
    sound(&set, &pods("running", "1"));
    sound(&set, &pods("0", "0")[..2]);
    sound(&set, &pods("0", "0").map(|pod| pod.deleted_at(9)));
    sound(&restarting, &pods("1", "running"));
    sound(&status(&restarting, json!({"restarts": 1})), &pods("1", "0"));
}

#[test]
fn a_job_set_is_judged_by_its_pods_also_when_its_job_was_saved_first() {
    let set = spec(&job_set(), json!({"successPolicy": {"operator": "Any"}}));
    let inner =
        status(&child_of(&set, "batch/v1", "Job", "job"), job(Some("Complete"), json!({}), json!({}))["status"].take());
    let found = check(&[inner, set, member("leader", 0, "0").0], at(LATE)).unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.run.as_deref())), [Some("set")]);
}

#[test]
fn a_train_job() {
    let jobs = |jobs: Value| {
        let spec = json!({"trainer": {"numNodes": 2}});
        object("trainer.kubeflow.org/v1alpha1", "TrainJob", "set", spec, json!({"jobsStatus": jobs}))
    };
    let done = [member("node", 0, "0"), member("node", 1, "0")];
    stale(&jobs(json!([{"name": "node", "active": 1}])), &done);
    stale(&jobs(json!([{"name": "node", "succeeded": 1}])), &[]);
    sound(&jobs(json!([{"name": "node", "active": 1}])), &done[..1]);
    sound(&jobs(json!([{"name": "node", "succeeded": 1}, {"name": "export"}])), &done);
    let second_job = json!({"metadata": {"labels": {"jobset.sigs.k8s.io/job-index": "1"}}});
    let backing_off = [done[0].clone(), done[1].clone(), member("node", 2, "1").with(second_job)];
    sound(&jobs(json!([{"name": "node", "succeeded": 1}])), &backing_off);

    let (failed, counted) = (member("node", 0, "1"), jobs(json!([{"name": "node", "failed": 1}])));
    stale(&counted, std::slice::from_ref(&failed));
    sound(&counted, &[failed.clone().deleted_at(11)]);
    sound(&jobs(json!([{"name": "node", "active": 1}])), &[failed]);
}

#[test]
fn a_ray_job() {
    let job = |deployment: &str, work: &str| {
        object("ray.io/v1", "RayJob", "ray", json!({}), json!({"jobDeploymentStatus": deployment, "jobStatus": work}))
    };
    let labels = json!({"metadata": {"labels": {"ray.io/originated-from-cr-name": "ray"}}});
    let submitter = |state| [pod_in("main", state).in_job("a", None).with(labels.clone())];
    let custom = json!({"submitterPodTemplate": {"spec": {"containers": [{"command": ["submit"]}]}}});
    stale(&job("Running", "SUCCEEDED"), &submitter("running"));
    assert_eq!(reasons(&job("Running", "FAILED"), &[], GRACE + 298), NONE);
    stale(&job("Running", "RUNNING"), &submitter("0"));
    sound(&job("Running", "RUNNING"), &submitter("1"));
    sound(&spec(&job("Running", "RUNNING"), custom), &submitter("0"));
    sound(&status(&job("Running", "RUNNING"), json!({"startTime": at(50)})), &submitter("0"));
    sound(&job("Retrying", "FAILED"), &[]);
}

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

#[test]
fn a_tekton_run() {
    let running = json!({"conditions": [{"type": "Succeeded", "status": "Unknown"}]});
    let task = object("tekton.dev/v1", "TaskRun", "ci-build", json!({}), running.clone());
    let labels = json!({"tekton.dev/pipelineRun": "ci", "tekton.dev/taskRun": "ci-build"});
    let pod = |state| [pod_in("step-a", state).under(&task, labels.clone())];
    let ended = json!({"terminated": {"finishedAt": at(10)}});
    stale(&task, &pod("0"));
    stale(&task, &pod("1"));
    stale(&status(&task, json!({"steps": [ended]})), &[]);
    sound(&status(&task, json!({"steps": [ended, {"running": {}}]})), &[]);
    sound(&spec(&task, json!({"retries": 1})), &pod("1"));
    sound(&task, &pod("137").map(|pod| pod.deleted_at(5)));

    let beside =
        |others: &str| [super::fixtures::pod("Running", &format!("step-a=0 {others}")).under(&task, labels.clone())];
    stale(&task, &beside("sidecar-db=running"));
    sound(&task, &beside("step-b=running"));
    sound(&task, &beside("sidecar-tekton-log-results=running"));

    let retried = spec(&task, json!({"retries": 1}));
    stale(&retried, &pod("1").map(|pod| pod.named("ci-build-pod-retry1", "b")));
    let [deleted] = pod("137").map(|pod| pod.named("ci-build-pod", "a").deleted_at(5));
    let [again] = pod("1").map(|pod| pod.named("ci-build-pod", "b").created(6));
    Run::of(&retried, [deleted, again]).assert_clean("a pod that was made anew has used no retry");

    let child = json!({"kind": "TaskRun", "name": "ci-build", "pipelineTaskName": "build"});
    let tasks = json!({"childReferences": [child], "pipelineSpec": {"tasks": [{"name": "build"}]}});
    let pipeline = object("tekton.dev/v1", "PipelineRun", "ci", json!({}), merged(running, tasks));
    let with_finally = status(&pipeline, json!({"pipelineSpec": {"finally": [{"name": "report"}]}}));
    stale(&pipeline, &pod("0"));
    stale(&status(&with_finally, json!({"skippedTasks": [{"name": "report"}]})), &pod("1"));
    sound(&with_finally, &pod("0"));
    sound(&pipeline, &[]);

    let before_test = |on_error: &str| {
        status(
            &pipeline,
            json!({"pipelineSpec": {"tasks": [{"name": "build", "onError": on_error}, {"name": "test"}]}}),
        )
    };
    stale(&before_test("stopAndFail"), &pod("1"));
    sound(&before_test("stopAndFail"), &pod("0"));
    sound(&before_test("continue"), &pod("1"));
    assert!(parse(&spec(&pipeline, json!({"status": "PipelineRunPending"}))).suspended);
}

fn wrapper(phase: &str) -> Value {
    let status = json!({"phase": phase, "componentStatus": [{"podSets": [{"replicas": 2}]}]});
    object("workload.codeflare.dev/v1beta2", "AppWrapper", "aw", json!({}), status)
}

#[test]
fn an_app_wrapper() {
    let labels = json!({"metadata": {"labels": {"workload.codeflare.dev/appwrapper": "aw"}}});
    let pod = |uid, state| pod_in("main", state).in_job(uid, None).with(labels.clone());
    stale(&wrapper("Running"), &[pod("a", "0"), pod("b", "0")]);
    sound(&wrapper("Running"), &[pod("a", "0")]);
    sound(&wrapper("Running"), &[pod("a", "0"), pod("b", "1")]);
    sound(&wrapper("Resetting"), &[pod("a", "0"), pod("b", "0")]);

    let unhealthy =
        |is: &str| status(&wrapper("Running"), json!({"conditions": [{"type": "Unhealthy", "status": is}]}));
    let one_failed = [pod("a", "running"), pod("b", "1")];
    stale(&unhealthy("False"), &one_failed);
    assert_eq!(reasons(&unhealthy("False"), &one_failed, 10 + GRACE + 59), NONE);
    sound(&unhealthy("True"), &one_failed);
}

#[test]
fn only_the_reason_says_that_a_pipeline_was_cancelled() {
    let cases = [
        ("Stopped with strategy 'Stop'", true),
        ("Cancelled: PipelineRun \"ci\" was cancelled", true),
        ("TaskRunCancelled: TaskRun \"a\" was cancelled.", true),
        ("TaskRunCancelled: TaskRun cancelled as the PipelineRun it belongs to has timed out.", false),
        ("Failed: Tasks Completed: 2 (Failed: 1, Cancelled 0), Skipped: 0", false),
    ];
    for (failure, expected) in cases {
        assert_eq!(crate::is_deliberate_stop(failure), expected, "{failure}");
    }
}

#[test]
fn a_work_queue_that_was_scaled_down_waits_for_its_last_pod() {
    let queue = job(None, json!({"parallelism": 2}), json!({"active": 1, "succeeded": 2}));
    let done = ["a", "b", "c"].map(|uid| pod_in("main", "0").in_job(uid, None));
    sound(&queue, &[]);
    sound(&queue, &done[..2]);
    stale(&queue, &done);
}

#[test]
fn restarts_in_place_count_though_the_last_exit_is_forgotten() {
    let job = indexed(json!({"backoffLimit": 1, "template": {"spec": {"restartPolicy": "OnFailure"}}}));
    let mut pods = indexes(&["running"], 0);
    pods[0].0["status"]["containerStatuses"][0]["restartCount"] = json!(2);
    assert_eq!(reasons(&job, &pods, LATE), [WorkloadActiveButFinished]);
}

#[test]
fn a_job_set_is_judged_by_its_jobs_once_their_pods_are_gone() {
    let is_stale = |set: &Value, jobs: &[(&str, &str)]| {
        let jobs = jobs.iter().map(|(name, condition)| {
            let end = json!({"conditions": [{"type": condition, "status": "True", "lastTransitionTime": at(10)}]});
            let job = status(&child_of(set, "batch/v1", "Job", name), end);
            merged(job, json!({"metadata": {"uid": name}}))
        });
        !check(&Vec::from_iter(jobs.chain([set.clone()])), at(LATE)).unwrap().is_empty()
    };
    let (set, failed) = (job_set(), [("set-node-0", "Failed")]);
    let done = [("set-leader-0", "Complete"), ("set-node-0", "Complete")];
    let restarting = spec(&set, json!({"failurePolicy": {"maxRestarts": 1}}));
    assert!(is_stale(&set, &done) && is_stale(&set, &failed));
    assert!(is_stale(&spec(&set, json!({"successPolicy": {"operator": "Any"}})), &done[..1]));
    assert!(!is_stale(&set, &done[..1]) && !is_stale(&restarting, &failed));
    assert!(!is_stale(&status(&restarting, json!({"restarts": 1})), &failed));
}

fn reasons_with(workload: &Value, part: Value) -> Vec<InconsistencyReason> {
    check(&[workload.clone(), part], at(LATE)).unwrap().iter().map(|checked| checked.finding.reason).collect()
}

#[test]
fn a_ray_job_ends_with_its_submitter_wherever_that_runs() {
    let running = json!({"jobDeploymentStatus": "Running", "jobStatus": "RUNNING"});
    let job = object("ray.io/v1", "RayJob", "ray", json!({}), running);
    let failed = json!({"conditions": [{"type": "Failed", "status": "True", "lastTransitionTime": at(10)}]});
    let submitter = status(&child_of(&job, "batch/v1", "Job", "submit"), failed);
    assert_eq!(reasons_with(&job, submitter.clone()), [WorkloadActiveButFinished]);
    assert_eq!(reasons_with(&status(&job, json!({"startTime": at(50)})), submitter.clone()), NONE);
    assert_eq!(reasons_with(&status(&job, json!({"jobDeploymentStatus": "Retrying"})), submitter), NONE);

    let cluster = child_of(&job, "ray.io/v1", "RayCluster", "lab");
    for (state, expected) in [("1", 1), ("0", 1), ("running", 0)] {
        let head = pod("Running", &format!("ray=running ray-job-submitter={state}"))
            .under(&cluster, json!({"ray.io/cluster": "lab", "ray.io/node-type": "head"}));
        assert_eq!(check(&[job.clone(), cluster.clone(), head.0], at(LATE)).unwrap().len(), expected, "{state}");
    }
}

#[test]
fn a_pipeline_is_judged_by_its_task_runs_once_their_pods_are_gone() {
    let cases = [("True", 1, true), ("Unknown", 1, false), ("True", 2, false), ("False", 2, true)];
    for (succeeded, tasks, is_stale) in cases {
        let child = json!({"kind": "TaskRun", "name": "ci-build", "pipelineTaskName": "build"});
        let tasks = &[json!({"name": "build"}), json!({"name": "push"})][..tasks];
        let running = json!({"childReferences": [child], "pipelineSpec": {"tasks": tasks}});
        let pipeline = object("tekton.dev/v1", "PipelineRun", "ci", json!({}), running);
        let ended = json!({"conditions": [{"type": "Succeeded", "status": succeeded, "lastTransitionTime": at(10)}]});
        let task = status(&child_of(&pipeline, "tekton.dev/v1", "TaskRun", "ci-build"), ended);
        assert_eq!(reasons_with(&pipeline, task) == [WorkloadActiveButFinished], is_stale, "{succeeded} {tasks:?}");
    }
}

#[test]
fn a_workflow_or_a_job_set_whose_own_status_says_that_it_has_ended() {
    let flow = object("argoproj.io/v1alpha1", "Workflow", "flow", json!({}), json!({"phase": "Running"}));
    sound(&flow, &[]);
    stale(&status(&flow, json!({"finishedAt": at(10)})), &[]);
    stale(&status(&job_set(), json!({"terminalState": "Completed"})), &[]);
}

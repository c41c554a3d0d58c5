//! Each retry of a workload is kept apart, under the number that its controller gives it.

use serde_json::{Value, json};

use crate::harness::pods::{name, uid};
use crate::harness::{Operator, Scenario, argo, batch, container, pytorch, volcano};

/// Runs pods to their end, and waits until their lines are stored: losing a race with deletion is not the topic here.
async fn run(test: &Scenario, operator: &Operator, pods: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let pods = futures::future::join_all(pods.into_iter().map(|pod| test.create(pod))).await;
    for pod in &pods {
        let ended = |pod: &Value| matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        test.wait_for(pod, "finished", ended).await;
        operator
            .wait_streams("train", name(pod), |all| {
                let mut own = all.iter().filter(|stream| stream.pod_uid == uid(pod)).peekable();
                own.peek().is_some() && own.all(|stream| stream.state == "Complete")
            })
            .await;
    }
    pods
}

async fn assert_completes_cleanly(test: &Scenario, attempts: u32) {
    let status = test.wait_phase("train", "Complete").await;
    assert!(status.is("Consistent", "True") && status.is("Lossless", "True"), "{status:#?}");
    assert_eq!((status.totals.runs, status.runs[0].attempts), (1, attempts));
}

/// Restarts a Volcano Job of two pods. `pod` makes one from an index, a retry count and a spec.
async fn restart_volcano_job(pod: impl Fn(&Value, u32, u32, Value) -> Value) {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let job = test.create(volcano::job("train", 2)).await;
    test.collect(&job).await;

    for (retry, exit_code) in [(0, 1), (1, 0)] {
        test.set_status(&job, volcano::status("Running", retry)).await;
        let script = |index| test.script(&format!("echo worker {index} retry {retry}; exit {exit_code}"));
        let pods = run(&test, &operator, [0, 1].map(|index| pod(&job, index, retry, script(index)))).await;
        let next =
            if exit_code == 0 { volcano::status("Completed", retry) } else { volcano::status("Restarting", retry + 1) };
        test.set_status(&job, next).await;
        for pod in &pods {
            test.delete(pod).await;
        }
    }

    assert_completes_cleanly(&test, 2).await;
    assert_eq!(operator.streams("train").await.len(), 4);
    for retry in [0, 1] {
        for index in ["0", "1"] {
            let choice = ["--attempt", &retry.to_string(), "--role", "worker", "--index", index];
            assert_eq!(operator.logs("train", &choice).await, format!("worker {index} retry {retry}\n"));
        }
    }
}

#[tokio::test]
async fn volcano_attempts_are_its_retry_counts() {
    restart_volcano_job(volcano::pod).await;
}

#[tokio::test]
async fn older_volcano_attempts_are_the_order_of_its_job_versions() {
    // As text, 10 would sort before 9.
    restart_volcano_job(|job, index, retry, spec| volcano::pod_before_retry_counts(job, index, 9 + retry, spec)).await;
}

#[tokio::test]
async fn a_volcano_job_first_seen_in_its_third_attempt_keeps_that_number() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let job = test.create(volcano::job("train", 1)).await;
    test.set_status(&job, volcano::status("Running", 2)).await;
    test.collect(&job).await;

    run(&test, &operator, [volcano::pod(&job, 0, 2, test.script("echo third"))]).await;
    assert_eq!(operator.logs("train", &["--attempt", "2"]).await, "third\n");
}

#[tokio::test]
async fn argo_attempts_are_its_retry_nodes() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let workflow = test.create(argo::workflow("train")).await;
    test.collect(&workflow).await;
    let pod = |retry: u32, script: &str| {
        let mut spec = test.pod_spec([container("wait", "echo waiting"), container("main", script)]);
        spec["initContainers"] = json!([container("init", "echo starting")]);
        argo::pod(&workflow, retry, spec)
    };

    test.set_status(&workflow, argo::status(&workflow, "Running", &["Running"])).await;
    run(&test, &operator, [pod(0, "echo first; exit 1")]).await;
    test.set_status(&workflow, argo::status(&workflow, "Running", &["Failed", "Running"])).await;
    run(&test, &operator, [pod(1, "echo second")]).await;
    test.set_status(&workflow, argo::status(&workflow, "Succeeded", &["Failed", "Succeeded"])).await;

    assert_completes_cleanly(&test, 2).await;
    assert_eq!(operator.streams("train").await.len(), 6);
    for (attempt, text) in [("0", "first\n"), ("1", "second\n")] {
        assert_eq!(operator.logs("train", &["--step", "train", "--attempt", attempt, "-c", "main"]).await, text);
    }
}

#[tokio::test]
async fn argo_retry_reopens_a_complete_collection() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let workflow = test.create(argo::workflow("train")).await;
    test.collect(&workflow).await;
    test.set_status(&workflow, argo::status(&workflow, "Running", &["Running"])).await;
    let first = run(&test, &operator, [argo::pod(&workflow, 0, test.script("echo first; exit 1"))]).await;
    test.set_status(&workflow, argo::status(&workflow, "Failed", &["Failed"])).await;
    test.wait_phase("train", "Complete").await;

    // `argo retry` reuses the node and the name of its pod.
    test.delete(&first[0]).await;
    test.set_status(&workflow, argo::status(&workflow, "Running", &["Running"])).await;
    test.wait_status("train", "that it reopened", |status| !status.is("Complete", "True")).await;
    run(&test, &operator, [argo::pod(&workflow, 0, test.script("echo second"))]).await;
    test.set_status(&workflow, argo::status(&workflow, "Succeeded", &["Succeeded"])).await;

    assert_completes_cleanly(&test, 2).await;
    assert_eq!(operator.logs("train", &["--attempt", "0"]).await, "first\n");
    assert_eq!(operator.logs("train", &["--attempt", "1"]).await, "second\n");
}

#[tokio::test]
async fn pytorchjob_attempts_are_derived_and_survive_a_restart_of_the_operator() {
    let test = Scenario::new().await;
    let mut operator = test.start_operator().await;
    let job = test.create(pytorch::job("train")).await;
    test.collect(&job).await;
    let pod = |role, script| pytorch::pod(&job, role, test.pod_spec([container("pytorch", script)]));

    test.set_status(&job, pytorch::status("Running")).await;
    let master = test.create(pod("master", "echo master; await go")).await;
    let failed = run(&test, &operator, [pod("worker", "echo killed; exit 137")]).await;
    test.delete(&failed[0]).await;
    assert!(operator.terminate().await.success());
    operator.start().await;
    run(&test, &operator, [pod("worker", "echo replaced")]).await;
    test.release("go");
    test.wait_pod(&master, "Succeeded").await;
    test.set_status(&job, pytorch::status("Succeeded")).await;

    assert_completes_cleanly(&test, 2).await;
    assert_eq!(operator.logs("train", &["--role", "master", "--attempt", "0"]).await, "master\n");
    assert_eq!(operator.logs("train", &["--role", "worker", "--attempt", "0"]).await, "killed\n");
    assert_eq!(operator.logs("train", &["--role", "worker", "--attempt", "1"]).await, "replaced\n");
}

#[tokio::test]
async fn job_attempts_are_derived_for_each_index() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let script =
        "[ $JOB_COMPLETION_INDEX = 1 ] && mkdir /shared/failed 2>/dev/null && echo failed && exit 1; echo done";
    let mut job = batch::job("train", test.script(script));
    for (field, value) in [("backoffLimit", 1), ("completions", 2), ("parallelism", 2)] {
        job["spec"][field] = json!(value);
    }
    job["spec"]["completionMode"] = json!("Indexed");
    test.collect(&job).await;
    test.create(job).await;

    assert_completes_cleanly(&test, 2).await;
    assert_eq!(operator.streams("train").await.len(), 3);
    for (index, attempt, text) in [("0", "0", "done\n"), ("1", "0", "failed\n"), ("1", "1", "done\n")] {
        assert_eq!(operator.logs("train", &["--index", index, "--attempt", attempt]).await, text);
    }
}

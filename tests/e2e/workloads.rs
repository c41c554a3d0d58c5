//! Finding the pods of a workload, and every container in them.

use serde_json::{Value, json};

use crate::harness::pods::{IDLE, uid};
use crate::harness::{Scenario, batch, container, volcano};

#[tokio::test]
async fn a_job_is_followed_live_and_then_completes() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let job = batch::job("train", test.script("echo one; await go; echo two"));
    test.collect(&job).await;
    let waiting = test.wait_phase("train", "Waiting").await;
    assert!(waiting.is("Ready", "True") && !waiting.is("Complete", "True"), "{waiting:#?}");

    let job = test.create(job).await;
    operator.wait_streams("train", "a live line", |all| matches!(all, [s] if s.state == "Live" && s.lines == 1)).await;
    assert_eq!(operator.logs("train", &[]).await, "one\n");
    test.wait_phase("train", "Collecting").await;

    test.release("go");
    let status = test.wait_phase("train", "Complete").await;
    for condition in ["Ready", "Complete", "Consistent", "Lossless", "StoreHealthy"] {
        assert!(status.is(condition, "True"), "{condition}: {status:#?}");
    }
    let (totals, run) = (&status.totals, &status.runs[0]);
    assert_eq!((totals.runs, totals.pods, totals.streams, totals.lines, totals.gaps), (1, 1, 1, 2, 0));
    assert_eq!((&*run.name, &*run.uid, run.outcome.as_deref()), ("train", uid(&job), Some("Succeeded")));
    assert_eq!(operator.logs("train", &[]).await, "one\ntwo\n");
    let stream = &operator.streams("train").await[0];
    assert_eq!((&*stream.workload, &*stream.state, stream.exit_code), ("Job/train", "Complete", Some(0)));
    assert_eq!(operator.metric("logcollection_lines_total", &[]).await, 2.0);

    let refused = Vec::from_iter(test.requests().into_iter().filter(|request| request.code == 403));
    assert!(refused.is_empty(), "config/rbac lacks a rule: {refused:#?}");
}

#[tokio::test]
async fn init_sidecar_ephemeral_and_restarted_containers_are_each_a_stream() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let job = test.create(volcano::job("train", 1)).await;
    test.collect(&job).await;
    test.wait_status("train", "the run", |status| status.totals.runs == 1).await;

    let fails_twice = "echo >>/shared/starts; n=$(wc -l </shared/starts); echo start $n; await end-$n; [ $n = 3 ]";
    let mut spec = test.script(fails_twice);
    let mut sidecar = container("proxy", &format!("echo proxying; {IDLE}"));
    sidecar["restartPolicy"] = json!("Always");
    spec["initContainers"] = json!([container("fetch", "echo fetched"), sidecar]);
    spec["restartPolicy"] = json!("OnFailure");
    let pod = test.create(volcano::pod(&job, 0, 0, spec)).await;
    test.wait_pod(&pod, "Running").await;
    let debug = json!({"spec": {"ephemeralContainers": [container("debug", "echo debugging")]}}).to_string();
    test.kubectl(&["patch", "pod", "train-worker-0", "--subresource=ephemeralcontainers", "--patch", &debug]);
    operator.wait_streams("train", "debug", |all| all.iter().any(|s| s.container == "debug" && s.lines == 1)).await;
    for start in 1..=3 {
        test.release(&format!("end-{start}"));
        // A run's log is removed as soon as the next run exits.
        let ended = |s: &crate::harness::Stream| s.container == "main" && s.restart + 1 == start && s.state != "Live";
        operator.wait_streams("train", "a run to end", |all| all.iter().any(ended)).await;
    }
    test.wait_pod(&pod, "Succeeded").await;
    test.set_status(&job, volcano::status("Completed", 0)).await;

    let status = test.wait_phase("train", "Complete").await;
    assert!(status.is("Consistent", "True") && status.is("Lossless", "True"), "{status:#?}");
    let streams = operator.streams("train").await;
    let expected = [
        ("fetch", 0, 0, "fetched\n"),
        ("proxy", 0, 143, "proxying\n"),
        ("debug", 0, 0, "debugging\n"),
        ("main", 0, 1, "start 1\n"),
        ("main", 1, 1, "start 2\n"),
        ("main", 2, 0, "start 3\n"),
    ];
    assert_eq!(streams.len(), expected.len(), "{streams:#?}");
    for (name, restart, exit_code, text) in expected {
        let stream = streams.iter().find(|stream| stream.container == name && stream.restart == restart).expect(name);
        assert_eq!((&*stream.state, stream.attempt, stream.exit_code), ("Complete", 0, Some(exit_code)), "{stream:?}");
        assert_eq!(operator.logs("train", &["-c", name, "--restart", &restart.to_string()]).await, text);
    }
}

#[tokio::test]
async fn a_pod_with_the_right_labels_and_the_wrong_owner_is_left_alone() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let job = test.create(volcano::job("train", 1)).await;
    let other = test.create(volcano::job("other", 1)).await;
    test.collect(&job).await;

    let mut foreign = volcano::pod(&job, 1, 0, test.script("echo foreign"));
    foreign["metadata"]["ownerReferences"] =
        volcano::pod(&other, 0, 0, Value::Null)["metadata"]["ownerReferences"].take();
    let mut unowned = volcano::pod(&job, 2, 0, test.script("echo unowned"));
    unowned["metadata"]["ownerReferences"] = Value::Null;
    for impostor in [test.create(foreign).await, test.create(unowned).await] {
        test.wait_pod(&impostor, "Succeeded").await;
    }
    let own = test.create(volcano::pod(&job, 0, 0, test.script("echo own"))).await;
    test.wait_pod(&own, "Succeeded").await;
    test.set_status(&job, volcano::status("Completed", 0)).await;

    assert_eq!(test.wait_phase("train", "Complete").await.totals.pods, 1);
    assert_eq!(operator.logs("train", &[]).await, "own\n");
    let reads = Vec::from_iter(test.requests().into_iter().filter(|request| request.uri.contains("/log?")));
    assert!(!reads.is_empty() && reads.iter().all(|read| read.uri.contains("/train-worker-0/")), "{reads:#?}");
}

#[tokio::test]
async fn a_selector_makes_a_run_of_each_match_and_waits_for_more() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let nightly = json!({
        "matchLabels": {"team": "vision"},
        "matchExpressions": [{"key": "stage", "operator": "NotIn", "values": ["scratch"]}],
    });
    for (name, selector) in [("nightly", nightly), ("all", json!({}))] {
        test.create(Scenario::collection(name, json!({"workload": {"kind": "Job", "selector": selector}}))).await;
    }
    let run = async |name: &str, labels: Value| {
        let mut job = batch::job(name, test.script(&format!("echo {name}")));
        job["metadata"]["labels"] = labels;
        test.create(job).await;
    };

    run("monday", json!({"team": "vision"})).await;
    run("scratch", json!({"team": "vision", "stage": "scratch"})).await;
    run("speech", json!({"team": "speech"})).await;
    operator.wait_ended("nightly", 1).await;
    test.wait_status("all", "three lines", |status| status.totals.lines == 3).await;
    run("tuesday", json!({"team": "vision", "stage": "final"})).await;

    test.wait_status("all", "four runs", |status| (status.totals.runs, status.totals.lines) == (4, 4)).await;
    let status =
        test.wait_status("nightly", "rest", |status| status.totals.lines >= 2 && status.phase == "Waiting").await;
    assert_eq!(Vec::from_iter(status.runs.iter().map(|run| &run.name)), ["tuesday", "monday"]);
    assert_eq!(operator.logs("nightly", &[]).await, "tuesday\n");
    assert_eq!(operator.logs("nightly", &["--run", "monday"]).await, "monday\n");
}

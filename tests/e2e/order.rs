//! The workload, its CRD, its pods, the collection and the operator may come in any order.

use serde_json::{Value, json};

use crate::harness::{Scenario, batch, cluster, container, pytorch, volcano};

#[tokio::test]
async fn a_collection_made_late_gets_finished_and_running_pods_from_their_start() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let job = test.create(volcano::job("train", 2)).await;
    let finished = test.create(volcano::pod(&job, 0, 0, test.script("echo finished"))).await;
    let running = test.create(volcano::pod(&job, 1, 0, test.script("echo before; await go; echo after"))).await;
    test.wait_pod(&finished, "Succeeded").await;
    test.wait_pod(&running, "Running").await;

    test.collect(&job).await;
    test.wait_status("train", "the lines so far", |status| status.totals.lines == 2).await;
    test.release("go");
    test.wait_pod(&running, "Succeeded").await;
    test.set_status(&job, volcano::status("Completed", 0)).await;

    assert!(test.wait_phase("train", "Complete").await.is("Lossless", "True"));
    assert_eq!(operator.logs("train", &["--index", "0"]).await, "finished\n");
    assert_eq!(operator.logs("train", &["--index", "1"]).await, "before\nafter\n");
}

#[tokio::test]
async fn an_operator_started_last_collects_a_job_that_has_failed() {
    let test = Scenario::new().await;
    let job = test.create(batch::job("train", test.script("echo broken >&2; exit 7"))).await;
    let collection = test.collect(&job).await;
    assert_eq!(collection["status"]["observedGeneration"], -1);
    test.kubectl(&["wait", "job/train", "--for=condition=Failed", "--timeout=2m"]);

    let operator = test.start_operator().await;
    let status = test.wait_phase("train", "Complete").await;
    assert!(status.is("Ready", "True") && status.is("Consistent", "True"), "{status:#?}");
    assert_eq!(status.runs[0].outcome.as_deref(), Some("Failed"));
    assert_eq!(operator.streams("train").await[0].exit_code, Some(7));
    assert_eq!(operator.logs("train", &[]).await, "broken\n");
}

#[tokio::test]
async fn a_pod_older_than_its_workload_is_collected_once_adopted() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let mut job = volcano::job("train", 1);
    test.collect(&job).await;
    job["metadata"]["uid"] = json!("not-yet-known");
    let mut orphan = volcano::pod(&job, 0, 0, test.script("echo early"));
    orphan["metadata"]["ownerReferences"] = Value::Null;
    let orphan = test.create(orphan).await;
    test.wait_pod(&orphan, "Succeeded").await;

    let job = test.create(volcano::job("train", 1)).await;
    test.patch(&orphan, json!({"metadata": volcano::pod(&job, 0, 0, Value::Null)["metadata"]})).await;
    test.set_status(&job, volcano::status("Completed", 0)).await;

    test.wait_status("train", "its line", |status| status.phase == "Complete" && status.totals.lines == 1).await;
    assert_eq!(operator.logs("train", &[]).await, "early\n");
}

#[tokio::test]
async fn a_collection_waits_for_its_workloads_crd() {
    const CRD: &str = "tests/fixtures/crds/pytorchjobs.yaml";
    struct Reinstall;
    impl Drop for Reinstall {
        fn drop(&mut self) {
            cluster::install_crds(CRD);
        }
    }

    let test = Scenario::exclusive().await;
    let reinstall = Reinstall;
    test.kubectl(&["delete", "--filename", CRD]);
    let operator = test.start_operator().await;
    test.collect(&pytorch::job("train")).await;
    let status = test.wait_status("train", "why it waits", |status| status.has_reason("Ready", "WaitingForKind")).await;
    assert!(status.is("Ready", "True") && status.phase == "Waiting", "{status:#?}");

    drop(reinstall);
    let job = test.create(pytorch::job("train")).await;
    test.create(pytorch::pod(&job, "master", test.pod_spec([container("pytorch", "echo at last")]))).await;
    operator.wait_ended("train", 1).await;
    assert_eq!(operator.logs("train", &[]).await, "at last\n");
    test.wait_status("train", "no more waiting", |status| !status.has_reason("Ready", "WaitingForKind")).await;
}

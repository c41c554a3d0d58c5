//! What becomes of the logs as workloads and collections come and go.

use std::time::Duration;

use anyhow::ensure;
use serde_json::json;

use crate::harness::{Scenario, batch, cluster, eventually, volcano};

#[tokio::test]
async fn logs_are_readable_after_pods_workload_collection_and_operator_are_gone() {
    let test = Scenario::new().await;
    let mut operator = test.start_operator().await;
    let job = test.create(batch::job("train", test.script("seq 3"))).await;
    let collection = test.collect(&job).await;
    test.wait_phase("train", "Complete").await;
    let streams = operator.streams("train").await;
    let finalizers = &test.get(&collection).await.unwrap()["metadata"]["finalizers"];
    assert!(finalizers.is_null(), "{finalizers}");

    test.kubectl(&["delete", "jobs.batch,pods,logcollections", "--all", "--ignore-not-found"]);
    eventually("the collection's series to go", async || {
        let metrics = operator.scrape().await;
        ensure!(!metrics.contains("collection=\"train\""), "{metrics}");
        Ok(())
    })
    .await;
    assert!(operator.terminate().await.success());

    for list in [&["list"][..], &["list", "train"]] {
        let listing = cluster::stdout(operator.plugin(list).await);
        assert!(listing.lines().skip(1).any(|row| row.contains("train")), "{listing}");
    }
    assert_eq!(operator.streams("train").await, streams);
    assert_eq!(operator.logs("train", &[]).await, "1\n2\n3\n");
}

#[tokio::test]
async fn a_recreated_collection_carries_on_without_repeats() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let script = "seq 1 3; await deleted; seq 4 6; await recreated; seq 7 9";
    let job = test.create(batch::job("train", test.script(script))).await;
    let collection = test.collect(&job).await;
    test.wait_status("train", "three lines", |status| status.totals.lines == 3).await;

    test.delete(&collection).await;
    test.release("deleted");
    test.collect(&job).await;
    test.wait_status("train", "six lines", |status| status.totals.lines == 6).await;
    test.release("recreated");
    let first = test.wait_phase("train", "Complete").await;

    test.delete(&collection).await;
    test.collect(&job).await;
    let second = test.wait_phase("train", "Complete").await;
    for status in [first, second] {
        assert_eq!((status.totals.runs, status.totals.streams, status.totals.lines, status.totals.gaps), (1, 1, 9, 0));
    }
    assert_eq!(operator.logs("train", &[]).await, "1\n2\n3\n4\n5\n6\n7\n8\n9\n");
}

#[tokio::test]
async fn a_namesake_of_the_workload_and_an_edit_of_the_spec_each_add_a_run() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let complete = async |runs| {
        let what = format!("{runs} complete runs");
        test.wait_status("train", &what, |status| status.phase == "Complete" && status.totals.runs == runs).await
    };
    let first = test.create(batch::job("train", test.script("echo first"))).await;
    let collection = test.collect(&first).await;
    complete(1).await;

    // The first job's pod stays, and still carries the name that the second job has.
    test.kubectl(&["delete", "jobs.batch", "train", "--cascade=orphan"]);
    test.create(batch::job("train", test.script("echo second"))).await;
    complete(2).await;
    assert_eq!(operator.logs("train", &[]).await, "second\n");

    test.create(batch::job("other", test.script("echo third"))).await;
    test.patch(&collection, json!({"spec": {"workload": {"name": "other"}}})).await;
    let status = complete(3).await;
    assert_eq!(status.totals.lines, 3);
    for (run, text) in status.runs.iter().zip(["third\n", "second\n", "first\n"]) {
        assert_eq!(operator.logs("train", &["--run", &run.uid]).await, text);
    }
}

#[tokio::test]
async fn idle_collections_cause_no_writes_even_when_the_operator_restarts() {
    /// Only time can show that nothing happens. This is several of the operator's status intervals.
    const WATCHED_FOR: Duration = Duration::from_secs(10);

    let test = Scenario::new().await;
    let mut operator = test.start_operator().await;
    test.collect(&test.create(batch::job("complete", test.script("echo done"))).await).await;
    test.collect(&volcano::job("waiting", 1)).await;
    test.create(Scenario::collection("stalled", json!({"workload": {"kind": "job", "name": "train"}}))).await;
    for (name, phase) in [("complete", "Complete"), ("waiting", "Waiting"), ("stalled", "Stalled")] {
        test.wait_phase(name, phase).await;
    }
    assert!(operator.terminate().await.success());
    let writes = || {
        let is_write = |verb: &str| !matches!(verb, "get" | "list" | "watch");
        Vec::from_iter(test.requests().into_iter().filter(|request| is_write(&request.verb)))
    };
    let before = writes().len();
    assert!(before >= 3, "the audit log missed the status writes");

    operator.start().await;
    tokio::time::sleep(WATCHED_FOR).await;
    let since = &writes()[before..];
    assert!(since.is_empty(), "{since:#?}");
}

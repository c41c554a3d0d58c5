//! Edits of a collection that bear on what is stored already, or is about to be.

use serde_json::json;

use super::{object, places};
use crate::harness::{Scenario, batch, container, eventually};

/// All that the store and its spool hold, other than lines.
fn stored_facts(test: &Scenario) -> String {
    let mut find = std::process::Command::new("find");
    let files = ["(", "-name", "journal", "-o", "-name", "*.json.zst", ")", "-exec", "zstdcat", "--force", "{}", "+"];
    let found = find.arg(test.path("store")).args(files).output().unwrap();
    String::from_utf8_lossy(&found.stdout).into_owned()
}

#[tokio::test]
async fn a_broken_edit_leaks_no_message_and_a_longer_retention_reaches_earlier_runs() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let mut pod = object("v1", "Pod", "solo");
    pod["spec"] =
        test.pod_spec([container("main", "await end; echo bye secret=hunter2 > /dev/termination-log; exit 1")]);
    let pod = test.create(pod).await;
    let collection = test.collect(&pod).await;
    test.wait_status("solo", "its stream", |status| status.totals.streams == 1).await;
    assert_eq!(places(&operator, "solo", "workload").await, ["Pod/solo"]);
    let wait_stored = async |text: &str| {
        eventually(&format!("the store to hold {text}"), async || {
            anyhow::ensure!(stored_facts(&test).contains(text), "it does not");
            Ok(())
        })
        .await;
    };

    test.patch(&collection, json!({"spec": {"redact": ["secret=[a-z0-9]+", "("]}})).await;
    test.wait_phase("solo", "Stalled").await;
    test.release("end");
    wait_stored(r#""exitCode":1"#).await;
    test.patch(&collection, json!({"spec": {"redact": ["secret=[a-z0-9]+"]}})).await;
    wait_stored("bye [REDACTED]").await;
    assert!(!stored_facts(&test).contains("hunter2"));

    test.patch(&collection, json!({"spec": {"workload": {"name": "other"}}})).await;
    wait_stored(r#""released":true"#).await;
    test.patch(&collection, json!({"spec": {"retention": "100d"}})).await;
    wait_stored(r#""retentionSeconds":8640000"#).await;
}

#[tokio::test]
async fn a_spec_broken_while_the_operator_is_down_leaves_no_stream_live() {
    let test = Scenario::new().await;
    let mut operator = test.start_operator().await;
    let job = test.create(batch::job("train", test.script("echo one; await end; echo two"))).await;
    let collection = test.collect(&job).await;
    test.wait_status("train", "a line", |status| status.totals.lines == 1).await;
    operator.terminate().await;
    test.patch(&collection, json!({"spec": {"redact": ["("]}})).await;
    operator.start().await;
    test.wait_status("train", "a gap for the pause", |status| status.totals.gaps == 1).await;

    test.release("end");
    test.patch(&collection, json!({"spec": {"redact": []}})).await;
    assert_eq!(test.wait_phase("train", "Complete").await.totals.gaps, 0);
    assert_eq!(operator.logs("train", &[]).await, "one\ntwo\n");
}

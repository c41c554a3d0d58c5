//! How long logs are kept, and how much of them.

use serde_json::json;

use super::store::Store;
use crate::faults::numbered::{Numbered, wait_read};
use crate::faults::oracle::audit_job;
use crate::harness::{Operator, Scenario};

super::in_every_store!(runs_expire_also_when_their_collection_is_gone, size_limits_keep_a_streams_start_and_end);

async fn runs_expire_also_when_their_collection_is_gone(test: &Scenario, store: &mut Store) {
    let mut operator = store.start_operator(test, &[]).await;
    let [brief, deleted, forever, running] = ["brief", "deleted", "forever", "running"].map(|n| Numbered::new(n, 40));
    let held = |lines: &Numbered| format!("{}; await {}", lines.burst(1..=10), lines.name);
    brief.run_with(test, &held(&brief), json!({"retention": "2s"})).await;
    let collection = deleted.run_with(test, &held(&deleted), json!({"retention": "2s"})).await;
    running.run_with(test, &held(&running), json!({"retention": "2s"})).await;
    forever.run_with(test, &forever.burst(1..=10), json!({"retention": "forever"})).await;
    wait_read(&operator, 40).await;
    audit_job(test, &operator, &forever, 10).await.assert_whole();
    operator.terminate().await;
    for name in ["brief", "deleted"] {
        assert_eq!(operator.logs(name, &[]).await.lines().count(), 10);
    }

    // Only the store can tell the next operator that this one ever existed.
    test.delete(&collection).await;
    test.kubectl(&["delete", "jobs.batch/deleted", "--wait=false"]);
    test.release("brief");
    operator.start().await;
    store.wait_empty("brief").await;
    store.wait_empty("deleted").await;
    for name in ["forever", "running"] {
        assert_eq!(operator.logs(name, &[]).await.lines().count(), 10);
    }

    operator.terminate().await;
    operator.args.push("--max-retention=1s".into());
    operator.start().await;
    store.wait_empty("forever").await;
    assert_eq!(operator.logs("running", &[]).await.lines().count(), 10);
    // Its pod is still there to be read, and must not be collected all over again.
    assert!(store.objects("brief").await.is_empty());
}

async fn size_limits_keep_a_streams_start_and_end(test: &Scenario, store: &mut Store) {
    const QUOTA: u64 = 200 << 10;
    const MAX_SIZE: u64 = 80 << 10;
    let operator = store.start_operator(test, &[&format!("--namespace-quota={QUOTA}")]).await;
    let first = overflow(test, store, &operator, "limited", MAX_SIZE).await;
    assert!(first <= MAX_SIZE, "{first}");
    let second = overflow(test, store, &operator, "over-quota", 1 << 20).await;
    assert!(first + second <= QUOTA, "{first} and {second}");
    assert_eq!(store.wait_settled(test, "limited").await, first);
}

/// Runs a job that would store some 300 KiB, and returns how much it does.
async fn overflow(test: &Scenario, store: &Store, operator: &Operator, name: &str, max_size: u64) -> u64 {
    const LINES: u64 = 80_000;
    let lines = Numbered::new(name, 30);
    lines.run_with(test, &lines.burst(1..=LINES), json!({"maxSize": max_size.to_string()})).await;
    let tally = audit_job(test, operator, &lines, LINES).await;
    assert!(tally.lost > 0 && tally.has_first && tally.has_last, "{tally:#?}");
    assert_eq!(tally.gap_reasons(), ["SizeLimit"]);
    store.wait_settled(test, name).await
}

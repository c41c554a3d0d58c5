//! `deletionPolicy: Delete` purges a collection's logs, and never holds its deletion up for long.

use std::time::{Duration, Instant};

use serde_json::json;

use super::store::Store;
use crate::faults::numbered::Numbered;
use crate::faults::oracle::audit_job;
use crate::harness::{Scenario, batch};

super::in_every_store!(a_purge_outlasts_an_outage_and_spares_later_logs, a_namespace_can_be_deleted_in_an_outage);

async fn a_purge_outlasts_an_outage_and_spares_later_logs(test: &Scenario, store: &mut Store) {
    let mut operator = store.start_operator(test, &[]).await;
    let [kept, purged, reused] = ["kept", "purged", "reused"].map(|name| Numbered::new(name, 40));
    let mut collections = Vec::new();
    for (lines, policy) in [(&kept, "Retain"), (&purged, "Delete"), (&reused, "Delete")] {
        collections.push(lines.run_with(test, &lines.burst(1..=10), json!({"deletionPolicy": policy})).await);
    }
    for lines in [&kept, &purged, &reused] {
        audit_job(test, &operator, lines, 10).await.assert_whole();
    }
    test.delete(&collections[0]).await;
    test.delete(&collections[1]).await;
    assert_eq!(store.objects("purged").await, []);

    store.take_down();
    let start = Instant::now();
    test.delete(&collections[2]).await;
    assert!(start.elapsed() < Duration::from_secs(30), "the finalizer stayed for {:?}", start.elapsed());
    let earlier = store.objects("reused").await;
    assert_ne!(earlier, []);

    let later = test.create(batch::job("later", test.script("echo later"))).await;
    let workload = json!({"kind": "Job", "name": later["metadata"]["name"]});
    test.create(Scenario::collection("reused", json!({"workload": workload}))).await;
    test.wait_status("reused", "the later line", |status| status.totals.lines == 1).await;
    operator.kill().await;
    store.bring_back();
    operator.start().await;

    let status = test.wait_phase("reused", "Complete").await;
    assert_eq!((status.totals.runs, status.totals.lines), (1, 1));
    assert_eq!(operator.logs("reused", &[]).await, "later\n");
    assert!(store.objects("reused").await.iter().all(|object| !earlier.contains(object)));
    assert_eq!(operator.logs("kept", &[]).await.lines().count(), 10);
}

async fn a_namespace_can_be_deleted_in_an_outage(test: &Scenario, store: &mut Store) {
    let _operator = store.start_operator(test, &["--roll-after=1s"]).await;
    let lines = Numbered::new("train", 40);
    lines.run_with(test, &lines.steady(10), json!({"deletionPolicy": "Delete"})).await;
    store.wait_chunk("train").await;

    store.take_down();
    test.delete(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": test.namespace}})).await;
    store.bring_back();
    store.wait_empty("train").await;
}

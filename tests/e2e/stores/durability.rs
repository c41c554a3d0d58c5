//! Lines reach the store once, through kills, outages and a lost spool, and damage stays where it is.

use std::time::Duration;

use serde_json::json;

use super::store::Store;
use crate::faults::crashes::{kill_at_random, terminate_in_time};
use crate::faults::numbered::{Numbered, wait_read, wait_read_more};
use crate::faults::oracle::audit_job;
use crate::faults::proxy::Fault;
use crate::harness::Scenario;

super::in_every_store!(
    a_minute_of_outage_loses_nothing,
    uploads_survive_kills,
    sigterm_flushes_and_a_lost_spool_is_refilled,
    a_damaged_chunk_is_named_and_the_rest_reads,
);

async fn a_minute_of_outage_loses_nothing(test: &Scenario, store: &mut Store) {
    const OUTAGE: Duration = Duration::from_secs(60);
    let mut operator = store.start_operator(test, &["--roll-after=1s"]).await;
    let lines = Numbered::new("train", 100);
    lines.run(test, &lines.steady(50)).await;
    store.wait_chunk("train").await;

    store.take_down();
    let outage = tokio::time::sleep(OUTAGE);
    test.wait_status("train", "the outage", |status| status.has_reason("StoreHealthy", "StoreFailing")).await;
    operator.wait_metric("logcollection_store_errors_total", &[], |errors| errors > 0.0).await;
    operator.wait_metric("logcollection_store_healthy", &[("collection", "train")], |healthy| healthy == 0.0).await;
    terminate_in_time(&mut operator).await;
    operator.start().await;
    wait_read_more(&operator, 500).await;

    // With the pod gone, the spool has the only copy.
    let written = lines.stop(test).await;
    test.kubectl(&["wait", "jobs.batch/train", "--for=condition=Complete", "--timeout=120s"]);
    test.wait_status("train", "every line", |status| status.totals.lines == written).await;
    outage.await;
    test.kubectl(&["delete", "pods", "--all"]);
    let status = test.wait_phase("train", "Collecting").await;
    assert!(status.is("StoreHealthy", "False") && !status.is("Complete", "True"), "{status:#?}");
    assert!(operator.metric("logcollection_spool_bytes", &[]).await > 0.0);

    store.bring_back();
    audit_job(test, &operator, &lines, written).await.assert_whole();
    test.wait_status("train", "a healthy store", |status| status.is("StoreHealthy", "True")).await;
    operator.wait_metric("logcollection_store_healthy", &[("collection", "train")], |healthy| healthy == 1.0).await;
    operator.wait_metric("logcollection_spool_bytes", &[], |bytes| bytes == 0.0).await;
}

async fn uploads_survive_kills(test: &Scenario, store: &mut Store) {
    // Kills then fall between a write and its answer.
    store.disturb_network(Fault::Slow(Duration::from_millis(150)));
    let mut operator = store.start_operator(test, &["--roll-after=1s"]).await;
    let lines = Numbered::new("train", 100);
    lines.run(test, &lines.steady(200)).await;
    store.wait_chunk("train").await;

    kill_at_random(&mut operator, 12).await;
    store.disturb_network(Fault::None);

    audit_job(test, &operator, &lines, lines.stop(test).await).await.assert_whole();
    store.wait_settled(test, "train").await;
}

async fn sigterm_flushes_and_a_lost_spool_is_refilled(test: &Scenario, store: &mut Store) {
    let mut operator = store.start_operator(test, &[]).await;
    let lines = Numbered::new("train", 100);
    let [flushed, spooled, unread] = [1..=1000, 1001..=2000, 2001..=3000].map(|numbers| lines.burst(numbers));
    lines.run(test, &format!("{flushed}; await restarted; {spooled}; await lost; {unread}")).await;
    let lose_spool = || std::fs::remove_dir_all(test.path("spool")).unwrap();

    wait_read(&operator, 1000).await;
    terminate_in_time(&mut operator).await;
    lose_spool();
    assert_eq!(operator.logs("train", &[]).await.lines().count(), 1000);

    operator.start().await;
    test.release("restarted");
    test.wait_status("train", "2,000 lines", |status| status.totals.lines == 2000).await;
    operator.kill().await;
    lose_spool();
    assert_eq!(operator.logs("train", &[]).await.lines().count(), 1000);
    test.release("lost");
    operator.start().await;

    audit_job(test, &operator, &lines, 3000).await.assert_whole();
}

async fn a_damaged_chunk_is_named_and_the_rest_reads(test: &Scenario, store: &mut Store) {
    let mut operator = store.start_operator(test, &[]).await;
    let lines = Numbered::new("train", 100);
    // A small limit makes small chunks.
    lines.run_with(test, &lines.burst(1..=10_000), json!({"maxSize": "1Mi"})).await;
    audit_job(test, &operator, &lines, 10_000).await.assert_whole();
    store.wait_settled(test, "train").await;
    operator.terminate().await;

    let chunks = store.chunks("train").await;
    assert!(chunks.len() >= 3, "{chunks:#?}");
    let chunk = &chunks[1].location;
    let mut content = store.read(chunk).await;
    let held = String::from_utf8(zstd::decode_all(&content[..]).unwrap()).unwrap();
    let middle = content.len() / 2;
    content[middle] ^= 0xff;
    store.write(chunk, content).await;

    let output = operator.plugin(&["logs", "train"]).await;
    let (log, errors) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(output.status.code() == Some(2) && errors.contains(chunk.filename().unwrap()), "{errors}");
    let held = Vec::from_iter(held.lines().map(|record| lines.number_of(record.splitn(4, ' ').last()?)));
    let damaged = held[0].unwrap()..=held[held.len() - 1].unwrap();
    let read = Vec::from_iter(log.lines().map(|line| lines.number_of(line).expect("no line is garbled")));
    let intact = |number: &u64| !damaged.contains(number);
    assert!(read.is_sorted_by(|a, b| a < b) && read.into_iter().filter(intact).eq((1..=10_000).filter(intact)));
}

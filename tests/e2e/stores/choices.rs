//! What a collection leaves out: secrets, containers, and the time that it is suspended.

use serde_json::json;

use super::store::Store;
use crate::faults::numbered::{DRAIN, Numbered, wait_read};
use crate::faults::oracle::{assert_totals, audit_job};
use crate::harness::{Scenario, batch, container};

super::in_every_store!(a_masked_secret_reaches_neither_spool_nor_store);

async fn a_masked_secret_reaches_neither_spool_nor_store(test: &Scenario, store: &mut Store) {
    const SECRET: &str = "hunter2";
    let assert_masked = |content: Vec<u8>| {
        let content = String::from_utf8_lossy(&content);
        assert!(content.contains("[REDACTED]") && !content.contains(SECRET));
    };
    let spool = || {
        let files = walkdir::WalkDir::new(test.path("spool")).into_iter().flatten();
        Vec::from_iter(files.flat_map(|file| std::fs::read(file.path()).unwrap_or_default()))
    };
    // Masking makes twins of the short lines. The long one is stored in pieces, and secrets lie across their borders.
    let output = |secret: &dyn Fn(u32) -> String| {
        let short: String = (0..100).map(|n| format!("login {}\n", secret(n))).collect();
        let long: String = (0..20_000).map(|n| format!("{} ", secret(n))).collect();
        format!("{short}{long}\n{short}")
    };
    std::fs::write(test.path("shared/output"), output(&|n| format!("key={SECRET}-{n}"))).unwrap();
    let script = format!(
        "cat /shared/output; await killed; cat /shared/output; echo key={SECRET}-0 >/dev/termination-log; {DRAIN}; exit 1"
    );
    let mut operator = store.start_operator(test, &[]).await;
    let job = test.create(batch::job("train", test.script(&script))).await;
    test.collect_with(&job, json!({"redact": [r"key=\S+"]})).await;

    wait_read(&operator, 201).await;
    operator.kill().await;
    assert_masked(spool());
    test.release("killed");
    operator.start().await;
    test.wait_phase("train", "Complete").await;

    assert!(operator.logs("train", &[]).await == output(&|_| "[REDACTED]".into()).repeat(2));
    assert!(assert_totals(test, &operator, "train").await.is("Lossless", "True"));
    operator.terminate().await;
    let mut everything = [spool(), operator.log().into_bytes()].concat();
    for object in store.objects("train").await {
        let content = store.read(&object.location).await;
        let compressed = object.location.extension() == Some("zst");
        everything.extend(if compressed { zstd::decode_all(&content[..]).unwrap() } else { content });
    }
    assert_masked(everything);
}

#[tokio::test]
async fn only_the_chosen_containers_are_read() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let names = ["train-a", "train-proxy", "metrics"];
    let spec = test.pod_spec(names.map(|name| container(name, &format!("echo {name}"))));
    let job = test.create(batch::job("train", spec)).await;
    test.collect_with(&job, json!({"containers": {"include": ["train-*"], "exclude": ["*-proxy"]}})).await;
    test.wait_phase("train", "Complete").await;

    assert_eq!(operator.logs("train", &[]).await, "train-a\n");
    assert_eq!(assert_totals(&test, &operator, "train").await.totals.streams, 1);
    let reads = Vec::from_iter(test.requests().into_iter().filter(|request| request.uri.contains("/log?")));
    assert!(!reads.is_empty() && reads.iter().all(|read| read.uri.contains("container=train-a")), "{reads:#?}");
}

#[tokio::test]
async fn a_suspended_collection_catches_up_on_what_is_still_there() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let [stays, goes] = ["stays", "goes"].map(|name| Numbered::new(name, 40));
    let mut collections = Vec::new();
    for lines in [&stays, &goes] {
        let script = format!("{}; await suspended; {}", lines.burst(1..=100), lines.burst(101..=200));
        collections.push(lines.run(&test, &script).await);
    }
    let suspend = async |suspend: bool| {
        for collection in &collections {
            test.patch(collection, json!({"spec": {"suspend": suspend}})).await;
        }
    };
    wait_read(&operator, 200).await;
    suspend(true).await;
    for name in ["stays", "goes"] {
        test.wait_phase(name, "Suspended").await;
    }

    test.release("suspended");
    test.kubectl(&["wait", "jobs.batch", "--all", "--for=condition=Complete", "--timeout=120s"]);
    test.kubectl(&["delete", "pods", "--selector=job-name=goes"]);
    assert_eq!(operator.logs("stays", &[]).await.lines().count(), 100);
    suspend(false).await;

    audit_job(&test, &operator, &stays, 200).await.assert_whole();
    let tally = audit_job(&test, &operator, &goes, 200).await;
    assert_eq!((tally.lost, tally.gap_reasons()), (100, vec!["Suspended"]));
}

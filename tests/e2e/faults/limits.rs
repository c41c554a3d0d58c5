//! What the operator takes from its machine, the API server and the node stays bounded.

use std::time::Duration;

use super::numbered::{DRAIN, Numbered, wait_read};
use super::oracle::{assert_totals, audit, audit_job};
use crate::harness::{Operator, Scenario, Status, batch, container};

/// The most that the process has had resident, in bytes.
pub fn peak_memory(operator: &Operator) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", operator.pid())).unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
    kibibytes.trim().parse::<u64>().unwrap() << 10
}

pub fn says_it_polls(status: &Status) -> bool {
    status.is("Ready", "True") && status.condition("Ready").is_some_and(|ready| ready.message.contains("poll"))
}

fn follows(test: &Scenario) -> usize {
    test.requests().iter().filter(|request| request.uri.contains("follow=true") && request.code == 200).count()
}

#[tokio::test]
async fn a_line_of_20_megabytes_is_never_held_whole() {
    const LENGTH: usize = 20_000_000;
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    // A whole job first, so that the program's own pages are not counted against the line.
    let warm_up = Numbered::new("warm-up", 100);
    warm_up.run(&test, &warm_up.burst(1..=1000)).await;
    let script = format!(
        "echo before; await followed; yes 0123456789 | tr -d '\\n' | head -c {LENGTH}; echo; {DRAIN}; echo after"
    );
    test.collect(&test.create(batch::job("long", test.script(&script))).await).await;
    test.wait_phase("warm-up", "Complete").await;
    wait_read(&operator, 1001).await;
    let before = peak_memory(&operator);
    test.release("followed");
    test.wait_phase("long", "Complete").await;

    let after = peak_memory(&operator);
    eprintln!("peak memory {} MiB before the line, {} MiB after", before >> 20, after >> 20);
    let stored = operator.logs("long", &[]).await;
    let lengths = Vec::from_iter(stored.lines().map(str::len));
    assert!(stored == format!("before\n{}\nafter\n", "0123456789".repeat(LENGTH / 10)), "lines of {lengths:?} bytes");
    assert_eq!(assert_totals(&test, &operator, "long").await.totals.lines, 3);
    assert!(after - before < LENGTH as u64, "it grew from {before} to {after} bytes");
}

#[tokio::test]
async fn containers_past_the_nodes_limit_of_follows_are_polled() {
    let test = Scenario::new().await;
    let mut operator = test.operator().await;
    operator.args.push("--max-follows-per-node=1".into());
    operator.start().await;
    let writers = ["a", "b", "c"].map(|name| Numbered::new(name, 40));
    let spec = test.pod_spec(writers.iter().map(|lines| container(&lines.name, &lines.steady(20))));
    test.collect(&test.create(batch::job("train", spec)).await).await;

    test.wait_status("train", "that it polls", says_it_polls).await;
    operator.wait_streams("train", "live lines", |all| all.iter().filter(|one| one.lines > 100).count() == 3).await;
    assert_eq!(follows(&test), 1);

    let mut written = Vec::new();
    for lines in &writers {
        written.push(lines.stop(&test).await);
    }
    test.wait_phase("train", "Complete").await;
    for ((stream, lines), written) in operator.streams("train").await.into_iter().zip(&writers).zip(written) {
        audit(&operator, "train", stream, lines, written).await.assert_whole();
    }
    assert_totals(&test, &operator, "train").await;
}

#[tokio::test]
async fn a_quiet_container_keeps_its_one_follow_and_is_seldom_checked_on() {
    /// Only time can show this. It is longer than any of the operator's deadlines for an answer.
    const SILENCE: Duration = Duration::from_secs(35);
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let lines = Numbered::new("quiet", 40);
    lines.run(&test, &format!("{}; await speak; {}; await end", lines.burst(1..=1), lines.burst(2..=2))).await;
    wait_read(&operator, 1).await;

    let reads = || test.requests().iter().filter(|request| request.uri.contains("/log?")).count();
    let before = reads();
    tokio::time::sleep(SILENCE).await;
    let checks = reads() - before;
    assert!(checks <= 4, "{checks} reads");
    let status = test.wait_phase("quiet", "Collecting").await;
    assert!(status.is("Ready", "True") && status.is("Lossless", "True") && !says_it_polls(&status), "{status:#?}");

    test.release("speak");
    wait_read(&operator, 2).await;
    assert_eq!(follows(&test), 1);
    test.release("end");
    audit_job(&test, &operator, &lines, 2).await.assert_whole();
}

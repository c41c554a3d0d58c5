//! Lines that `pods/log` would never serve.

use std::time::{Duration, Instant};

use anyhow::ensure;
use futures::future::join_all;
use serde_json::json;

use super::process::{Agent, start_both};
use super::stern::Stern;
use super::{assert_no_log_was_requested, is_full_size, wait_source};
use crate::faults::numbered::{DRAIN, Numbered, wait_read};
use crate::faults::oracle::{assert_totals, audit, audit_job};
use crate::faults::rotation::{OVER_THE_LIMIT, UNSEEN_LINES, flood_unseen};
use crate::faults::{deletions, node_files};
use crate::harness::{Scenario, batch, container, eventually, volcano};

const MB: u64 = 1_000_000;

#[tokio::test]
async fn a_flood_of_400_megabytes_at_20_a_second_is_stored_whole() {
    let test = Scenario::exclusive().await;
    let (operator, agent) = start_both(&test, &[]).await;
    let (stern, width) = (Stern::new(&test), if is_full_size() { 150 } else { 8000 });
    let (lines, last) = (Numbered::new("flood", width as usize), 400 * MB / width);
    lines.run(&test, &lines.paced(1..=last, 20 * MB / width)).await;
    lines.wait_written(&test, last).await;

    audit_job(&test, &operator, &lines, last).await.assert_whole();
    assert!(node_files::rotations(&test, "flood") > 0);
    assert_no_log_was_requested(&test);
    agent.wait_metric("containers", |held| held == 0.0).await;
    stern.report(last).await;
}

/// Every other pod has not even started its container when the operator dies.
#[tokio::test]
async fn pods_that_finish_and_are_deleted_while_the_operator_is_dead_are_stored_whole() {
    const LINES: u64 = 100;
    const AWAY: Duration = Duration::from_secs(20);
    let (count, test) = if is_full_size() { (100, Scenario::exclusive().await) } else { (8, Scenario::new().await) };
    let (mut operator, agent) = start_both(&test, &[]).await;
    let mut stern = Stern::new(&test);
    let job = test.create(volcano::job("sweep", count)).await;
    test.collect_with(&job, json!({"containers": {"include": ["main"]}})).await;
    let mut pods = Vec::new();
    for index in 0..count {
        let wait = "until [ -e /shared/go ]; do sleep 2; done";
        let print = Numbered::new(&format!("sweep-worker-{index}"), 40).burst(1..=LINES);
        let mut spec = test.script(&format!("{wait}; {print}; {DRAIN}"));
        spec["initContainers"] = json!(Vec::from_iter((index % 2 == 1).then(|| container("gate", wait))));
        pods.push(test.create(volcano::pod(&job, index, 0, spec)).await);
    }
    agent.wait_metric("containers", |held| held == f64::from(count)).await;
    test.wait_status("sweep", "every pod", |status| status.totals.streams == u64::from(count / 2)).await;

    operator.kill().await;
    stern.kill();
    let killed = Instant::now();
    test.release("go");
    join_all(pods.iter().map(async |pod| test.delete(&test.wait_pod(pod, "Succeeded").await).await)).await;
    node_files::wait_removed(&test, "sweep").await;
    agent.wait_metric("held_bytes", |bytes| bytes > 0.0).await;
    test.set_status(&job, volcano::status("Completed", 0)).await;
    tokio::time::sleep_until((killed + AWAY).into()).await;
    operator.start().await;
    stern.start();

    test.wait_phase("sweep", "Complete").await;
    assert_eq!(assert_totals(&test, &operator, "sweep").await.totals.streams, u64::from(count));
    for stream in operator.streams("sweep").await {
        let lines = Numbered::new(&stream.pod, 40);
        audit(&operator, "sweep", stream, &lines, LINES).await.assert_whole();
    }
    agent.wait_metric("held_bytes", |bytes| bytes == 0.0).await;
    stern.report(LINES * u64::from(count)).await;
}

/// The kubelet keeps the log of one earlier run, so most of these are gone when the operator is back.
#[tokio::test]
async fn every_run_of_a_crash_loop_is_stored_whole_though_the_operator_misses_most() {
    const CRASHES: u32 = 5;
    let lines_of = |run: u32| Numbered::new(&format!("run-{run}"), 40);
    let test = Scenario::new().await;
    let (mut operator, _agent) = start_both(&test, &[]).await;
    let mut stern = Stern::new(&test);
    let job = test.create(volcano::job("loop", 2)).await;
    test.collect(&job).await;
    let mut pods = Vec::new();
    for index in 0..2 {
        let runs = (0..=CRASHES).map(|run| {
            let (lines, code) = (lines_of(index * 10 + run).burst(1..=100), u32::from(run < CRASHES));
            format!("if mkdir /shared/{index}-{run} 2>/dev/null; then {lines}; await away; exit {code}; fi\n")
        });
        let mut spec = test.script(&runs.collect::<String>());
        spec["restartPolicy"] = json!("OnFailure");
        pods.push(test.create(volcano::pod(&job, index, 0, spec)).await);
    }
    wait_read(&operator, 200).await;
    operator.kill().await;
    stern.kill();
    test.release("away");
    join_all(pods.iter().map(|pod| test.wait_pod(pod, "Succeeded"))).await;
    test.delete(&pods[1]).await;
    node_files::wait_removed(&test, "loop-worker-1").await;
    operator.start().await;
    stern.start();

    for stream in operator.wait_ended("loop", 2 * (CRASHES as usize + 1)).await {
        let lines = lines_of(stream.index.unwrap() * 10 + stream.restart);
        audit(&operator, "loop", stream, &lines, 100).await.assert_whole();
    }
    assert_totals(&test, &operator, "loop").await;
    stern.report(200 * u64::from(CRASHES + 1)).await;
}

#[tokio::test]
async fn a_collection_applied_late_gets_the_rotated_and_compressed_files() {
    const EACH: u64 = 1400;
    let test = Scenario::new().await;
    let (operator, _agent) = start_both(&test, &[]).await;
    let lines = Numbered::new("late", 8000);
    let [first, second, last] = [1..=EACH, EACH + 1..=2 * EACH, 2 * EACH + 1..=2 * EACH + 5].map(|n| lines.burst(n));
    let job =
        test.create(batch::job("late", test.script(&format!("{first}; await 1; {second}; await 2; {last}")))).await;
    for rotations in 1..=2 {
        eventually("a rotation", async || {
            ensure!(node_files::rotations(&test, "late") >= rotations, "not yet");
            ensure!(rotations == 1 || node_files::files(&test, "late").iter().any(|name| name.ends_with(".gz")));
            Ok(())
        })
        .await;
        node_files::wait_rotation(&test, "late").await;
        test.release(&rotations.to_string());
    }
    lines.wait_written(&test, 2 * EACH + 5).await;
    test.collect(&job).await;

    audit_job(&test, &operator, &lines, 2 * EACH + 5).await.assert_whole();
    assert_no_log_was_requested(&test);
}

#[tokio::test]
async fn a_line_that_a_rotation_cuts_is_rejoined() {
    let test = Scenario::new().await;
    let (operator, _agent) = start_both(&test, &[]).await;
    let lines = Numbered::new("train", 1000);
    let cut_line = lines.line(OVER_THE_LIMIT + 1);
    let (start, rest) = cut_line.split_at(500);
    let flood = lines.burst(1..=OVER_THE_LIMIT);
    lines.run(&test, &format!("{flood}; printf '{start}'; await rotated; echo '{rest}'")).await;
    node_files::wait_rotation(&test, "train").await;
    test.release("rotated");

    audit_job(&test, &operator, &lines, OVER_THE_LIMIT + 1).await.assert_whole();
}

#[tokio::test]
async fn past_its_cap_the_agent_lets_go_and_a_gap_says_so() {
    let test = Scenario::new().await;
    let (mut operator, agent) = start_both(&test, &["--max-held=1Mi"]).await;
    let job = test.create(volcano::job("train", 1)).await;
    test.collect(&job).await;
    let lines = Numbered::new("train", 1000);
    let script = format!("{}; await away; {}; {DRAIN}", lines.burst(1..=10), lines.burst(11..=2000));
    let pod = test.create(volcano::pod(&job, 0, 0, test.script(&script))).await;
    wait_read(&operator, 10).await;
    wait_source(&operator, "train", "agent").await;

    operator.kill().await;
    test.release("away");
    test.delete(&test.wait_pod(&pod, "Succeeded").await).await;
    agent.wait_metric("dropped_bytes_total", |bytes| bytes > 2e6).await;
    agent.wait_metric("held_bytes", |bytes| bytes == 0.0).await;
    operator.start().await;

    let tally = audit(&operator, "train", operator.wait_ended("train", 1).await.remove(0), &lines, 2000).await;
    assert_eq!((tally.lost, tally.gap_reasons()), (1990, vec!["LogRemoved"]));
}

#[tokio::test]
async fn deleting_a_running_job_leaves_no_gap() {
    let (pods, test) = deletions::scenario().await;
    let (operator, _agent) = start_both(&test, &[]).await;
    for (stream, has_printed) in deletions::delete_running_job(&test, &operator, pods).await {
        assert!(stream.gaps.is_empty() && stream.lines >= u64::from(has_printed), "{stream:#?}");
    }
}

#[tokio::test]
async fn floods_that_were_rotated_before_their_first_read_are_stored_whole() {
    let test = Scenario::new().await;
    let (mut operator, _agent) = start_both(&test, &[]).await;
    let jobs = flood_unseen(&test, &mut operator).await;
    test.release("end");
    for lines in &jobs {
        audit_job(&test, &operator, lines, UNSEEN_LINES).await.assert_whole();
        assert!(test.wait_phase(&lines.name, "Complete").await.is("Lossless", "True"));
    }
}

/// The kubelet says the same of a container that it never started as of one that it has removed already.
#[tokio::test]
async fn a_pod_that_is_deleted_before_it_starts_leaves_no_gap() {
    let test = Scenario::new().await;
    let (operator, agent) = start_both(&test, &[]).await;
    let job = test.create(volcano::job("train", 2)).await;
    test.collect(&job).await;
    let mut spec = test.script("true");
    spec["volumes"] = json!([{"name": "shared", "configMap": {"name": "absent"}}]);
    let pods = join_all((0..2).map(|index| test.create(volcano::pod(&job, index, 0, spec.clone())))).await;
    agent.wait_metric("containers", |held| held == 2.0).await;
    test.wait_for(&pods[0], "waiting", |pod| pod["status"]["containerStatuses"].is_array()).await;
    test.delete(&pods[0]).await;
    test.force_delete(&pods[1]).await;
    test.set_status(&job, volcano::status("Completed", 0)).await;

    assert!(operator.wait_ended("train", 2).await.iter().all(|stream| stream.state == "NeverStarted"));
    assert!(test.wait_phase("train", "Complete").await.is("Lossless", "True"));
    agent.wait_metric("containers", |held| held == 0.0).await;
}

#[tokio::test]
async fn what_a_restarted_agent_or_an_absent_operator_misses_is_a_gap() {
    let test = Scenario::new().await;
    let (mut operator, agent) = start_both(&test, &[]).await;
    let mut job = batch::job("train", test.script("echo first; await away; echo second"));
    job["spec"]["completions"] = json!(2);
    test.collect(&job).await;
    let job = test.create(job).await;
    wait_source(&operator, "train", "agent").await;

    operator.kill().await;
    test.release("away");
    test.wait_for(&job, "done", |job| job["status"]["succeeded"] == 2).await;
    test.kubectl(&["delete", "pods", "--all"]);
    node_files::wait_removed(&test, "train").await;
    agent.kill().await;
    let _agent = Agent::start(&test, &[]).await;
    operator.start().await;

    let streams = operator.wait_ended("train", 2).await;
    let mut gaps = Vec::from_iter(streams.iter().flat_map(|one| one.gaps.iter().map(|gap| (one.lines, &*gap.reason))));
    gaps.sort_unstable();
    assert_eq!(gaps, [(0, "PodNotSeen"), (1, "LogRemoved")]);
}

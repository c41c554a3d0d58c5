//! Containers that are gone almost as soon as they have printed, and others that take their names.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::DeleteParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::numbered::{Numbered, wait_read};
use super::oracle::{assert_totals, audit, judge};
use crate::harness::pods::{IDLE, uid};
use crate::harness::{Scenario, cluster, container, pytorch, volcano};

#[tokio::test]
async fn a_hundred_pods_are_deleted_the_moment_they_finish() {
    const PODS: usize = 100;
    /// The node starts no more at once, so that pods finish, and are deleted, all through the test.
    const AT_ONCE: usize = 20;
    let test = Scenario::exclusive().await;
    let operator = test.start_operator().await;
    let job = test.create(volcano::job("sweep", PODS as u32)).await;
    test.collect(&job).await;
    test.wait_phase("sweep", "Collecting").await;

    let lines_of = |pod: &str| Numbered::new(pod, 40);
    let mut unborn = (0..PODS as u32).map(|index| {
        let script = format!("echo {}", lines_of(&format!("sweep-worker-{index}")).line(1));
        volcano::pod(&job, index, 0, test.script(&script))
    });
    for pod in unborn.by_ref().take(AT_ONCE) {
        test.create(pod).await;
    }
    let pods: Api<Pod> = Api::namespaced(test.client.clone(), &test.namespace);
    let mut changes = pin!(watcher(pods.clone(), Default::default()).applied_objects());
    let mut deleted = HashSet::new();
    while deleted.len() < PODS {
        let change = tokio::time::timeout(Duration::from_secs(120), changes.try_next()).await;
        let pod = change.expect("pods go on finishing").unwrap().unwrap();
        assert_eq!(pod.finalizers(), [""; 0]);
        let finished = pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Succeeded"));
        if finished && deleted.insert(pod.name_any()) {
            pods.delete(&pod.name_any(), &DeleteParams::default()).await.unwrap();
            if let Some(next) = unborn.next() {
                test.create(next).await;
            }
        }
    }
    test.set_status(&job, volcano::status("Completed", 0)).await;
    test.wait_phase("sweep", "Complete").await;

    assert_eq!(assert_totals(&test, &operator, "sweep").await.totals.streams, PODS as u64);
    let log = cluster::stdout(operator.plugin(&["logs", "sweep", "--timestamps"]).await);
    let tallies = Vec::from_iter(operator.streams("sweep").await.into_iter().map(|stream| {
        let (prefix, lines) = (format!("[{}/main] ", stream.pod), lines_of(&stream.pod));
        let own: String = log.split_inclusive('\n').filter_map(|row| row.strip_prefix(&prefix)).collect();
        judge(&own, stream, &lines, 1)
    }));
    let kept = tallies.iter().filter(|tally| tally.lost == 0).count();
    let mut reasons = Vec::from_iter(tallies.iter().flat_map(|tally| tally.gap_reasons()));
    reasons.sort_unstable();
    let reasons = Vec::from_iter(reasons.chunk_by(|a, b| a == b).map(|same| (same[0], same.len())));
    eprintln!("{kept} of {PODS} lines kept, gaps {reasons:?}");
    assert!(kept > PODS / 2, "marking a loss is no excuse for losing most: {kept} kept");
}

#[tokio::test]
async fn each_run_of_a_crash_loop_is_its_own_stream() {
    const CRASHES: u32 = 3;
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let lines_of = |run: u32| Numbered::new(&format!("run-{run}"), 40);
    let runs = (0..=CRASHES).map(|run| {
        let code = if run < CRASHES { run + 1 } else { 0 };
        format!("if mkdir /shared/{run} 2>/dev/null; then {}; exit {code}; fi\n", lines_of(run).burst(1..=100))
    });
    let mut spec = test.script(&runs.collect::<String>());
    spec["restartPolicy"] = json!("OnFailure");
    let job = test.create(volcano::job("loop", 1)).await;
    test.collect(&job).await;
    test.wait_phase("loop", "Collecting").await;
    test.wait_pod(&test.create(volcano::pod(&job, 0, 0, spec)).await, "Succeeded").await;

    let streams = operator.wait_ended("loop", CRASHES as usize + 1).await;
    for (run, stream) in (0..).zip(streams) {
        assert_eq!(stream.restart, run);
        let tally = audit(&operator, "loop", stream, &lines_of(run), 100).await;
        if run == CRASHES {
            tally.assert_whole();
        }
    }
    assert_totals(&test, &operator, "loop").await;
}

#[tokio::test]
async fn runs_that_failed_in_place_outlive_their_pods_with_their_exit_codes() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let job = test.create(pytorch::job("train")).await;
    test.collect(&job).await;
    let mut pods = Vec::new();
    for role in ["master", "worker"] {
        let script = format!(
            "if mkdir /shared/{role} 2>/dev/null; then echo {role} 0; await fail; exit 1; fi; echo {role} 1; await end"
        );
        let mut spec = test.pod_spec([container("pytorch", &script)]);
        spec["restartPolicy"] = json!("OnFailure");
        pods.push(test.create(pytorch::pod(&job, role, spec)).await);
    }
    for (lines, step) in [(2, "fail"), (4, "end")] {
        wait_read(&operator, lines).await;
        test.release(step);
    }
    for pod in &pods {
        test.wait_pod(pod, "Succeeded").await;
        test.delete(pod).await;
    }

    for stream in operator.wait_ended("train", 4).await {
        let (role, restart) = (stream.role.as_deref().unwrap().to_lowercase(), stream.restart.to_string());
        let log = operator.logs("train", &["--pod", &stream.pod, "--restart", &restart]).await;
        assert_eq!(log, format!("{role} {restart}\n"));
        assert_eq!(stream.exit_code, Some((stream.restart == 0).into()), "{stream:#?}");
    }
    assert_totals(&test, &operator, "train").await;
}

#[tokio::test]
async fn pods_that_take_each_others_name_keep_their_own_lines() {
    let test = Scenario::new().await;
    let mut operator = test.start_operator().await;
    let job = test.create(volcano::job("train", 1)).await;
    test.collect(&job).await;
    let lines = [0, 1, 2].map(|attempt| Numbered::new(&format!("attempt-{attempt}"), 40));
    let create = async |attempt: u32, then: &str| {
        let script = format!("{}; {then}", lines[attempt as usize].burst(1..=100));
        test.create(volcano::pod(&job, 0, attempt, test.script(&script))).await
    };

    let first = create(0, IDLE).await;
    wait_read(&operator, 100).await;
    test.force_delete(&first).await;
    let second = create(1, &format!("await away; {}; {IDLE}", lines[1].burst(101..=200))).await;
    operator.wait_streams("train", "the first ended", |all| all.len() == 2 && all[0].state != "Live").await;
    wait_read(&operator, 200).await;

    // The operator comes back to a cursor, and to a pod of the same name that is another.
    operator.kill().await;
    test.release("away");
    lines[1].wait_written(&test, 200).await;
    test.force_delete(&second).await;
    let third = test.wait_pod(&create(2, "true").await, "Succeeded").await;
    operator.start().await;

    let streams = operator.wait_ended("train", 3).await;
    let expected =
        [(&first, 100, 0, &["EndUnconfirmed"][..]), (&second, 200, 100, &["LogRemoved"]), (&third, 100, 0, &[])];
    for ((stream, lines), (pod, written, lost, gaps)) in streams.into_iter().zip(&lines).zip(expected) {
        assert_eq!(stream.pod_uid, uid(pod));
        let tally = audit(&operator, "train", stream, lines, written).await;
        assert_eq!((tally.lost, &tally.gap_reasons()[..]), (lost, gaps), "{tally:#?}");
    }
    assert_totals(&test, &operator, "train").await;
}

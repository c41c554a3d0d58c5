//! What is kept of a pod.

use logcollection_api::ContainerStateName;
use serde_json::json;

use super::fixtures::*;
use crate::{PodEvent, PodRecord, Sighting};

#[test]
fn nothing_from_the_spec_or_foreign_metadata_is_kept() {
    let pod = pod("Running", "main=running")
        .in_workflow("wf[0].train")
        .with(json!({"metadata": {"labels": {"team": "SECRET"}, "annotations": {"workflows.argoproj.io/template": "SECRET"}}}))
        .patch("spec", "main", json!({"args": ["SECRET"], "env": [{"name": "TOKEN", "value": "SECRET"}]}));
    let stored = serde_json::to_string(&pod.trimmed()).unwrap();
    assert!(stored.contains("wf[0].train") && !stored.contains("SECRET"), "{stored}");
}

#[test]
fn every_message_can_be_masked() {
    let message = json!({"message": "SECRET"});
    let mut pod = pod("Failed", "init:i=1 main=waiting")
        .restarted("main", "1")
        .with(json!({"status": message}))
        .patch("status", "i", json!({"state": {"terminated": message}}))
        .patch("status", "main", json!({"state": {"waiting": message}, "lastState": {"terminated": message}}))
        .trimmed();
    assert_eq!(pod.texts_mut().map(|text| text.clear()).count(), 4);
    assert!(!serde_json::to_string(&pod).unwrap().contains("SECRET"));
}

#[test]
fn a_long_message_is_cut_between_characters() {
    let pod = pod("Failed", "main=1").with(json!({"status": {"message": "€".repeat(100_000)}})).trimmed();
    assert_eq!(pod.message.unwrap().len(), 8190);
}

#[test]
fn restarts_follow_the_policy() {
    let containers = "init:done=0 init:failed=1 sidecar:s=0 done2=0 failed2=1 runs=running ephemeral:e=1";
    let may_restart = |policy| {
        let containers = pod("Running", containers).policy(policy).trimmed().containers;
        containers.into_iter().filter(|c| c.may_restart).map(|c| c.name).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(may_restart("Never"), "s");
    assert_eq!(may_restart("OnFailure"), "failed s failed2 runs");
    assert_eq!(may_restart("Always"), "failed s done2 failed2 runs");
}

#[test]
fn a_record_survives_storage_and_a_repeated_status() {
    let status = pod("Running", "main=1").restarted("main", "2");
    let record = Run::of_pod([status.clone()]).records.remove(0);
    let mut restored: PodRecord = serde_json::from_str(&serde_json::to_string(&record).unwrap()).unwrap();
    restored.observe(status.trimmed(), at(LATE));
    assert_eq!(restored, record);
    assert_eq!(
        record.exits.iter().map(|exit| (exit.restart, exit.termination.exit_code)).collect::<Vec<_>>(),
        [(0, 2), (1, 1)]
    );
}

#[test]
fn a_crash_loop_keeps_its_first_failure_and_its_latest_exits() {
    let runs = (0..100).map(|restart| {
        let end = json!({"terminated": {"containerID": format!("run-{restart}")}});
        pod("Running", "main=1").policy("Always").patch(
            "status",
            "main",
            json!({"restartCount": restart, "state": end}),
        )
    });
    let restarts: Vec<_> = Run::of_pod(runs).records[0].exits.iter().map(|exit| exit.restart).collect();
    assert_eq!(restarts, [0, 93, 94, 95, 96, 97, 98, 99]);
}

#[test]
fn events_are_bounded_without_losing_an_eviction() {
    let event = |reason: &str, number: i64| PodEvent {
        reason: reason.into(),
        message: number.to_string(),
        time: Some(at(number)),
    };
    let mut record = PodRecord::default();
    record.note_event(event("Evicted", 0));
    record.note_event(PodEvent { time: None, ..event("Evicted", 0) });
    assert_eq!(record.events, [event("Evicted", 0)]);
    (0..100).for_each(|number| record.note_event(event("BackOff", number)));
    assert_eq!(
        (record.events.len(), &record.events[0], &record.events[15]),
        (16, &event("Evicted", 0), &event("BackOff", 99))
    );
    (0..100).for_each(|number| record.note_event(event("Evicted", number)));
    assert_eq!((record.events.len(), &record.events[0]), (16, &event("Evicted", 0)));
}

#[test]
fn an_oom_kill_shows_while_a_helper_still_runs() {
    let mut run = Run::of_pod([pod("Running", "main=137/OOMKilled helper=running")]);
    let summary = run.records[0].summary();
    let main = &summary.containers[0];
    assert_eq!((summary.phase.as_str(), summary.deleted), ("Running", false));
    assert_eq!(
        (main.state, main.reason.as_deref(), main.exit_code),
        (ContainerStateName::Terminated, Some("OOMKilled"), Some(137))
    );
    assert!(run.records[0].is_troubled());
    assert_eq!(crate::first_failure(&run.known()).unwrap().reason.as_deref(), Some("OOMKilled"));
    run.mark_all(Sighting::Deleted);
    assert!(run.records[0].summary().deleted);
}

#[test]
fn trouble_is_failure_or_being_unable_to_start() {
    let is_troubled = |pod| Run::of_pod([pod]).records[0].is_troubled();
    assert!(is_troubled(founding_pod()));
    assert!(is_troubled(pod("Pending", "main=waiting/ImagePullBackOff")));
    assert!(is_troubled(pod("Running", "main=running").restarted("main", "1")));
    assert!(!is_troubled(pod("Pending", "init:i=running main=waiting/PodInitializing")));
    assert!(!is_troubled(pod("Succeeded", "sidecar:s=143 main=0")));
}

#[test]
fn a_wait_for_a_node_begins_when_the_pod_leaves_its_gate_or_queue() {
    let unplaced = |reason: &str, message: &str| {
        let condition = serde_json::json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message, "lastTransitionTime": at(0)});
        pod("Pending", "main=missing").with(serde_json::json!({"status": {"conditions": [condition]}}))
    };
    let full = unplaced("Unschedulable", "0/1 nodes are available: 1 Insufficient cpu.");
    let queued = unplaced("Unschedulable", "pod group is not ready, 1 Pending, 1 minAvailable");
    for (first, since) in [(unplaced("SchedulingGated", ""), 5000), (queued, 5000), (full.clone(), 0)] {
        let mut run = Run::of_pod([first]);
        for now in [5000, 5100] {
            run.now = now;
            run.see(full.clone());
            assert_eq!(crate::blockages(&run.known(), |_| Vec::new(), &[], at(now))[0].stall.since, at(since));
        }
    }
}

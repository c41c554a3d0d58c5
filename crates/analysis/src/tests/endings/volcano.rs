//! Volcano Jobs.

use super::*;

#[test]
fn a_volcano_job() {
    let job = |phase, spec| volcano(phase, 2, spec, json!({"running": 2}));
    let pods = |states: &[&str]| {
        let pod =
            |(index, state): (u32, &&str)| pod_in("main", state).in_volcano(index, &index.to_string(), 0, Some(0));
        Vec::from_iter((0..).zip(states).map(pod))
    };
    let on = |event: &str, action: &str| json!({"policies": [{"event": event, "action": action}]});
    let running = job("Running", json!({}));
    stale(&running, &pods(&["0", "1"]));
    stale(&job("Pending", json!({})), &pods(&["0", "0"]));
    stale(&job("", json!({})), &pods(&["0", "0"]));
    stale(&status(&running, json!({"succeeded": 2})), &[]);
    stale(&job("Running", json!({"minSuccess": 1})), &pods(&["0", "running"]));
    stale(&job("Running", on("PodFailed", "TerminateJob")), &pods(&["1", "running"]));
    stale(&volcano("Completing", 2, json!({}), json!({})), &[]);
    stale(&job("Inqueue", json!({})), &pods(&["0", "0"]));
    stale(&volcano("Restarting", 2, json!({}), json!({"retryCount": 3})), &[]);
    sound(&volcano("Restarting", 2, json!({}), json!({"retryCount": 2})), &[]);
    sound(&volcano("Restarting", 2, json!({}), json!({"retryCount": 3, "terminating": 1})), &[]);
    sound(&running, &pods(&["0"]));
    sound(&status(&job("Pending", json!({})), json!({"retryCount": 1})), &pods(&["0", "0"]));
    sound(&job("Running", on("PodFailed", "RestartJob")), &pods(&["0", "1"]));
    sound(&job("Aborted", json!({})), &pods(&["0", "0"]));
    sound(&job("Completing", json!({})), &pods(&["0", "running"]));

    let tasks = |own: Value| json!({"tasks": [merged(json!({"name": "work", "replicas": 2}), own), {"name": "ps", "replicas": 1}]});
    let led = job("Running", tasks(on("TaskCompleted", "CompleteJob")));
    stale(&led, &pods(&["0", "0"]));
    sound(&led, &pods(&["0", "running"]));
    let overruled = merged(on("PodFailed", "TerminateJob"), tasks(on("PodFailed", "SyncJob")));
    sound(&job("Running", overruled), &pods(&["1", "running"]));
}

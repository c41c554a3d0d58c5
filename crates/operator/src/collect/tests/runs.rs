//! What becomes of an active run as events come, late or not at all.

use std::collections::BTreeSet;

use logcollection_analysis::Sighting;
use logcollection_api::{Outcome, StreamState};
use serde_json::{Value, json};

use super::fixture::{Cluster, Operator, finished, job, job_set, object, pod, running, warning};

async fn reading(spec: Value) -> Operator {
    let train = job("train", None);
    let mut operator = Cluster::new(spec, [running(pod("train-0", &train)), train]).start().await;
    operator.run_until("a live stream", |it| it.summary("train").streams_in(StreamState::Live) == 1).await;
    operator
}

#[tokio::test]
async fn a_pod_is_followed_on_its_event_with_the_warning_that_came_before_it() {
    let mut operator = reading(json!({})).await;
    for object in [warning("train-1"), running(pod("train-1", &job("train", None)))] {
        operator.apply(object);
        operator.catch_up().await;
    }
    assert_eq!(operator.summary("train").streams_in(StreamState::Live), 2);
    operator.run_until("the facts to be stored", |it| it.summary("train").facts_stored).await;
    assert_eq!(operator.facts("train").await.pods["train-1"].events.len(), 1);
}

#[tokio::test]
async fn a_pod_that_was_deleted_before_its_workload_was_seen_is_recorded() {
    let mut operator = Cluster::new(json!({}), []).start().await;
    operator.apply(pod("train-0", &job("train", None)));
    operator.delete("train-0");
    operator.catch_up().await;
    operator.apply(job("train", None));
    operator.run_until("the pod", |it| it.summary("train").totals.pods == 1 && it.summary("train").facts_stored).await;
    assert_eq!(operator.facts("train").await.pods["train-0"].sighting, Sighting::Deleted);
}

#[tokio::test]
async fn a_pod_that_came_before_its_owner_is_followed_on_the_owners_event() {
    let (set, spec) = (job_set("set"), json!({"workload": {"kind": "JobSet", "name": "set"}}));
    let workers = job("workers", Some(&set));
    let mut operator = Cluster::new(spec, [set]).start().await;
    operator.run_until("the run", |it| it.summary("set").facts_stored).await;
    for (object, streams) in [(running(pod("workers-0", &workers)), 0), (workers, 1)] {
        operator.apply(object);
        operator.catch_up().await;
        assert_eq!(operator.summary("set").streams_in(StreamState::Live), streams);
    }
}

#[tokio::test]
async fn what_vanished_while_the_watches_were_down_is_recorded_as_gone() {
    let mut operator = reading(json!({})).await;
    ["train", "train-0"].into_iter().for_each(|name| _ = operator.cluster.delete(name));
    operator.relist();
    operator.settle().await;
    operator.run_until("the run to be stored", |it| it.summary("train").is_finished()).await;
    let facts = operator.facts("train").await;
    assert_eq!((facts.run.outcome, facts.pods["train-0"].sighting), (Outcome::Deleted, Sighting::Lost));
}

#[tokio::test]
async fn a_workload_that_leaves_the_selector_is_released_and_its_streams_are_suspended() {
    let without_skip = json!({"matchExpressions": [{"key": "skip", "operator": "DoesNotExist"}]});
    let mut operator = reading(json!({"workload": {"kind": "Job", "selector": without_skip}})).await;
    let mut labelled = job("train", None);
    labelled["metadata"]["labels"] = json!({"skip": "yes"});
    operator.apply(labelled);
    operator.settle().await;
    let run = operator.summary("train");
    assert!(run.info.released && run.info.retained_from.is_some());
    assert_eq!(run.streams_in(StreamState::Incomplete), 1);
}

#[tokio::test]
async fn a_restart_of_all_containers_gives_one_stream_for_each_run_whichever_statuses_are_seen() {
    let removed = json!({"terminated": {"exitCode": 137, "reason": "RestartingAllContainers"}});
    let exit = |id: &str, code: i32| json!({"terminated": {"exitCode": code, "containerID": id}});
    let status = |phase: &str, id: Option<&str>, count: u32, state: Value| {
        let last = (count > 0).then_some(&removed);
        let main = json!({"name": "main", "containerID": id, "restartCount": count, "state": state, "lastState": last});
        json!({"phase": phase, "containerStatuses": [main]})
    };
    let between = [
        status("Running", Some("train-0"), 0, exit("train-0", 88)),
        status("Running", Some("train-0"), 1, json!({"waiting": {"reason": "RestartingAllContainers"}})),
        status("Pending", None, 1, json!({"waiting": {"reason": "ContainerCreating"}})),
        status("Running", Some("b"), 1, json!({"running": {}})),
    ];
    let end = status("Succeeded", Some("b"), 1, exit("b", 0));
    let seeing = async |shown: usize| {
        let (mut operator, mut pod) = (reading(json!({})).await, pod("train-0", &job("train", None)));
        let statuses = between.iter().enumerate().filter(|(position, _)| shown >> position & 1 == 1);
        for status in statuses.map(|(_, status)| status).chain([&end]) {
            pod["status"] = status.clone();
            operator.apply(pod.clone());
        }
        operator.apply(finished(job("train", None)));
        operator.settle().await;
        let facts = operator.facts("train").await;
        let streams = facts.streams.values().map(|it| (it.restart, it.exit.as_ref().map(|exit| exit.exit_code)));
        assert_eq!(BTreeSet::from_iter(streams), [(0, (shown & 1 == 1).then_some(88)), (1, Some(0))].into());
        assert_eq!((facts.streams.len(), facts.findings.len()), (2, 0), "the selection {shown:b}");
    };
    futures::future::join_all((0..1 << between.len()).map(seeing)).await;
}

#[tokio::test]
async fn a_run_keeps_its_labels_series_images_and_nodes_but_no_secret_or_argument() {
    let mut train = finished(job("train", None));
    train["metadata"]["generateName"] = json!("tr");
    train["metadata"]["labels"] = json!({"team": "vision", "key": "hunter2", "controller-uid": "train"});
    let mut pod = pod("train-0", &train);
    pod["spec"]["containers"] = json!([{"name": "main", "image": "torch:2", "args": ["--private"]}]);
    pod["status"]["containerStatuses"][0]["imageID"] = json!("docker.example/torch@sha256:0123");
    let mut operator = Cluster::new(json!({"redact": ["hunter2"]}), [train, pod]).start().await;
    operator.settle().await;

    let (summary, facts) = (operator.summary("train"), operator.facts("train").await);
    assert_eq!(Vec::from_iter(summary.info.labels.iter()), [("key", "[REDACTED]"), ("team", "vision")]);
    assert_eq!((summary.info.series().as_str(), summary.nodes.contains("node")), ("Job/tr*", Some(true)));
    let main = &facts.pods["train-0"].pod.containers[0];
    assert_eq!((main.image.as_deref(), main.digest.as_deref()), (Some("torch:2"), Some("sha256:0123")));
    assert!(!json!(facts).to_string().contains("--private"));
}

#[tokio::test]
async fn a_failure_is_news_unless_it_is_old_or_was_asked_for() {
    let failed = |name: &str, ended: &str, message: &str| {
        let mut job = job(name, None);
        let condition = json!({"type": "Failed", "status": "True", "lastTransitionTime": ended, "message": message});
        job["status"] = json!({"conditions": [condition]});
        job
    };
    let (now, before) = ("2027-01-01T00:01:00Z", "2026-12-29T00:00:00Z");
    let jobs = [failed("new", now, ""), failed("old", before, ""), failed("stopped", now, "Stopped with strategy")];
    let mut operator = Cluster::new(json!({"retention": "forever"}), jobs).start().await;
    operator.settle().await;
    let classes = ["new", "old", "stopped"].map(|name| operator.summary(name).info.notice.as_ref().map(|it| it.class));
    assert_eq!(classes, [Some(Some(logcollection_api::FailureClass::Unknown)), None, None]);
}

#[tokio::test]
async fn a_run_knows_while_its_workload_is_suspended() {
    let mut queued = job("train", None);
    queued["spec"] = json!({"suspend": true});
    let mut operator = Cluster::new(json!({}), [queued]).start().await;
    operator.run_until("the suspension", |it| it.summary("train").info.suspended).await;
    operator.apply(job("train", None));
    operator.run_until("the admission", |it| !it.summary("train").info.suspended).await;
}

#[tokio::test]
async fn a_train_job_that_outlasts_its_job_set_is_reported() {
    let mut train = object("trainer.kubeflow.org/v1alpha1", "TrainJob", "train", None);
    train["status"] = json!({"jobsStatus": [{"name": "node", "active": 1}]});
    let set = object("jobset.x-k8s.io/v1alpha2", "JobSet", "set", Some(&train));
    let spec = json!({"workload": {"kind": "TrainJob", "selector": {}}, "gracePeriod": "1s"});
    let mut operator = Cluster::new(spec, [train, set.clone()]).start().await;
    operator.run_for(10).await;
    assert!(operator.summary("train").findings.is_empty());
    operator.apply(finished(set));
    operator.run_until("the finding", |it| !it.summary("train").findings.is_empty()).await;
    assert!(operator.summary("train").findings[0].message.ends_with("its JobSet has ended."));
}

//! The last state of objects that real controllers produced, trimmed. `docs/verification.md` has their versions.
//! A step's pod also carries the telling lines of its executor's log, as `executorLog`.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::fixtures::*;
use crate::{Conclusion, Report, Search, Sighting, conclude, first_failure};

struct Recording {
    pods: Vec<Value>,
    objects: Vec<Value>,
}

fn recording(name: &str) -> Recording {
    let path = format!("{}/src/tests/real/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let all = Vec::from_iter(std::fs::read_to_string(path).unwrap().lines().map(|line| line.parse::<Value>().unwrap()));
    assert_eq!(check(&all, Timestamp::MAX).unwrap(), [], "{name}");
    let (pods, objects) = all.into_iter().partition(|object| object["kind"] == "Pod");
    Recording { pods, objects }
}

/// Each pod's step or role, index and attempt, as `name[index]#attempt`.
pub fn places(run: &Run) -> String {
    let places = run.records.iter().map(|record| &record.placement).map(|place| {
        let index = place.index.map(|index| format!("[{index}]")).unwrap_or_default();
        format!("{}{index}#{}", place.step.as_deref().or(place.role.as_deref()).unwrap_or_default(), place.attempt)
    });
    Vec::from_iter(places).join(" ")
}

impl Recording {
    /// Of the first object, with every pod that it implies.
    fn run(&self) -> Run {
        let (root, between) = (parse(&self.objects[0]), Vec::from_iter(self.objects.iter().map(parse).map(Arc::new)));
        let pods = self.pods.iter().cloned().map(TestPod).filter(|pod| root.claims(&pod.trimmed(), &between));
        let mut run = Run::through(&self.objects[0], &self.objects, pods);
        run.records
            .iter_mut()
            .filter(|record| record.pod.deleting)
            .for_each(|record| record.sighting = Sighting::Deleted);
        assert_eq!(root.unseen_pods(&run.known()), []);
        run
    }

    fn places(&self) -> String {
        places(&self.run())
    }

    /// What each step made, with or without its executor's log.
    fn children(&self, with_logs: bool) -> String {
        let run = self.run();
        let steps = Vec::from_iter(run.records.iter().filter_map(|step| {
            let creation = step.creation_under_way()?;
            let pod = self.pods.iter().find(|pod| pod["metadata"]["uid"] == step.pod.uid)?;
            let mut lines = pod["executorLog"].as_array().filter(|_| with_logs).into_iter().flatten();
            let report = lines.find_map(|line| creation.read_log_line(&format!("untimed {}", line.as_str()?)));
            Some((step, creation, report.unwrap_or(Report::Silent)))
        }));
        let waited = SignedDuration::from_hours(1);
        let searches =
            steps.iter().map(|(step, creation, report)| Search { step, creation, report: Some(report), waited });
        let objects = Vec::from_iter(self.objects.iter().chain(&self.pods).map(parse).map(Arc::new));
        let describe = |conclusion| match conclusion {
            Conclusion::Found(child) => child.name,
            Conclusion::Missed(miss) => miss.reason.to_string(),
            other => format!("{other:?}"),
        };
        let conclusions = conclude(&Vec::from_iter(searches), Default::default(), "ml", &objects);
        Vec::from_iter(conclusions.into_iter().map(describe)).join(" ")
    }
}

#[test]
fn pods_are_placed_and_nothing_is_held_against_them() {
    let cases = [
        ("argo-steps", "prepare#0 train#0 shard[0]#0 shard[1]#0 optional#0 train#1 train#2 onExit#0"),
        ("argo-dag-podgc", "a#0 a.onExit#0 fit[0]#0 fit[1]#0 fit[0]#1 fit[1]#1"),
        ("argo-nested-retry", "first#0 inner#0 inner#1 first#1 inner#2 inner#3"),
        ("argo-retry-command", "prepare#0 train#0 train#1 onExit#0 train#2 train#3 onExit#1"),
        ("argo-resource-retried", "launch#0 launch#1"),
        ("argo-container-set", "db#0 set#0 work#0"),
        ("argo-loop", "fit[0]#0 fit[1]#0 grid[0]#0"),
        ("argo-pipeline", "root-driver#0 score[0]#0 score[1]#0 prep-driver#0 prep#0 train#0 train#1"),
        ("jobset-leader-decides", "leader[0]#0 work[0]#0 work[1]#0"),
        ("mpijob-v2", "worker[0]#0 worker[1]#0 launcher[0]#0"),
        ("mpijob-v2-failed", "worker[1]#0 worker[2]#0 launcher[0]#0 launcher[0]#1"),
        ("pytorch-exitcode", "master[0]#0 worker[0]#0 worker[1]#0 worker[1]#1 worker[1]#2"),
        ("pytorch-elastic", "worker[0]#0 worker[1]#0"),
        ("tfjob", "ps[0]#0 worker[0]#0 worker[1]#0 worker[1]#1"),
        ("xgboostjob", "master[0]#0 worker[0]#0"),
        ("paddlejob", "worker[0]#0 worker[1]#0"),
        ("jaxjob", "worker[0]#0 worker[1]#0"),
        ("mpijob-v1", "worker[0]#0 worker[1]#0 launcher[0]#0"),
        ("rayjob-retried", "worker[0]#0 head#0 submitter#0 head#1 worker[0]#1 submitter#1"),
        ("volcano-out-of-retries", "worker[0]#0 worker[1]#0 worker[1]#1 worker[0]#1 worker[1]#2 worker[0]#2"),
        ("volcano-restart-task", "master[0]#0 worker[0]#0 worker[1]#0 worker[1]#1 worker[0]#1"),
        ("volcano-completed-by-command", "worker[0]#0 worker[1]#0"),
        ("volcano-resumed", "worker[0]#0 worker[1]#0 worker[0]#1 worker[1]#1"),
    ];
    assert_eq!(
        cases.map(|(name, _)| (name, recording(name).places())),
        cases.map(|(name, places)| (name, places.to_owned()))
    );
}

#[test]
fn steps_are_linked_to_what_they_made() {
    for (name, with_logs, without) in [
        ("argo-resource-json", "child-mg2p7", "ObjectNotFound"),
        ("argo-resource-retried", "train-gvb5b train-vld59", "ObjectNotFound ObjectNotFound"),
        ("argo-resource-fixed", "fixed", "fixed"),
        ("argo-resource-outlives", "child-z6dvn bare-8vfpq", "ObjectNotFound ObjectNotFound"),
        ("argo-resource-elsewhere", "OtherNamespace Nothing", "OtherNamespace Nothing"),
    ] {
        let recording = recording(name);
        assert_eq!((&*recording.children(true), &*recording.children(false)), (with_logs, without), "{name}");
    }
}

#[test]
fn the_executor_is_known_whatever_its_resource_step_does() {
    let run = recording("argo-resource-no-job").run();
    let executors = run.records.iter().filter(|record| record.pod.runs_executor);
    assert_eq!(Vec::from_iter(executors.filter_map(|it| it.placement.step.as_deref())), ["make", "read", "drop"]);
    assert!(run.records.iter().all(|record| record.pod.creation.is_none()));
}

#[test]
fn a_loops_items_are_kept() {
    let items = Vec::from_iter(recording("argo-loop").run().records.into_iter().filter_map(|record| record.pod.item));
    assert_eq!(items, ["eu-west", "us.east b", "lr:0.1,opt:sgd"]);
}

#[test]
fn executions_share_a_series_and_the_names_of_their_steps() {
    for (name, series) in [("argo-cron", "CronWorkflow/nightly"), ("argo-template", "WorkflowTemplate/report")] {
        let Run { workload: Some(workflow), records, .. } = recording(name).run() else { panic!() };
        assert_eq!(workflow.series.unwrap().as_str(), series);
        assert_eq!(records[0].placement.step.as_ref(), Some(&workflow.name));
        assert_eq!(records[0].placement.across_runs(&workflow.name).step, None);
    }
    let pipeline = recording("argo-pipeline").run().records;
    let steps = BTreeSet::from_iter(pipeline.iter().filter_map(|record| record.placement.across_runs("kfp").step));
    assert_eq!(Vec::from_iter(steps), ["for-loop-1.score", "prep", "prep-driver", "root-driver", "train"]);
}

#[test]
fn only_an_mpi_jobs_workers_are_left_idle() {
    for name in ["mpijob-v2", "mpijob-v2-failed"] {
        let run = recording(name).run();
        let idle = run.records.iter().filter(|record| run.workload.as_ref().unwrap().has_left_idle(record));
        assert_eq!(Vec::from_iter(idle.filter_map(|it| it.placement.role.as_deref())), ["worker"; 2], "{name}");
    }
}

#[test]
fn workers_that_are_stopped_when_the_leader_succeeds_have_not_failed() {
    assert_eq!(first_failure(&recording("jobset-leader-decides").run().known()), None);
}

#[test]
fn terminating_a_workflow_is_no_failure_of_its_steps() {
    assert_eq!(first_failure(&recording("argo-terminate").run().known()), None);
}

#[test]
fn a_volcano_restart_is_one_attempt_with_or_without_its_retry_count() {
    let places =
        "master[0]#0 worker[0]#0 worker[1]#0 worker[0]#1 worker[1]#1 master[0]#1 worker[1]#2 master[0]#2 worker[0]#2";
    let mut job = recording("volcano-restart-job");
    assert_eq!(job.places(), places);
    for pod in &mut job.pods {
        pod["metadata"]["annotations"].as_object_mut().unwrap().remove("volcano.sh/job-retry-count").unwrap();
    }
    assert_eq!(job.places(), places);
}

#[test]
fn a_volcano_job_whose_counts_were_reset_still_implies_its_pods() {
    for (name, implied) in [
        ("volcano-restart-job", "?#0 ?#1 train-master-0#2 train-worker-0#2 train-worker-1#2"),
        ("volcano-out-of-retries", "?#0 ?#1 ?#2"),
        ("volcano-completed-by-command", "?#0"),
        ("volcano-resumed", "?#0 train-worker-0#1 train-worker-1#1"),
    ] {
        let unseen = parse(&recording(name).objects[0]).unseen_pods(&[]).into_iter();
        let names = unseen.map(|pod| format!("{}#{}", pod.name.as_deref().unwrap_or("?"), pod.placement.attempt));
        assert_eq!(Vec::from_iter(names).join(" "), implied, "{name}");
    }
}

#[test]
fn a_container_set_needs_no_main_and_only_its_own_failures_count() {
    let run = recording("argo-container-set").run();
    assert_eq!(run.records[1].placement.main_container.as_deref(), Some("a"));
    assert_eq!(first_failure(&run.known()), None, "a daemon and two sidecars were stopped");
    let failure = first_failure(&recording("argo-container-set-failed").run().known()).unwrap();
    assert_eq!((failure.container.as_deref(), failure.exit_code), (Some("b"), Some(3)));
}

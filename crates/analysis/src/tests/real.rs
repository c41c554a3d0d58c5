//! The last state of objects that real controllers produced, trimmed. `docs/workloads.md` has their versions.
//! A step's pod also carries the telling lines of its executor's log, as `executorLog`.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::fixtures::*;
use crate::{Conclusion, Report, Search, Sighting, check, conclude, first_failure};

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

    /// Each pod's step or role, index and attempt, as `name[index]#attempt`.
    fn places(&self) -> String {
        let places = self.run().records.into_iter().map(|record| record.placement).map(|place| {
            let index = place.index.map(|index| format!("[{index}]")).unwrap_or_default();
            format!("{}{index}#{}", place.step.or(place.role).unwrap_or_default(), place.attempt)
        });
        Vec::from_iter(places).join(" ")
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
        ("pytorch-exitcode", "master[0]#0 worker[0]#0 worker[1]#0 worker[1]#1 worker[1]#2"),
        ("pytorch-elastic", "worker[0]#0 worker[1]#0"),
        ("tfjob", "ps[0]#0 worker[0]#0 worker[1]#0 worker[1]#1"),
        ("xgboostjob", "master[0]#0 worker[0]#0"),
        ("paddlejob", "worker[0]#0 worker[1]#0"),
        ("jaxjob", "worker[0]#0 worker[1]#0"),
        ("mpijob-v1", "worker[0]#0 worker[1]#0 launcher[0]#0"),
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
        ("argo-resource-fixed", "fixed", "fixed"),
        ("argo-resource-outlives", "child-z6dvn bare-8vfpq", "ObjectNotFound ObjectNotFound"),
        ("argo-resource-elsewhere", "OtherNamespace Nothing", "OtherNamespace Nothing"),
    ] {
        let recording = recording(name);
        assert_eq!((&*recording.children(true), &*recording.children(false)), (with_logs, without), "{name}");
    }
}

#[test]
fn terminating_a_workflow_is_no_failure_of_its_steps() {
    assert_eq!(first_failure(&recording("argo-terminate").run().known()), None);
}

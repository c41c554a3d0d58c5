//! Stuck runs, in simulated time: the detector over a real archive, and what the commands then say.

use std::collections::HashMap;

use logcollection_analysis::{PodEvent, Redraw, Refusal, Stall, Warning, blockages};
use logcollection_api::{StuckAfter, StuckReason};
use logcollection_query::{Attached, Circumstances, SeriesHistory, StuckDetector};
use serde_json::json;

use super::*;

mod bars;
mod blockages;
mod deadlines;
mod helpers;
mod look_alikes;
mod ray;
mod silences;

const MINUTE: i64 = 60;
const HOUR: i64 = 3600;
const QUICK_BAR: &str = "\rLoading:  0%|   | 0/3\rLoading: 100%|###| 3/3";
const DOUBT: &str = " (a slow progress bar without newlines would look the same)";

/// A run that is assessed every 30 simulated seconds.
struct Job<'a> {
    store: &'a Fixture,
    run: RunWriter,
    detector: StuckDetector,
    after: StuckAfter,
    now: i64,
    can_read: bool,
    can_copy: bool,
    /// Whether the operator can attach to containers, and what that has shown.
    can_attach: bool,
    attached: HashMap<StreamKey, Attached>,
    warnings: Vec<Warning>,
    refusals: Vec<(String, Refusal)>,
}

fn running(name: &str, since: i64) -> Value {
    json!({"name": name, "containerID": name, "state": {"running": {"startedAt": at(since)}}})
}

fn exited(code: i32, time: i64) -> Value {
    let end = json!({"exitCode": code, "startedAt": at(0), "finishedAt": at(time)});
    json!({"name": "main", "containerID": "main", "state": {"terminated": end}})
}

fn waiting(reason: &str, message: &str) -> Value {
    let state = json!({"waiting": {"reason": reason, "message": message}});
    json!({"phase": "Pending", "containerStatuses": [{"name": "main", "state": state}]})
}

fn unplaced(reason: &str, message: &str) -> Value {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message});
    json!({"phase": "Pending", "conditions": [condition]})
}

fn rank(index: u32) -> Placement {
    Placement { workload: "Job/train".into(), index: Some(index), ..Placement::default() }
}

fn role(workload: &str, role: &str, index: u32) -> Placement {
    Placement { workload: workload.into(), role: Some(role.into()), ..rank(index) }
}

fn step(name: &str) -> Placement {
    let (step, main_container) = (Some(name.into()), Some("main".into()));
    Placement { workload: "Workflow/train".into(), step, main_container, ..Placement::default() }
}

impl<'a> Job<'a> {
    /// With so many pods, `p0` and so on, that have just started.
    fn new(store: &'a Fixture, ranks: u32) -> Self {
        Self::of(store, store.run("train", 1), ranks)
    }

    fn of(store: &'a Fixture, run: RunWriter, ranks: u32) -> Self {
        let detector = StuckDetector::new(store.archive_writer.archive(), SeriesHistory::default());
        let (warnings, refusals) = Default::default();
        let job = Self {
            store,
            run,
            detector,
            after: StuckAfter::Auto,
            now: 0,
            can_read: true,
            can_copy: true,
            can_attach: false,
            attached: HashMap::new(),
            warnings,
            refusals,
        };
        (0..ranks).for_each(|index| job.start(&format!("p{index}"), rank(index), &["main"]));
        job
    }

    fn start(&self, pod: &str, placement: Placement, containers: &[&str]) {
        let statuses = Vec::from_iter(containers.iter().map(|name| running(name, self.now)));
        self.set(pod, placement, json!({"phase": "Running", "containerStatuses": statuses}));
        for container in containers {
            let (key, name) = (StreamKey::of_container(pod, container, container), container.to_string());
            let (pod, pod_uid, container_id) = (pod.into(), pod.into(), Some(name.clone()));
            let facts = StreamFacts { pod, pod_uid, container: name, container_id, ..StreamFacts::default() };
            self.run.record(Fact::Stream { key, value: Some(Arc::new(facts)) });
        }
    }

    fn set(&self, pod: &str, placement: Placement, status: Value) {
        let object = json!({"metadata": {"name": pod, "uid": pod, "creationTimestamp": at(0)}, "status": status});
        self.set_object(placement, object);
    }

    fn set_object(&self, placement: Placement, object: Value) {
        let pod = Pod::from(&serde_json::from_value::<k8s_openapi::api::core::v1::Pod>(object).unwrap());
        let hang = self.run.facts().pods.get(&pod.uid).and_then(|record| record.hang);
        self.run.record(Fact::Pod(Arc::new(PodRecord { hang, ..PodRecord::new(pod, placement, at(self.now)) })));
    }

    fn print(&self, pod: &str, text: &str) {
        self.print_in(pod, "main", &format!("{text}\n"));
    }

    fn print_in(&self, pod: &str, container: &str, text: &str) {
        let pieces = Vec::from_iter(text.split_inclusive('\n').map(|line| (self.now, line)));
        append(&mut self.run.stream(&StreamKey::of_container(pod, container, container)), &pieces);
    }

    async fn assess(&mut self) -> Option<Stall> {
        while self.run.snapshot().is_provisional() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let (run, now) = (self.run.snapshot(), at(self.now));
        let blockages = blockages(&run.facts().pod_records(), |_| self.warnings.clone(), &self.refusals, now);
        let Self { after, can_read, can_copy, .. } = *self;
        let circumstances =
            Circumstances { after, now, blockages, can_read, can_copy, attached: self.attached.clone() };
        let found = self.detector.assess(&run, circumstances).await.unwrap();
        let state = |key: &StreamKey| match self.attached.get(key) {
            Some(known @ Attached::NothingSince(_)) => *known,
            _ if self.can_attach => Attached::NothingSince(now),
            Some(known @ Attached::FailingSince(_)) => *known,
            _ => Attached::FailingSince(now),
        };
        self.attached = found.to_attach.iter().map(|stream| (stream.key.clone(), state(&stream.key))).collect();
        for (uid, hang) in found.changed_pods {
            self.run.record(Fact::Pod(Arc::new(PodRecord { hang, ..PodRecord::clone(&run.facts().pods[&uid]) })));
        }
        let (stuck, paces) = (found.stall.map(Box::new), found.paces);
        self.run.record(Fact::Run(RunInfo { stuck, paces, ..run.info().clone() }));
        self.run.facts().run.stall().cloned()
    }

    /// Lets so many seconds pass, with `act` before each assessment. Returns after how many it was first stuck.
    async fn pass_with(&mut self, seconds: i64, act: impl Fn(&Self)) -> Option<i64> {
        let (start, mut first) = (self.now, None);
        while self.now < start + seconds {
            self.now += 30;
            act(self);
            first = first.or(self.assess().await.map(|_| self.now - start));
        }
        first
    }

    async fn pass(&mut self, seconds: i64) -> Option<i64> {
        self.pass_with(seconds, |_| ()).await
    }

    /// Rank 0 reports a step every 30 s.
    async fn train(&mut self, seconds: i64) {
        let report = |job: &Self| job.print("p0", &format!("step {} loss 0.5", job.now / 30));
        assert_eq!(self.pass_with(seconds, report).await, None);
    }

    async fn succeed(mut self) {
        self.set("p0", rank(0), json!({"phase": "Succeeded", "containerStatuses": [exited(0, self.now)]}));
        self.assess().await;
        self.run.record(Fact::Run(RunInfo { outcome: Outcome::Succeeded, ..self.run.facts().run.clone() }));
    }

    fn restart_operator(&mut self) {
        self.attached.clear();
        self.detector = StuckDetector::new(self.store.archive_writer.archive(), SeriesHistory::default());
    }

    fn words(&self) -> String {
        self.run.facts().run.stall().expect("it is stuck").describe(at(self.now))
    }
}

fn impatient(store: &Fixture) -> Job<'_> {
    Job { after: StuckAfter::For(Duration::from_secs(60)), ..Job::new(store, 0) }
}

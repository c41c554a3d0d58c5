//! Keeps one follower on each of a run's streams that needs one.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use jiff::Timestamp;
use logcollection_analysis::{PodRecord, Sighting};
use logcollection_archive::{Archive, Ending, Facts, RunWriter, StreamFacts, StreamKey};
use logcollection_ingest::{
    ClusterSources, IngestMetrics, Instance, InstanceStatus, Masker, RateLimiter, Slot, StreamRunner, StreamTask,
    Trouble, TroubleCell, spawn_stream,
};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use super::Context;
use super::plan::Plan;
use super::run_info::suspend;
use super::streams::{is_renumbered, was_never_shown};
use crate::metrics::Counters;

/// What a collection's followers share.
pub struct FollowerDeps {
    pub context: Arc<Context>,
    pub archive: Archive,
    pub namespace: String,
    pub opens: Arc<RateLimiter>,
    pub watching_since: Timestamp,
    pub metrics: Arc<dyn IngestMetrics>,
    /// A test replaces this, to see which streams are started and stopped without a cluster.
    pub runner: Arc<dyn StreamRunner>,
}

impl FollowerDeps {
    pub fn new(context: Arc<Context>, namespace: String, opens: Arc<RateLimiter>, counters: Counters) -> Self {
        let runner = Arc::new(ClusterSources {
            client: context.client.clone(),
            log_client: context.log_client.clone(),
            namespace: namespace.clone(),
            limiters: [opens.clone(), context.opens.clone()],
            node_slots: context.node_slots.clone(),
            agents: context.agents.clone(),
        });
        let archive = context.archive_writer.archive();
        Self {
            context,
            archive,
            namespace,
            opens,
            watching_since: Timestamp::now(),
            metrics: Arc::new(counters),
            runner,
        }
    }
}

/// The settings that a task starts with. When they change, it is started again.
#[derive(PartialEq)]
struct FollowerConfig {
    masker: Masker,
    copies_files: bool,
    may_use_agent: bool,
}

struct Task {
    status: watch::Sender<InstanceStatus>,
    /// The troubles of the log and of Ray's files.
    troubles: [TroubleCell; 2],
    config: FollowerConfig,
    /// Dropping it stops the task.
    running: Option<DropGuard>,
    handle: JoinHandle<()>,
}

#[derive(Default)]
pub struct Followers {
    tasks: HashMap<StreamKey, Task>,
    /// Interrupted streams whose follower gave up of its own accord.
    given_up: HashSet<StreamKey>,
    /// By pod UID, the stream whose task was last told to copy Ray's files too.
    copying: HashMap<String, StreamKey>,
    /// The facts that all streams were last supervised by, unless a task has been removed since.
    supervised_by: Weak<Facts>,
}

impl Followers {
    pub fn supervise_all(&mut self, deps: &FollowerDeps, writer: &RunWriter, plan: &Plan) {
        let facts = writer.facts();
        self.supervised_by = Arc::downgrade(&facts);
        self.tasks.retain(|key, _| facts.streams.contains_key(key));
        for (key, stream) in &facts.streams {
            if let Some(record) = facts.pods.get(&stream.pod_uid) {
                self.supervise(deps, writer, plan, record, (key, stream));
            }
        }
    }

    /// Whether supervising all streams again, under the same plan, would change nothing.
    pub fn is_up_to_date(&self, facts: &Arc<Facts>) -> bool {
        self.supervised_by.as_ptr() == Arc::as_ptr(facts) && !self.tasks.values().any(|task| task.handle.is_finished())
    }

    pub fn supervise(
        &mut self,
        deps: &FollowerDeps,
        writer: &RunWriter,
        plan: &Plan,
        record: &PodRecord,
        (key, stream): (&StreamKey, &StreamFacts),
    ) {
        if stream.absence.is_some() {
            self.tasks.remove(key);
            return;
        }
        let (pod, placement) = (&record.pod, &record.placement);
        if stream.file.is_some() {
            if !self.copying.get(&pod.uid).is_some_and(|task| self.tasks.contains_key(task)) {
                suspend(writer, key, Timestamp::now());
            }
            return;
        }
        let is_ray = placement.runs_ray && placement.main_container.as_ref() == Some(&stream.container);
        let config = || FollowerConfig {
            masker: plan.masker.clone(),
            copies_files: is_ray && plan.settings.ray_files,
            may_use_agent: !is_renumbered(&writer.facts(), record, &stream.container),
        };
        let instance = || Instance {
            pod: pod.name.clone(),
            pod_uid: pod.uid.clone(),
            node: pod.node.clone(),
            container: stream.container.clone(),
            container_id: stream.container_id.clone(),
            restart: stream.restart,
        };
        let status =
            || if record.sighting == Sighting::Present { instance().status(pod) } else { InstanceStatus::default() };
        let wanted = !plan.settings.suspend && plan.settings.containers.allows(&stream.container);
        if let Some(task) = self.tasks.get_mut(key) {
            if !task.handle.is_finished() {
                let status = status();
                task.status.send_if_modified(|known| std::mem::replace(known, status) != status);
                task.running.take_if(|_| !wanted || task.config != config());
                return;
            }
            self.supervised_by = Weak::new();
            if self.tasks.remove(key).is_some_and(|task| task.running.is_some()) {
                self.given_up.insert(key.clone());
            }
        }
        match writer.position(key).ending {
            Some(Ending::Finished) => drop(self.given_up.remove(key)),
            Some(Ending::Interrupted(_)) if !wanted || self.given_up.contains(key) || status().slot == Slot::Gone => {}
            None if !wanted => suspend(writer, key, Timestamp::now()),
            _ => {
                self.given_up.remove(key);
                let config = config();
                if config.copies_files && status().is_running() {
                    self.copying.insert(pod.uid.clone(), key.clone());
                }
                let (status, updates) = watch::channel(status());
                let task = StreamTask {
                    archive: deps.archive.clone(),
                    run: writer.clone(),
                    key: key.clone(),
                    instance: instance(),
                    status: updates,
                    watching_since: deps.watching_since,
                    masker: config.masker.clone(),
                    may_use_agent: config.may_use_agent,
                    may_not_have_started: was_never_shown(record, key, stream),
                    copies_ray_files: config.copies_files,
                    log_trouble: TroubleCell::default(),
                    files_trouble: TroubleCell::default(),
                    metrics: deps.metrics.clone(),
                    stop: deps.context.shutdown.child_token(),
                };
                let troubles = [task.log_trouble.clone(), task.files_trouble.clone()];
                let running = Some(task.stop.clone().drop_guard());
                let handle = spawn_stream(deps.runner.clone(), task);
                self.tasks.insert(key.clone(), Task { status, troubles, config, running, handle });
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn troubles(&self) -> impl Iterator<Item = Trouble> {
        self.tasks.values().flat_map(|task| &task.troubles).filter_map(TroubleCell::get)
    }

    pub async fn stop(&mut self) {
        let handles: Vec<JoinHandle<()>> = self.tasks.drain().map(|(_, task)| task.handle).collect();
        futures::future::join_all(handles).await;
    }
}

//! Keeps one follower on each of a run's streams that needs one.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};

use futures::future::OptionFuture;
use futures::{FutureExt, TryFutureExt};
use jiff::Timestamp;
use logcollection_analysis::{PodRecord, Sighting};
use logcollection_archive::{Ending, Facts, RunWriter, StreamFacts, StreamKey};
use regex::bytes::Regex;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use super::Context;
use super::plan::Plan;
use super::run_info::suspend;
use crate::follow::{Counters, Follower, Instance, Kubelet, Pace, Slot, Standing, Trouble};
use crate::lock;
use crate::node_logs::{Agents, Reader, relay};
use crate::ray_files::{Copier, PodShell};

/// What a collection's followers share.
pub struct Equipment {
    pub context: Arc<Context>,
    pub namespace: String,
    pub opens: Arc<Pace>,
    pub counters: Counters,
}

/// The settings that a task starts with. When they change, it is started again.
struct Orders {
    redact: Option<Regex>,
    copies_files: bool,
}

impl PartialEq for Orders {
    fn eq(&self, other: &Self) -> bool {
        self.copies_files == other.copies_files
            && self.redact.as_ref().map(Regex::as_str) == other.redact.as_ref().map(Regex::as_str)
    }
}

struct Task {
    standing: watch::Sender<Standing>,
    /// Of the log, and of Ray's files.
    troubles: [Arc<Mutex<Option<Trouble>>>; 2],
    orders: Orders,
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
    pub fn supervise_all(&mut self, equipment: &Equipment, writer: &RunWriter, plan: &Plan) {
        let facts = writer.facts();
        self.supervised_by = Arc::downgrade(&facts);
        self.tasks.retain(|key, _| facts.streams.contains_key(key));
        for (key, stream) in &facts.streams {
            if let Some(record) = facts.pods.get(&stream.pod_uid) {
                self.supervise(equipment, writer, plan, record, (key, stream));
            }
        }
    }

    /// Under the same plan, supervising all again would change nothing.
    pub fn is_up_to_date(&self, facts: &Arc<Facts>) -> bool {
        self.supervised_by.as_ptr() == Arc::as_ptr(facts) && !self.tasks.values().any(|task| task.handle.is_finished())
    }

    pub fn supervise(
        &mut self,
        equipment: &Equipment,
        writer: &RunWriter,
        plan: &Plan,
        record: &PodRecord,
        (key, stream): (&StreamKey, &StreamFacts),
    ) {
        if stream.absence.is_some() {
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
        let orders = Orders { redact: plan.settings.redact.clone(), copies_files: is_ray && plan.settings.ray_files };
        let instance = || Instance {
            pod: pod.name.clone(),
            pod_uid: pod.uid.clone(),
            node: pod.node.clone(),
            container: stream.container.clone(),
            container_id: stream.container_id.clone(),
            restart: stream.restart,
        };
        let standing =
            || if record.sighting == Sighting::Present { instance().standing(pod) } else { Standing::default() };
        let wanted = !plan.settings.suspend && plan.settings.containers.allows(&stream.container);
        if let Some(task) = self.tasks.get_mut(key) {
            if !task.handle.is_finished() {
                let standing = standing();
                task.standing.send_if_modified(|known| std::mem::replace(known, standing) != standing);
                task.running.take_if(|_| !wanted || task.orders != orders);
                return;
            }
            self.supervised_by = Weak::new();
            if self.tasks.remove(key).is_some_and(|task| task.running.is_some()) {
                self.given_up.insert(key.clone());
            }
        }
        match writer.position(key).ending {
            Some(Ending::Finished) => drop(self.given_up.remove(key)),
            Some(Ending::Interrupted(_)) if !wanted || self.given_up.contains(key) || standing().slot == Slot::Gone => {
            }
            None if !wanted => suspend(writer, key, Timestamp::now()),
            _ => {
                self.given_up.remove(key);
                if orders.copies_files && standing().is_running() {
                    self.copying.insert(pod.uid.clone(), key.clone());
                }
                // The node names its files by the kubelet's count, which ours is ahead of once that has begun again.
                let renumbered = stream.container_id.is_some()
                    && pod.containers.iter().any(|c| c.name == stream.container && c.restart_count < stream.restart);
                let agents = equipment.context.agents.clone().filter(|_| !renumbered);
                self.tasks.insert(key.clone(), start(equipment, agents, writer, key, instance(), standing(), orders));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn troubles(&self) -> impl Iterator<Item = Trouble> {
        self.tasks.values().flat_map(|task| &task.troubles).filter_map(|trouble| *lock(trouble))
    }

    pub async fn stop(&mut self) {
        let handles: Vec<JoinHandle<()>> = self.tasks.drain().map(|(_, task)| task.handle).collect();
        futures::future::join_all(handles).await;
    }
}

fn start(
    equipment: &Equipment,
    agents: Option<Arc<Agents>>,
    writer: &RunWriter,
    key: &StreamKey,
    instance: Instance,
    standing: Standing,
    orders: Orders,
) -> Task {
    let Equipment { context, namespace, opens, counters } = equipment;
    let (standing, updates) = watch::channel(standing);
    let source = Kubelet {
        client: context.log_client.clone(),
        namespace: namespace.clone(),
        instance: instance.clone(),
        standing: updates.clone(),
        paces: [opens.clone(), context.opens.clone()],
        slots: context.follow_slots.clone(),
    };

    let (stop, files_trouble) = (context.shutdown.child_token(), Arc::<Mutex<Option<Trouble>>>::default());
    let copying = orders.copies_files.then(|| {
        let Instance { pod, pod_uid, container, .. } = instance.clone();
        let shell =
            PodShell { pods: kube::Api::namespaced(context.client.clone(), namespace), pod, pod_uid, container };
        let copier = Copier::new(shell, instance.clone(), writer.clone(), orders.redact.clone());
        Box::pin(copier.run(updates.clone(), files_trouble.clone(), stop.clone()))
    });
    let (troubles, stop_copying) = ([Arc::default(), files_trouble], stop.clone());
    let (run, key, redact, counters) = (writer.clone(), key.clone(), orders.redact.clone(), counters.clone());
    let (reader, trouble) = (Reader { run, key, instance, standing: updates, redact, counters }, troubles[0].clone());
    let follower = move |Reader { run, key, instance, standing, redact, counters }| {
        Follower::new(source.clone(), instance, run.stream(&key), standing, redact, counters)
            .reporting_to(trouble.clone())
    };
    let following = match agents {
        Some(agents) => relay(agents, reader, follower, stop.clone()).boxed(),
        None => follower(reader).run(stop.clone()).boxed(),
    };
    let following = following.inspect_err(move |refusal| {
        tracing::debug!(%refusal, "a follower stopped");
        stop_copying.cancel();
    });
    let handle = tokio::spawn(futures::future::join(following, OptionFuture::from(copying)).map(drop));
    Task { standing, troubles, orders, running: Some(stop.drop_guard()), handle }
}

//! Keeps one follower on each of a run's streams that needs one.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use logcollection_analysis::{PodRecord, Sighting};
use logcollection_archive::{Ending, RunWriter, StreamFacts, StreamKey};
use regex::bytes::Regex;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use super::Context;
use super::plan::Plan;
use super::run_info::suspend;
use crate::follow::{Counters, Follower, Instance, Kubelet, Pace, Slot, Standing, Trouble};
use crate::lock;

/// What a collection's followers share.
pub struct Equipment {
    pub context: Arc<Context>,
    pub namespace: String,
    pub opens: Arc<Pace>,
    pub counters: Counters,
}

struct Task {
    standing: watch::Sender<Standing>,
    trouble: Arc<Mutex<Option<Trouble>>>,
    redact: Option<Regex>,
    /// Dropping it stops the task.
    running: Option<DropGuard>,
    handle: JoinHandle<()>,
}

#[derive(Default)]
pub struct Followers {
    tasks: HashMap<StreamKey, Task>,
    /// Interrupted streams whose follower gave up of its own accord.
    given_up: HashSet<StreamKey>,
}

impl Followers {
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
        let (pod, redact) = (&record.pod, &plan.settings.redact);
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
                task.running.take_if(|_| {
                    !wanted || task.redact.as_ref().map(Regex::as_str) != redact.as_ref().map(Regex::as_str)
                });
                return;
            }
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
                self.tasks.insert(key.clone(), start(equipment, writer, key, instance(), standing(), redact.clone()));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn troubles(&self) -> impl Iterator<Item = Trouble> {
        self.tasks.values().filter_map(|task| *lock(&task.trouble))
    }

    /// Forgets the followers of streams that the run no longer has.
    pub fn retain(&mut self, exists: impl Fn(&StreamKey) -> bool) {
        self.tasks.retain(|key, _| exists(key));
    }

    pub async fn stop(&mut self) {
        let handles: Vec<JoinHandle<()>> = self.tasks.drain().map(|(_, task)| task.handle).collect();
        futures::future::join_all(handles).await;
    }
}

fn start(
    equipment: &Equipment,
    writer: &RunWriter,
    key: &StreamKey,
    instance: Instance,
    standing: Standing,
    redact: Option<Regex>,
) -> Task {
    let Equipment { context, namespace, opens, counters } = equipment;
    let source = Kubelet {
        client: context.client.clone(),
        namespace: namespace.clone(),
        instance: instance.clone(),
        paces: [opens.clone(), context.opens.clone()],
        slots: context.follow_slots.clone(),
    };
    let (standing, updates) = watch::channel(standing);
    let follower = Follower::new(source, instance, writer.stream(key), updates, redact.clone(), counters.clone());
    let (trouble, stop) = (follower.trouble(), context.shutdown.child_token());
    let following = follower.run(stop.clone());
    let handle = tokio::spawn(async move {
        if let Err(refusal) = following.await {
            tracing::debug!(%refusal, "a follower stopped");
        }
    });
    Task { standing, trouble, redact, running: Some(stop.drop_guard()), handle }
}

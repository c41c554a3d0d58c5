//! Owns one long-lived task for each collection.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use kube::ResourceExt;
use kube::api::ObjectMeta;
use logcollection_api::LogCollection;
use logcollection_archive::CollectionId;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::collect::{self, Context, Presence};
use crate::lock;
use crate::status::says_unserved;

/// Namespace and name.
pub type Key = (String, String);

/// Another shard's collection.
#[derive(Clone)]
pub struct Foreign {
    pub shard: String,
    /// Its status says that the shard has no leader.
    pub says_unserved: bool,
}

struct Task {
    uid: Option<String>,
    /// Dropping it tells the task that the collection is gone.
    declared: Option<watch::Sender<Arc<LogCollection>>>,
    presence: Arc<Presence>,
    ended: CancellationToken,
}

#[derive(Default)]
struct State {
    tasks: HashMap<Key, Task>,
    /// What each scope's last full listing held, less what has been deleted since.
    listed: HashMap<Option<String>, HashSet<Key>>,
    foreign: HashMap<Key, Foreign>,
}

pub struct Supervisor {
    pub context: Arc<Context>,
    /// Empty for all.
    namespaces: Vec<String>,
    state: Mutex<State>,
    running: TaskTracker,
}

fn key_of(metadata: &ObjectMeta) -> Key {
    (metadata.namespace.clone().unwrap_or_default(), metadata.name.clone().unwrap_or_default())
}

impl Supervisor {
    pub fn new(context: Arc<Context>, mut namespaces: Vec<String>) -> Self {
        namespaces.sort();
        namespaces.dedup();
        Self { context, namespaces, state: Mutex::default(), running: TaskTracker::new() }
    }

    /// What to watch: each namespace, or `None` for all.
    pub fn scopes(&self) -> Vec<Option<String>> {
        if self.namespaces.is_empty() { vec![None] } else { self.namespaces.iter().cloned().map(Some).collect() }
    }

    pub fn serves(&self, namespace: &String) -> bool {
        self.namespaces.is_empty() || self.namespaces.contains(namespace)
    }

    /// In any of its namespaces. One that a team has deleted must not close the read API to all the others.
    pub fn has_listed_collections(&self) -> bool {
        !lock(&self.state).listed.is_empty()
    }

    /// `still_exists` keeps a reconcile that lost the race with a deletion from bringing the collection back.
    pub fn declare(&self, collection: &LogCollection, still_exists: impl FnOnce() -> bool) {
        let mut state = lock(&self.state);
        if !still_exists() {
            return;
        }
        let (key, collection) = (key_of(&collection.metadata), Arc::new(collection.clone()));
        if let Some(shard) = self.context.foreign_shard(&collection.metadata) {
            state
                .foreign
                .insert(key.clone(), Foreign { shard: shard.into(), says_unserved: says_unserved(&collection) });
            // The task's last sight of it says why it has to end.
            let task = state.tasks.get_mut(&key);
            let declared = task.and_then(|task| task.declared.take().filter(|_| task.uid == collection.uid()));
            return declared.into_iter().for_each(|declared| drop(declared.send_replace(collection.clone())));
        }
        state.foreign.remove(&key);
        let task = state.tasks.get(&key);
        if let Some(declared) = task.filter(|task| task.uid == collection.uid()).and_then(|task| task.declared.as_ref())
        {
            declared.send_replace(collection);
            return;
        }
        // A namesake shares the archive and the series, so it starts when its predecessor has let go of them.
        let predecessor = task.map(|task| task.ended.clone());
        let (uid, (declared, updates)) = (collection.uid(), watch::channel(collection));
        let task = Task { uid, declared: Some(declared), presence: Arc::default(), ended: CancellationToken::new() };
        let (context, presence, ended) = (self.context.clone(), task.presence.clone(), task.ended.clone());
        self.running.spawn(async move {
            let _ended = ended.drop_guard();
            if let Some(predecessor) = predecessor {
                predecessor.cancelled().await;
            }
            collect::run(context, updates, &presence).await;
        });
        state.tasks.insert(key, task);
    }

    pub fn withdraw(&self, metadata: &ObjectMeta) {
        let (mut state, key) = (lock(&self.state), key_of(metadata));
        state.foreign.remove(&key);
        for keys in state.listed.values_mut() {
            keys.remove(&key);
        }
        state.tasks.retain(|_, task| task.declared.is_some() || !task.ended.is_cancelled());
        if let Some(task) = state.tasks.get_mut(&key).filter(|task| task.uid == metadata.uid) {
            task.declared = None;
        }
    }

    /// Collections that were deleted while the watch was down send no event.
    pub fn relisted<'a>(&self, scope: Option<&str>, collections: impl Iterator<Item = &'a ObjectMeta>) {
        let (mut state, mut keys) = (lock(&self.state), HashSet::new());
        for collection in collections {
            keys.insert(key_of(collection));
            if let Some(shard) = self.context.foreign_shard(collection) {
                state
                    .foreign
                    .entry(key_of(collection))
                    .or_insert(Foreign { shard: shard.into(), says_unserved: false });
            }
        }
        state.foreign.retain(|key, _| scope.is_some_and(|namespace| namespace != key.0) || keys.contains(key));
        for (key, task) in &mut state.tasks {
            if scope.is_none_or(|namespace| namespace == key.0) && !keys.contains(key) {
                task.declared = None;
            }
        }
        state.listed.insert(scope.map(String::from), keys);
    }

    /// It is certain that no collection writes to this part of the archive.
    pub fn is_deserted(&self, id: &CollectionId) -> bool {
        let (state, key) = (lock(&self.state), (id.namespace.clone(), id.name.clone()));
        let listed = state.listed.get(&None).or_else(|| state.listed.get(&Some(id.namespace.clone())));
        match state.tasks.get(&key) {
            _ if state.foreign.contains_key(&key) => false,
            Some(task) => task.ended.is_cancelled() || task.presence.id.get().is_some_and(|own| own != id),
            None => listed.is_some_and(|keys| !keys.contains(&key)),
        }
    }

    /// It belongs to another shard, and no task of ours is still handing it over.
    pub fn is_foreign(&self, id: &CollectionId) -> bool {
        let (state, key) = (lock(&self.state), (id.namespace.clone(), id.name.clone()));
        let is_writing = |task: &Task| task.presence.id.get().is_some() && !task.ended.is_cancelled();
        state.foreign.contains_key(&key) && !state.tasks.get(&key).is_some_and(is_writing)
    }

    /// A collection of its namespace and name exists, in whichever shard.
    pub fn has_namesake(&self, id: &CollectionId) -> bool {
        let (state, key) = (lock(&self.state), (id.namespace.clone(), id.name.clone()));
        state.foreign.contains_key(&key)
            || state.tasks.get(&key).is_some_and(|task| task.declared.is_some())
            || state.listed.values().any(|keys| keys.contains(&key))
    }

    pub fn foreign(&self) -> Vec<(Key, Foreign)> {
        lock(&self.state).foreign.iter().map(|(key, foreign)| (key.clone(), foreign.clone())).collect()
    }

    /// The collection has had its say on how long its runs are kept.
    pub fn is_up_to_date(&self, id: &CollectionId) -> bool {
        let state = lock(&self.state);
        state
            .tasks
            .get(&(id.namespace.clone(), id.name.clone()))
            .is_some_and(|task| task.presence.up_to_date.load(Ordering::Relaxed))
    }

    pub async fn stop(&self) {
        self.context.shutdown.cancel();
        self.running.close();
        self.running.wait().await;
    }
}

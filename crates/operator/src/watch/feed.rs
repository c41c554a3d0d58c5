//! One watch, cached trimmed and shared. A subscriber that falls behind holds up no other: it is told to look at the
//! cache again.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};

use futures::{Stream, StreamExt};
use kube::runtime::watcher;
use kube::{Resource, ResourceExt};
use tokio::sync::broadcast;
use tokio_util::task::AbortOnDropHandle;

use super::{Problem, REFUSALS_TO_REPORT, with_backoff};
use crate::lock;

const BACKLOG: usize = 512;

/// As a role spells it. For a kind that must be looked up, it is known once that is done.
pub type ResourceName = Arc<OnceLock<String>>;

pub enum Update<T> {
    /// `version` says whether a snapshot shows this already.
    Changed { item: Arc<T>, deleted: bool, version: u64 },
    /// Anything may have changed.
    Reset,
}

impl<T> Clone for Update<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Changed { item, deleted, version } => {
                Self::Changed { item: item.clone(), deleted: *deleted, version: *version }
            }
            Self::Reset => Self::Reset,
        }
    }
}

pub struct Snapshot<T> {
    pub present: Vec<Arc<T>>,
    /// The latest deletions, for whoever learns late that it cares: a pod can be gone before its workload is seen.
    pub departed: Vec<Arc<T>>,
    pub version: u64,
}

struct Cache<T> {
    /// By UID.
    present: HashMap<String, Arc<T>>,
    departed: VecDeque<(String, Arc<T>)>,
    version: u64,
    listed: bool,
    problem: Option<Problem>,
}

pub struct Feed<T> {
    cache: Arc<Mutex<Cache<T>>>,
    updates: broadcast::Sender<Update<T>>,
    resource: ResourceName,
    _task: AbortOnDropHandle<()>,
}

impl<T: Send + Sync + 'static> Feed<T> {
    pub(super) fn start<K, S>(
        resource: ResourceName,
        watch: impl Fn() -> S + Send + Sync + 'static,
        trim: impl Fn(K) -> Option<T> + Send + 'static,
    ) -> Arc<Self>
    where
        K: Resource + Send + 'static,
        S: Stream<Item = watcher::Result<watcher::Event<K>>> + Send + 'static,
    {
        let (present, departed) = Default::default();
        let cache = Arc::new(Mutex::new(Cache { present, departed, version: 0, listed: false, problem: None }));
        let updates = broadcast::Sender::new(BACKLOG);
        let task = tokio::spawn(pump(resource.clone(), watch, trim, cache.clone(), updates.clone()));
        Arc::new(Self { cache, updates, resource, _task: AbortOnDropHandle::new(task) })
    }
}

async fn pump<K, S, T>(
    resource: ResourceName,
    watch: impl Fn() -> S,
    trim: impl Fn(K) -> Option<T>,
    cache: Arc<Mutex<Cache<T>>>,
    updates: broadcast::Sender<Update<T>>,
) where
    K: Resource + Send + 'static,
    S: Stream<Item = watcher::Result<watcher::Event<K>>> + Send + 'static,
{
    let start = || with_backoff(watch()).boxed();
    let (mut events, mut listing, mut failures) = (start(), HashMap::new(), (Problem::Failing, 0));
    let entry = move |object: K| Some((object.uid()?, Arc::new(trim(object)?)));
    while let Some(event) = events.next().await {
        let mut relist = false;
        let update = match event {
            Ok(watcher::Event::Init) => {
                listing = HashMap::new();
                None
            }
            Ok(watcher::Event::InitApply(object)) => {
                listing.extend(entry(object));
                None
            }
            Ok(watcher::Event::InitDone) => {
                let mut cache = lock(&cache);
                (cache.present, cache.listed, cache.problem) = (std::mem::take(&mut listing), true, None);
                cache.version += 1;
                failures.1 = 0;
                Some(Update::Reset)
            }
            Ok(watcher::Event::Apply(object)) => entry(object).map(|(uid, item)| lock(&cache).change(uid, item, false)),
            Ok(watcher::Event::Delete(object)) => entry(object).map(|(uid, item)| lock(&cache).change(uid, item, true)),
            Err(error) => {
                let problem = Problem::of(&error);
                failures = (problem, if failures.0 == problem { failures.1 + 1 } else { 1 });
                let mut cache = lock(&cache);
                let lasting = match problem {
                    Problem::NoSuchKind => true,
                    Problem::Forbidden => failures.1 >= REFUSALS_TO_REPORT,
                    Problem::Failing => failures.1 >= REFUSALS_TO_REPORT && !cache.listed,
                };
                tracing::debug!(resource = resource.get(), %error, "a watch failed");
                // A watch that works again says nothing until something changes, but a listing does.
                relist = lasting && !matches!(error, watcher::Error::InitialListFailed(_));
                (lasting && cache.problem.replace(problem) != Some(problem)).then(|| {
                    tracing::warn!(resource = resource.get(), %error, "cannot watch");
                    Update::Reset
                })
            }
        };
        // An error only means that nobody listens at the moment.
        if let Some(update) = update {
            updates.send(update).ok();
        }
        if relist {
            tokio::time::sleep(crate::retry_delay(u32::MAX)).await;
            events = start();
        }
    }
}

impl<T> Cache<T> {
    fn is_known(&self) -> bool {
        self.listed || self.problem == Some(Problem::NoSuchKind)
    }

    fn change(&mut self, uid: String, item: Arc<T>, deleted: bool) -> Update<T> {
        if deleted {
            self.present.remove(&uid);
            self.departed.truncate(BACKLOG - 1);
            self.departed.push_front((uid, item.clone()));
        } else {
            self.present.insert(uid, item.clone());
        }
        self.version += 1;
        Update::Changed { item, deleted, version: self.version }
    }
}

/// The watch runs for as long as it has a subscription.
pub struct Subscription<T> {
    feed: Arc<Feed<T>>,
    updates: broadcast::Receiver<Update<T>>,
}

impl<T> Subscription<T> {
    pub(super) fn new(feed: Arc<Feed<T>>) -> Self {
        Self { updates: feed.updates.subscribe(), feed }
    }

    pub async fn next(&mut self) -> Update<T> {
        self.updates.recv().await.unwrap_or_else(|_| {
            self.updates = self.updates.resubscribe();
            Update::Reset
        })
    }

    /// `None` until the first listing has come. A kind that the cluster does not know has no objects.
    pub fn snapshot(&self) -> Option<Snapshot<T>> {
        let cache = lock(&self.feed.cache);
        let (present, departed) =
            (cache.present.values().cloned().collect(), cache.departed.iter().map(|(_, item)| item.clone()).collect());
        cache.is_known().then_some(Snapshot { present, departed, version: cache.version })
    }

    /// An object by its UID, and whether it has been deleted.
    pub fn get(&self, uid: &str) -> Option<(Arc<T>, bool)> {
        let cache = lock(&self.feed.cache);
        let departed = || cache.departed.iter().find(|(other, _)| other == uid).map(|(_, item)| (item.clone(), true));
        cache.present.get(uid).map(|item| (item.clone(), false)).or_else(departed)
    }

    /// The problem, and the resource that has it.
    pub fn trouble(&self) -> Option<(Problem, String)> {
        Some((self.problem()?, self.feed.resource.get().map_or("the kinds of an API group", String::as_str).to_owned()))
    }

    pub fn is_listed(&self) -> bool {
        lock(&self.feed.cache).is_known()
    }

    pub fn problem(&self) -> Option<Problem> {
        lock(&self.feed.cache).problem
    }
}

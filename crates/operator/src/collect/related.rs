//! The objects around a collection's workloads: those between a workload and its pods, and those that steps create.
//! A kind is watched from the first time that it is asked about.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use logcollection_analysis::{Listing, ObjectKind, Objects, Workload};

use super::Context;
use crate::lock;
use crate::watch::{Problem, Subscription, Update};

/// Manifests and owner references can name any number of kinds.
const MAX_KINDS: usize = 64;

pub struct Related {
    context: Arc<Context>,
    namespace: String,
    watches: Mutex<BTreeMap<ObjectKind, Watch>>,
}

struct Watch {
    objects: Subscription<Workload>,
    /// A pod was traced to an owner of this kind.
    owns_pods: bool,
}

impl Related {
    pub fn new(context: Arc<Context>, namespace: String) -> Self {
        Self { context, namespace, watches: Mutex::default() }
    }

    pub async fn next(&mut self) -> Update<Workload> {
        let watches = self.watches.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner);
        let updates = watches.values_mut().map(|watch| watch.objects.next().boxed());
        futures::future::select_all(updates.chain([std::future::pending().boxed()])).await.0
    }

    fn with<T>(&self, kind: &ObjectKind, read: impl FnOnce(&mut Watch) -> T) -> Option<T> {
        let mut watches = lock(&self.watches);
        if !watches.contains_key(kind) && watches.len() < MAX_KINDS {
            let objects = self.context.feeds.workloads(&self.namespace, kind);
            watches.insert(kind.clone(), Watch { objects, owns_pods: false });
        }
        watches.get_mut(kind).map(read)
    }

    /// Starts early, so that an object which comes and goes quickly is still seen.
    pub fn watch(&self, kind: &ObjectKind) {
        self.with(kind, |_| ());
    }

    /// The object, and whether it has been deleted.
    pub fn find(&self, kind: &ObjectKind, uid: &str) -> Option<(Arc<Workload>, bool)> {
        self.with(kind, |watch| watch.objects.get(uid))?
    }

    pub fn is_listed(&self, kind: &ObjectKind) -> bool {
        self.with(kind, |watch| watch.objects.is_listed()).unwrap_or(true)
    }

    /// Whether some watch has yet to either list its objects or fail.
    pub fn is_starting(&self) -> bool {
        lock(&self.watches).values().any(|watch| !watch.objects.is_listed() && watch.objects.problem().is_none())
    }

    /// With the name of the resource.
    pub fn problem(&self, kind: &ObjectKind) -> Option<(Problem, String)> {
        self.with(kind, |watch| watch.objects.trouble())?
    }

    pub fn forbidden(&self, kind: &ObjectKind) -> Option<String> {
        self.problem(kind).and_then(|(problem, resource)| (problem == Problem::Forbidden).then_some(resource))
    }

    pub fn kinds_that_own_pods(&self) -> Vec<ObjectKind> {
        lock(&self.watches).iter().filter(|(_, watch)| watch.owns_pods).map(|(kind, _)| kind.clone()).collect()
    }
}

impl Objects for Related {
    fn get(&self, kind: &ObjectKind, uid: &str) -> Option<Arc<Workload>> {
        self.with(kind, |watch| watch.owns_pods = true);
        self.find(kind, uid).map(|(object, _)| object)
    }

    fn list(&self, kind: &ObjectKind) -> Listing {
        match (self.forbidden(kind), self.with(kind, |watch| watch.objects.snapshot())) {
            (Some(resource), _) => Listing::Forbidden(resource),
            (None, Some(Some(snapshot))) => Listing::Listed([snapshot.present, snapshot.departed].concat()),
            (None, Some(None)) => Listing::Pending,
            (None, None) => Listing::Listed(Vec::new()),
        }
    }
}

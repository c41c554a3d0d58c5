//! The saved workloads of one namespace, indexed so that finding a pod's takes no longer among many.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::{Listing, ObjectKind, Objects, Pod, Workload};

#[derive(Default)]
pub(super) struct Workloads {
    /// The last copy of each, in the order of the first.
    pub all: Vec<Arc<Workload>>,
    by_identity: HashMap<(ObjectKind, String, String), usize>,
    by_uid: HashMap<String, Vec<usize>>,
    by_name: HashMap<String, Vec<usize>>,
}

impl Workloads {
    pub fn add(&mut self, workload: Workload) {
        let (next, identity) = (self.all.len(), (workload.kind().clone(), workload.name.clone(), workload.uid.clone()));
        match self.all.get_mut(*self.by_identity.entry(identity).or_insert(next)) {
            Some(earlier) => *earlier = Arc::new(workload),
            None => {
                if !workload.uid.is_empty() {
                    self.by_uid.entry(workload.uid.clone()).or_default().push(next);
                }
                self.by_name.entry(workload.name.clone()).or_default().push(next);
                self.all.push(Arc::new(workload));
            }
        }
    }

    pub fn at(&self, position: usize) -> Option<&Arc<Workload>> {
        self.all.as_slice().get(position)
    }

    /// By the UID of each of their owners.
    pub fn by_owner(&self) -> HashMap<&str, Vec<Arc<Workload>>> {
        let mut owned = HashMap::<_, Vec<_>>::new();
        for workload in &self.all {
            for owner in workload.owners.iter().filter(|owner| !owner.uid.is_empty()) {
                owned.entry(owner.uid.as_str()).or_default().push(workload.clone());
            }
        }
        owned
    }

    /// The positions of those that the pod belongs to, such as a Job and its JobSet.
    pub fn positions_of(&self, pod: &Pod) -> Vec<usize> {
        let mut candidates = BTreeSet::new();
        let mut owners = Vec::from_iter(&pod.owners);
        while let Some(owner) = owners.pop() {
            let new =
                self.by_uid.get(&owner.uid).into_iter().flatten().filter(|position| candidates.insert(**position));
            owners.extend(new.filter_map(|position| self.at(*position)).flat_map(|workload| &workload.owners));
        }
        let names = pod.labels.values().chain(pod.owners.iter().map(|owner| &owner.name));
        candidates.extend(names.filter_map(|name| self.by_name.get(name)).flatten());
        candidates.into_iter().filter(|position| self.at(*position).is_some_and(|it| self.belongs(pod, it))).collect()
    }

    /// Where a file lacks the UIDs, or the objects between the two, the label must do.
    fn belongs(&self, pod: &Pod, workload: &Workload) -> bool {
        let unconfirmable = workload.uid.is_empty() || pod.owners.iter().all(|owner| owner.uid.is_empty());
        let of_another_kind = pod.owners.iter().any(|owner| owner.kind != workload.kind().name());
        let untraceable = workload.has_intermediates() && of_another_kind && pod.created >= workload.created;
        workload.claims(pod, self)
            || (workload.is_named_by(pod) && (untraceable || (unconfirmable && !of_another_kind)))
    }
}

impl Objects for Workloads {
    fn get(&self, kind: &ObjectKind, uid: &str) -> Option<Arc<Workload>> {
        let mut objects = self.by_uid.get(uid)?.iter().filter_map(|position| self.at(*position));
        objects.find(|object| object.kind() == kind).cloned()
    }

    fn list(&self, kind: &ObjectKind) -> Listing {
        Listing::Listed(self.all.iter().filter(|object| object.kind() == kind).cloned().collect())
    }
}

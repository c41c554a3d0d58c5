//! Finds the collections and runs that the command line means.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use logcollection_archive::{Archive, CollectionId, Run, Store};

use crate::cli::Scope;
use crate::console::Console;
use crate::kubeconfig;

const PARALLEL_LOADS: usize = 8;
const MAX_SUGGESTIONS: usize = 8;

pub struct Catalog {
    pub archive: Archive,
    /// `None` is every namespace.
    namespace: Option<String>,
    namespace_uid: Option<String>,
}

impl Catalog {
    pub fn open(scope: Scope) -> Result<Self> {
        let location = scope.store.filter(|location| !location.is_empty()).context(
            "no store to read; pass the operator's folder or URL as --store, or set LOGCOLLECTION_STORE \
             (reading through the cluster is not supported)",
        )?;
        let namespace = match scope.namespace.filter(|namespace| !namespace.is_empty()) {
            _ if scope.all_namespaces => None,
            Some(namespace) => Some(namespace),
            None => Some(kubeconfig::default_namespace(scope.kubeconfig.as_deref(), scope.context.as_deref())?),
        };
        Ok(Self { archive: Archive::new(Store::open(&location)?), namespace, namespace_uid: scope.namespace_uid })
    }

    pub fn spans_namespaces(&self) -> bool {
        self.namespace.is_none()
    }

    /// Where it looks, to end a sentence.
    pub fn place(&self) -> String {
        let place = self.namespace.as_ref().map_or("any namespace".to_owned(), |name| format!("namespace {name}"));
        self.namespace_uid.iter().fold(place, |place, uid| format!("{place} with UID {uid}"))
    }

    fn covers(&self, id: &CollectionId) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == id.namespace)
            && self.namespace_uid.as_ref().is_none_or(|uid| *uid == id.namespace_uid)
    }

    pub async fn collections(&self) -> Result<Vec<CollectionId>> {
        Ok(self.archive.collections().await?.into_iter().filter(|id| self.covers(id)).collect())
    }

    /// At least one. A namespace that was deleted and made again may hold the name under each of its UIDs.
    pub async fn collections_named(&self, name: &str) -> Result<Vec<CollectionId>> {
        let (mut here, mut elsewhere): (Vec<_>, Vec<_>) =
            self.archive.collections().await?.into_iter().partition(|id| self.covers(id));
        if here.iter().any(|id| id.name == name) {
            here.retain(|id| id.name == name);
            return Ok(here);
        }
        elsewhere.retain(|id| id.name == name);
        let hint = if !elsewhere.is_empty() {
            format!("it is stored in namespace {}", some_of(elsewhere.iter().map(|id| id.namespace.as_str())))
        } else if !here.is_empty() {
            format!("there are {}", some_of(here.iter().map(|id| id.name.as_str())))
        } else {
            "`list -A` shows what is stored".to_owned()
        };
        bail!("nothing is stored for a collection named {name} in {}; {hint}", self.place())
    }

    /// Hands over each run in turn, so that thousands need not be in memory. One that fails to load is reported, and
    /// does not hide the others.
    pub async fn visit_runs(
        &self,
        collections: &[CollectionId],
        console: &mut Console<'_>,
        mut visit: impl FnMut(Run, &mut Console),
    ) -> Result<()> {
        for collection in collections {
            let ids = self.archive.runs(collection).await?;
            let mut loads = futures::stream::iter(&ids).map(|id| self.archive.load(id)).buffered(PARALLEL_LOADS);
            while let Some(loaded) = loads.next().await {
                match loaded {
                    Ok(Some(run)) => visit(run, console),
                    Ok(None) => {}
                    Err(error) => console.error(error),
                }
            }
        }
        Ok(())
    }
}

pub fn report_damage(run: &Run, console: &mut Console) {
    run.damage().into_iter().for_each(|damage| console.error(damage));
}

/// Whether it takes the UID to tell these namespaces apart.
pub fn has_recreated_namespace(collections: &[CollectionId]) -> bool {
    collections
        .windows(2)
        .any(|ids| ids[0].namespace == ids[1].namespace && ids[0].namespace_uid != ids[1].namespace_uid)
}

/// A few of the names, for a hint.
pub fn some_of<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: BTreeSet<_> = names.collect();
    let shown = names.iter().copied().take(MAX_SUGGESTIONS).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(MAX_SUGGESTIONS) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

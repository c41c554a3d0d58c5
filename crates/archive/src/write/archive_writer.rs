//! A process's way into the archive.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use jiff::Timestamp;

use super::context::Context;
use super::registry::Registry;
use super::source::WriterSource;
use super::{Limits, RunWriter, removal, reserve};
use crate::spool::{SpoolScanner, delete_run_folder};
use crate::{Archive, CollectionId, Error, RunId, RunInfo, RunSummary, Store, catalog, lock};

#[derive(Clone)]
pub struct ArchiveWriter(pub(super) Arc<Registry>);

impl ArchiveWriter {
    /// Takes the spool, and starts to store whatever an earlier process left in it. It does not wait for the store.
    pub fn open(store: Store, spool: Option<&Path>, limits: Limits) -> Result<Self, Error> {
        let writer = Self::claim(store, spool, limits)?;
        writer.resume(|_| true).map(|()| writer)
    }

    /// Only takes the spool. [`Self::resume`] must come before any writing.
    pub fn claim(store: Store, spool: Option<&Path>, limits: Limits) -> Result<Self, Error> {
        let registry = Arc::new(Registry::new(Context::claim(store, spool, limits)?));
        let (context, watched) = (registry.context.clone(), Arc::downgrade(&registry));
        tokio::spawn(async move { context.supervise("reserve", || reserve::watch(&watched)).await });
        Ok(Self(registry))
    }

    /// Carries on with what the spool holds of the collections that are still ours, and discards the rest. It waits
    /// for the disk, before any collection has begun.
    pub fn resume(&self, is_ours: impl Fn(&CollectionId) -> bool) -> Result<(), Error> {
        let context = &self.0.context;
        for (id, record) in removal::recorded_purges(&context.spool, &is_ours)? {
            removal::resume_purge(context, self.0.collection(&id), record);
        }
        for collection in context.spool.collections()? {
            for id in context.spool.runs(&collection)? {
                if is_ours(&collection) {
                    let mut scanner = SpoolScanner::new(&context.spool, &id, context.store.geometry());
                    scanner.scan()?;
                    RunWriter::open(&self.0, &self.0.collection(&collection), &id, Some(scanner.run()));
                } else {
                    delete_run_folder(&context.spool.folder_of(&id));
                }
            }
        }
        Ok(())
    }

    /// Leaves these collections to another writer: forgets them, with their spooled lines and unfinished removals.
    pub fn abandon(&self, is_theirs: impl Fn(&CollectionId) -> bool) {
        for collection in self.0.collections().into_iter().filter(|collection| is_theirs(&collection.state.id)) {
            let mut runs = lock(&collection.runs);
            std::mem::take(&mut runs.removals_called_off).cancel();
            if !runs.close(None).is_empty() || collection.state.catalog.is_read() {
                runs.feeds().for_each(|feed| feed.run_moved());
            }
            collection.state.catalog.reset();
            collection.state.changed.notify_one();
        }
    }

    pub fn spool_id(&self) -> Result<String, Error> {
        self.0.context.spool.id()
    }

    /// Answers from this writer's memory where it can, and else from the store.
    pub fn archive(&self) -> Archive {
        Archive::over(self.0.context.store.clone(), WriterSource::new(self.0.clone()))
    }

    pub fn store(&self) -> &Store {
        &self.0.context.store
    }

    pub fn limits(&self) -> &Limits {
        &self.0.context.limits
    }

    pub async fn stored_collections(&self) -> Result<Vec<CollectionId>, Error> {
        catalog::stored_collections(self.store(), None, None).await
    }

    /// Every run that is open, or in the catalog of a collection that has been loaded, in no order. What a writer
    /// guessed without the store is left out, as it is no ground for removing anything.
    pub fn summaries(&self) -> Vec<Arc<RunSummary>> {
        let mut summaries = Vec::new();
        for collection in self.0.collections() {
            let open = collection.open_runs();
            let folders: HashSet<&str> = open.iter().map(|run| &*run.id.folder).collect();
            let closed = collection.state.catalog.current_summaries().into_iter();
            summaries.extend(closed.filter(|summary| !folders.contains(&*summary.id.folder)));
            for mut local in open.iter().map(|run| lock(&run.local)).filter(|local| !local.run().blind) {
                summaries.push(local.summary());
            }
        }
        summaries
    }

    /// Every open run, and every other whose summary was loaded or changed since the last call. It is for one caller.
    pub fn take_changed(&self) -> Vec<Arc<RunSummary>> {
        let mut changed = Vec::new();
        for collection in self.0.collections() {
            changed.extend(collection.open_runs().iter().filter_map(|run| collection.summary(&run.id)));
            changed.extend(collection.state.catalog.take_news());
        }
        changed
    }

    /// The runs of one namespace, in all of its collections that are in use or have been loaded.
    pub fn summaries_in(&self, namespace_uid: &str) -> Vec<Arc<RunSummary>> {
        let collections = self.0.collections().into_iter().filter(|it| it.state.id.namespace_uid == namespace_uid);
        collections.flat_map(|collection| collection.summaries()).collect()
    }

    pub fn summary(&self, run: &RunId) -> Option<Arc<RunSummary>> {
        self.0.find(&run.collection)?.summary(run)
    }

    pub fn has_expired(&self, run: &RunInfo, now: Timestamp) -> bool {
        run.expires(self.limits().max_retention).is_some_and(|expiry| expiry <= now)
    }

    /// Closes the run's writer at once, and removes the run from the store as soon as that works.
    pub fn remove(&self, run: &RunId) {
        removal::remove_run(&self.0.context, self.0.collection(&run.collection), run);
    }

    /// As [`RunWriter::spooled`], for every open run.
    pub async fn spooled(&self) {
        for run in self.0.collections().into_iter().flat_map(|collection| collection.open_runs()) {
            run.spooled().await;
        }
    }

    pub fn spooled_bytes(&self) -> u64 {
        lock(&self.0.context.budget).total()
    }

    /// How often one of the archive's tasks has panicked, and been started again, since the last call.
    pub fn take_panics(&self) -> u64 {
        self.0.context.panics.swap(0, Ordering::Relaxed)
    }

    /// Stores all that is spooled and stops. It waits for as long as the store is down.
    pub async fn flush(&self) {
        let context = &self.0.context;
        context.flushing.cancel();
        // The uploader of a run that was fenced has stopped already.
        let open = self.0.collections().into_iter().flat_map(|collection| collection.open_runs());
        open.filter(|run| lock(&run.local).is_closed()).for_each(|run| run.retired.cancel());
        context.tasks.close();
        context.tasks.wait().await;
    }
}

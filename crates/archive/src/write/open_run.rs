//! A run that is being written, as its tasks and its handles share it.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::catalog_writer::CatalogWriter;
use super::compaction;
use super::context::Context;
use super::feed::Feed;
use super::local::{Life, Local};
use crate::{CollectionId, Run, RunId, Store, lock};

/// How many batches of chunks, or runs, a collection may have in memory on their way to or from the store.
pub(super) const PARALLEL_TRANSFERS: usize = 4;
/// How many threads a collection's spool may keep waiting for the disk.
const PARALLEL_SPOOL_WRITES: usize = 4;
const PARALLEL_REMOVALS: usize = 2;
/// How long a silent store may keep a run from being collected or read.
pub(super) const WAIT_FOR_STORE: Duration = Duration::from_secs(2);

/// What a collection's runs share. Each collection has its own, so one that hangs holds up no other.
pub(super) struct CollectionState {
    pub id: CollectionId,
    pub catalog: CatalogWriter,
    pub transfers: Semaphore,
    pub spool_writes: Semaphore,
    pub removals: Semaphore,
    /// Bytes that have been appended, and wait in memory for the spool's disk.
    pub unwritten: Arc<AtomicU64>,
    /// `None` until the collection has said.
    pub max_size: Mutex<Option<u64>>,
    pub changed: Notify,
    pub last_answer: Mutex<Instant>,
    pub listing_fails: AtomicBool,
    /// Each removal that is failing holds a copy.
    pub failing_removal: Arc<()>,
}

impl CollectionState {
    pub fn new(id: CollectionId, store: Store) -> Self {
        Self {
            catalog: CatalogWriter::new(id.clone(), store),
            id,
            transfers: Semaphore::new(PARALLEL_TRANSFERS),
            spool_writes: Semaphore::new(PARALLEL_SPOOL_WRITES),
            removals: Semaphore::new(PARALLEL_REMOVALS),
            unwritten: Arc::default(),
            max_size: Mutex::new(None),
            changed: Notify::new(),
            last_answer: Mutex::new(Instant::now()),
            listing_fails: AtomicBool::new(false),
            failing_removal: Arc::default(),
        }
    }
}

pub(super) struct OpenRun {
    pub id: RunId,
    pub context: Arc<Context>,
    pub collection: Arc<CollectionState>,
    pub feed: Arc<Feed>,
    pub local: Mutex<Local>,
    pub wake_uploader: Notify,
    pub wake_spooler: Notify,
    /// Ends its pause between writes.
    pub hurry_spooler: Notify,
    pub handles: AtomicUsize,
    /// Two at once would put back what the other has masked.
    pub redacting: tokio::sync::Mutex<()>,
    /// The spool will get no more work.
    pub retired: CancellationToken,
    /// Nothing of this writer's touches the spool any more, or the store.
    pub spool_released: CancellationToken,
    pub store_released: CancellationToken,
    opened: Instant,
}

impl OpenRun {
    /// `spooled` is what an earlier process left of it.
    pub fn new(
        id: &RunId,
        context: Arc<Context>,
        collection: Arc<CollectionState>,
        feed: Arc<Feed>,
        spooled: Option<Run>,
    ) -> Self {
        let has_folder = spooled.is_some();
        let mut run = spooled.unwrap_or_else(|| Run::new(id.clone(), context.store.geometry()));
        let bytes = run.spooled.values().flat_map(|segments| segments.iter()).map(|it| it.plain_size()).sum();
        context.take(&id.collection, bytes);
        // Without the journal's copy of the head, only the store can tell which segments continue it.
        let is_blind = run.blind;
        if is_blind {
            run.order_segments();
        }
        let mut local = Local::new(run, context.spool.folder_of(id), has_folder, collection.unwritten.clone());
        context.give_back(&id.collection, if is_blind { 0 } else { local.chain() });
        Self {
            id: id.clone(),
            context,
            collection,
            feed,
            local: Mutex::new(local),
            wake_uploader: Notify::new(),
            wake_spooler: Notify::new(),
            hurry_spooler: Notify::new(),
            handles: 0.into(),
            redacting: Default::default(),
            retired: CancellationToken::new(),
            spool_released: CancellationToken::new(),
            store_released: CancellationToken::new(),
            opened: Instant::now(),
        }
    }

    pub fn snapshot(&self) -> Arc<Run> {
        lock(&self.local).run().clone()
    }

    /// What was stored before is known, or the store has had its chance to say.
    pub fn is_ready(&self) -> bool {
        let silent = self.opened.max(*lock(&self.collection.last_answer)).elapsed();
        let local = lock(&self.local);
        !local.run().blind || local.store_fails || silent >= WAIT_FOR_STORE
    }

    pub async fn spooled(&self) {
        loop {
            let written = self.context.room_made.notified();
            if lock(&self.local).is_spooled() || self.spool_released.run_until_cancelled(written).await.is_none() {
                return;
            }
        }
    }

    /// Changes the run unless it is closed. `change` returns the spool space that it freed.
    pub fn release_spool(&self, change: impl FnOnce(&mut Local) -> u64) {
        let mut local = lock(&self.local);
        let freed = if local.is_closed() { 0 } else { change(&mut local) };
        drop(local);
        self.context.give_back(&self.id.collection, freed);
        self.wake_spooler.notify_one();
        self.collection.changed.notify_one();
    }

    /// Forgets what is not stored, and refuses all that follows.
    pub fn close(&self, life: Life) {
        self.release_spool(|local| local.close(life));
        self.wake_uploader.notify_one();
    }

    /// Has the spool's folder deleted, and ends the task that writes to it. Nothing may be spooled.
    pub fn retire(&self, local: &mut Local) {
        local.delete_folder();
        self.retired.cancel();
    }

    pub fn request_upkeep(&self, local: &mut Local) {
        local.upkeep_due = true;
        self.wake_uploader.notify_one();
    }

    pub fn max_size(&self) -> Option<u64> {
        *lock(&self.collection.max_size)
    }

    pub fn chunk_bytes(&self) -> u64 {
        let limits = self.max_size().into_iter().chain(self.context.limits.namespace_quota);
        compaction::chunk_bytes(limits.fold(self.context.volume_limit.load(Ordering::Relaxed), u64::min))
    }
}

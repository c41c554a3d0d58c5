//! The handles through which a run and its streams are written.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use logcollection_api::GapReason;
use tracing::Instrument;

use super::local::{Life, Local};
use super::open_run::OpenRun;
use super::registry::{Collection, Registry};
use super::{spooler, uploader};
use crate::format::commit::SegmentId;
use crate::spool::Body;
use crate::{Batch, Fact, Facts, Forwarded, Forwarding, Position, Run, RunId, StreamKey, lock};

/// Room on a full disk comes without notice.
const RETRY_WHEN_FULL: Duration = Duration::from_millis(250);

/// Keeps a run open. What was written through it is stored even after the last one is dropped.
pub struct RunWriter(pub(super) Arc<OpenRun>);

impl RunWriter {
    /// Starts the run's tasks unless it is open already. `spooled` is what an earlier process left of it.
    pub(super) fn open(
        registry: &Arc<Registry>,
        collection: &Arc<Collection>,
        id: &RunId,
        spooled: Option<Run>,
    ) -> Self {
        let mut runs = lock(&collection.runs);
        if let Some(open) = runs.open.get(&id.folder) {
            return Self::new(open.clone());
        }
        let context = &registry.context;
        let open = Arc::new(OpenRun::new(id, context.clone(), collection.state.clone(), runs.feed(id), spooled));
        runs.open.insert(id.folder.clone(), open.clone());
        let (writer, span) = (Self::new(open.clone()), tracing::info_span!(parent: None, "archive", run = %id));

        let (predecessor, run) = (runs.retiring.remove(&id.folder), open.clone());
        let spool = async move {
            let _released = run.spool_released.clone().drop_guard();
            if let Some(predecessor) = predecessor {
                predecessor.cancelled().await;
            }
            run.context.supervise("spooler", || spooler::run(&run)).await;
        };
        let (registry, collection) = (registry.clone(), collection.clone());
        let upload = async move {
            let _released = open.store_released.clone().drop_guard();
            open.context
                .supervise("uploader", || uploader::run(registry.clone(), collection.clone(), open.clone()))
                .await;
            if open.context.flushing.is_cancelled() {
                open.retired.cancel();
            }
        };
        context.tasks.spawn(spool.instrument(span.clone()));
        context.tasks.spawn(upload.instrument(span));
        writer
    }

    fn new(open: Arc<OpenRun>) -> Self {
        open.handles.fetch_add(1, Ordering::SeqCst);
        Self(open)
    }

    pub fn id(&self) -> &RunId {
        &self.0.id
    }

    /// What was stored before is known, or the store has had its chance to say.
    pub fn is_ready(&self) -> bool {
        self.0.is_ready()
    }

    /// The run was removed, or another writer took it over.
    pub fn is_closed(&self) -> bool {
        lock(&self.0.local).is_closed()
    }

    pub fn is_removed(&self) -> bool {
        lock(&self.0.local).life == Life::Closed
    }

    /// When this changes, facts and positions may have changed other than through this writer.
    pub fn reloads(&self) -> u64 {
        lock(&self.0.local).reloads
    }

    pub fn facts(&self) -> Arc<Facts> {
        lock(&self.0.local).run().facts.clone()
    }

    /// The run as it is now, to read from.
    pub fn snapshot(&self) -> Arc<Run> {
        self.0.snapshot()
    }

    /// A fact that is known already costs nothing.
    pub fn record(&self, fact: Fact) {
        let mut local = lock(&self.0.local);
        let facts = &local.run().facts;
        if let Some(fact) = facts.edits.admit(fact).filter(|fact| !local.is_closed() && !facts.holds(fact)) {
            local.record(fact);
            self.announce();
        }
    }

    /// Unlike [`Self::record`], it wakes no subscriber, since nothing that they show has changed.
    pub fn record_forwarding(&self, run: Forwarding, streams: impl Iterator<Item = (StreamKey, Forwarded)>) {
        let mut local = lock(&self.0.local);
        let streams = streams.map(|(key, cursor)| Fact::Forwarded { key, value: Arc::new(cursor) });
        for fact in streams.chain([Fact::Forwarding(run)]) {
            let facts = &local.run().facts;
            if !local.is_closed() && !facts.edits.deleted && !facts.holds(&fact) {
                local.record(fact);
            }
        }
        self.0.wake_uploader.notify_one();
        self.0.wake_spooler.notify_one();
    }

    /// Tells everyone of a new fact.
    pub(super) fn announce(&self) {
        self.0.wake_uploader.notify_one();
        self.0.wake_spooler.notify_one();
        self.0.feed.run_changed();
        self.0.collection.changed.notify_one();
    }

    pub fn position(&self, stream: &StreamKey) -> Position {
        lock(&self.0.local).run().position(stream)
    }

    /// Without what is only in the spool.
    pub fn stored_position(&self, stream: &StreamKey) -> Position {
        lock(&self.0.local).run().head.logs.get(stream).map(|log| log.position.value.clone()).unwrap_or_default()
    }

    pub fn has_gap(&self, key: &StreamKey, reason: GapReason) -> bool {
        lock(&self.0.local).run().gaps(key).iter().any(|gap| gap.reason == reason)
    }

    pub fn stream(&self, key: &StreamKey) -> StreamWriter {
        let local = lock(&self.0.local);
        StreamWriter {
            run: self.clone(),
            key: key.clone(),
            tip: local.run().tip(key),
            position: local.run().position(key),
        }
    }

    /// Has all lines so far stored, without waiting for the time to roll.
    pub fn roll(&self) {
        lock(&self.0.local).end_growing_segments();
        self.0.wake_uploader.notify_one();
    }

    /// Waits until the spool's files hold all that has been written so far, as another process needs to read it.
    pub async fn spooled(&self) {
        self.0.spooled().await;
    }
}

impl Clone for RunWriter {
    fn clone(&self) -> Self {
        Self::new(self.0.clone())
    }
}

impl Drop for RunWriter {
    fn drop(&mut self) {
        if self.0.handles.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.0.wake_uploader.notify_one();
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the stream no longer ends where this writer left it; read again from its position")]
    Moved,
    #[error("the run is closed")]
    Closed,
    #[error("the spool is full")]
    Full,
}

pub struct StreamWriter {
    run: RunWriter,
    key: StreamKey,
    tip: Option<SegmentId>,
    position: Position,
}

impl StreamWriter {
    pub fn position(&self) -> &Position {
        &self.position
    }

    pub fn check(&self) -> Result<(), Refusal> {
        self.check_against(&lock(&self.run.0.local))
    }

    fn check_against(&self, local: &Local) -> Result<(), Refusal> {
        match local {
            _ if local.is_closed() || local.run().facts.edits.deleted => Err(Refusal::Closed),
            _ if local.run().tip(&self.key) != self.tip => Err(Refusal::Moved),
            _ => Ok(()),
        }
    }

    /// Waits for room in the spool. If it is cancelled, nothing was written.
    pub async fn append(&mut self, batch: &Batch) -> Result<(), Refusal> {
        let (context, body) = (self.run.0.context.clone(), Body::of(&batch.records));
        loop {
            let room = context.room_made.notified();
            match self.try_append_as(batch, &body) {
                Err(Refusal::Full) => drop(tokio::time::timeout(RETRY_WHEN_FULL, room).await),
                result => return result,
            }
        }
    }

    /// It never waits for the disk: the lines reach the spool's files a moment later.
    pub fn try_append(&mut self, batch: &Batch) -> Result<(), Refusal> {
        self.try_append_as(batch, &Body::of(&batch.records))
    }

    fn try_append_as(&mut self, batch: &Batch, body: &Body) -> Result<(), Refusal> {
        let open = &self.run.0;
        let mut local = lock(&open.local);
        self.check_against(&local)?;
        let position = self.position.after(batch);
        if position == self.position && batch.gaps.is_empty() {
            return Ok(());
        }
        let (budget, collection) = (&open.context.budget, &open.id.collection);
        let unwritten = open.collection.unwritten.load(Ordering::Relaxed);
        // An ending or a gap is a few bytes, and is what says that the spool was full.
        let has_room =
            !local.spool_fails && unwritten < open.context.limits.unwritten_bytes && lock(budget).admits(collection);
        let appended =
            (has_room || batch.records.count() == 0).then(|| local.append(&self.key, batch, body, open.chunk_bytes()));
        open.collection.changed.notify_one();
        let Some(Ok((bytes, has_news))) = appended else {
            local.note_blocked();
            if local.needs_room() || lock(budget).presses(collection) {
                open.wake_uploader.notify_one();
            }
            return Err(Refusal::Full);
        };
        open.context.take(collection, bytes);
        (self.tip, self.position) = (local.run().tip(&self.key), position);
        open.wake_spooler.notify_one();
        if unwritten + bytes >= spooler::URGENT_BYTES {
            open.hurry_spooler.notify_one();
        }
        open.feed.stream_changed(&self.key);
        if has_news {
            open.wake_uploader.notify_one();
        }
        Ok(())
    }
}

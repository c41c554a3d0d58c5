//! The one task that writes a run to the store: it rolls the spool into it, and trims and compacts what is there.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use logcollection_api::GapReason;
use tokio::time::Instant;

use super::committer::Committer;
use super::compaction::{self, Planner, Target};
use super::open_run::OpenRun;
use super::registry::{Collection, Registry};
use super::rewrite::{Request, Rewriter, Rewrites};
use super::transfer::{self, Job, Source};
use super::{erasure, reserve, trim};
use crate::format::commit::{Changes, LogChange};
use crate::format::page;
use crate::layout::StreamFolder;
use crate::spool::Segment;
use crate::store::Usage;
use crate::{Edits, Error, Fact, Run, StreamKey, lock, retry_delay};

/// Changes gather for this long, so that a busy run makes about one commit a second.
const GATHER: Duration = Duration::from_secs(1);
const GATHER_WHEN_PRESSED: Duration = Duration::from_millis(100);
/// A commit waits for no more than this many uploads, or bytes before compression, so that a slow store still shows
/// progress, and compaction does not keep new lines waiting.
const OBJECTS_PER_COMMIT: usize = 256;
const BYTES_PER_COMMIT: u64 = 64 << 20;
const PARTS_READ_PER_COMMIT: usize = 4096;

struct Uploader {
    registry: Arc<Registry>,
    collection: Arc<Collection>,
    open: Arc<OpenRun>,
    committer: Committer,
    /// Parts that compaction could not read.
    damaged: HashSet<(StreamKey, u64)>,
    /// A trim whose objects had to be deleted before the disk had room for its commit.
    owed_trim: Option<Changes>,
}

enum Next {
    Work,
    Wait(Option<Duration>),
    Stop,
}

pub(super) async fn run(registry: Arc<Registry>, collection: Arc<Collection>, open: Arc<OpenRun>) {
    let (committer, damaged) = (Committer::new(open.clone()), HashSet::new());
    let mut uploader = Uploader { registry, collection, open: open.clone(), committer, damaged, owed_trim: None };
    let mut failures = 0;
    while uploader.wait_for_work().await {
        lock(&open.local).busy_since.get_or_insert_with(Instant::now);
        open.collection.changed.notify_one();
        let result = uploader.work().await;
        if let Err(error) = &result {
            uploader.recover_from(error).await;
        }
        let trouble = result.as_ref().err().filter(|error| !error.is_conflict() || failures > 0);
        uploader.report(trouble);
        failures = if result.is_ok() { 0 } else { failures + 1 };
        if trouble.is_some() {
            open.retired.run_until_cancelled(tokio::time::sleep(retry_delay(failures))).await;
        }
    }
}

impl Uploader {
    fn report(&self, trouble: Option<&Error>) {
        let mut local = lock(&self.open.local);
        match (trouble, local.store_fails) {
            _ if local.is_closed() => {}
            (Some(error), false) => tracing::warn!(%error, "the store is failing; lines wait in the spool"),
            (None, true) => tracing::info!("the store works again"),
            _ => {}
        }
        (local.store_fails, local.busy_since) = (trouble.is_some(), None);
        self.open.collection.changed.notify_one();
    }

    /// False when there will never be any.
    async fn wait_for_work(&self) -> bool {
        let (flushing, mut first_seen) = (&self.open.context.flushing, None);
        loop {
            let is_flushing = flushing.is_cancelled();
            let pause = match self.next(is_flushing, &mut first_seen) {
                Next::Work => return true,
                Next::Stop => return false,
                Next::Wait(pause) => pause,
            };
            tokio::select! {
                () = self.open.wake_uploader.notified() => {}
                () = flushing.cancelled(), if !is_flushing => {}
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
        }
    }

    /// `first_seen` is when something was first seen waiting for a commit.
    fn next(&self, is_flushing: bool, first_seen: &mut Option<Instant>) -> Next {
        let (open, context) = (&self.open, &self.open.context);
        let mut runs = lock(&self.collection.runs);
        let mut local = lock(&open.local);
        if local.is_closed() || (is_flushing && local.is_drained() && self.owed_trim.is_none()) {
            return Next::Stop;
        }
        let is_unused = open.handles.load(Ordering::SeqCst) == 0;
        let hurry =
            is_flushing || is_unused || local.needs_room() || lock(&context.budget).presses(&open.id.collection);
        if local.growing_for().is_some_and(|age| hurry || age >= context.limits.roll_after) {
            local.end_growing_segments();
        }
        // How far lines were forwarded can wait for the commit that the spooled ones will need anyway.
        let has_facts = local.run().pending.keys().any(|it| !it.is_forwarding() || local.growing_for().is_none());
        let has_unstored = has_facts || local.ended_segments().next().is_some();
        let is_edited = !local.rewrite_requests.is_empty() || local.owes_erasure();
        if runs.is_removing(&open.id) {
            Next::Wait(Some(GATHER_WHEN_PRESSED))
        } else if !self.committer.is_synced() || local.upkeep_due || is_edited || (is_flushing && has_unstored) {
            Next::Work
        } else if has_unstored {
            let gather = if hurry { GATHER_WHEN_PRESSED } else { GATHER };
            match gather.saturating_sub(first_seen.get_or_insert_with(Instant::now).elapsed()) {
                Duration::ZERO => Next::Work,
                left => Next::Wait(Some(left)),
            }
        } else if !local.is_drained() {
            Next::Wait(Some(GATHER))
        } else if is_unused && self.committer.owes_summary {
            Next::Work
        } else if is_unused {
            open.retire(&mut local);
            runs.forget(open);
            Next::Stop
        } else {
            if local.is_finished() {
                local.delete_folder();
                open.wake_spooler.notify_one();
            }
            Next::Wait(None)
        }
    }

    async fn work(&mut self) -> Result<(), Error> {
        if !self.committer.is_synced() {
            self.committer.sync().await?;
        }
        if let Some(changes) = self.owed_trim.clone() {
            // Nothing else is committed until it has worked, so it still fits the head, or is in it already.
            self.committer.commit(changes).await?;
            self.owed_trim = None;
            self.note_trimmed();
        }
        // Before new lines, which may find no room until it is done.
        if !lock(&self.open.local).trim_request.is_zero() {
            self.trim().await?;
        }
        let jobs = self.rolls();
        if !jobs.is_empty() {
            lock(&self.open.local).has_grown = true;
            self.transfer(jobs).await?;
            reserve::relieve(&self.registry).await;
        } else if !self.open.snapshot().pending.is_empty() {
            self.committer.commit(Changes::default()).await?;
        }
        self.carry_out_edits().await?;
        if std::mem::take(&mut lock(&self.open.local).upkeep_due) && !self.open.context.flushing.is_cancelled() {
            self.trim().await?;
            self.compact().await?;
        }
        self.settle().await
    }

    /// A full disk has no room for the commit that a trim begins with, so there the trim's objects go first.
    async fn recover_from(&mut self, error: &Error) {
        let was_synced = self.committer.is_synced();
        self.committer.note_failure();
        if error.is_full() && was_synced && self.owed_trim.is_none() {
            reserve::relieve(&self.registry).await;
            match self.plan_trim().await {
                Ok(changes) if !changes.logs.is_empty() => {
                    let objects = changes.garbage.iter().map(|name| self.open.id.object(name)).collect();
                    self.owed_trim = Some(changes);
                    self.open.context.store.delete(objects).await.ok();
                }
                _ => self.note_trimmed(),
            }
        }
    }

    fn rolls(&self) -> Vec<Job> {
        let (local, chunk_bytes) = (lock(&self.open.local), self.open.chunk_bytes());
        let groups =
            local.ended_segments().map(|segments| compaction::group(segments, chunk_bytes, Segment::plain_size));
        let mut groups = Vec::from_iter(groups.flat_map(|groups| groups.into_iter().enumerate()));
        // Every stream's first chunk goes before any stream's second.
        groups.sort_by_key(|(turn, _)| *turn);
        let round = compaction::next_round(&local.run().head);
        within_a_commit(groups.into_iter().map(|(_, segments)| {
            let (last, source) = (&segments[segments.len() - 1], Source::Spool(segments.to_vec()));
            let target = match last.position.ending {
                Some(_) => Target::Chunk,
                None => Target::by_size(source.span().extent.encoded_bytes(), chunk_bytes, round),
            };
            job(local.run(), &last.stream, source, target)
        }))
    }

    async fn transfer(&mut self, jobs: Vec<Job>) -> Result<(), Error> {
        let own = jobs.iter().filter(|job| job.target == Target::Chunk);
        let streams = Vec::from_iter(own.map(|job| (job.stream.clone(), job.folder.clone())));
        let epoch = self.committer.prepare_uploads(&streams).await?;
        let outcome = transfer::run(&self.open, epoch, &jobs).await?;
        drop(jobs);
        lock(&self.open.local).upkeep_due |= !outcome.damaged.is_empty();
        self.damaged.extend(outcome.damaged);
        self.committer.commit_uploads(&streams, outcome.changes).await
    }

    async fn carry_out_edits(&mut self) -> Result<(), Error> {
        let request = lock(&self.open.local).rewrite_requests.pop_front();
        if let Some(Request { rewrites, done }) = request {
            match Box::pin(self.rewrite(&rewrites)).await {
                Err(error) if error.is_unavailable() => return Err(error),
                result => drop(done.send(result)),
            }
        }
        if lock(&self.open.local).owes_erasure() { Box::pin(self.erase()).await } else { Ok(()) }
    }

    async fn rewrite(&mut self, rewrites: &Rewrites) -> Result<(), Error> {
        let run = self.open.snapshot();
        let streams = Vec::from_iter(rewrites.keys().map(|key| (key.clone(), folder_of(&run, key))));
        let epoch = self.committer.prepare_uploads(&streams).await?;
        let mut rewriter = Rewriter { store: &self.open.context.store, run: &run, epoch, changes: Changes::default() };
        for ((key, folder), texts) in streams.iter().zip(rewrites.values()) {
            rewriter.stream(key, folder, texts).await?;
        }
        self.committer.commit_uploads(&streams, rewriter.changes).await
    }

    async fn erase(&mut self) -> Result<(), Error> {
        let run = self.open.snapshot();
        let stale = erasure::parts_to_repack(&run).into_iter();
        self.transfer(
            stale.map(|(key, part, target)| job(&run, key, Source::Store(vec![part.clone()]), target)).collect(),
        )
        .await?;
        self.committer.checkpoint().await?;
        let (store, edited) = (&self.open.context.store, self.open.snapshot());
        erasure::overwrite_commits(store, &edited).await?;
        erasure::delete_unlisted(store, &edited).await?;
        self.committer.rewrite_catalog().await?;
        let mut local = lock(&self.open.local);
        if !local.is_closed() {
            let edits = Edits { erased: run.head.facts.known.edits.removals, ..Edits::clone(&local.run().facts.edits) };
            local.record(Fact::Edits(Arc::new(edits)));
            local.rewrite_journal();
            self.open.wake_spooler.notify_one();
        }
        Ok(())
    }

    async fn plan_trim(&self) -> Result<Changes, Error> {
        let (run, has_grown, requested) = {
            let local = lock(&self.open.local);
            (local.run().clone(), local.has_grown, local.trim_request)
        };
        // The quota holds back the run that grows. It never cuts into one that has finished.
        let quota = self.open.context.limits.namespace_quota.filter(|_| has_grown).map(|quota| {
            quota.saturating_sub((self.registry.usage(&run.id.collection.namespace_uid) - run.usage).bytes)
        });
        let limit = self.open.max_size().into_iter().chain(quota).min().unwrap_or(u64::MAX);
        let (excess, reason) = match trim::limited_bytes(&run).saturating_sub(limit) {
            0 => (requested, GapReason::StoreFull),
            bytes => (Usage { bytes, objects: 0 }, GapReason::SizeLimit),
        };
        trim::plan(&self.open.context.store, &run, excess, reason).await
    }

    async fn trim(&mut self) -> Result<(), Error> {
        let requested = lock(&self.open.local).trim_request;
        let changes = self.plan_trim().await?;
        let streams = Vec::from_iter(changes.logs.iter().map(|change| change.stream.clone()));
        if !streams.is_empty() {
            self.committer.commit(changes).await?;
        }
        streams.iter().for_each(|stream| self.open.feed.stream_changed(stream));
        if !requested.is_zero() {
            tracing::warn!(streams = streams.len(), "the store's volume is nearly full; trimmed this run");
            self.note_trimmed();
        }
        Ok(())
    }

    fn note_trimmed(&self) {
        self.open.context.trims.fetch_add(1, Ordering::SeqCst);
        lock(&self.open.local).trim_request = Usage::default();
        self.open.context.measure_volumes.notify_one();
    }

    /// One commit's worth. That commit brings us back for the rest.
    async fn compact(&mut self) -> Result<(), Error> {
        let run = self.open.snapshot();
        let planner = Planner::new(&run.head, self.open.chunk_bytes(), &self.damaged);
        // Until the collection has given its limit, chunks that were kept small for it could be made large.
        let logs =
            || run.head.logs.iter().filter(|(_, log)| log.position.ending.is_some() || self.open.max_size().is_some());
        let merges = logs().flat_map(|(key, log)| planner.merges(key, log).into_iter().map(move |merge| (key, merge)));
        let jobs =
            within_a_commit(merges.map(|(key, (parts, target))| job(&run, key, Source::Store(parts.to_vec()), target)));
        if !jobs.is_empty() {
            // Otherwise the commit would have to copy the head.
            drop(run);
            return self.transfer(jobs).await;
        }
        let pages = logs().flat_map(|(key, log)| planner.pages(key, log).into_iter().map(move |parts| (key, parts)));
        let pages = Vec::from_iter(pages.take(OBJECTS_PER_COMMIT));
        if pages.is_empty() {
            return Ok(());
        }
        let streams = Vec::from_iter(pages.iter().map(|(key, _)| ((*key).clone(), folder_of(&run, key))));
        let (epoch, mut changes) = (self.committer.prepare_uploads(&streams).await?, Changes::default());
        for ((key, parts), (_, folder)) in pages.into_iter().zip(&streams) {
            let name = folder.new_page(parts[0].span.first_record, epoch);
            let page = page::write(&self.open.context.store, &run.id, name, parts.to_vec()).await?;
            changes.logs.push(LogChange::replacing(key.clone(), parts, vec![page]));
        }
        self.committer.commit_uploads(&streams, changes).await
    }

    /// A run that has finished, or that nobody writes to, is read many times before it changes again.
    async fn settle(&mut self) -> Result<(), Error> {
        let is_finished = {
            let mut local = lock(&self.open.local);
            let is_unused = self.open.handles.load(Ordering::SeqCst) == 0 && local.is_drained();
            // A flush leaves compaction to the next start, which finds the run by its open entry.
            let is_compact =
                !local.upkeep_due && (local.run().head.packs.is_empty() || !self.open.context.flushing.is_cancelled());
            if !self.committer.owes_summary || !is_compact || local.is_closed() || !(is_unused || local.is_finished()) {
                return Ok(());
            }
            local.is_finished()
        };
        if is_finished && !self.committer.has_checkpoint() {
            self.committer.checkpoint().await?;
            // The checkpoint counts against the run's limits too.
            self.trim().await?;
        }
        if lock(&self.open.local).upkeep_due {
            return Ok(());
        }
        self.committer.close_entry().await?;
        lock(&self.open.local).has_grown &= !is_finished;
        Ok(())
    }
}

fn folder_of(run: &Run, stream: &StreamKey) -> StreamFolder {
    StreamFolder::new(stream, &run.facts.streams.get(stream).cloned().unwrap_or_default())
}

fn job(run: &Run, stream: &StreamKey, source: Source, target: Target) -> Job {
    Job { stream: stream.clone(), folder: folder_of(run, stream), source, target }
}

/// The first jobs, at least one, as far as they are not too much for one commit.
fn within_a_commit(jobs: impl Iterator<Item = Job>) -> Vec<Job> {
    let (mut objects, mut bytes, mut reads) = (0, 0, 0);
    let has_room = |job: &Job| {
        let has_room = objects < OBJECTS_PER_COMMIT && bytes < BYTES_PER_COMMIT && reads < PARTS_READ_PER_COMMIT;
        objects += usize::from(job.target == Target::Chunk);
        bytes = job.source.span().extent.encoded_bytes().saturating_add(bytes);
        if let Source::Store(parts) = &job.source {
            reads += parts.iter().filter(|part| !part.is_packed()).count();
        }
        has_room
    };
    jobs.take_while(has_room).collect()
}

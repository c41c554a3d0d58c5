//! Forwards one run until nothing is left to send, and stores its cursors.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use logcollection_archive::{Error, Run, RunSummary, StreamKey};
use logcollection_runtime::lock;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Forwarder, ROUND, is_due};
use crate::batch::{Gatherer, Progress};
use crate::receiver::Delivery;
use crate::stream::Source;

/// How long a run keeps its place and its snapshot. It bounds how long a line can still go out after `redact`.
const TURN: Duration = Duration::from_secs(2);
/// When the operator stops, a request that is under way gets this long, so that it need not be repeated.
const LAST_ANSWER: Duration = Duration::from_secs(2);
const SAVE_AFTER: Duration = Duration::from_secs(10);
/// Each changed cursor is an entry in the spool's journal, so a run of many streams is saved less often.
const SAVE_AFTER_EACH_STREAM: Duration = Duration::from_millis(50);
/// Saving opens a finished run anew, which costs a commit and a checkpoint.
const SAVE_FINISHED_AFTER: Duration = Duration::from_secs(60);
const WAIT_FOR_STORE: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);
/// How often a run that waits for the receiver looks whether it is still there.
const WHILE_WAITING: Duration = Duration::from_secs(10);

enum Turn {
    CaughtUp,
    Behind,
    StoreUnavailable,
}

pub struct Follower<'a> {
    forwarder: &'a Forwarder,
    since: Timestamp,
    /// As last seen.
    summary: Arc<RunSummary>,
    /// All has been sent that this summary tells of.
    caught_up: Option<Arc<RunSummary>>,
    unsaved: Progress,
    saved_at: Instant,
    last_stream: Option<StreamKey>,
}

impl<'a> Follower<'a> {
    pub fn new(forwarder: &'a Forwarder, summary: Arc<RunSummary>, since: Timestamp) -> Self {
        let (caught_up, unsaved, last_stream) = Default::default();
        Self { forwarder, since, summary, caught_up, unsaved, saved_at: Instant::now(), last_stream }
    }

    /// `share` is the namespace's. The futures of rare work are boxed, as every run of a backlog has one of these.
    pub async fn run(mut self, share: &Semaphore, stop: &CancellationToken) {
        while !stop.is_cancelled() && self.look() {
            let mut pause = ROUND;
            if self.is_behind() {
                self.set_waiting(true);
                let Some(_place) = self.wait_for_place(share, stop).await else { break };
                let deadline = async {
                    stop.cancelled().await;
                    sleep(LAST_ANSWER).await;
                };
                tokio::select! {
                    turn = Box::pin(self.take_turn(stop)) => match turn {
                        Turn::CaughtUp => self.caught_up = Some(self.summary.clone()),
                        Turn::Behind => pause = Duration::ZERO,
                        Turn::StoreUnavailable => {}
                    },
                    () = deadline => {}
                }
            }
            if !self.is_behind() {
                self.set_waiting(false);
            }
            self.save_if_due().await;
            // Nothing is awaited between this look and the end, so a later change starts a new follower.
            if self.unsaved.is_empty() && (!self.look() || !self.is_behind()) {
                return;
            }
            stop.run_until_cancelled(sleep(pause)).await;
        }
        if stop.is_cancelled() {
            Box::pin(self.save()).await;
        }
    }

    /// Takes the run's present summary. False if the run is gone, or another shard's.
    fn look(&mut self) -> bool {
        let (Forwarder { writer, settings, metrics, .. }, id) = (self.forwarder, &self.summary.id);
        if !(settings.is_ours)(&id.collection) {
            return false;
        }
        let Some(summary) = writer.summary(id) else {
            if self.is_behind() && writer.has_expired(&self.summary.info, Timestamp::now()) {
                tracing::warn!(run = %id, "a run expired before all of it was forwarded");
                metrics.expired_runs.inc();
                self.caught_up = Some(self.summary.clone());
            }
            return false;
        };
        // It was removed, and its workload is being collected afresh.
        if summary.info.found != self.summary.info.found {
            self.unsaved = Progress::default();
        }
        self.summary = summary;
        !self.summary.deleted
    }

    fn is_behind(&self) -> bool {
        let is_seen = self.caught_up.as_ref().is_some_and(|seen| Arc::ptr_eq(seen, &self.summary));
        !is_seen && is_due(&self.summary, self.since)
    }

    fn set_waiting(&self, is_waiting: bool) {
        if let Some(since) = lock(&self.forwarder.followed).get_mut(&self.summary.id) {
            *since = is_waiting.then(|| since.unwrap_or_else(Instant::now));
        }
    }

    /// `None` if the run went, or the operator stops.
    async fn wait_for_place<'s>(&mut self, share: &'s Semaphore, stop: &CancellationToken) -> Option<Place<'s>>
    where
        'a: 's,
    {
        let forwarder = self.forwarder;
        let mut place = pin!(async {
            let place = (share.acquire().await.ok()?, forwarder.requests.acquire().await.ok()?);
            Box::pin(forwarder.receiver.ready()).await;
            Some(place)
        });
        loop {
            let place = stop.run_until_cancelled(timeout(WHILE_WAITING, &mut place)).await?;
            match place {
                _ if !self.look() => return None,
                Ok(place) => return place,
                Err(_) => self.save_if_due().await,
            }
        }
    }

    async fn take_turn(&mut self, stop: &CancellationToken) -> Turn {
        let sent = match self.forwarder.writer.archive().snapshot(&self.summary.id).await {
            // Until the store has answered, neither the cursors nor the records' numbers are known.
            Ok(Some(run)) if run.is_provisional() => Ok(Turn::StoreUnavailable),
            Ok(Some(run)) if run.info().found == self.summary.info.found => self.send(&run, stop).await,
            // It was removed since the summary was taken.
            Ok(_) => Ok(Turn::CaughtUp),
            Err(error) => Err(error),
        };
        sent.unwrap_or_else(|error| {
            if error.is_unavailable() {
                return Turn::StoreUnavailable;
            }
            tracing::warn!(%error, "cannot forward a run");
            self.forwarder.metrics.damaged.inc_by(self.summary.totals.lines);
            Turn::CaughtUp
        })
    }

    async fn send(&mut self, run: &Run, stop: &CancellationToken) -> Result<Turn, Error> {
        let Forwarder { writer, settings, site, receiver, metrics, .. } = self.forwarder;
        let (archive, started) = (writer.archive(), Instant::now());
        while started.elapsed() < TURN && !stop.is_cancelled() {
            let gatherer = Gatherer {
                source: Source { archive: &archive, run, since: self.since },
                summary: &self.summary,
                sent: &self.unsaved,
                site,
                describe_failure: settings.describe_failure,
                limit: receiver.limit(),
            };
            let batch = gatherer.gather(self.last_stream.as_ref()).await?;
            // The snapshot outlives a run that is deleted or expires, and the objects that went would pass for damage.
            if writer.summary(run.id()).is_none_or(|now| now.deleted || now.info.found != run.info().found) {
                break;
            }
            self.last_stream = batch.last_stream;
            if batch.records > 0 && receiver.export(batch.request, batch.records).await == Delivery::Later {
                break;
            }
            self.unsaved.add(batch.progress);
            metrics.trimmed.inc_by(batch.trimmed);
            metrics.damaged.inc_by(batch.damaged);
            if !batch.has_more {
                return Ok(Turn::CaughtUp);
            }
        }
        Ok(Turn::Behind)
    }

    async fn save_if_due(&mut self) {
        let streams = u32::try_from(self.unsaved.streams.len()).unwrap_or(u32::MAX);
        let pause = match (self.summary.is_finished(), self.is_behind()) {
            (true, true) => SAVE_FINISHED_AFTER,
            (true, false) => Duration::ZERO,
            (false, _) => SAVE_AFTER + SAVE_AFTER_EACH_STREAM * streams,
        };
        if self.saved_at.elapsed() >= pause {
            Box::pin(self.save()).await;
        }
    }

    /// The run's writer is held only for this, since a collection cannot be handed over while one is.
    async fn save(&mut self) {
        // Opening a run that is no longer ours would fence its writer out.
        if self.unsaved.is_empty() || !self.look() {
            return;
        }
        let id = &self.summary.id;
        let run = self.forwarder.writer.collection(&id.collection).open(id);
        let loaded = async {
            while run.snapshot().is_provisional() && !run.is_closed() {
                sleep(BETWEEN_LOOKS).await;
            }
        };
        let is_loaded = timeout(WAIT_FOR_STORE, loaded).await.is_ok();
        self.saved_at = Instant::now();
        let facts = run.facts();
        if is_loaded && !run.is_closed() && self.look() && facts.run.uid == self.summary.info.uid {
            let Progress { run: forwarding, streams } = std::mem::take(&mut self.unsaved);
            run.record_forwarding(forwarding.or(facts.forwarding).unwrap_or_default(), streams.into_iter());
        }
    }
}

/// One of the namespace's requests, and one of the process's.
type Place<'a> = (SemaphorePermit<'a>, SemaphorePermit<'a>);

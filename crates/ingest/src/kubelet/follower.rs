//! Asks for one stream's log again and again, until its end is certain or out of reach. This makes the requests and
//! passes what happens to the state machines, which decide.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use logcollection_api::GapReason;
use logcollection_archive::{Ending, Output, Refusal};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::backoff::{Backoff, Removal, Retry, SLOW_RETRY};
use super::container_log::{ContainerLog, Unusable};
use super::continuity::{Continuity, FollowEnd};
use super::log_end::{EndPoint, LogEnd};
use super::log_start::LogStart;
use super::notice::Notice;
use super::placement::{Placer, gap_after_suspension};
use super::probe;
use super::read_mode::ReadMode;
use super::response::{End, Outcome, ResponseReader, StreamParts};
use super::source::{Body, Query, Source, SourceError};
use super::tracker::Tracker;
use crate::assembler::{Assembler, OpenLine};
use crate::instance::{InstanceStatus, Liveness, Slot};
use crate::metrics::IngestMetrics;
use crate::sink::{BatchSink, new_gap};
use crate::task::StreamTask;
use crate::trouble::{Trouble, TroubleCell};

const POLL: Duration = Duration::from_secs(2);
/// A shorter log costs no more to read again than to check by its last lines.
const TAIL_CHECK_FROM_LINES: u64 = 16;
const READS_TO_END: u32 = 2;
/// Reads that were cut before the anchor look like a rotation, so a gap takes one more.
const READS_TO_END_IN_GAP: u32 = 3;

/// When to make the next request. `None` if the stream needs no more.
type Next = Option<Retry>;

/// What can be said of a log's end when the last reads had no line that continues the stream.
enum Certainty {
    /// Nothing is missing, or a gap says what is.
    Settled,
    Unconfirmed,
}

pub struct Follower<S> {
    log: ContainerLog<S>,
    assembler: Assembler,
    sink: BatchSink,
    mode: ReadMode,
    backoff: Backoff,
    continuity: Continuity,
    log_start: LogStart,
    log_end: LogEnd,
    metrics: Arc<dyn IngestMetrics>,
    trouble: TroubleCell,
}

impl<S: Source> Follower<S> {
    pub fn new(source: S, task: &StreamTask) -> Self {
        let sink = task.sink();
        Self {
            log: ContainerLog::new(source, task),
            assembler: Assembler::default(),
            mode: ReadMode::default(),
            backoff: Backoff::default(),
            continuity: Continuity::new(sink.cursor().is_none()),
            sink,
            log_start: LogStart::new(task.watching_since, task.has_unconfirmed_start()),
            log_end: LogEnd::default(),
            metrics: task.metrics.clone(),
            trouble: task.log_trouble.clone(),
        }
    }

    /// Until then the follower stops short of a gap, because another source may take over.
    pub fn deferring_gaps_until(mut self, until: Option<Instant>) -> Self {
        self.sink.defer_gaps_until(until);
        self
    }

    /// After a refusal, a new follower can carry on from the stream's position.
    #[expect(clippy::manual_async_fn, reason = "an async fn would keep `self` twice in every stream's task")]
    pub fn run(mut self, stop: CancellationToken) -> impl Future<Output = Result<(), Refusal>> {
        async move {
            let exit = self.log.status.time_exit();
            let stopped = async {
                tokio::select! {
                    biased;
                    () = stop.cancelled() => {}
                    never = exit => match never {},
                }
            };
            // Each line wakes this task, and a set polls only the member that was woken.
            let mut rarely_ready = FuturesUnordered::from_iter([stopped]);
            tokio::select! {
                biased;
                _ = rarely_ready.next() => {}
                result = self.follow() => return result,
            }
            self.trouble.set(None);
            self.sink.close()
        }
    }

    async fn follow(&mut self) -> Result<(), Refusal> {
        if self.sink.pending.is_resuming_after_suspension() {
            self.sink.reopen().await?;
        }
        if let Some(cursor) = self.sink.cursor().filter(|cursor| cursor.node.is_some_and(|node| node.spliced))
            && self.sink.position().ending.is_none()
        {
            self.sink.pending.push_gap(new_gap(GapReason::SourceChanged, Some(cursor.time), None));
        }
        // The agent may have left one output's line open, and the cursor after a whole line of the other.
        if self.sink.cursor().is_some_and(|cursor| cursor.node.is_some() && cursor.partial.is_none()) {
            self.sink.pending.attribute_open_line(Output::Stderr);
        }
        // Until now the kubelet would not have served a container that its pod's deletion stops as it starts.
        let status = self.log.status.refresh();
        if self.sink.cursor().is_none() && (status.is_running() || status.deleting) && self.log_start.saw_start(&status)
        {
            self.log_end.on_kept_up(Some(Instant::now()));
        }
        loop {
            self.sink.check()?;
            let records = self.sink.position().records;
            let retry = match self.log.status.refresh() {
                InstanceStatus { slot: Slot::Gone, .. } => return self.give_up().await,
                status => self.request(status).await?,
            };
            let Some(retry) = retry else { return Ok(()) };
            let Some(pause) = self.backoff.pause(retry, self.sink.position().records > records) else { continue };
            tokio::select! {
                biased;
                true = self.log.status.changed() => self.backoff.on_status_change(),
                () = tokio::time::sleep(pause.mul_f32(0.75 + fastrand::f32() / 2.0)) => {}
            }
        }
    }

    async fn request(&mut self, status: InstanceStatus) -> Result<Next, Refusal> {
        self.mode = self.mode.at(Instant::now());
        let running = status.is_running();
        let slot = (running && self.mode == ReadMode::Following).then(|| self.log.source.reserve_follow()).flatten();
        let query = Query {
            follow: slot.is_some(),
            previous: status.slot == Slot::Previous,
            since: Tracker::since(self.sink.cursor()).filter(|_| self.mode != ReadMode::Verifying),
            ..Query::default()
        };
        // Boxed, because these futures are large and run once, and every stream's task would carry them.
        if !running && Box::pin(self.confirm_end_by_tail(query)).await {
            return Box::pin(self.seal(status, query, EndPoint::AT_CURSOR, READS_TO_END)).await;
        }
        let asked = Instant::now();
        let body = match self.log.source.open(query).await {
            Ok(body) => body,
            Err(error) => return self.on_failure(status, &error).await,
        };
        self.continuity.on_request_opened(asked.elapsed());
        if !(running && self.log.awaits_status()) {
            self.trouble.set(self.mode.trouble_of_plain_read().filter(|_| running && !query.follow));
        }
        let outcome = self.read(query, body).await?;
        drop(slot);
        // An exited container's log that always breaks off at one place has to be given up in the end.
        if outcome.stored || outcome.end == End::Clean || (outcome.joined && running) {
            self.backoff.on_success();
        }
        match outcome.end {
            End::Clean | End::Notice(Notice::Drained) => return self.on_clean_end(status, query, outcome).await,
            End::Notice(Notice::Removed) => return self.on_removal(status).await,
            End::Notice(Notice::CannotWatch) => self.mode = self.mode.after_watch_failure(Instant::now()),
            End::Suspect => self.mode = ReadMode::Verifying,
            End::Broken if self.continuity.wants_reread() => return Ok(Some(Retry::Now)),
            End::Broken if running && outcome.left_lines && self.log.awaits_status() => {
                return Ok(Some(self.await_status()));
            }
            End::Broken | End::Notice(Notice::Other) => {
                return self.on_failure(status, &SourceError::Failed("the response broke off".into())).await;
            }
        }
        self.on_interruption(true);
        Ok(Some(Retry::Now))
    }

    async fn read(&mut self, query: Query, body: Body) -> Result<Outcome, Refusal> {
        let blocked_appends = self.sink.blocked_appends();
        let Self { log, log_start: start, continuity, assembler, sink, .. } = self;
        let outcome =
            ResponseReader::new(StreamParts { log, start, continuity, assembler, sink }, query).read(body).await?;
        self.continuity.on_response(outcome.joined, outcome.stored);
        self.log_end.on_response(outcome.joined, outcome.stored);
        if outcome.at_end && (outcome.joined || self.sink.cursor().is_none()) {
            self.log_end.on_kept_up(Some(Instant::now()));
        } else if outcome.stored {
            self.log_end.on_kept_up(None);
        } else if outcome.left_lines {
            self.log_end.on_lines_left();
        }
        if outcome.joined && self.sink.blocked_appends() == blocked_appends {
            self.sink.pending.delay_cause = None;
        }
        if outcome.stored {
            self.log.clear_doubt();
        }
        Ok(outcome)
    }

    /// Whether the log's last lines agree with the last response. A second read from the cursor would fetch the last
    /// seconds again, and for a log that was printed in one burst that is all of it.
    async fn confirm_end_by_tail(&mut self, query: Query) -> bool {
        let worthwhile = self.log_end.needs_only_tail_check() && self.sink.position().lines >= TAIL_CHECK_FROM_LINES;
        let Some(cursor) = self.sink.cursor().filter(|cursor| worthwhile && cursor.partial.is_none()) else {
            return false;
        };
        let agrees =
            probe::ends_with(&self.log.source, query.previous, cursor, self.assembler.last_line()).await == Ok(true);
        if agrees {
            self.trouble.set(None);
            self.backoff.on_success();
            self.log_end.on_caught_up(None, true);
        }
        agrees
    }

    /// `status` is from before the request was made.
    async fn on_clean_end(&mut self, status: InstanceStatus, query: Query, outcome: Outcome) -> Result<Next, Refusal> {
        let Outcome { joined, skipped, idle, tail, .. } = outcome;
        let point = EndPoint { joined, skipped, tail: tail.as_ref().map(OpenLine::extent) };
        let reads = self.log_end.on_clean_end(point, query.follow);
        let was_verifying = self.mode == ReadMode::Verifying;
        self.mode = self.mode.after_clean_end();
        if joined && query.follow {
            self.continuity.on_follow_end(FollowEnd { at: Instant::now(), idle, cut_line: tail.clone() });
        }
        if joined || self.sink.cursor().is_none() {
            self.log_end.on_caught_up(tail, query.follow || !status.is_running());
        }
        if query.follow {
            self.metrics.reconnected();
            return Ok(Some(Retry::Now));
        }
        match status.is_running() {
            true if was_verifying => Ok(Some(Retry::Now)),
            true => Ok(Some(Retry::After(POLL))),
            false if reads < READS_TO_END => Ok(Some(Retry::Now)),
            false => Box::pin(self.seal(status, query, point, reads)).await,
        }
    }

    /// Ends the stream of a container that has exited, now that `reads` responses in a row have ended at `point`.
    async fn seal(
        &mut self,
        status: InstanceStatus,
        query: Query,
        point: EndPoint,
        reads: u32,
    ) -> Result<Next, Refusal> {
        if !point.joined {
            match self.account_for_missing_anchor(status, query, point, reads).await {
                Ok(Certainty::Settled) => {}
                Ok(Certainty::Unconfirmed) => {
                    let tail = self.log_end.take_tail();
                    return self.interrupt(GapReason::EndUnconfirmed, tail).await.map(|()| None);
                }
                Err(retry) => return Ok(Some(retry)),
            }
        }
        if status.liveness == Liveness::Doubtful {
            return self.give_up().await.map(|()| Some(Retry::After(SLOW_RETRY)));
        }
        let tail = self.log_end.take_tail();
        self.end(tail, Ending::Finished).await.map(|()| None)
    }

    /// The last reads had no line that continues the stream. Marks a gap if lines may have been lost before them.
    async fn account_for_missing_anchor(
        &mut self,
        status: InstanceStatus,
        query: Query,
        point: EndPoint,
        reads: u32,
    ) -> Result<Certainty, Retry> {
        let opened = self.log.source.now();
        self.log.confirm(query, None, opened).await.map_err(|Unusable| Retry::Backoff)?;
        let Some(anchor) = self.sink.cursor() else {
            if status.liveness == Liveness::Exited
                && self.sink.pending.is_resuming_after_suspension()
                && let Some(gap) = gap_after_suspension(self.log.status.last_known().started, status.finished)
            {
                self.sink.pending.push_gap(gap);
            }
            return Ok(Certainty::Settled);
        };
        let (looked_away, is_routine) = (self.continuity.has_looked_away(), self.is_routine_removal());
        let mut placer = Placer { log: &mut self.log, continuity: &mut self.continuity, query, opened };
        let gap = match point.skipped {
            None if placer.was_handed_over(anchor, None, true).await => {
                return Ok(if looked_away { Certainty::Unconfirmed } else { Certainty::Settled });
            }
            _ if reads < READS_TO_END_IN_GAP => return Err(Retry::Backoff),
            _ if status.liveness == Liveness::Doubtful => return Ok(Certainty::Settled),
            // A kubelet that is removing a log can answer with nothing at all.
            None if is_routine => return Ok(Certainty::Unconfirmed),
            Some(skipped) => self.continuity.judge_skipped(skipped, anchor, None).map_err(|Unusable| Retry::Now)?,
            None => new_gap(GapReason::Rotated, Some(anchor.time), status.finished),
        };
        self.log_end.take_tail();
        self.sink.pending.push_gap(gap);
        Ok(Certainty::Settled)
    }

    /// Whether the pod's deletion or the container's restart takes the log while we are keeping up with it.
    fn is_routine_removal(&mut self) -> bool {
        let status = self.log.status.refresh();
        let exit_seen = self.log.status.exit_seen().or_else(|| (!status.is_running()).then(Instant::now));
        let is_deleted = self.log.status.last_known().deleting || status.slot != Slot::Current;
        is_deleted && self.log_end.kept_up_until(exit_seen)
    }

    fn on_interruption(&mut self, keeps_progress: bool) {
        self.metrics.reconnected();
        self.continuity.forget_follow();
        self.log_end.on_interruption(keeps_progress);
    }

    /// Nothing but a newer status helps, and that ends the pause.
    fn await_status(&mut self) -> Retry {
        self.on_interruption(false);
        if self.backoff.on_unusable(Instant::now()) {
            self.trouble.set(Some(Trouble::RestartUnproven));
            return Retry::After(SLOW_RETRY);
        }
        Retry::Backoff
    }

    async fn on_failure(&mut self, status: InstanceStatus, error: &SourceError) -> Result<Next, Refusal> {
        tracing::debug!(%error, "cannot read a log");
        let trouble = self.backoff.on_failure(error, Instant::now());
        if matches!(error, SourceError::Absent(_)) {
            self.log_end.on_removed(Instant::now());
        }
        // The answer for a deleted pod comes a moment before the watch tells of the deletion.
        self.on_interruption(matches!(error, SourceError::Absent(_)) && trouble.is_none());
        if trouble.is_some() && self.trouble.set(trouble) {
            tracing::warn!(%error, "cannot read a log");
        }
        if trouble == Some(Trouble::Unreachable) && !status.is_running() {
            return self.give_up().await.map(|()| Some(Retry::After(SLOW_RETRY)));
        }
        Ok(Some(Retry::Backoff))
    }

    async fn on_removal(&mut self, status: InstanceStatus) -> Result<Next, Refusal> {
        // Whatever is served after this is another log than the one that was in doubt.
        self.log.clear_doubt();
        match self.backoff.removal(Instant::now()) {
            Removal::Likely if !status.is_running() => self.give_up().await.map(|()| Some(Retry::After(SLOW_RETRY))),
            Removal::Certain if !status.is_running() => self.give_up().await.map(|()| None),
            _ => self.on_failure(status, &SourceError::Absent("the kubelet cannot find the log".into())).await,
        }
    }

    /// Ends the stream short of a confirmed end. A stream that has an ending keeps it.
    async fn give_up(&mut self) -> Result<(), Refusal> {
        if self.sink.position().ending.is_some() {
            return Ok(());
        }
        let is_routine = self.is_routine_removal();
        let (reason, tail) = self.log_end.give_up(self.sink.pending.delay_cause, is_routine);
        self.interrupt(reason, tail).await
    }

    async fn interrupt(&mut self, reason: GapReason, tail: Option<OpenLine>) -> Result<(), Refusal> {
        let InstanceStatus { started, finished, .. } = *self.log.status.last_known();
        let after = self.sink.cursor().map(|cursor| cursor.time).or(started);
        Box::pin(self.end(tail, Ending::Interrupted(new_gap(reason, after, finished)))).await
    }

    async fn end(&mut self, tail: Option<OpenLine>, ending: Ending) -> Result<(), Refusal> {
        if let Some(tail) = tail {
            tail.release(false, &mut self.sink.pending);
        }
        self.sink.end(ending).await
    }
}

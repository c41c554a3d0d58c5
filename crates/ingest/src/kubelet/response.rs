//! Reads one response into the sink.

use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use jiff::Timestamp;
use logcollection_api::GapReason;
use logcollection_archive::{Cursor, Refusal};
use tokio::time::{Instant, Sleep, sleep_until};

use super::container_log::{ContainerLog, Unusable};
use super::continuity::Continuity;
use super::log_start::LogStart;
use super::notice::{self, Notice};
use super::placement::{Placement, Placer};
use super::probe;
use super::silence::{IDLE, OnSilence, Silence, StallChecks};
use super::source::{Body, Query, Source, SourceError};
use super::splitter::{Piece, Splitter, Start};
use super::tracker::{Skipped, Tracker, Unplaced, Verdict};
use crate::assembler::{Assembler, OpenLine};
use crate::sink::{BatchSink, new_gap};

const BETWEEN_ROTATIONS: Duration = Duration::from_secs(10);
/// A line that has not ended this long after more of it came is stored as far as it goes.
const UNFINISHED_FOR: Duration = Duration::from_secs(1);

/// How a response ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// There was no error. A kubelet's crash also looks like this.
    Clean,
    Notice(Notice),
    /// It failed, or we dropped it.
    Broken,
    /// We dropped it, because it seemed to send a file again.
    Suspect,
}

#[derive(Debug)]
pub struct Outcome {
    pub end: End,
    /// It seemed to have sent all that the log had, however it ended.
    pub at_end: bool,
    /// The response was shown to continue the stored lines.
    pub joined: bool,
    pub skipped: Option<Skipped>,
    pub stored: bool,
    /// It had a line that could not be placed.
    pub left_lines: bool,
    /// The response had sent all that it had well before it ended.
    pub idle: bool,
    /// A last line with no newline. Either the log ends so, or the response was cut.
    pub tail: Option<OpenLine>,
}

/// The parts of a follower that outlive a response, and that reading one needs.
pub struct StreamParts<'a, S> {
    pub log: &'a mut ContainerLog<S>,
    pub start: &'a mut LogStart,
    pub continuity: &'a mut Continuity,
    pub assembler: &'a mut Assembler,
    pub sink: &'a mut BatchSink,
}

impl<S: Source> StreamParts<'_, S> {
    /// The live file had no line from `from` to `until`. If that proves nothing, the gap is stored at once, as a line
    /// may never come.
    async fn note_empty_log(&mut self, from: Timestamp, until: Timestamp) -> Result<(), Refusal> {
        let status = *self.log.status.last_known();
        self.start.on_empty(&status, from, until);
        if self.sink.pending.is_resuming_after_suspension() || !self.start.take_doubt() {
            return Ok(());
        }
        self.sink.append_gap(new_gap(GapReason::StartUnconfirmed, status.started, None)).await
    }
}

pub struct ResponseReader<'a, S> {
    stream: StreamParts<'a, S>,
    query: Query,
    tracker: Tracker,
    splitter: Splitter,
    stall_checks: StallChecks,
    opened: Instant,
    opened_at: Timestamp,
    /// Not one byte has come, and nothing suggests that the response is dead.
    is_empty: bool,
    /// The last check found a line that the follow has not sent, or could not reach the kubelet.
    may_be_stalled: bool,
    left_lines: bool,
    /// When to store the unfinished line.
    release_at: Option<Instant>,
    /// For whatever is due next. It outlasts each input, because setting a timer costs more than a line does.
    timer: Pin<Box<Sleep>>,
    /// Time spent waiting for the source since the last line began.
    waited: Duration,
    /// The source is known to give timestamps.
    stamped: bool,
    /// The age of the response when the present line began.
    line_began: Duration,
}

fn received(input: Option<Result<Bytes, SourceError>>) -> Result<Bytes, End> {
    input.ok_or(End::Clean)?.map_err(|_| End::Broken)
}

impl<'a, S: Source> ResponseReader<'a, S> {
    pub fn new(stream: StreamParts<'a, S>, query: Query) -> Self {
        let cursor = stream.sink.cursor();
        Self {
            tracker: Tracker::new(cursor, query, stream.continuity.take_newer_file()),
            opened_at: stream.log.source.now(),
            is_empty: cursor.is_none(),
            may_be_stalled: false,
            left_lines: false,
            release_at: None,
            timer: Box::pin(sleep_until(Instant::now())),
            stream,
            query,
            splitter: Splitter::default(),
            stall_checks: StallChecks::default(),
            opened: Instant::now(),
            waited: Duration::ZERO,
            stamped: cursor.is_some_and(|cursor| cursor.time > Timestamp::UNIX_EPOCH),
            line_began: Duration::ZERO,
        }
    }

    pub async fn read(&mut self, mut body: Body) -> Result<Outcome, Refusal> {
        let records = self.stream.sink.position().records;
        let mut silent_since;
        let mut end = loop {
            silent_since = Instant::now();
            let input = self.next_input(&mut body).await?;
            self.waited += silent_since.elapsed();
            let taken = match input {
                Ok(input) => {
                    (self.is_empty, self.may_be_stalled) = (self.is_empty && input.is_empty(), false);
                    self.take_input(input).await
                }
                Err(end) => Err(end),
            };
            match taken {
                Err(end) => break end,
                Ok(()) if self.stream.sink.is_due() => self.stream.sink.flush().await?,
                Ok(()) => {}
            }
        };
        drop(body);
        if end == End::Clean {
            end = self.finish().await;
        }
        if end == End::Clean && !self.query.follow && self.stream.log.status.last_known().is_running() {
            self.release_unfinished_line();
        }
        self.stream.sink.flush().await?;
        let silence = silent_since.elapsed();
        // A follow looks for its container and its file only at the file's end.
        let at_end = match end {
            End::Clean | End::Notice(Notice::Drained) => true,
            End::Notice(Notice::Removed | Notice::CannotWatch) if self.tracker.is_joined() => true,
            _ if self.left_lines => false,
            End::Suspect => false,
            End::Notice(_) | End::Broken => self.query.follow && silence >= IDLE && !self.may_be_stalled,
        };
        if self.is_empty && at_end && !matches!(end, End::Notice(Notice::Removed | Notice::Other)) {
            self.stream.note_empty_log(self.opened_at, self.stream.log.source.now()).await?;
        }
        Ok(Outcome {
            end,
            at_end,
            joined: self.tracker.is_joined(),
            skipped: self.tracker.skipped(),
            stored: self.stream.sink.position().records > records,
            left_lines: self.left_lines,
            idle: silence >= IDLE && !self.may_have_skipped_a_file(silence),
            tail: self.stream.assembler.take_open_line(),
        })
    }

    /// Whether the last line came so late that the log could have been rotated twice since. A follow then goes on with
    /// the live file, and if that stays empty, no jump in time shows what it left out.
    fn may_have_skipped_a_file(&self, silence: Duration) -> bool {
        let line_age = self.stream.log.source.now().duration_since(self.tracker.place().latest);
        let line_age = line_age.saturating_add(self.stream.continuity.clock_lead());
        let line_age = Duration::try_from(line_age).unwrap_or_default();
        self.stamped && line_age.min(self.opened.elapsed()) >= silence + BETWEEN_ROTATIONS
    }

    /// Waits for more of the body, meanwhile storing what has gathered and making sure that more can come.
    async fn next_input(&mut self, body: &mut Body) -> Result<Result<Bytes, End>, Refusal> {
        let mut silence = Silence::new(Instant::now());
        loop {
            let StreamParts { log, sink, .. } = &mut self.stream;
            let status = log.status.refresh();
            let (deadline, action) =
                silence.deadline(self.query.follow, status, log.status.exit_seen(), self.stall_checks);
            let flush_at = sink.flush_deadline();
            let due = flush_at.into_iter().chain(self.release_at).fold(deadline, Instant::min);
            let timer = async {
                if self.timer.deadline() != due {
                    self.timer.as_mut().reset(due);
                }
                self.timer.as_mut().await;
            };
            tokio::select! {
                biased;
                input = body.next() => return Ok(received(input)),
                true = log.status.changed() => continue,
                () = timer => {}
            }
            let is_due = |time: Option<Instant>| time.is_some_and(|time| time <= due.max(Instant::now()));
            if is_due(flush_at) {
                sink.flush().await?;
                silence.restart(Instant::now());
            } else if is_due(self.release_at) {
                self.release_unfinished_line();
                let began = Instant::now();
                self.stream.sink.flush().await?;
                if began.elapsed() >= IDLE {
                    silence.restart(Instant::now());
                }
            } else {
                if action == OnSilence::Drop {
                    self.is_empty = false;
                    return Ok(Err(End::Broken));
                }
                sink.check()?;
                let query = Query { previous: self.query.previous, low_priority: true, ..Query::default() };
                let check = Box::pin(probe::has_line_after(&log.source, query, self.tracker.place().latest));
                self.stall_checks.on_check();
                // Among thousands of streams, the check's turn can be minutes away.
                let found = tokio::select! {
                    biased;
                    input = body.next() => return Ok(received(input)),
                    true = log.status.stopped_running() => continue,
                    found = check => found,
                };
                let stalled = found == Ok(true);
                self.may_be_stalled = stalled || matches!(found, Err(SourceError::Failed(_)));
                sink.pending.delay_cause.take_if(|_| !stalled && self.tracker.is_joined());
                silence.on_checked(stalled, Instant::now());
                self.is_empty &= !stalled;
                if self.is_empty && found == Ok(false) {
                    // The follow may have been dead for a while, and a check cannot see what was rotated meanwhile.
                    Box::pin(self.stream.note_empty_log(self.opened_at, self.opened_at)).await?;
                }
            }
        }
    }

    async fn take_input(&mut self, mut input: Bytes) -> Result<(), End> {
        let (age, now) = (self.opened.elapsed(), self.stream.log.source.now());
        self.stream.continuity.on_input(input.len());
        if !self.tracker.is_joined() {
            // A first line can wait long to be placed, and must not keep the connection's whole buffer meanwhile.
            input = Bytes::copy_from_slice(&input);
        }
        while let Some(piece) = self.splitter.next(&mut input) {
            self.take_piece(&piece, age).await?;
        }
        if self.stream.assembler.is_in_line() {
            self.release_at.get_or_insert_with(|| Instant::now() + UNFINISHED_FOR);
        }
        self.stream.continuity.on_arrival(self.tracker.place().time, now);
        Ok(())
    }

    async fn take_piece(&mut self, piece: &Piece, age: Duration) -> Result<(), End> {
        if let Some(start) = piece.start {
            self.line_began = age;
            self.stamped |= start != Start::Unstamped;
            let waited = std::mem::take(&mut self.waited);
            match self.tracker.judge(start.time(), waited, age) {
                Verdict::Skip => {}
                Verdict::Resume(stored) => self.stream.assembler.begin(OpenLine::new(self.tracker.place(), stored)),
                Verdict::Store => {
                    // From here on a gap is not the suspension's doing, and must alert.
                    self.stream.sink.pending.delay_cause.take_if(|cause| *cause == GapReason::Suspended);
                    self.stream.assembler.begin(OpenLine::new(self.tracker.place(), 0));
                }
                Verdict::Suspect => return Err(End::Suspect),
                // Boxed, because the future is rare and large, and every stream's task would carry it.
                Verdict::Unplaced(why) => {
                    if Box::pin(self.place(why, waited)).await.is_err() {
                        self.left_lines = true;
                        return Err(End::Broken);
                    }
                }
            }
        }
        let StreamParts { assembler, continuity, sink, .. } = &mut self.stream;
        if piece.ends && assembler.is_in_line() {
            continuity.on_line(self.query.follow.then(|| age.saturating_sub(self.line_began)));
        }
        assembler.push(&piece.text, piece.ends, &mut sink.pending);
        self.release_at.take_if(|_| piece.ends);
        Ok(())
    }

    fn release_unfinished_line(&mut self) {
        self.release_at = None;
        let StreamParts { log, assembler, sink, .. } = &mut self.stream;
        if let Some(line) = assembler.open_line_mut()
            && notice::find_appended(line.held(), log.container_id()).is_none()
        {
            line.release_early(&mut sink.pending);
        }
    }

    async fn place(&mut self, why: Unplaced, waited: Duration) -> Result<(), Unusable> {
        let Self { stream: StreamParts { log, start, continuity, assembler, sink }, tracker, query, .. } = self;
        let placer = Placer { log, continuity, query: *query, opened: self.opened_at };
        let placement = match why {
            Unplaced::First => {
                placer
                    .first_line(start, tracker.place().time, waited, sink.pending.is_resuming_after_suspension())
                    .await?
            }
            Unplaced::AnchorGone => {
                placer.after_rotation(tracker, assembler, sink.cursor().ok_or(Unusable)?, waited).await?
            }
            Unplaced::TimeJump(before) => placer.after_time_jump(tracker, before).await?,
        };
        tracker.join();
        if let Placement::New(Some(gap)) | Placement::Delivered(Some(gap)) | Placement::PartlyStored(_, Some(gap)) =
            &placement
        {
            sink.pending.push_gap(gap.clone());
        }
        match placement {
            Placement::New(_) => assembler.begin(OpenLine::new(tracker.place(), 0)),
            Placement::Continues(cut_line) => assembler.begin(OpenLine::continuing(tracker.place(), cut_line)),
            Placement::PartlyStored(stored, _) => {
                sink.pending.set_cursor(Cursor { partial: Some(stored), ..tracker.place() });
                assembler.begin(OpenLine::new(tracker.place(), stored));
            }
            Placement::Delivered(_) => sink.pending.set_cursor(tracker.place()),
        }
        Ok(())
    }

    /// Separates the kubelet's words from the container's at the end of a body.
    async fn finish(&mut self) -> End {
        match self.splitter.finish() {
            // Unless whole lines have shown that the source gives no times, this is a notice or a cut timestamp.
            Some(_) if self.stamped || !self.tracker.is_joined() => return End::Notice(Notice::Other),
            Some(piece) => {
                if let Err(end) = self.take_piece(&piece, Duration::ZERO).await {
                    return end;
                }
            }
            None => {}
        }
        if let Some(line) = self.stream.assembler.open_line_mut() {
            if let Some((start, notice)) = notice::find_appended(line.held(), self.stream.log.container_id()) {
                line.truncate(start);
                return End::Notice(notice);
            }
            if line.is_short() {
                return End::Broken;
            }
        }
        self.splitter.notice.map_or(End::Clean, End::Notice)
    }
}

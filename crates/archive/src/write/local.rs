//! A run that is being written, as memory holds it. Nothing here waits for a disk or the store.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::rewrite;
use crate::format::commit::{Commit, SegmentId};
use crate::format::head::Head;
use crate::format::history::History;
use crate::spool::{Body, JournalEntry, Segment, SegmentFile};
use crate::store::Usage;
use crate::{Batch, Fact, Run, RunSummary, StreamKey};

/// A shorter wait for room is ordinary back-pressure, not worth a condition.
const FULL_AFTER: Duration = Duration::from_secs(1);
const SLOW_AFTER: Duration = Duration::from_secs(10);
/// Past this many entries that wait for the disk, writing the journal afresh takes less memory.
const MAX_JOURNAL_BACKLOG: usize = 1024;

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    #[default]
    Healthy,
    Slow,
    Failing,
    /// Reading has paused for want of room.
    SpoolFull,
    /// Another operator has taken a run over.
    Fenced,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Life {
    #[default]
    Open,
    /// Another writer has taken it over. It stays among the open runs, so that this shows.
    Fenced,
    /// It was removed, or left to another writer.
    Closed,
}

/// What the spool's files lack of what memory holds, in the order in which it has to be done.
#[derive(Default)]
pub(super) struct SpoolWork {
    /// The whole folder goes first.
    pub delete_folder: bool,
    pub rewrite_journal: bool,
    pub journal: Vec<JournalEntry>,
    /// Each comes after the segment that it follows.
    pub write: Vec<Arc<SegmentFile>>,
    pub delete: Vec<Arc<SegmentFile>>,
}

impl SpoolWork {
    pub fn is_empty(&self) -> bool {
        !self.delete_folder && !self.needs_journal() && self.delete.is_empty()
    }

    pub fn needs_journal(&self) -> bool {
        self.rewrite_journal || !self.journal.is_empty() || !self.write.is_empty()
    }
}

pub(super) struct Local {
    run: Arc<Run>,
    folder: PathBuf,
    has_folder: bool,
    unwritten: Arc<AtomicU64>,
    /// The streams whose last segment still grows, and when the first of them began.
    growing: HashSet<StreamKey>,
    growing_since: Option<Instant>,
    summary: Option<Arc<RunSummary>>,
    pub spool_work: SpoolWork,
    /// Work has been taken from there, and is not done yet.
    pub is_spooling: bool,
    pub life: Life,
    pub store_fails: bool,
    pub spool_fails: bool,
    pub upkeep_due: bool,
    /// It has stored lines, and has not been seen finished since.
    pub has_grown: bool,
    /// How much it has to give up so that the store does not fill.
    pub trim_request: Usage,
    pub rewrite_requests: VecDeque<rewrite::Request>,
    /// How often the store has replaced what was known.
    pub reloads: u64,
    pub busy_since: Option<Instant>,
    /// When appends first and last found no room, in the present spell.
    blocked: Option<(Instant, Instant)>,
}

impl Local {
    /// `has_folder` says that the run was found in the spool.
    pub fn new(run: Run, folder: PathBuf, has_folder: bool, unwritten: Arc<AtomicU64>) -> Self {
        Self {
            run: Arc::new(run),
            folder,
            has_folder,
            unwritten,
            growing: HashSet::new(),
            growing_since: None,
            summary: None,
            spool_work: SpoolWork::default(),
            is_spooling: false,
            life: Life::Open,
            store_fails: false,
            spool_fails: false,
            upkeep_due: false,
            has_grown: false,
            trim_request: Usage::default(),
            rewrite_requests: VecDeque::new(),
            reloads: 0,
            busy_since: None,
            blocked: None,
        }
    }

    pub fn run(&self) -> &Arc<Run> {
        &self.run
    }

    /// It copies the run only if a reader still holds the last snapshot.
    fn run_mut(&mut self) -> &mut Run {
        let run = Arc::make_mut(&mut self.run);
        (run.successor, self.summary) = (Arc::default(), None);
        run
    }

    pub fn summary(&mut self) -> Arc<RunSummary> {
        self.summary.get_or_insert_with(|| Arc::new(self.run.summary())).clone()
    }

    pub fn is_closed(&self) -> bool {
        self.life != Life::Open
    }

    pub fn health(&self) -> Health {
        let full = self.blocked.is_some_and(|(first, last)| last - first >= FULL_AFTER && self.is_blocked());
        match self {
            Self { life: Life::Fenced, .. } => Health::Fenced,
            _ if full => Health::SpoolFull,
            Self { store_fails: true, .. } => Health::Failing,
            Self { busy_since: Some(since), .. } if since.elapsed() >= SLOW_AFTER => Health::Slow,
            _ => Health::Healthy,
        }
    }

    /// The spool's disk fails or hangs. Lines can still go to the store from memory.
    pub fn needs_room(&self) -> bool {
        self.spool_fails || self.health() == Health::SpoolFull
    }

    fn is_blocked(&self) -> bool {
        self.blocked.is_some_and(|(_, last)| last.elapsed() < 2 * FULL_AFTER)
    }

    pub fn note_blocked(&mut self) {
        let now = Instant::now();
        self.blocked = Some((self.blocked.filter(|_| self.is_blocked()).map_or(now, |(first, _)| first), now));
    }

    pub fn is_spooled(&self) -> bool {
        !self.is_spooling && self.spool_work.is_empty()
    }

    pub fn is_drained(&self) -> bool {
        self.run.pending.is_empty() && self.run.spooled.is_empty()
    }

    /// Nothing more is expected of it.
    pub fn is_finished(&mut self) -> bool {
        self.is_drained() && self.run.info().retained_from.is_some() && self.summary().is_finished()
    }

    pub fn record(&mut self, fact: Fact) {
        self.run_mut().record(fact.clone());
        self.note(JournalEntry::Fact(Box::new(fact)));
    }

    fn note(&mut self, entry: JournalEntry) {
        let work = &mut self.spool_work;
        work.rewrite_journal |= work.journal.len() >= MAX_JOURNAL_BACKLOG;
        if work.rewrite_journal {
            work.journal.clear()
        } else {
            work.journal.push(entry)
        }
        self.has_folder = true;
    }

    /// Returns how much the spool grew, and whether the uploader has news: a segment ended, or the first began to grow.
    pub fn append(&mut self, key: &StreamKey, batch: &Batch, body: &Body, chunk_bytes: u64) -> io::Result<(u64, bool)> {
        let fresh = (!self.growing.contains(key)).then(|| {
            Segment::new(&self.folder, key.clone(), self.run.tip(key), self.run.position(key), self.unwritten.clone())
        });
        let run = self.run_mut();
        let (needs_write, before) = match fresh {
            Some(mut segment) => (segment.append(batch, body).inspect(|_| run.add_segment(segment))?, 0),
            None => {
                let segment = run.spooled.get_mut(key).and_then(|segments| Arc::make_mut(segments).last_mut());
                let segment = segment.ok_or(io::ErrorKind::NotFound)?;
                let before = segment.plain_size();
                (segment.append(batch, body)?, before)
            }
        };
        let segment = self.run.segments(key).last().ok_or(io::ErrorKind::NotFound)?;
        let (file, size) = (&segment.file, segment.plain_size());
        let ended = size >= chunk_bytes || batch.ending.is_some();
        self.spool_work.write.extend(needs_write.then(|| file.clone()));
        if ended {
            file.end();
            self.growing.remove(key);
        } else if before == 0 {
            self.growing.insert(key.clone());
        }
        let began = self.growing_since.is_none() && !self.growing.is_empty();
        self.growing_since = (!self.growing.is_empty()).then(|| self.growing_since.unwrap_or_else(Instant::now));
        self.has_folder = true;
        self.blocked.take_if(|_| batch.records.count() > 0);
        Ok((size - before, ended || began))
    }

    /// How long the oldest segment that still grows has been doing so, at most.
    pub fn growing_for(&self) -> Option<Duration> {
        self.growing_since.map(|since| since.elapsed())
    }

    /// All at once, so that they share an object and a commit.
    pub fn end_growing_segments(&mut self) {
        for key in std::mem::take(&mut self.growing) {
            self.run.segments(&key).last().into_iter().for_each(|segment| segment.file.end());
        }
        self.growing_since = None;
    }

    /// Each stream's segments that no longer grow.
    pub fn ended_segments(&self) -> impl Iterator<Item = &[Segment]> {
        let ended = self.run.spooled.iter().map(|(key, segments)| match segments.split_last() {
            Some((_, earlier)) if self.growing.contains(key) => earlier,
            _ => segments,
        });
        ended.filter(|segments| !segments.is_empty())
    }

    /// Returns the spool space that this freed, as do the methods below.
    pub fn committed(&mut self, commit: Commit) -> u64 {
        self.run_mut().committed(&commit);
        self.upkeep_due |= !commit.logs.is_empty();
        self.note(JournalEntry::Commit(Arc::new(commit)));
        self.chain()
    }

    pub fn adopt(&mut self, head: Head) -> u64 {
        self.run_mut().adopt(Arc::new(head), Timestamp::now());
        (self.upkeep_due, self.reloads) = (true, self.reloads + 1);
        self.rewrite_journal();
        self.chain()
    }

    pub fn rewrite_journal(&mut self) {
        self.spool_work.rewrite_journal |= self.has_folder;
    }

    /// An edit is stored, and the copies of what it took away are still there.
    pub fn owes_erasure(&self) -> bool {
        self.run.head.facts.known.edits.removals > self.run.facts.edits.erased
    }

    /// Gives up a segment that cannot be read, and those after it. The stream is then read again from its source.
    pub fn lose(&mut self, key: &StreamKey, id: SegmentId) -> u64 {
        let segments = self.run_mut().spooled.get_mut(key).map(Arc::make_mut);
        let lost = Vec::from_iter(segments.into_iter().flat_map(|it| it.extract_if(.., |segment| segment.id == id)));
        self.spool_work.rewrite_journal = true;
        self.discard(lost) + self.chain()
    }

    pub fn chain(&mut self) -> u64 {
        let tips = Vec::from_iter(self.growing.iter().map(|key| (key.clone(), self.run.tip(key))));
        let dropped = self.run_mut().chain();
        for (key, tip) in tips {
            if self.run.segments(&key).last().map(|segment| segment.id) != tip {
                self.growing.remove(&key);
            }
        }
        self.growing_since.take_if(|_| self.growing.is_empty());
        self.discard(dropped)
    }

    pub fn close(&mut self, life: Life) -> u64 {
        (self.life, self.growing, self.growing_since) = (life, HashSet::new(), None);
        let run = self.run_mut();
        run.pending.clear();
        let segments = std::mem::take(&mut run.spooled).into_values().flat_map(Arc::unwrap_or_clone).collect();
        self.discard(segments)
    }

    fn discard(&mut self, segments: Vec<Segment>) -> u64 {
        let size = segments.iter().map(Segment::plain_size).sum();
        self.spool_work.delete.extend(segments.into_iter().map(|segment| segment.file).inspect(|file| file.discard()));
        size
    }

    pub fn measure(&mut self, history: &History) -> Usage {
        self.run_mut().measure(history);
        self.run.usage
    }

    /// Nothing may be spooled.
    pub fn delete_folder(&mut self) {
        if std::mem::take(&mut self.has_folder) {
            self.spool_work = SpoolWork { delete_folder: true, ..SpoolWork::default() };
        }
    }
}

//! A run that is being written, as memory and the spool hold it. Nothing here touches the store.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::Health;
use super::collection::SLOW_AFTER;
use crate::commit::{Commit, Stored};
use crate::spool::{Journal, JournalEntry, OpenSegment, Segment, SegmentId};
use crate::{Batch, Fact, Run, RunSummary, StreamKey};

/// A shorter wait for room is ordinary back-pressure, not worth a condition.
const FULL_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Local {
    pub run: Run,
    folder: PathBuf,
    journal: Journal,
    /// The streams whose last segment still grows.
    growing: HashMap<StreamKey, OpenSegment>,
    summary: Option<Arc<RunSummary>>,
    pub closed: bool,
    pub fenced: bool,
    pub failing: bool,
    pub upkeep_due: bool,
    /// How often the store has replaced what was known.
    pub reloads: u64,
    pub busy_since: Option<Instant>,
    /// When appends first and last found no room, in the present spell.
    pub blocked: Option<(Instant, Instant)>,
}

impl Local {
    pub fn new(run: Run, folder: PathBuf) -> Self {
        let (growing, summary, closed, fenced, failing, upkeep_due, reloads, busy_since, blocked) = Default::default();
        let journal = Journal::new(folder.clone());
        Self {
            run,
            folder,
            journal,
            growing,
            summary,
            closed,
            fenced,
            failing,
            upkeep_due,
            reloads,
            busy_since,
            blocked,
        }
    }

    pub fn summary(&mut self) -> Arc<RunSummary> {
        self.summary.get_or_insert_with(|| Arc::new(self.run.summary())).clone()
    }

    pub fn health(&self) -> Health {
        let full = self.blocked.is_some_and(|(first, last)| last - first >= FULL_AFTER && self.is_blocked());
        match self {
            Self { fenced: true, .. } => Health::Fenced,
            _ if full => Health::SpoolFull,
            Self { failing: true, .. } => Health::Failing,
            Self { busy_since: Some(since), .. } if since.elapsed() >= SLOW_AFTER => Health::Slow,
            _ => Health::Healthy,
        }
    }

    pub fn is_blocked(&self) -> bool {
        self.blocked.is_some_and(|(_, last)| last.elapsed() < 2 * FULL_AFTER)
    }

    pub fn is_drained(&self) -> bool {
        self.run.pending.is_empty() && self.run.spooled.is_empty()
    }

    pub fn record(&mut self, fact: Fact) {
        self.run.record(fact.clone());
        self.note(&JournalEntry::Fact(Cow::Owned(fact)));
    }

    fn note(&mut self, entry: &JournalEntry) {
        self.summary = None;
        // Memory still holds it, and the next note or append writes the whole journal again.
        if let Err(error) = self.journal.note(entry, &self.run) {
            tracing::debug!(run = %self.run.id, %error, "cannot write the journal");
        }
    }

    /// Returns how much the spool grew, and whether a segment ended, or is the only one that grows and has just begun.
    pub fn append(&mut self, key: &StreamKey, batch: &Batch, chunk_bytes: u64) -> io::Result<(u64, bool)> {
        if !self.journal.is_open() {
            self.journal.rewrite(&self.run)?;
        }
        let last = self.run.spooled.get_mut(key).and_then(|segments| segments.last_mut());
        let (open, before, size) = match self.growing.remove(key).zip(last) {
            Some((mut open, segment)) => {
                let before = segment.size;
                segment.append(&mut open, batch)?;
                (open, before, segment.size)
            }
            None => {
                let (tip, position) = (self.run.tip(key), self.run.position(key));
                let (segment, open) = Segment::create(&self.folder, key.clone(), tip, position, batch)?;
                let size = segment.size;
                self.run.spooled.entry(key.clone()).or_default().push(segment);
                (open, 0, size)
            }
        };
        self.summary = None;
        let ended = size >= chunk_bytes || batch.ending.is_some();
        if !ended {
            self.growing.insert(key.clone(), open);
        }
        Ok((size - before, ended || (before == 0 && self.growing.len() == 1)))
    }

    pub fn end_segments_older_than(&mut self, age: Duration) {
        self.growing.retain(|_, open| open.since.elapsed() < age);
    }

    pub fn has_growing_segments(&self) -> bool {
        !self.growing.is_empty()
    }

    /// Each stream's segments that no longer grow.
    pub fn ended_segments(&self) -> impl Iterator<Item = &[Segment]> {
        let ended = self.run.spooled.iter().map(|(key, segments)| match segments.split_last() {
            Some((_, earlier)) if self.growing.contains_key(key) => earlier,
            _ => segments,
        });
        ended.filter(|segments| !segments.is_empty())
    }

    /// Returns the spool space that this freed, as do the methods below.
    pub fn committed(&mut self, commit: Commit) -> u64 {
        self.run.committed(commit.clone());
        self.upkeep_due |= !commit.logs.is_empty();
        self.note(&JournalEntry::Commit(Cow::Owned(commit)));
        self.chain()
    }

    pub fn adopt(&mut self, stored: Stored) -> u64 {
        self.run.adopt(stored, Timestamp::now());
        (self.summary, self.upkeep_due, self.reloads) = (None, true, self.reloads + 1);
        if self.folder.exists() {
            self.journal.rewrite(&self.run).ok();
        }
        self.chain()
    }

    /// Gives up a segment that cannot be read, and those after it. The stream is then read again from its source.
    pub fn lose(&mut self, key: &StreamKey, id: SegmentId) -> u64 {
        let segments = self.run.spooled.get_mut(key);
        let lost = segments.and_then(|segments| segments.extract_if(.., |segment| segment.id == id).next());
        self.summary = None;
        self.journal.rewrite(&self.run).ok();
        lost.inspect(Segment::delete).map_or(0, |segment| segment.size) + self.chain()
    }

    pub fn chain(&mut self) -> u64 {
        let tips: Vec<_> = self.growing.keys().map(|key| (key.clone(), self.run.tip(key))).collect();
        let dropped = self.run.chain();
        for (key, tip) in tips {
            if self.run.segments(&key).last().map(|segment| segment.id) != tip {
                self.growing.remove(&key);
            }
        }
        dropped.iter().inspect(|segment| segment.delete()).map(|segment| segment.size).sum()
    }

    pub fn close(&mut self) -> u64 {
        (self.closed, self.summary) = (true, None);
        self.growing.clear();
        self.run.pending.clear();
        std::mem::take(&mut self.run.spooled).values().flatten().map(|segment| segment.size).sum()
    }

    pub fn delete_folder(&mut self) {
        self.journal.delete_folder();
    }
}

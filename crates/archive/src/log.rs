//! What is known of one stream's lines: where they are, where they stop, and what is missing.

use std::borrow::Borrow;

use jiff::Timestamp;
use logcollection_api::GapReason;
use serde::{Deserialize, Serialize};

use crate::{Cursor, Records};

/// Past this many gaps in a stream, a new one widens the last of its reason.
const MAX_GAPS: usize = 100;
/// A record's timestamp, tags and spaces.
const RECORD_OVERHEAD: u64 = 35;

/// Output that may be missing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub reason: GapReason,
    pub after: Option<Timestamp>,
    pub before: Option<Timestamp>,
    /// The number of the record that follows the gap.
    pub record: u64,
    pub found: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    /// The container ended, and its last line is stored.
    Finished,
    /// Reading stopped short of a confirmed end. A later read that finds the cursor takes this back.
    Interrupted(Gap),
}

/// How far a stream has got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Position {
    pub cursor: Option<Cursor>,
    /// Counted from the stream's start, trimmed ones included.
    pub records: u64,
    pub lines: u64,
    /// No newline followed the last record.
    pub open_line: bool,
    pub ending: Option<Ending>,
}

/// Lines with the cursor that covers them. Stored whole or not at all.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub records: Records,
    /// Their `record` counts from the start of this batch.
    pub gaps: Vec<Gap>,
    /// `None` leaves the cursor where it is.
    pub cursor: Option<Cursor>,
    pub ending: Option<Ending>,
}

impl Position {
    pub fn after(&self, batch: &Batch) -> Self {
        let added = &batch.records.extent;
        let records = self.records + added.records;
        Self {
            cursor: batch.cursor.or(self.cursor),
            records,
            lines: self.lines + added.lines,
            open_line: if added.records == 0 { self.open_line } else { batch.records.ends_open },
            ending: batch.ending.clone().map(|ending| match ending {
                Ending::Interrupted(gap) => Ending::Interrupted(Gap { record: records, ..gap }),
                Ending::Finished => Ending::Finished,
            }),
        }
    }
}

/// The measure of some records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub records: u64,
    /// Records that end a line.
    pub lines: u64,
    /// What the container printed, newlines included.
    pub bytes: u64,
    pub earliest: Option<Timestamp>,
    pub latest: Option<Timestamp>,
}

impl Extent {
    /// Of one record.
    #[inline]
    pub fn of(time: Timestamp, ends_line: bool, length: usize) -> Self {
        let lines = u64::from(ends_line);
        Self { records: 1, lines, bytes: length as u64 + lines, earliest: Some(time), latest: Some(time) }
    }

    /// About how large the records are before compression.
    pub fn encoded_bytes(&self) -> u64 {
        self.records.saturating_mul(RECORD_OVERHEAD).saturating_add(self.bytes)
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.records = self.records.saturating_add(other.records);
        self.lines = self.lines.saturating_add(other.lines);
        self.bytes = self.bytes.saturating_add(other.bytes);
        if other.earliest.is_some_and(|time| self.earliest.is_none_or(|earliest| time < earliest)) {
            self.earliest = other.earliest;
        }
        if other.latest > self.latest {
            self.latest = other.latest;
        }
    }
}

/// Some consecutive records of a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Span {
    pub first_record: u64,
    pub first_line: u64,
    #[serde(flatten)]
    pub extent: Extent,
}

impl Span {
    pub fn end(&self) -> u64 {
        self.first_record.saturating_add(self.extent.records)
    }

    /// The span of some that follow each other.
    pub fn join<'a>(spans: impl IntoIterator<Item = &'a Self>) -> Self {
        let extend = |mut whole: Self, next: Self| {
            whole.extent.add(&next.extent);
            whole
        };
        spans.into_iter().copied().reduce(extend).unwrap_or_default()
    }

    /// Whether these follow each other from its first record to its last.
    pub fn is_made_of<'a>(&self, mut spans: impl Iterator<Item = &'a Self>) -> bool {
        spans.try_fold(self.first_record, |next, span| (span.first_record == next).then(|| span.end()))
            == Some(self.end())
    }

    /// The empty span that follows this one.
    pub fn next(&self) -> Self {
        let first_line = self.first_line.saturating_add(self.extent.lines);
        Self { first_record: self.end(), first_line, extent: Extent::default() }
    }
}

/// `G` is a gap, or something that wraps one.
pub(crate) fn add_gap<G: Borrow<Gap> + From<Gap>>(gaps: &mut Vec<G>, gap: G) {
    let (crowded, new) = (gaps.len() >= MAX_GAPS, gap.borrow());
    // Trimming eats forwards from one place, so a stream has one gap for each reason to trim.
    let same = gaps.iter_mut().rfind(|known| (**known).borrow().reason == new.reason);
    match same.filter(|_| crowded || new.reason.is_trim()) {
        Some(known) => *known = Gap { after: (*known).borrow().after, ..new.clone() }.into(),
        None => gaps.push(gap),
    }
    gaps.sort_by_key(|gap| gap.borrow().record);
}

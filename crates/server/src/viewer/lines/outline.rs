//! Where one stream's lines lie in time, as far as the run's snapshot shows without reading.

use std::ops::Range;

use jiff::Timestamp;
use logcollection_archive::{Gap, Run, Stream, StreamKey, Stretch};

use super::key::{Key, stream_id};

pub struct StreamOutline {
    pub id: u64,
    pub key: StreamKey,
    /// In order of records, and so of time. There may be very many.
    pub stretches: Vec<Stretch>,
    pub gaps: Vec<Gap>,
    pub lines: u64,
    pub bytes: u64,
    /// How many lines end in the stretches before each one, and last how many end in all.
    counts: Vec<u64>,
}

impl StreamOutline {
    pub fn new(run: &Run, Stream { key, gaps, lines, bytes, .. }: Stream) -> Self {
        let (stretches, mut total) = (run.outline(&key), 0_u64);
        let sums = stretches.iter().map(|stretch| {
            total = total.saturating_add(stretch.lines);
            total
        });
        let counts = std::iter::once(0).chain(sums).collect();
        Self { id: stream_id(&key), key, stretches, gaps, lines, bytes, counts }
    }

    /// The keys that enclose the stretch's records.
    pub fn keys_of(&self, stretch: &Stretch) -> Range<Key> {
        let key = |time: Timestamp, record| Key { time: time.as_nanosecond(), stream: self.id, record };
        key(stretch.from, stretch.records.start)..key(stretch.to, stretch.records.end)
    }

    /// The keys that enclose all of the stream's records.
    pub fn keys(&self) -> Option<Range<Key>> {
        Some(self.keys_of(self.stretches.first()?).start..self.keys_of(self.stretches.last()?).end)
    }

    /// How many lines that can be read have a lower number. Trimming leaves holes.
    pub fn count_before(&self, line: u64) -> u64 {
        match self.split_at(|stretch| next_line(stretch) <= line) {
            (count, Some(next)) => count + line.saturating_sub(next.first_line),
            // Only a last line that has no newline lies further.
            (count, None) => count + u64::from(self.stretches.last().is_some_and(|last| line > next_line(last))),
        }
    }

    /// How many lines end in the leading stretches that pass the test, and the first stretch that does not pass.
    pub fn split_at(&self, passes: impl Fn(&Stretch) -> bool) -> (u64, Option<&Stretch>) {
        let index = self.stretches.partition_point(passes);
        (self.counts[index], self.stretches.get(index))
    }
}

/// The first line that does not end in the stretch.
pub fn next_line(stretch: &Stretch) -> u64 {
    stretch.first_line.saturating_add(stretch.lines)
}

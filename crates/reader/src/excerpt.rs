//! Reads the start or the end of a stream as lines, within bounds however long it or its lines are.

use std::ops::Range;

use logcollection_analysis::why::{Line, Ranks};
use logcollection_archive::{Archive, Entry, Run, Seek, Stream};

/// Few enough that the largest records are no burden.
const SAMPLE_RECORDS: u64 = 128;
const TAIL_RECORDS: u64 = 2000;
const MAX_HELD_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Excerpt {
    pub lines: Vec<Line>,
    /// The number of its first record.
    pub from: u64,
    pub damage: Option<String>,
    bytes: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Excerpts<'a> {
    pub archive: &'a Archive,
    pub run: &'a Run,
    pub stream: &'a Stream,
}

impl Excerpts<'_> {
    /// The last 2,000 records, or about `budget` bytes of them.
    pub async fn tail(self, budget: u64) -> Excerpt {
        let end = self.archive.seek(self.run, &self.stream.key, Seek::End).await;
        if self.stream.bytes <= budget {
            return self.read(end.saturating_sub(TAIL_RECORDS)..end, u64::MAX).await;
        }
        // Only reading tells how large the last records are.
        let sample = self.read(end.saturating_sub(SAMPLE_RECORDS)..end, u64::MAX).await;
        let records = (budget * SAMPLE_RECORDS / sample.bytes.max(1)).min(TAIL_RECORDS);
        if records <= SAMPLE_RECORDS {
            return sample;
        }
        let most = budget * 4;
        let tail = self.read(end.saturating_sub(records)..end, most).await;
        if tail.bytes > most { sample } else { tail }
    }

    /// Many programs name their rank only as they start.
    pub async fn note_first_ranks(self, ranks: &mut Ranks) {
        self.read(0..SAMPLE_RECORDS, 256 << 10).await.lines.iter().for_each(|line| ranks.note(line));
    }

    pub async fn ranks(self) -> Ranks {
        let (mut ranks, tail) = (Ranks::default(), self.tail(64 << 10).await);
        tail.lines.iter().for_each(|line| ranks.note(line));
        if tail.from > 0 {
            self.note_first_ranks(&mut ranks).await;
        }
        ranks
    }

    /// Stops once it has read more than `most` bytes.
    async fn read(self, records: Range<u64>, most: u64) -> Excerpt {
        let mut excerpt = Excerpt { from: records.start, ..Excerpt::default() };
        let mut reader = self.archive.read(self.run, &self.stream.key).within(records);
        let (mut held, mut open) = (Vec::new(), None);
        while excerpt.bytes <= most
            && let Some(entry) = reader.next().await
        {
            // Reading from memory never waits, and other work shares this thread.
            tokio::task::coop::consume_budget().await;
            match entry {
                Ok(Entry::Record(record)) => {
                    excerpt.bytes += record.bytes.len() as u64 + 1;
                    if held.len() >= MAX_HELD_BYTES {
                        held.drain(MAX_HELD_BYTES / 4..held.len() - MAX_HELD_BYTES / 4);
                    }
                    held.extend_from_slice(&record.bytes);
                    let first = open.map_or(reader.next_record() - 1, |(first, _)| first);
                    open = Some((first, record.time));
                    if !record.ends_line {
                        continue;
                    }
                }
                Ok(Entry::Gap(_)) => {}
                Err(error) => excerpt.damage = Some(error.to_string()),
            }
            excerpt.lines.extend(open.take().map(|(first, time)| Line::new(first, time, &held)));
            held.clear();
        }
        excerpt.lines.extend(open.map(|(first, time)| Line::new(first, time, &held)));
        excerpt
    }
}

//! Finds one stream's lines that are nearest to a place, reading only the frames that may hold them.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use logcollection_archive::Stretch;
use logcollection_query::Problem;

use super::key::Key;
use super::outline::{StreamOutline, next_line};
use super::reader::{LineReader, StoredLine, StreamSource};
use super::search::Filter;

/// A page ends with the line that takes it past this.
pub const PAGE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    Backward,
}

/// What to look for: the first or the last `limit` lines among `keys` that pass the filter.
#[derive(Clone)]
pub struct Scan {
    pub direction: Direction,
    pub keys: Range<Key>,
    pub limit: usize,
    /// Go on once the page is full, in order to count the rest.
    pub counts_all: bool,
}

#[derive(Default)]
pub struct ScanResult {
    /// Nearest first.
    pub found: Vec<StoredLine>,
    /// How many lines were seen to pass, kept or not.
    pub count: u64,
    /// How many lines lie before the place that the scan starts from.
    pub position: u64,
    pub errors: Vec<String>,
    /// The number of the first line that starts at that place or later.
    origin_line: u64,
    /// The last stretch that lies wholly before that place.
    passed: Option<Stretch>,
}

impl Scan {
    fn origin(&self) -> Key {
        if self.direction == Direction::Forward { self.keys.start } else { self.keys.end }
    }

    /// How many of these lines, nearest first, fill a page. `None` if they do not.
    pub fn fill(&self, found: &[StoredLine]) -> Option<usize> {
        let mut bytes = 0;
        let last = found.iter().enumerate().position(|(index, found)| {
            bytes += found.text.len();
            self.is_full(index + 1, bytes)
        });
        Some(last? + 1)
    }

    fn is_full(&self, lines: usize, bytes: usize) -> bool {
        lines >= self.limit || bytes >= PAGE_BYTES
    }

    pub async fn run(&self, source: StreamSource<'_>, filter: Option<&Filter>) -> Result<ScanResult, Problem> {
        let (mut result, stream) = (ScanResult::default(), source.stream);
        // A stack with the nearest stretch on top. A stretch is split only when its turn comes.
        let mut pending = self.overlapping(stream, &stream.stretches, &mut result);
        while let Some(nearest) = pending.pop() {
            if nearest.is_divisible() {
                let inside = source.archive.split(source.run, &nearest).await?;
                pending.extend(self.overlapping(stream, &inside, &mut result));
                continue;
            }
            let frames = self.adjacent_frames(nearest, &mut pending, filter.is_some());
            self.read(source, &frames, filter, &mut result).await?;
            if let Some(count) = self.fill(&result.found) {
                result.found.truncate(count);
                if !self.counts_all {
                    break;
                }
            }
        }
        if let Some(passed) = result.passed.take().filter(|passed| next_line(passed) >= result.origin_line) {
            // A filter's positions are only estimated, so they are not worth a read.
            let is_in_line =
                filter.is_none() && passed.has_pieces() && source.is_in_line_at(passed.records.end).await?;
            result.origin_line = next_line(&passed).saturating_add(is_in_line.into());
        }
        result.position = stream.count_before(result.origin_line);
        Ok(result)
    }

    /// The stretches that may hold a wanted line, farthest first. It also notes those that lie wholly before the origin.
    fn overlapping(&self, stream: &StreamOutline, stretches: &[Stretch], result: &mut ScanResult) -> Vec<Stretch> {
        let ending_by = |key: Key| stretches.partition_point(|stretch| stream.keys_of(stretch).end <= key);
        let passed = stretches[..ending_by(self.origin())].last().cloned();
        result.passed = result.passed.take().into_iter().chain(passed).max_by_key(|stretch| stretch.records.end);
        let rest = stretches[ending_by(self.keys.start)..].iter();
        let mut wanted =
            Vec::from_iter(rest.take_while(|stretch| stream.keys_of(stretch).start < self.keys.end).cloned());
        if self.direction == Direction::Forward {
            wanted.reverse();
        }
        wanted
    }

    /// The nearest frame and those behind it that one reader should take, in the stream's order.
    fn adjacent_frames(&self, nearest: Stretch, pending: &mut Vec<Stretch>, is_filtered: bool) -> Vec<Stretch> {
        // Reading forward stops once the page is full, but reading backward cannot. The nearest frame is not counted,
        // because it may hold just one line that is wanted.
        let is_limited = self.direction == Direction::Backward && !is_filtered;
        let (mut frames, mut lines) = (vec![nearest], 0);
        while let Some(frame) =
            pending.pop_if(|next| !next.is_divisible() && (!is_limited || lines < self.limit as u64))
        {
            lines += frame.lines;
            frames.push(frame);
        }
        if self.direction == Direction::Backward {
            frames.reverse();
        }
        frames
    }

    async fn read(
        &self,
        source: StreamSource<'_>,
        frames: &[Stretch],
        filter: Option<&Filter>,
        result: &mut ScanResult,
    ) -> Result<(), Problem> {
        let (keys, prefilter) = ((self.keys.clone(), self.origin()), filter.and_then(|it| it.prefilter.clone()));
        let Some(mut reader) = LineReader::open(source, frames, keys, prefilter).await? else { return Ok(()) };
        let (mut kept, mut bytes, forward) = (VecDeque::<StoredLine>::new(), 0, self.direction == Direction::Forward);
        while let Some(line) = reader.next().await? {
            if filter.is_some_and(|filter| !filter.matcher.is_match(&line.text)) {
                continue;
            }
            result.count += 1;
            if forward && self.is_full(kept.len(), bytes) {
                continue;
            }
            bytes += line.text.len();
            // A copy, because a slice would keep its whole frame in memory.
            kept.push_back(StoredLine { text: Bytes::copy_from_slice(&line.text), ..line });
            if forward && !self.counts_all && self.is_full(kept.len(), bytes) {
                break;
            }
            while let Some(farthest) = kept.front().map(|found| found.text.len())
                && !forward
                && self.is_full(kept.len() - 1, bytes - farthest)
            {
                bytes -= farthest;
                kept.pop_front();
            }
        }
        result.origin_line = result.origin_line.max(reader.origin_line);
        result.errors.extend(reader.damage);
        match forward {
            true => result.found.extend(kept),
            false => result.found.extend(kept.into_iter().rev()),
        }
        Ok(())
    }
}

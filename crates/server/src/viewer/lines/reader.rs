//! Reads the whole lines that start in some adjacent frames of one stream.

use std::ops::Range;

use bytes::Bytes;
use jiff::Timestamp;
use logcollection_archive::{Archive, Entry, Prefilter, Record, Run, StreamReader, Stretch};
use logcollection_query::Problem;

use super::key::Key;
use super::outline::StreamOutline;
use super::pieces::Pieces;

pub struct StoredLine {
    /// Of its first record.
    pub key: Key,
    pub time: Timestamp,
    /// In its stream, from 0.
    pub number: u64,
    pub records: u64,
    pub text: Bytes,
    /// How many bytes after `text` were left out.
    pub omitted: u64,
}

#[derive(Clone, Copy)]
pub struct StreamSource<'a> {
    pub archive: &'a Archive,
    pub run: &'a Run,
    pub stream: &'a StreamOutline,
}

impl StreamSource<'_> {
    fn read(self, records: Range<u64>) -> StreamReader {
        self.archive.read(self.run, &self.stream.key).within(records)
    }

    /// Whether a line is unfinished before this record.
    pub async fn is_in_line_at(self, record: u64) -> Result<bool, Problem> {
        let previous = next_record(&mut self.read(record.saturating_sub(1)..record), &mut Vec::new()).await?;
        Ok(previous.is_some_and(|(_, record)| !record.ends_line))
    }

    /// The key of a record, or if the record is gone, of the place where it was.
    pub async fn key_of(self, record: u64) -> Result<Option<Key>, Problem> {
        let Some(mut frame) = self.stream.split_at(|stretch| stretch.records.end <= record).1.cloned() else {
            return Ok(self.stream.keys().map(|keys| keys.end));
        };
        while frame.is_divisible() {
            let inside = self.archive.split(self.run, &frame).await?;
            match inside.into_iter().find(|inner| inner.records.end > record) {
                Some(inner) => frame = inner,
                None => return Ok(Some(self.stream.keys_of(&frame).end)),
            }
        }
        let record = record.max(frame.records.start);
        let (mut reader, mut reached) = (self.read(frame.records.start..record + 1), frame.from);
        while let Some((_, record)) = next_record(&mut reader, &mut Vec::new()).await? {
            reached = reached.max(record.time);
        }
        Ok(Some(Key { time: reached.as_nanosecond(), stream: self.stream.id, record }))
    }
}

pub struct LineReader<'a> {
    source: StreamSource<'a>,
    /// From the one that is being read.
    frames: &'a [Stretch],
    wanted: Range<Key>,
    origin: Key,
    records: StreamReader,
    /// The record that continues the line of the last one, if that is unfinished.
    continuation: Option<u64>,
    /// A record that was read, and turned out to belong to the next line.
    unread: Option<(u64, Record)>,
    reached: Timestamp,
    next_line: u64,
    /// One more than the last line that was seen to start before `origin`.
    pub origin_line: u64,
    pub damage: Vec<String>,
}

impl<'a> LineReader<'a> {
    /// `None` if there are no frames.
    pub async fn open(
        source: StreamSource<'a>,
        frames: &'a [Stretch],
        (wanted, origin): (Range<Key>, Key),
        prefilter: Option<Prefilter>,
    ) -> Result<Option<Self>, Problem> {
        let (Some(first), Some(last)) = (frames.first(), frames.last()) else { return Ok(None) };
        let is_in_line = first.may_start_in_line && source.is_in_line_at(first.records.start).await?;
        Ok(Some(Self {
            source,
            frames,
            wanted,
            origin,
            records: source.read(first.records.start..last.records.end).prefiltered(prefilter),
            continuation: is_in_line.then_some(first.records.start),
            unread: None,
            reached: first.from,
            next_line: first.first_line,
            origin_line: 0,
            damage: Vec::new(),
        }))
    }

    /// A line's text may keep its whole frame in memory.
    pub async fn next(&mut self) -> Result<Option<StoredLine>, Problem> {
        while let Some((key, number, record)) = self.next_record().await? {
            let continues = self.continuation == Some(key.record);
            self.continuation = (!record.ends_line).then_some(key.record + 1);
            if key >= self.wanted.end {
                break;
            }
            if !continues && key >= self.wanted.start {
                let line = StoredLine { key, time: record.time, number, records: 1, text: record.bytes, omitted: 0 };
                return if record.ends_line { Ok(Some(line)) } else { Box::pin(self.complete(line)).await.map(Some) };
            }
        }
        Ok(None)
    }

    /// With its key and the number of its line.
    async fn next_record(&mut self) -> Result<Option<(Key, u64, Record)>, Problem> {
        let next = match self.unread.take() {
            None => next_record(&mut self.records, &mut self.damage).await?,
            unread => unread,
        };
        Ok(next.map(|(number, record)| {
            let (key, line) = self.locate(number, &record);
            (key, line, record)
        }))
    }

    fn locate(&mut self, number: u64, record: &Record) -> (Key, u64) {
        // Counting afresh in each frame keeps one that is damaged or passed over from shifting the rest.
        while let [_, next, ..] = self.frames
            && next.records.start <= number
        {
            (self.frames, self.reached, self.next_line) = (&self.frames[1..], next.from, next.first_line);
        }
        let line = self.next_line;
        (self.reached, self.next_line) = (self.reached.max(record.time), line.saturating_add(record.ends_line.into()));
        let key = Key { time: self.reached.as_nanosecond(), stream: self.source.stream.id, record: number };
        if key < self.origin {
            self.origin_line = line.saturating_add(1);
        }
        (key, line)
    }

    /// Adds the rest of a line, which may lie beyond the frames. A hole ends it.
    async fn complete(&mut self, mut line: StoredLine) -> Result<StoredLine, Problem> {
        let (mut pieces, mut beyond) = (Pieces::default(), None);
        pieces.push(&line.text);
        while let Some(expected) = self.continuation.take() {
            let record = match next_record(&mut self.records, &mut self.damage).await? {
                Some((number, record)) if number == expected => {
                    self.locate(number, &record);
                    record
                }
                later @ Some(_) => {
                    self.unread = later;
                    break;
                }
                None => {
                    let reader = beyond.get_or_insert_with(|| self.source.read(expected..u64::MAX));
                    match next_record(reader, &mut self.damage).await? {
                        Some((number, record)) if number == expected => record,
                        _ => break,
                    }
                }
            };
            pieces.push(&record.bytes);
            (line.records, self.continuation) = (line.records + 1, (!record.ends_line).then_some(expected + 1));
        }
        (line.text, line.omitted) = pieces.finish();
        Ok(line)
    }
}

/// With its number. The error is that the store is unavailable.
async fn next_record(reader: &mut StreamReader, damage: &mut Vec<String>) -> Result<Option<(u64, Record)>, Problem> {
    while let Some(entry) = reader.next().await {
        // Reading from memory never waits, and other readers share this thread.
        tokio::task::coop::consume_budget().await;
        match entry {
            Ok(Entry::Record(record)) => return Ok(Some((reader.next_record() - 1, record))),
            Ok(Entry::Gap(_)) => {}
            Err(error) if error.is_unavailable() => return Err(error.into()),
            Err(error) => damage.push(error.to_string()),
        }
    }
    Ok(None)
}

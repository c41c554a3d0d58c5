//! Reads one stream from its cursor on, as encoded log records.

use jiff::Timestamp;
use logcollection_api::StreamState;
use logcollection_archive::{Archive, Entry, Error, Forwarded, Gap, Record, Run, Seek, Stream};

use crate::conventions;
use crate::line::{Decoder, Line};

/// A record's tag and length, at most.
const FRAMING_BYTES: usize = 4;

/// Some of a stream's next records.
#[derive(Default)]
pub struct Portion {
    pub records: Vec<Vec<u8>>,
    pub bytes: usize,
    /// Where the stream stands once they are sent.
    pub cursor: Forwarded,
    pub has_more: bool,
    /// How many stored records it passes over, as they are gone.
    pub trimmed: u64,
    pub damaged: u64,
}

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub archive: &'a Archive,
    pub run: &'a Run,
    /// Of a run that was found before this time, nothing earlier is sent.
    pub since: Timestamp,
}

/// What the stream now holds where the cursor's last record was.
enum Check {
    /// The record that was sent. The decoder has what is left of it.
    Same(Decoder),
    /// The spool was lost, and the stream is still being read again up to there.
    NotYet,
    Different,
}

impl Source<'_> {
    /// Gives at most `budget` bytes, or else one record. It fails only while the store is unavailable.
    pub async fn read(self, stream: &Stream, cursor: Option<Forwarded>, budget: usize) -> Result<Portion, Error> {
        let mut cursor = match cursor {
            Some(cursor) => cursor,
            None => self.first_cursor(stream).await?,
        };
        let decoder = match self.check(stream, &cursor).await? {
            Check::Same(decoder) => decoder,
            Check::NotYet => return Ok(Portion { cursor, ..Portion::default() }),
            Check::Different => {
                let records = cursor.committed.min(self.run.records(&stream.key));
                cursor = Forwarded { records, time: None, open_line: false, ..cursor };
                Decoder::default()
            }
        };
        let portion = Portion { cursor, ..Portion::default() };
        let mut builder = Builder { portion, budget, decoder, line: None, is_live: stream.state == StreamState::Live };
        self.read_lines(stream, &mut builder).await?;
        builder.add_gaps(&stream.gaps);
        let mut portion = builder.portion;
        portion.cursor.committed = portion.cursor.records.min(self.run.committed_records(&stream.key));
        Ok(portion)
    }

    async fn first_cursor(self, stream: &Stream) -> Result<Forwarded, Error> {
        if self.run.info().found >= Some(self.since) {
            return Ok(Forwarded::default());
        }
        let records = self.archive.locate(self.run, &stream.key, Seek::Time(self.since)).await?;
        let gaps = stream.gaps.iter().filter(|gap| gap.found < self.since).map(|gap| (gap.reason, gap.record));
        Ok(Forwarded { records, gaps: gaps.collect(), ..Forwarded::default() })
    }

    async fn check(self, stream: &Stream, cursor: &Forwarded) -> Result<Check, Error> {
        let (key, mut decoder) = (&stream.key, Decoder::default());
        if cursor.records > self.run.records(key) {
            let is_catching_up = stream.state == StreamState::Live && stream.latest <= cursor.time;
            return Ok(if is_catching_up { Check::NotYet } else { Check::Different });
        }
        // Where the record ends a chunk, the head has its time, and the store need not be asked.
        let is_in_head = || {
            let outline = self.run.outline(key);
            outline.iter().any(|stretch| stretch.records.end == cursor.records && Some(stretch.to) == cursor.time)
        };
        let is_settled = cursor.time.is_none() || cursor.committed == cursor.records || is_in_head();
        let Some(last) = cursor.records.checked_sub(1).filter(|_| cursor.open_line || !is_settled) else {
            return Ok(Check::Same(decoder));
        };
        let mut reader = self.archive.read(self.run, key).within(last..cursor.records);
        while let Some(entry) = reader.next().await {
            match entry {
                Ok(Entry::Record(record)) if Some(record.time) != cursor.time => return Ok(Check::Different),
                Ok(Entry::Record(record)) => _ = decoder.decode(last, &record),
                Err(error) if error.is_unavailable() => return Err(error),
                Ok(Entry::Gap(_)) | Err(_) => {}
            }
        }
        Ok(Check::Same(decoder))
    }

    async fn read_lines(self, stream: &Stream, builder: &mut Builder) -> Result<(), Error> {
        let (mut next, end) = (builder.portion.cursor.records, self.run.records(&stream.key));
        let (mut reader, mut trim) = (self.archive.read(self.run, &stream.key).within(next..end), None);
        while next < end && !builder.portion.has_more {
            let (number, record) = match reader.next().await {
                Some(Ok(Entry::Record(record))) => (reader.next_record() - 1, Some(record)),
                Some(Ok(Entry::Gap(gap))) => {
                    trim = Some(gap).filter(|gap| gap.reason.is_trim()).or(trim);
                    continue;
                }
                Some(Err(error)) if error.is_unavailable() => return Err(error),
                Some(Err(error)) => {
                    tracing::warn!(%error, "cannot forward some lines");
                    continue;
                }
                None => (end, None),
            };
            if number > next {
                let trim = trim.take().filter(|gap| gap.record > next);
                builder.pass_over(number, trim, record.as_ref().map(|record| record.time));
            }
            record.iter().for_each(|record| builder.add_piece(number, record));
            next = number + 1;
        }
        builder.end_line(builder.is_live);
        Ok(())
    }
}

/// Once a record has not fitted, it takes no other, and the cursor stays before that one.
struct Builder {
    portion: Portion,
    budget: usize,
    decoder: Decoder,
    /// The pieces so far of a line that is in no record yet.
    line: Option<Line>,
    is_live: bool,
}

impl Builder {
    fn push(&mut self, record: Vec<u8>) -> bool {
        let portion = &mut self.portion;
        let bytes = portion.bytes + record.len() + FRAMING_BYTES;
        portion.has_more |= bytes > self.budget && !portion.records.is_empty();
        if !portion.has_more {
            portion.records.push(record);
            portion.bytes = bytes;
        }
        !portion.has_more
    }

    fn add_piece(&mut self, number: u64, record: &Record) {
        let piece = self.decoder.decode(number, record);
        if self.line.as_ref().is_some_and(|line| !line.has_room_for(&piece)) {
            self.end_line(true);
        }
        self.line = Some(match self.line.take() {
            Some(line) => line.join(piece),
            None => piece,
        });
        if record.ends_line {
            self.end_line(false);
        }
    }

    fn end_line(&mut self, goes_on: bool) {
        let rest = if goes_on { String::new() } else { self.decoder.finish() };
        let Some(mut line) = self.line.take() else { return };
        line.text.push_str(&rest);
        let (records, time) = (line.end, Some(line.last_time));
        let mut cursor = Forwarded { records, time, open_line: goes_on, ..self.portion.cursor.clone() };
        let rank = line.rank(&mut cursor);
        if self.push(conventions::line(line, rank, goes_on)) {
            self.portion.cursor = cursor;
        }
    }

    /// Puts a gap in place of the records before `next`, which were stored and are gone.
    fn pass_over(&mut self, next: u64, trim: Option<Gap>, before: Option<Timestamp>) {
        self.end_line(false);
        let Forwarded { records, time, .. } = self.portion.cursor;
        let gap = match &trim {
            Some(trim) => conventions::gap(&Gap { after: time.or(trim.after), record: next, ..trim.clone() }),
            None => conventions::damage(time, before, next),
        };
        if self.push(gap) {
            let Portion { cursor, trimmed, damaged, .. } = &mut self.portion;
            *(if trim.is_some() { trimmed } else { damaged }) += next.saturating_sub(records);
            (cursor.records, cursor.time, cursor.open_line) = (next, None, false);
        }
    }

    fn add_gaps(&mut self, gaps: &[Gap]) {
        // A gap that was widened or taken back is forgotten, so the list stays as short as the stream's.
        self.portion.cursor.gaps.retain(|sent| gaps.iter().any(|gap| (gap.reason, gap.record) == *sent));
        for gap in gaps {
            if self.portion.cursor.lacks(gap) && self.push(conventions::gap(gap)) {
                self.portion.cursor.gaps.push((gap.reason, gap.record));
            }
        }
    }
}

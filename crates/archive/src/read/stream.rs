//! Reads one stream in order, a frame at a time.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use jiff::Timestamp;

use super::source::RunSource;
use crate::format::chunk::{ChunkReader, Frame, READ_AHEAD};
use crate::format::page;
use crate::format::part::Part;
use crate::log::Span;
use crate::record::take_record;
use crate::spool::{Segment, SegmentReader};
use crate::{Error, Gap, Record, Run, RunId, StampParser, Store, StreamKey, retry_delay};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Record(Record),
    Gap(Gap),
}

/// Where some of the stream's records lie.
enum Place {
    Stored(Part),
    Spooled(Box<Segment>),
}

impl Place {
    fn all_of(run: &Run, key: &StreamKey) -> VecDeque<Self> {
        let spooled = run.segments(key).iter().map(|segment| Self::Spooled(Box::new(segment.clone())));
        run.parts(key).iter().cloned().map(Self::Stored).chain(spooled).collect()
    }

    fn span(&self) -> &Span {
        match self {
            Self::Stored(part) => &part.span,
            Self::Spooled(segment) => &segment.span,
        }
    }

    fn name(&self, run: &RunId) -> String {
        match self {
            Self::Stored(part) => run.object(&part.name).to_string(),
            Self::Spooled(segment) => segment.file.path.display().to_string(),
        }
    }
}

enum OpenPlace {
    Stored(ChunkReader, VecDeque<Frame>),
    Spooled(SegmentReader),
}

/// Whether some encoded records may hold anything of interest.
pub type Prefilter = Arc<dyn Fn(&[u8]) -> bool + Send + Sync>;

pub struct StreamReader {
    store: Store,
    source: Arc<dyn RunSource>,
    run: RunId,
    key: StreamKey,
    places: VecDeque<Place>,
    gaps: VecDeque<Gap>,
    /// The first of `places`, once it is being read.
    open: Option<OpenPlace>,
    buffer: Bytes,
    /// The number of the first record in `buffer`.
    buffered: u64,
    /// The numbers of the records that are still to be returned.
    wanted: Range<u64>,
    stamps: StampParser,
    prefilter: Option<Prefilter>,
    /// No newline followed the last record.
    in_line: bool,
    relocation: Relocation,
    /// How many tries in a row have found the store unavailable.
    failures: u32,
}

/// What a reader remembers of looking for places that were gone.
struct Relocation {
    successor: Arc<tokio::sync::Mutex<Option<Arc<Run>>>>,
    /// The successor that this reader has taken its places from.
    taken: Weak<Run>,
    /// A place that was gone before this reader itself last loaded the run.
    missing: Option<String>,
}

impl StreamReader {
    pub(super) fn new(store: Store, source: Arc<dyn RunSource>, run: &Run, key: &StreamKey) -> Self {
        Self {
            store,
            source,
            run: run.id.clone(),
            key: key.clone(),
            places: Place::all_of(run, key),
            gaps: run.gaps(key).into(),
            open: None,
            buffer: Bytes::new(),
            buffered: 0,
            wanted: 0..run.records(key),
            stamps: StampParser::default(),
            prefilter: None,
            in_line: false,
            relocation: Relocation { successor: run.successor.clone(), taken: Weak::new(), missing: None },
            failures: 0,
        }
    }

    /// Narrows a new reader to these records, and to the gaps among and beside them.
    pub fn within(mut self, records: Range<u64>) -> Self {
        self.wanted = records.start..records.end.min(self.wanted.end);
        self.gaps.retain(|gap| (records.start..=records.end).contains(&gap.record));
        self.drop_unwanted_places();
        self
    }

    fn drop_unwanted_places(&mut self) {
        self.places
            .retain(|place| place.span().end() > self.wanted.start && place.span().first_record < self.wanted.end);
    }

    /// Lets it leave out whole lines that `prefilter` turns down, many at a time.
    pub fn prefiltered(self, prefilter: Option<Prefilter>) -> Self {
        Self { prefilter, ..self }
    }

    /// One more than the number of the record that was returned last.
    pub fn next_record(&self) -> u64 {
        self.wanted.start
    }

    /// No record is earlier than this, unless times go backwards.
    pub(super) fn start_time(&self) -> Option<Timestamp> {
        self.places.iter().find_map(|place| place.span().extent.earliest)
    }

    /// After an error that [is unavailable](Error::is_unavailable), the next call pauses and tries the same place again.
    /// Any other error names what is damaged, and the next call carries on after it.
    pub async fn next(&mut self) -> Option<Result<Entry, Error>> {
        loop {
            // Boxed, so that the future of every record is not as large as that of a request to the store.
            if self.buffer.is_empty()
                && !self.wanted.is_empty()
                && let Err(error) = Box::pin(self.fill()).await
            {
                return Some(Err(error));
            }
            let finished = self.buffer.is_empty() || self.buffered >= self.wanted.end;
            if let Some(gap) = self.gaps.pop_front_if(|gap| finished || gap.record <= self.buffered) {
                return Some(Ok(Entry::Gap(gap)));
            }
            if finished {
                return None;
            }
            let Some(record) = take_record(&mut self.buffer, &mut self.stamps) else {
                return Some(Err(self.skip_place("it holds something that is not a record")));
            };
            (self.buffered, self.in_line) = (self.buffered + 1, !record.ends_line);
            if self.buffered > self.wanted.start {
                self.wanted.start = self.buffered;
                return Some(Ok(Entry::Record(record)));
            }
        }
    }

    async fn fill(&mut self) -> Result<(), Error> {
        if self.failures > 0 {
            tokio::time::sleep(retry_delay(self.failures.min(3))).await;
        }
        let mut result = Ok(());
        while self.buffer.is_empty() && !self.places.is_empty() && result.is_ok() {
            result = match self.advance().await {
                Err(error) if error.is_not_found() => self.relocate().await,
                Err(error) if error.is_unavailable() => Err(error),
                // Only one frame is lost; the chunk's others still read.
                Err(error) if matches!(self.open, Some(OpenPlace::Stored(..))) => Err(error),
                Err(Error::Damaged { problem, .. }) => Err(self.skip_place(problem)),
                Err(error) => Err(self.skip_place(error)),
                Ok(()) => Ok(()),
            };
        }
        self.failures =
            if result.as_ref().is_err_and(Error::is_unavailable) { self.failures.saturating_add(1) } else { 0 };
        result
    }

    async fn advance(&mut self) -> Result<(), Error> {
        let Some(place) = self.places.front() else { return Ok(()) };
        match (&mut self.open, place) {
            (None, Place::Stored(part)) if part.is_page() => {
                let parts = page::read(&self.store, &self.run, part).await?;
                self.places.pop_front();
                parts.into_iter().rev().for_each(|part| self.places.push_front(Place::Stored(part)));
                self.drop_unwanted_places();
            }
            (None, Place::Stored(part)) => {
                let (reader, frames) = ChunkReader::open(&self.store, &self.run, part, READ_AHEAD).await?;
                let frames = frames.into_iter().filter(|frame| frame.span.end() > self.wanted.start).collect();
                self.open = Some(OpenPlace::Stored(reader, frames));
            }
            (None, Place::Spooled(segment)) => self.open = Some(OpenPlace::Spooled(segment.reader(self.wanted.start))),
            (Some(OpenPlace::Stored(reader, frames)), _) if let Some(frame) = frames.front().copied() => {
                let records = reader.read(&frame).await;
                frames.pop_front_if(|_| !records.as_ref().is_err_and(Error::is_unavailable));
                self.take_frame(records?, &frame.span);
            }
            (Some(OpenPlace::Spooled(reader)), _) => match reader.next().await {
                Ok(Some(batch)) => {
                    let damaged = |error| Error::damaged(place.name(&self.run), error);
                    (self.buffered, self.buffer) = (batch.first_record, batch.records().map_err(damaged)?);
                }
                Ok(None) => (self.open, _) = (None, self.places.pop_front()),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    return Err(Error::damaged(place.name(&self.run), "a batch is cut short or altered"));
                }
                Err(error) => return Err(Error::file(place.name(&self.run))(error)),
            },
            (Some(OpenPlace::Stored(..)), _) => (self.open, _) = (None, self.places.pop_front()),
        }
        Ok(())
    }

    fn take_frame(&mut self, records: Bytes, span: &Span) {
        let whole_lines = !self.in_line && span.extent.lines == span.extent.records;
        self.buffered = span.first_record;
        if whole_lines && self.prefilter.as_ref().is_some_and(|may_match| !may_match(&records)) {
            self.wanted.start = self.wanted.start.max(span.end().min(self.wanted.end));
        } else {
            self.buffer = records;
        }
    }

    /// The writer rolls, merges and trims while we read, so a place that is gone usually lives on under another name.
    async fn relocate(&mut self) -> Result<(), Error> {
        let missing = self.places.front().map(|place| place.name(&self.run));
        if missing == self.relocation.missing {
            return Err(self.skip_place("it is missing"));
        }
        // Opened anew after an error, as the frame that failed has been given up.
        self.open = None;
        let successor = self.relocation.successor.clone();
        let mut successor = successor.lock().await;
        let run = match successor.clone().filter(|run| !Weak::ptr_eq(&Arc::downgrade(run), &self.relocation.taken)) {
            Some(run) => run,
            None => match self.source.snapshot(&self.run).await {
                Ok(Some(run)) => {
                    self.relocation.missing = missing;
                    // With a slot of its own, or a writer's snapshots would hold on to each other for ever.
                    successor.insert(Arc::new(Run { successor: Arc::default(), ..Run::clone(&run) })).clone()
                }
                Ok(None) => {
                    self.places.truncate(1);
                    return Err(self.skip_place("its run was removed while it was read"));
                }
                Err(error) if error.is_unavailable() => return Err(error),
                Err(error) => return Err(self.skip_place(error)),
            },
        };
        let reported = self.wanted.start;
        // A trim can put its gap past the last wanted record, though it took some that were wanted.
        let is_new =
            |gap: &Gap| gap.record > reported && (gap.record < self.wanted.end || self.is_cut_short(&run, gap));
        self.gaps = run.gaps(&self.key).into_iter().filter(|gap| self.gaps.contains(gap) || is_new(gap)).collect();
        (self.places, self.relocation.taken) = (Place::all_of(&run, &self.key), Arc::downgrade(&run));
        self.drop_unwanted_places();
        Ok(())
    }

    /// Whether this gap took the last record that is wanted.
    fn is_cut_short(&self, run: &Run, gap: &Gap) -> bool {
        let holds_last = |span: &Span| (span.first_record..span.end()).contains(&(self.wanted.end - 1));
        gap.reason.is_trim() && !Place::all_of(run, &self.key).iter().any(|place| holds_last(place.span()))
    }

    fn skip_place(&mut self, problem: impl ToString) -> Error {
        (self.open, self.buffer) = (None, Bytes::new());
        let place = self.places.pop_front();
        self.wanted.start = self.wanted.start.max(place.as_ref().map_or(0, |place| place.span().end()));
        Error::damaged(place.map_or_else(|| self.run.to_string(), |place| place.name(&self.run)), problem)
    }
}

//! Where a stream's records lie in time, for a reader that jumps about.

use std::ops::Range;

use jiff::Timestamp;

use crate::format::chunk::{ChunkReader, FRAME_BYTES};
use crate::format::page;
use crate::format::part::Part;
use crate::log::Span;
use crate::{Archive, Error, Run, StreamKey};

/// Some consecutive records; never none.
///
/// Times can go backwards, so it speaks of the time that the stream has *reached*: the latest of a record and all
/// before it. That is what orders a merge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub records: Range<u64>,
    pub first_line: u64,
    /// How many of its records end a line.
    pub lines: u64,
    /// Its first record may continue a line. Only the record before it can tell.
    pub may_start_in_line: bool,
    /// Its first record reaches this time, or its own if that is later.
    pub from: Timestamp,
    /// What its last record has reached.
    pub to: Timestamp,
    /// The page or chunk that has an index of it.
    indexed: Option<Part>,
}

impl Stretch {
    /// It stands for more than one frame. [`Archive::split`] gives the stretches inside it, which may be divisible too.
    pub fn is_divisible(&self) -> bool {
        self.indexed.is_some()
    }

    /// Some of its records are only a piece of a line.
    pub fn has_pieces(&self) -> bool {
        self.lines < self.records.end - self.records.start
    }
}

/// Some records, with the part whose index divides them if that is worth a request.
pub(super) type Indexed = (Span, Option<Part>);

fn indexed(part: &Part) -> Indexed {
    let is_large = !part.is_packed() && part.span.extent.encoded_bytes() > FRAME_BYTES as u64;
    (part.span, (part.is_page() || is_large).then(|| part.clone()))
}

impl Run {
    /// A stretch for each page, chunk and segment in the run's head. It reads nothing.
    pub fn outline(&self, stream: &StreamKey) -> Vec<Stretch> {
        stretches(self.spans(stream), Timestamp::UNIX_EPOCH, false)
    }

    pub(super) fn spans(&self, stream: &StreamKey) -> impl Iterator<Item = Indexed> {
        self.parts(stream).iter().map(indexed).chain(self.segments(stream).iter().map(|segment| (segment.span, None)))
    }
}

impl Archive {
    /// It fails only while the store is unavailable. A damaged stretch comes back whole and indivisible.
    pub async fn split(&self, run: &Run, stretch: &Stretch) -> Result<Vec<Stretch>, Error> {
        match &stretch.indexed {
            Some(part) => {
                Ok(stretches(self.spans_within(run, part).await?.into_iter(), stretch.from, stretch.may_start_in_line))
            }
            None => Ok(vec![stretch.clone()]),
        }
    }

    /// Without its index the part stays whole. Reading it then says why, or finds it again if it has moved.
    pub(super) async fn spans_within(&self, run: &Run, part: &Part) -> Result<Vec<Indexed>, Error> {
        let spans = match part.is_page() {
            true => page::read(&self.store, &run.id, part).await.map(|parts| parts.iter().map(indexed).collect()),
            false => ChunkReader::open(&self.store, &run.id, part, 0)
                .await
                .map(|(_, frames)| frames.iter().map(|frame| (frame.span, None)).collect()),
        };
        spans.or_else(|error| if error.is_unavailable() { Err(error) } else { Ok(vec![(part.span, None)]) })
    }
}

fn stretches(spans: impl Iterator<Item = Indexed>, mut reached: Timestamp, mut may_be_in_line: bool) -> Vec<Stretch> {
    let stretch = |(span, indexed): Indexed| {
        let from = reached.max(span.extent.earliest?);
        reached = from.max(span.extent.latest?);
        Some(Stretch {
            records: span.first_record..span.end(),
            first_line: span.first_line,
            lines: span.extent.lines,
            may_start_in_line: std::mem::replace(&mut may_be_in_line, span.extent.lines < span.extent.records),
            from,
            to: reached,
            indexed,
        })
    };
    spans.filter(|(span, _)| span.first_record < span.end()).filter_map(stretch).collect()
}

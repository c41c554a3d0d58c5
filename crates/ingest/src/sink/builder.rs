//! Builds the next batch of a stream: masked records of bounded size, gaps, and the cursor that covers them.

use jiff::Timestamp;
use logcollection_api::GapReason;
use logcollection_archive::{Batch, Cursor, Ending, Gap, OpenKeys, Output, Position};

use super::masking::{Front, HELD_BYTES, MASK, Masker};

/// The most text in one record.
pub const PIECE_BYTES: usize = 64 << 10;

/// A gap that was found just now. It gets its record number when it is added to a batch.
pub fn new_gap(reason: GapReason, after: Option<Timestamp>, before: Option<Timestamp>) -> Gap {
    Gap { reason, after, before, record: 0, found: Timestamp::now() }
}

/// The text of an unfinished line that is in no record yet. It is not masked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LineBuffer {
    text: Vec<u8>,
    overlong_match: bool,
}

impl LineBuffer {
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn truncate(&mut self, length: usize) {
        self.text.truncate(length);
    }

    /// Whether a secret outgrew the buffer, so that the rest of the line counts as part of it.
    pub fn has_overlong_match(&self) -> bool {
        self.overlong_match
    }
}

pub struct BatchBuilder {
    batch: Batch,
    masker: Masker,
    open_keys: OpenKeys,
    /// The output of the stream's last record, if no newline followed it.
    open_line: Option<Output>,
    last_time: Option<Timestamp>,
    ends_in_gap: bool,
    /// Why reading fell behind, if we caused that. Lines that were rotated away meanwhile get this reason.
    pub delay_cause: Option<GapReason>,
}

impl BatchBuilder {
    pub fn new(position: &Position, masker: Masker) -> Self {
        let suspended = matches!(position.ending, Some(Ending::Interrupted(Gap { reason: GapReason::Suspended, .. })));
        Self {
            batch: Batch::default(),
            masker,
            open_keys: position.cursor.map(|cursor| cursor.open_keys).unwrap_or_default(),
            open_line: position.open_line.then_some(Output::Unknown),
            last_time: position.cursor.map(|cursor| cursor.time),
            ends_in_gap: false,
            delay_cause: suspended.then_some(GapReason::Suspended),
        }
    }

    /// Forgets all that was added after `position`.
    pub fn rewind(&mut self, position: &Position) {
        *self = Self { delay_cause: self.delay_cause, ..Self::new(position, self.masker.clone()) };
    }

    pub fn batch(&self) -> &Batch {
        &self.batch
    }

    pub fn take(&mut self) -> Batch {
        std::mem::take(&mut self.batch)
    }

    /// A gap alone is not appended. It waits for the cursor that moves past it, or it would be found a second time.
    pub fn is_appendable(&self) -> bool {
        self.batch.cursor.is_some() || self.batch.ending.is_some()
    }

    /// The time of the stream's last record.
    pub fn last_time(&self) -> Option<Timestamp> {
        self.last_time
    }

    /// Whether no record has followed the last gap.
    pub fn ends_in_gap(&self) -> bool {
        self.ends_in_gap
    }

    pub fn is_resuming_after_suspension(&self) -> bool {
        self.delay_cause == Some(GapReason::Suspended)
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.batch.records.reserve(bytes);
    }

    /// Call it after adding the text that the cursor covers.
    #[inline(always)]
    pub fn set_cursor(&mut self, cursor: Cursor) {
        self.batch.cursor = Some(Cursor { open_keys: self.open_keys, ..cursor });
    }

    pub(super) fn set_ending(&mut self, ending: Ending) {
        self.batch.ending = Some(ending);
    }

    /// Names the output of the unfinished line that the stream ends in, which a stored position does not record.
    pub fn attribute_open_line(&mut self, output: Output) {
        self.open_line = self.open_line.map(|_| output);
    }

    /// Adds a line, or the rest of one, that ends in a newline.
    pub fn push_line(&mut self, time: Timestamp, output: Output, text: &[u8]) {
        let masked = self.masker.mask_line(text, &mut self.open_keys);
        self.push_masked(time, output, &masked, true);
    }

    /// Adds `text` to an unfinished line. Once more than `limit` bytes of it can be masked safely, they become
    /// records, and their length before masking is returned.
    pub fn hold(
        &mut self,
        line: &mut LineBuffer,
        limit: usize,
        time: Timestamp,
        output: Output,
        text: &[u8],
    ) -> Option<usize> {
        if line.overlong_match {
            return None;
        }
        line.text.extend_from_slice(text);
        if line.text.len() < limit + HELD_BYTES {
            return None;
        }
        let front = self.masker.mask_front(&line.text, line.text.len() - HELD_BYTES, &mut self.open_keys);
        Some(self.push_front(line, front, time, output))
    }

    /// Adds as much of the first `most` bytes of an unfinished line as no later text can make part of a secret, and
    /// returns its length before masking. It scans all that is held, so it is not for every piece of a line.
    pub fn release_safe(
        &mut self,
        line: &mut LineBuffer,
        most: usize,
        time: Timestamp,
        output: Output,
    ) -> Option<usize> {
        let limit = self.masker.decided(&line.text, self.open_keys).min(most);
        if limit == 0 {
            return None;
        }
        let mut open_keys = self.open_keys;
        let front = self.masker.mask_front(&line.text, limit, &mut open_keys);
        if front.cut == 0 || front.overlong_match {
            return None;
        }
        self.open_keys = open_keys;
        Some(self.push_front(line, front, time, output))
    }

    fn push_front(&mut self, line: &mut LineBuffer, front: Front, time: Timestamp, output: Output) -> usize {
        let Front { masked, cut, overlong_match } = front;
        self.push_masked(time, output, &masked, false);
        line.overlong_match = overlong_match;
        line.text.drain(..if overlong_match { line.text.len() } else { cut });
        cut
    }

    /// Adds what is held of a line. Returns whether that made a record.
    pub fn release(&mut self, line: LineBuffer, time: Timestamp, output: Output, ends_line: bool) -> bool {
        let masked =
            if line.overlong_match { MASK.into() } else { self.masker.mask_line(&line.text, &mut self.open_keys) };
        let makes_record = ends_line || !masked.is_empty();
        if makes_record {
            self.push_masked(time, output, &masked, ends_line);
        }
        makes_record
    }

    /// Marks a gap after the records so far. A line that it cuts short is ended, so that it is not read as one with
    /// whatever comes next.
    pub fn push_gap(&mut self, gap: Gap) {
        self.end_open_line(gap.after.unwrap_or(gap.found));
        let reason = self.delay_cause.filter(|_| gap.reason == GapReason::Rotated).unwrap_or(gap.reason);
        self.batch.gaps.push(Gap { reason, record: self.batch.records.count(), ..gap });
        self.ends_in_gap = true;
    }

    fn push_masked(&mut self, time: Timestamp, output: Output, mut text: &[u8], ends_line: bool) {
        if self.open_line != Some(output) {
            self.end_open_line(self.last_time.unwrap_or(time));
        }
        while let Some((piece, rest)) = text.split_at_checked(PIECE_BYTES).filter(|(_, rest)| !rest.is_empty()) {
            self.batch.records.push(time, output, false, piece);
            text = rest;
        }
        self.batch.records.push(time, output, ends_line, text);
        (self.open_line, self.last_time, self.ends_in_gap) = ((!ends_line).then_some(output), Some(time), false);
    }

    pub fn end_open_line(&mut self, time: Timestamp) {
        if let Some(output) = self.open_line.take() {
            self.batch.records.push(time, output, true, b"");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIME: Timestamp = Timestamp::constant(1, 0);

    fn records(builder: &BatchBuilder) -> Vec<(Output, usize, bool)> {
        builder.batch().records.decode().map(|record| (record.output, record.bytes.len(), record.ends_line)).collect()
    }

    #[test]
    fn a_long_line_is_cut_into_records_of_bounded_size() {
        let mut builder = BatchBuilder::new(&Position::default(), Masker::default());
        builder.push_line(TIME, Output::Stdout, &[b'x'; 2 * PIECE_BYTES]);
        assert_eq!(records(&builder), [(Output::Stdout, PIECE_BYTES, false), (Output::Stdout, PIECE_BYTES, true)]);
    }

    #[test]
    fn an_open_line_is_ended_by_a_gap_or_by_the_other_output() {
        let mut builder = BatchBuilder::new(&Position { open_line: true, ..Position::default() }, Masker::default());
        builder.attribute_open_line(Output::Stdout);
        let mut line = LineBuffer::default();
        assert_eq!(builder.hold(&mut line, 10, TIME, Output::Stderr, b"abc"), None);
        assert!(builder.release(line, TIME, Output::Stderr, false));
        builder.push_gap(new_gap(GapReason::Rotated, Some(TIME), None));
        assert_eq!(
            records(&builder),
            [(Output::Stdout, 0, true), (Output::Stderr, 3, false), (Output::Stderr, 0, true)]
        );
        assert_eq!(builder.batch().gaps[0].record, 3);
    }

    #[test]
    fn only_a_rotation_is_blamed_on_our_own_delay() {
        let mut builder = BatchBuilder::new(&Position::default(), Masker::default());
        builder.delay_cause = Some(GapReason::BufferFull);
        builder.rewind(&Position::default());
        for reason in [GapReason::Rotated, GapReason::SourceChanged] {
            builder.push_gap(new_gap(reason, None, None));
        }
        let reasons = Vec::from_iter(builder.batch().gaps.iter().map(|gap| gap.reason));
        assert_eq!(reasons, [GapReason::BufferFull, GapReason::SourceChanged]);
    }
}

//! Turns a container instance's files into lines. The pieces of stdout and of stderr are each rejoined, and a line is
//! stored when it ends, or as far as it goes if that takes long.
//!
//! Every cursor is valid for both sources. Its `node` is the place in the files. The rest is the place among the
//! lines that `pods/log` would serve, where a line is all records up to the next that ends one, of either output.

use jiff::{SignedDuration, Timestamp};
use logcollection_agent::wire::{self, Start};
use logcollection_api::GapReason;
use logcollection_archive::{Cursor, FilePosition, NodeCursor, Output, Position, Unstored};
use tokio::time::Instant;

use super::parser::{Head, Parser, Piece};
use super::partial_line::{PartialLine, REJOINED_BYTES};
use crate::ordinals::TimestampOrdinals;
use crate::sink::{BatchBuilder, new_gap};

/// A first line this soon after the container's start, which is known to the second, has none before it unless the log
/// began with a flood.
const PROMPT_START: SignedDuration = SignedDuration::from_millis(1250);
/// So much in so short a time is a flood.
const FLOOD: (usize, SignedDuration) = (64 << 10, SignedDuration::from_millis(100));

/// How the records that come now relate to what is stored.
#[derive(Clone, Copy)]
enum Phase {
    /// Nothing is stored, and files may have been removed from the start. A late first line gets this gap.
    CheckingStart(GapReason),
    /// Up to this record, only unfinished lines are of interest.
    Replaying(NodeCursor),
    /// Looking for the line that was last read from `pods/log`.
    Seeking(Cursor),
    /// Inside the line that was last read from `pods/log`.
    Skipping,
    Storing,
}

/// Which lines before the first new one `ordinals` knows of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Counted {
    /// All of its file, from which this read began.
    WholeFile,
    /// Only the line at this cursor. That is enough unless a time comes that an earlier line may have too.
    Only(Cursor),
    /// Such a time has come.
    TooFew,
}

pub struct Joiner {
    parser: Option<Parser>,
    /// A new read was asked to go on where the parser is, and has not yet said where it begins.
    resuming: bool,
    phase: Phase,
    partial_lines: [PartialLine; 2],
    /// The present record is to be stored.
    taking: bool,
    /// The present record, once all that was stored before has been passed.
    last_head: Option<Head>,
    /// The line of `pods/log` that the present record is in.
    served: Cursor,
    /// How many bytes of the `served` line came before the present record, and how many have come so far.
    served_bytes: (u64, u64),
    ordinals: TimestampOrdinals,
    counted: Counted,
    /// When the container started, if the status says.
    started: Option<Timestamp>,
    begins_with_flood: bool,
}

fn index_of(output: Output) -> usize {
    usize::from(output == Output::Stderr)
}

/// Whether a file's first block was written at a rate that fills a file in moments.
fn is_flood(start: FilePosition, mut block: &[u8]) -> bool {
    let (mut parser, length) = (Parser::new(start), block.len());
    let mut last = start.file;
    while length - block.len() < FLOOD.0 {
        match parser.next(&mut block) {
            Some(Piece::Text { head, .. }) => last = head.time,
            Some(Piece::Damage) => {}
            None => return false,
        }
    }
    last.duration_since(start.file) <= FLOOD.1
}

fn other_than(output: Output) -> Output {
    if output == Output::Stderr { Output::Stdout } else { Output::Stderr }
}

pub fn start_at(FilePosition { file, byte }: FilePosition) -> Start {
    Start::At(wire::FilePosition { file, byte })
}

fn replay_from(node: NodeCursor, whole_file: bool) -> FilePosition {
    let at = node.resume_at();
    if whole_file { FilePosition { byte: 0, ..at } } else { at }
}

impl Joiner {
    /// `recounts` says that the last joiner asked for that.
    pub fn start(position: &Position, recounts: bool) -> Start {
        match position.cursor {
            None => Start::Oldest,
            Some(Cursor { node: Some(node), .. }) => start_at(replay_from(node, recounts)),
            Some(cursor) => Start::Around(cursor.time),
        }
    }

    /// `doubt` is the gap for a log that begins late, unless its first file is known to be there.
    pub fn new(position: &Position, recounts: bool, doubt: Option<GapReason>, started: Option<Timestamp>) -> Self {
        let node = position.cursor.and_then(|cursor| cursor.node);
        let resumed = position.cursor.filter(|_| node.is_some() && !recounts);
        let phase = match (position.cursor, node) {
            (_, Some(node)) => Phase::Replaying(node),
            (Some(cursor), None) => Phase::Seeking(cursor),
            (None, _) => doubt.map_or(Phase::Storing, Phase::CheckingStart),
        };
        let unfinished = node.map_or([None; 2], |node| [node.stdout, node.stderr]);
        Self {
            parser: None,
            resuming: false,
            phase,
            partial_lines: unfinished.map(|line| line.map(PartialLine::resuming).unwrap_or_default()),
            taking: false,
            last_head: None,
            served: position.cursor.unwrap_or_default(),
            served_bytes: (0, 0),
            ordinals: resumed.map(TimestampOrdinals::after).unwrap_or_default(),
            counted: resumed.map_or(Counted::WholeFile, Counted::Only),
            started,
            begins_with_flood: false,
        }
    }

    /// Where a new read can go on, once one has begun. An unfinished line then outlasts the file that it began in.
    pub fn resume(&mut self) -> Option<Start> {
        self.resuming = self.parser.is_some();
        self.parser.as_ref().map(|parser| start_at(parser.position()))
    }

    pub fn is_resuming(&self) -> bool {
        self.resuming
    }

    /// Whether it has stopped at a line that it cannot number as `pods/log` would. A new joiner has to read on.
    pub fn wants_recount(&self) -> bool {
        self.counted == Counted::TooFew
    }

    /// The data that follows is from here on.
    pub fn begin_file(&mut self, at: FilePosition, after_hole: bool, out: &mut BatchBuilder) {
        let resuming = std::mem::take(&mut self.resuming);
        if resuming && self.parser.as_ref().map(Parser::position) == Some(at) {
            return;
        }
        let last = self.parser.replace(Parser::new(at));
        let skipped = match (&last, self.phase) {
            (_, Phase::Seeking(_)) => false,
            (None, Phase::Replaying(node)) => at != replay_from(node, self.counted == Counted::WholeFile),
            _ => resuming || after_hole,
        };
        if skipped {
            self.store_unfinished(|line| line.from < at, out);
            self.gap(GapReason::Rotated, Some(at.file), out);
            if !matches!(self.phase, Phase::Replaying(_)) {
                self.phase = Phase::Storing;
            }
        } else if last.is_some_and(|last| last.is_in_record()) {
            self.damage(out);
        }
    }

    pub fn push(&mut self, mut data: &[u8], out: &mut BatchBuilder) {
        if let (Phase::CheckingStart(_), Some(parser)) = (self.phase, &self.parser) {
            self.begins_with_flood = is_flood(parser.position(), data);
        }
        // Our times keep their trailing zeros.
        out.reserve(data.len() + data.len() / 16);
        // A cursor is slow to build, so of whole lines in a row only the last gets one.
        let mut cursor_due = None;
        while let Some(piece) = self.parser.as_mut().and_then(|parser| parser.next(&mut data)) {
            match piece {
                Piece::Damage => self.damage(out),
                Piece::Text { head, begins, text, ends } => {
                    let ends_line = ends && head.ends_line;
                    if !(begins && ends_line && matches!(self.phase, Phase::Storing)) {
                        self.set_cursor(cursor_due.take(), out);
                    }
                    if begins {
                        self.taking = self.begin_record(head, out);
                        if self.wants_recount() {
                            break;
                        }
                        self.last_head = matches!(self.phase, Phase::Storing).then_some(head);
                    }
                    self.served_bytes.1 = if ends_line { 0 } else { self.served_bytes.1 + text.len() as u64 };
                    if self.taking {
                        cursor_due = self.take(head, begins, text, ends_line, out).then_some(head);
                    } else if ends_line && matches!(self.phase, Phase::Skipping) {
                        self.phase = Phase::Storing;
                    }
                }
            }
        }
        self.set_cursor(cursor_due, out);
    }

    /// When an unfinished line is due to be stored.
    pub fn release_at(&self) -> Option<Instant> {
        let is_between_records = self.parser.as_ref().is_some_and(|parser| !parser.is_in_record());
        let due = self.partial_lines.iter().filter_map(PartialLine::release_at).min();
        due.filter(|_| is_between_records && self.last_head.is_some())
    }

    /// Stores the unfinished lines that are due by `now`, as far as they go.
    pub fn release_unfinished(&mut self, now: Instant, out: &mut BatchBuilder) {
        let Some(head) = self.last_head.filter(|_| self.release_at().is_some()) else { return };
        let [other, own] = [other_than(head.output), head.output]
            .map(|output| self.partial_lines[index_of(output)].release_early(now, head.time, output, out));
        // A later read takes an open line for the last record's, if that output has one.
        if other && !own && self.partial_lines[index_of(head.output)].unstored().is_some() {
            out.end_open_line(head.time);
        }
        self.set_cursor((other || own).then_some(head), out);
    }

    /// Nothing more will come. Unfinished lines are stored as they are.
    pub fn finish(&mut self, finished: Option<Timestamp>, out: &mut BatchBuilder) {
        if self.parser.as_ref().is_some_and(Parser::is_in_record) {
            self.damage(out);
        }
        match self.phase {
            Phase::Replaying(_) if !out.batch().gaps.is_empty() => {}
            Phase::CheckingStart(_) | Phase::Replaying(_) | Phase::Seeking(_) => {
                self.gap(GapReason::Rotated, finished, out)
            }
            Phase::Skipping | Phase::Storing if self.resuming => {
                self.store_unfinished(|_| true, out);
                self.gap(GapReason::Rotated, finished, out);
            }
            Phase::Skipping | Phase::Storing => {}
        }
        self.store_unfinished(|_| true, out);
    }

    fn store_unfinished(&mut self, chosen: impl Fn(Unstored) -> bool, out: &mut BatchBuilder) {
        for output in [Output::Stdout, Output::Stderr] {
            let line = &mut self.partial_lines[index_of(output)];
            if line.unstored().is_some_and(&chosen) {
                out.release(line.take(), self.served.latest, output, false);
            }
        }
    }

    /// Returns whether any of the record is new.
    fn begin_record(&mut self, head: Head, out: &mut BatchBuilder) -> bool {
        if let Phase::Replaying(node) = self.phase {
            let begins_line = self.served_bytes.1 == 0 || head.at.byte == 0;
            if head.at <= node.last && begins_line && self.counted == Counted::WholeFile {
                self.ordinals.count(head.time);
            }
            if head.at >= node.last {
                self.phase = Phase::Storing;
            }
            if head.at == node.last {
                self.served_bytes = (node.served, node.served);
                let is_unfinished = [node.stdout, node.stderr][index_of(head.output)].is_some();
                out.attribute_open_line(if is_unfinished { head.output } else { other_than(head.output) });
            }
            if head.at <= node.last {
                return self.partial_lines[index_of(head.output)].unstored().is_some_and(|line| line.from <= head.at);
            }
            self.served_bytes.1 = 0;
        }
        // A request that comes after a rotation gets the rest of a line that it cut as a line of its own.
        let begins_line = self.served_bytes.1 == 0 || head.at.byte == 0;
        if begins_line {
            if matches!(self.counted, Counted::Only(known) if head.time <= known.latest && head.time != known.time) {
                self.counted = Counted::TooFew;
                return false;
            }
            (self.served.time, self.served.ordinal) = (head.time, self.ordinals.count(head.time));
            if head.time > self.served.latest {
                self.served.latest = head.time;
            }
            self.served_bytes.1 = 0;
        }
        self.served_bytes.0 = self.served_bytes.1;
        match self.phase {
            Phase::CheckingStart(reason) => {
                if self.started.is_none_or(|started| head.time.duration_since(started) > PROMPT_START) {
                    self.gap(reason, Some(head.time), out);
                } else if self.begins_with_flood {
                    self.gap(GapReason::StartUnconfirmed, Some(head.time), out);
                }
                self.phase = Phase::Storing;
            }
            Phase::Seeking(anchor) if begins_line => self.seek(anchor, head, out),
            // `pods/log` counted the other output's bytes as part of the line that it left unfinished.
            Phase::Storing if self.partial_lines[1 - index_of(head.output)].behind_by() > 0 => {
                let skip = std::mem::take(&mut self.partial_lines[1 - index_of(head.output)]).behind_by();
                self.partial_lines[index_of(head.output)] = PartialLine::resuming(Unstored { from: head.at, skip });
                out.attribute_open_line(head.output);
            }
            _ => {}
        }
        matches!(self.phase, Phase::Storing)
    }

    fn seek(&mut self, anchor: Cursor, head: Head, out: &mut BatchBuilder) {
        if (self.served.time, self.served.ordinal) == (anchor.time, anchor.ordinal) {
            self.phase = if anchor.partial.is_some() { Phase::Storing } else { Phase::Skipping };
            if let Some(skip) = anchor.partial {
                self.partial_lines[index_of(head.output)] = PartialLine::resuming(Unstored { from: head.at, skip });
                out.attribute_open_line(head.output);
            }
        } else if head.time > anchor.latest {
            self.phase = Phase::Storing;
            self.gap(GapReason::Rotated, Some(head.time), out);
        }
    }

    /// Returns whether that made a record.
    fn take(&mut self, head: Head, begins: bool, text: &[u8], ends_line: bool, out: &mut BatchBuilder) -> bool {
        let line = &mut self.partial_lines[index_of(head.output)];
        if begins && ends_line && line.unstored().is_none() && text.len() <= REJOINED_BYTES {
            out.push_line(head.time, head.output, text);
            return true;
        }
        if begins {
            line.begin_record(head.at);
        }
        let stored_front = line.push(text, head.time, head.output, out);
        if ends_line {
            out.release(line.take(), head.time, head.output, true);
        }
        stored_front || ends_line
    }

    /// Puts the cursor at this record, which must be the last one that was begun.
    fn set_cursor(&self, head: Option<Head>, out: &mut BatchBuilder) {
        let Some(head) = head else { return };
        let index = index_of(head.output);
        let (own, other) = (&self.partial_lines[index], &self.partial_lines[1 - index]);
        let partial = own.unstored().map(|_| self.served_bytes.1.checked_sub(own.unstored_bytes()));
        let is_all_stored = own.unstored_bytes() == 0 && other.unstored_bytes() == 0;
        let spliced = (other.unstored().is_some() && !is_all_stored) || partial == Some(None);
        let [stdout, stderr] = self.partial_lines.each_ref().map(PartialLine::unstored);
        let node = NodeCursor { last: head.at, served: self.served_bytes.0, stdout, stderr, spliced };
        out.set_cursor(Cursor { partial: partial.flatten().filter(|_| !spliced), node: Some(node), ..self.served });
    }

    fn damage(&self, out: &mut BatchBuilder) {
        if matches!(self.phase, Phase::Storing) && !out.ends_in_gap() {
            self.gap(GapReason::SourceChanged, None, out);
        }
    }

    fn gap(&self, reason: GapReason, before: Option<Timestamp>, out: &mut BatchBuilder) {
        out.push_gap(new_gap(reason, out.last_time().or(self.started), before));
    }
}

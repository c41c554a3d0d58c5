//! Joins stored pieces into lines of valid UTF-8, and tells which rank printed them.

use jiff::Timestamp;
use logcollection_archive::{Forwarded, Output, Record};
use logcollection_diagnosis::{Ranks, rank_of};

/// Loki refuses a line of more than 256 KB by default.
pub const MAX_LINE_BYTES: usize = 240 << 10;

/// Consecutive records of one line.
pub struct Line {
    pub first_record: u64,
    pub time: Timestamp,
    pub output: Output,
    pub text: String,
    /// The number of the record after its last, and the time of that last one.
    pub end: u64,
    pub last_time: Timestamp,
}

/// Turns pieces into text. A piece can end inside a character, which then goes with the next.
#[derive(Default)]
pub struct Decoder {
    held: Vec<u8>,
}

impl Decoder {
    pub fn decode(&mut self, number: u64, record: &Record) -> Line {
        let (now, later) = record.bytes.split_at(record.bytes.len() - unfinished_character(record));
        let text = match self.held.is_empty() {
            true => String::from_utf8_lossy(now).into_owned(),
            false => String::from_utf8_lossy(&[&self.held, now].concat()).into_owned(),
        };
        self.held = later.into();
        let Record { time, output, .. } = *record;
        Line { first_record: number, time, output, text, end: number + 1, last_time: time }
    }

    /// What is left when no further piece will come.
    pub fn finish(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.held)).into_owned()
    }
}

/// How many bytes at the end of a piece begin a character.
fn unfinished_character(Record { bytes, ends_line, .. }: &Record) -> usize {
    let is_beginning = |length: &usize| {
        str::from_utf8(&bytes[bytes.len() - length..])
            .is_err_and(|it| it.valid_up_to() == 0 && it.error_len().is_none())
    };
    if *ends_line { 0 } else { (1..=bytes.len().min(3)).find(is_beginning).unwrap_or(0) }
}

impl Line {
    pub fn has_room_for(&self, piece: &Self) -> bool {
        self.text.len() + piece.text.len() <= MAX_LINE_BYTES
    }

    pub fn join(mut self, piece: Self) -> Self {
        self.text.push_str(&piece.text);
        Self { end: piece.end, last_time: piece.last_time, ..self }
    }

    /// The rank that it is marked with, or else the only one that its stream has named. `cursor` remembers that.
    pub fn rank(&self, cursor: &mut Forwarded) -> Option<u32> {
        if !cursor.many_ranks {
            let mut ranks = Ranks::default();
            ranks.note(&logcollection_diagnosis::Line::new(self.first_record, self.time, self.text.as_bytes()));
            let differs = ranks.sole().zip(cursor.rank).is_some_and(|(named, known)| named != known);
            cursor.many_ranks = differs || ranks.is_shared();
            cursor.rank = cursor.rank.or(ranks.sole()).filter(|_| !cursor.many_ranks);
        }
        if cursor.many_ranks { rank_of(self.text.as_bytes()) } else { cursor.rank }
    }
}

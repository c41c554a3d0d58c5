//! Parses a runtime's log file as it arrives: `<time> <stdout|stderr> <F|P>[:tags] <text>` and a newline. A record
//! can be of any length, so its text is handed on in pieces.

use jiff::Timestamp;
use logcollection_archive::{FilePosition, Output, StampParser};

const MAX_HEAD_BYTES: usize = 80;
/// In UTC or with a zone's offset, and with up to two trailing zeros left out.
const USUAL_STAMP_BYTES: [usize; 6] = [30, 35, 29, 34, 28, 33];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub at: FilePosition,
    pub time: Timestamp,
    pub output: Output,
    /// The container printed a newline after this record's text.
    pub ends_line: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Text {
        head: Head,
        begins: bool,
        text: &'a [u8],
        ends: bool,
    },
    /// Something that is no record. It is skipped up to its newline.
    Damage,
}

enum State {
    Head,
    Text(Head),
    Damage,
}

pub struct Parser {
    /// Of the next byte.
    position: FilePosition,
    head: Vec<u8>,
    state: State,
    stamps: StampParser,
}

impl Parser {
    pub fn new(position: FilePosition) -> Self {
        Self { position, head: Vec::new(), state: State::Head, stamps: StampParser::default() }
    }

    pub fn position(&self) -> FilePosition {
        self.position
    }

    pub fn is_in_record(&self) -> bool {
        !matches!(self.state, State::Head) || !self.head.is_empty()
    }

    /// `None` once `input` is used up.
    #[inline(always)]
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Option<Piece<'a>> {
        while !input.is_empty() {
            if !self.is_in_record()
                && let Some((head, length)) = self.usual_head(input)
            {
                self.advance(input, length);
                return Some(self.begin(Some(head), input));
            }
            match self.state {
                State::Text(head) => return Some(self.text(head, false, input)),
                State::Damage => drop(self.rest_of_record(input)),
                State::Head => {
                    let known = self.head.len();
                    let at = FilePosition { byte: self.position.byte - known as u64, ..self.position };
                    self.head.extend_from_slice(&input[..input.len().min(MAX_HEAD_BYTES - known)]);
                    let length = head_length(&self.head);
                    self.advance(input, length.unwrap_or(self.head.len()) - known);
                    if length.is_none() && self.head.len() < MAX_HEAD_BYTES {
                        return None;
                    }
                    let head = length.and_then(|length| parse_head(&self.head[..length], at, &mut self.stamps));
                    self.head.clear();
                    return Some(self.begin(head, input));
                }
            }
        }
        None
    }

    /// The head of nearly every record, with its length. It is parsed in place.
    #[inline(always)]
    fn usual_head(&mut self, input: &[u8]) -> Option<(Head, usize)> {
        let (length, output) =
            USUAL_STAMP_BYTES.into_iter().find_map(|length| match input.get(length..)?.first_chunk()? {
                b" stdout F " => Some((length, Output::Stdout)),
                b" stderr F " => Some((length, Output::Stderr)),
                _ => None,
            })?;
        let time = self.stamps.parse(&input[..length])?;
        Some((Head { at: self.position, time, output, ends_line: true }, length + " stdout F ".len()))
    }

    #[inline(always)]
    fn begin<'a>(&mut self, head: Option<Head>, input: &mut &'a [u8]) -> Piece<'a> {
        self.state = head.map_or(State::Damage, State::Text);
        head.map_or(Piece::Damage, |head| self.text(head, true, input))
    }

    #[inline(always)]
    fn text<'a>(&mut self, head: Head, begins: bool, input: &mut &'a [u8]) -> Piece<'a> {
        let (text, ends) = self.rest_of_record(input);
        Piece::Text { head, begins, text, ends }
    }

    #[inline(always)]
    fn rest_of_record<'a>(&mut self, input: &mut &'a [u8]) -> (&'a [u8], bool) {
        let end = memchr::memchr(b'\n', input);
        let text = &input[..end.unwrap_or(input.len())];
        self.advance(input, text.len() + usize::from(end.is_some()));
        if end.is_some() {
            self.state = State::Head;
        }
        (text, end.is_some())
    }

    fn advance(&mut self, input: &mut &[u8], length: usize) {
        *input = &input[length..];
        self.position.byte = self.position.byte.saturating_add(length as u64);
    }
}

/// Up to and with the third space. CRI-O ends a line with a record that has neither that space nor any text.
fn head_length(bytes: &[u8]) -> Option<usize> {
    let (_, end) =
        memchr::memchr2_iter(b' ', b'\n', bytes).enumerate().find(|(count, at)| *count == 2 || bytes[*at] == b'\n')?;
    Some(end + usize::from(bytes[end] == b' '))
}

fn parse_head(bytes: &[u8], at: FilePosition, stamps: &mut StampParser) -> Option<Head> {
    let (stamp, rest) = bytes.split_at(memchr::memchr(b' ', bytes)?);
    let (output, tags) = match rest.split_first_chunk()? {
        (b" stdout ", tags) => (Output::Stdout, tags),
        (b" stderr ", tags) => (Output::Stderr, tags),
        _ => return None,
    };
    let (time, ends_line) = (stamps.parse(stamp)?, !matches!(tags, [b'P'] | [b'P', b' ' | b':', ..]));
    Some(Head { at, time, output, ends_line })
}

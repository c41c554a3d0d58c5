//! One record: `<timestamp> <stdout|stderr|-> <F|P> <bytes>` and a newline.

use bytes::Bytes;
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;

use crate::log::Extent;

/// `2026-01-02T03:04:05.123456789Z`
const STAMP_LENGTH: usize = 30;
/// `2026-01-02T03:04:05.`
const SECOND_LENGTH: usize = 20;
/// Enough for the few lines that most batches have.
const FIRST_CAPACITY: usize = 1000;
static THREE_DIGITS: [[u8; 3]; 1000] = {
    let (mut all, mut n) = ([[0; 3]; 1000], 0);
    while n < 1000 {
        all[n] = [b'0' + (n / 100) as u8, b'0' + (n / 10 % 10) as u8, b'0' + (n % 10) as u8];
        n += 1;
    }
    all
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Stdout,
    Stderr,
    /// The source did not say.
    Unknown,
}

impl Output {
    #[inline]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
            Self::Unknown => "-",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub time: Timestamp,
    pub output: Output,
    /// A newline followed `bytes`.
    pub ends_line: bool,
    pub bytes: Bytes,
}

/// Parses RFC 3339 times. Neighbouring lines mostly share their second, so that part is remembered.
#[derive(Debug, Default)]
pub struct StampParser {
    second: Option<([u8; SECOND_LENGTH], i64)>,
}

impl StampParser {
    #[inline(always)]
    pub fn parse(&mut self, text: &[u8]) -> Option<Timestamp> {
        let usual = match text.split_first_chunk::<SECOND_LENGTH>() {
            // A runtime's files leave trailing zeros out.
            Some((prefix @ [.., b'.'], [digits @ .., b'Z'])) if (1..=9).contains(&digits.len()) => {
                Some((prefix, digits))
            }
            _ => None,
        };
        if let (Some((prefix, digits)), Some((known, second))) = (usual, &self.second)
            && prefix == known
        {
            let fraction = digits.iter().try_fold(0, |sum, digit| Some(sum * 10 + char::from(*digit).to_digit(10)?))?;
            return Timestamp::new(*second, (fraction * 10_u32.pow(9 - digits.len() as u32)) as i32).ok();
        }
        self.parse_whole(text, usual.map(|(prefix, _)| prefix))
    }

    fn parse_whole(&mut self, text: &[u8], prefix: Option<&[u8; SECOND_LENGTH]>) -> Option<Timestamp> {
        // Earlier times would not print in the fixed width that records have.
        let time = DateTimeParser::new().parse_timestamp(text).ok()?.max(Timestamp::UNIX_EPOCH);
        self.second = prefix.map(|prefix| (*prefix, time.as_second()));
        Some(time)
    }
}

/// Takes the first record off `encoded`. `None` if it does not start with a whole one.
pub(crate) fn take_record(encoded: &mut Bytes, stamps: &mut StampParser) -> Option<Record> {
    let end = memchr::memchr(b'\n', encoded)?;
    let (stamp, rest) = encoded[..end].split_at_checked(STAMP_LENGTH)?;
    let (output, rest) = [Output::Unknown, Output::Stdout, Output::Stderr]
        .into_iter()
        .find_map(|output| Some((output, rest.strip_prefix(b" ")?.strip_prefix(output.as_str().as_bytes())?)))?;
    let (ends_line, text) = match rest {
        [b' ', b'F', b' ', text @ ..] => (true, text),
        [b' ', b'P', b' ', text @ ..] => (false, text),
        _ => return None,
    };
    let record = Record { time: stamps.parse(stamp)?, output, ends_line, bytes: encoded.slice(end - text.len()..end) };
    bytes::Buf::advance(encoded, end + 1);
    Some(record)
}

/// Encoded records, with their measure.
#[derive(Clone, Debug, Default)]
pub struct Records {
    pub(crate) encoded: Vec<u8>,
    pub(crate) extent: Extent,
    pub(crate) ends_open: bool,
    second: Option<(i64, String)>,
}

impl Records {
    /// `text` holds no newline.
    #[inline(always)]
    pub fn push(&mut self, time: Timestamp, output: Output, ends_line: bool, text: &[u8]) {
        if self.encoded.is_empty() {
            self.encoded.reserve(FIRST_CAPACITY);
        }
        let time = time.max(Timestamp::UNIX_EPOCH);
        self.second.take_if(|(second, _)| *second != time.as_second());
        let (_, second) = self.second.get_or_insert_with(|| (time.as_second(), format!("{time:.9}")));
        self.encoded.extend_from_slice(&second.as_bytes()[..SECOND_LENGTH]);
        let nanos = time.subsec_nanosecond().unsigned_abs() as usize;
        for digits in [nanos / 1_000_000, nanos / 1000, nanos] {
            self.encoded.extend_from_slice(&THREE_DIGITS[digits % 1000]);
        }
        // Each copy has a constant length, which spares it a call.
        match output {
            Output::Stdout => self.encoded.extend_from_slice(b"Z stdout"),
            Output::Stderr => self.encoded.extend_from_slice(b"Z stderr"),
            Output::Unknown => self.encoded.extend_from_slice(b"Z -"),
        }
        self.encoded.extend_from_slice(if ends_line { b" F " } else { b" P " });
        self.encoded.extend_from_slice(text);
        self.encoded.push(b'\n');
        self.extent.add(&Extent::of(time, ends_line, text.len()));
        self.ends_open = !ends_line;
    }

    /// Makes room for so many more bytes of records.
    pub fn reserve(&mut self, bytes: usize) {
        self.encoded.reserve(bytes);
    }

    pub fn count(&self) -> u64 {
        self.extent.records
    }

    pub fn lines(&self) -> u64 {
        self.extent.lines
    }

    /// What the container printed, newlines included.
    pub fn bytes(&self) -> u64 {
        self.extent.bytes
    }

    pub fn decode(&self) -> impl Iterator<Item = Record> + use<> {
        let (mut encoded, mut stamps) = (Bytes::from(self.encoded.clone()), StampParser::default());
        std::iter::from_fn(move || take_record(&mut encoded, &mut stamps))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_in_the_runtimes_format() {
        let mut records = Records::default();
        records.push("2026-01-02T11:04:05.5+08:00".parse().unwrap(), Output::Unknown, true, b"a\xff\0\r");
        records.push("2026-01-02T03:04:05.000000007Z".parse().unwrap(), Output::Stderr, false, b"");
        let expected = b"2026-01-02T03:04:05.500000000Z - F a\xff\0\r\n2026-01-02T03:04:05.000000007Z stderr P \n";
        assert_eq!(records.encoded, expected);
        let read: Vec<_> = records.decode().map(|r| (r.time.subsec_nanosecond(), r.ends_line, r.bytes)).collect();
        assert_eq!(read, [(500_000_000, true, Bytes::from_static(b"a\xff\0\r")), (7, false, Bytes::new())]);
    }

    #[test]
    fn a_remembered_second_does_not_excuse_a_bad_fraction() {
        let mut stamps = StampParser::default();
        assert!(stamps.parse(b"2026-01-02T03:04:05.000000001Z").is_some());
        assert_eq!(stamps.parse(b"2026-01-02T03:04:05.00000000xZ"), None);
    }

    #[test]
    fn a_short_fraction_reads_the_same_with_a_remembered_second() {
        let mut stamps = StampParser::default();
        for digits in (1..=9).rev() {
            let text = format!("2026-01-02T03:04:05.{}Z", &"987654321"[..digits]);
            assert_eq!(stamps.parse(text.as_bytes()), text.parse().ok());
        }
    }
}

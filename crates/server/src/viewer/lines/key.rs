//! A place in the merged log.

use std::fmt;

use jiff::Timestamp;
use logcollection_archive::StreamKey;
use logcollection_query::short_id;
use serde::{Deserialize, Serialize, Serializer};

/// Orders all records of a run, and stays true as more arrive. Its text sorts as it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Key {
    /// The time that the stream has reached, in nanoseconds.
    pub time: i128,
    pub stream: u64,
    pub record: u64,
}

impl Key {
    pub const FIRST: Self = Self { time: 0, stream: 0, record: 0 };

    /// Before every record of this time.
    pub fn at(time: i128) -> Self {
        Self { time: time.clamp(0, Timestamp::MAX.as_nanosecond() + 1), ..Self::FIRST }
    }

    pub fn next(self) -> Self {
        Self { record: self.record.saturating_add(1), ..self }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:021}-{:012x}-{:020}", self.time, self.stream, self.record)
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl TryFrom<String> for Key {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = || {
            let (time, line) = text.split_once('-')?;
            let Line { stream, record } = line.to_owned().try_into().ok()?;
            Some(Self { stream, record, ..Self::at(time.parse().ok()?) })
        };
        parse().ok_or("it is not a place in a log")
    }
}

/// A stream's [`short_id`], as a number.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct StreamId(pub u64);

pub fn stream_id(key: &StreamKey) -> u64 {
    u64::from_str_radix(&short_id(key), 16).unwrap_or_default()
}

impl TryFrom<String> for StreamId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self).map_err(|_| "it does not name a stream")
    }
}

/// What a link names: `STREAM-RECORD`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Line {
    pub stream: u64,
    pub record: u64,
}

impl TryFrom<String> for Line {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = || {
            let (stream, record) = text.split_once('-')?;
            Some(Self { stream: u64::from_str_radix(stream, 16).ok()?, record: record.parse().ok()? })
        };
        parse().ok_or("it does not name a line")
    }
}

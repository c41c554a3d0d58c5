//! An export's index: the times of its lines, and what was known of its pods. `--store` reads the export with it.
//!
//! It is compressed JSON, a value on each line: the header, and then an entry for each record, gap and stream's end.

use anyhow::Result;
use jiff::Timestamp;
use logcollection_archive::Facts;
use logcollection_query::{GapRow, LogRecord, Output};
use serde::{Deserialize, Serialize};

use super::destination::OpenFile;

/// Hidden, so that a pattern for the logs does not take it in.
pub const INDEX: &str = ".index.jsonl.zst";
pub const VERSION: u32 = 1;
const FRAME_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub facts: Option<Box<Facts>>,
    /// The ID of each of the manifest's streams, as in a bookmark.
    pub streams: Vec<String>,
}

/// The names are short, because there is one for each line.
#[derive(Serialize, Deserialize)]
pub enum Entry {
    /// Up to the file's next newline. The time is in nanoseconds after that of the record before.
    #[serde(rename = "l")]
    Line(i64, Option<Output>),
    /// So many bytes, with no newline after them.
    #[serde(rename = "p")]
    Part(i64, Option<Output>, u64),
    #[serde(rename = "gap")]
    Gap(GapRow),
    /// The entries that follow are of the next stream.
    #[serde(rename = "end")]
    End,
}

/// The time of the last record.
#[derive(Default)]
pub struct Clock(i64);

impl Clock {
    pub fn entry(&mut self, record: &LogRecord) -> Entry {
        let time = i64::try_from(record.time.as_nanosecond()).unwrap_or(i64::MAX);
        let step = time.saturating_sub(std::mem::replace(&mut self.0, time));
        match record.partial {
            true => Entry::Part(step, record.output, record.text.0.len() as u64),
            false => Entry::Line(step, record.output),
        }
    }

    pub fn advance(&mut self, step: i64) -> Timestamp {
        self.0 = self.0.saturating_add(step);
        Timestamp::from_nanosecond(self.0.into()).unwrap_or_default()
    }
}

pub struct IndexWriter {
    file: OpenFile,
    text: Vec<u8>,
}

impl IndexWriter {
    pub fn new(file: OpenFile) -> Self {
        Self { file, text: Vec::new() }
    }

    pub fn push(&mut self, value: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.text, value)?;
        self.text.push(b'\n');
        if self.text.len() >= FRAME_BYTES { self.end_frame() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<OpenFile> {
        self.end_frame().map(|()| self.file)
    }

    fn end_frame(&mut self) -> Result<()> {
        self.file.write(&zstd::bulk::compress(&std::mem::take(&mut self.text), 1)?)
    }
}

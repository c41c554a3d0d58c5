//! One stream's bytes as they were printed, a few megabytes at a time.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use logcollection_archive::{Archive, Entry, Run};
use logcollection_query::{Problem, Reason};
use serde::{Deserialize, Serialize};

use super::lines::{StreamId, stream_id};

const PART_BYTES: usize = if cfg!(test) { 100 } else { 4 << 20 };

#[derive(Deserialize)]
pub struct Place {
    stream: StreamId,
    #[serde(default)]
    record: u64,
}

#[derive(Serialize)]
pub struct Part {
    pub base64: String,
    /// The record to ask for next, unless this is the end.
    pub next: Option<u64>,
}

/// The file may be read far from this page, so a line in it says where output is missing.
pub async fn part(archive: &Archive, run: &Run, Place { stream, record }: Place) -> Result<Part, Problem> {
    let stream = run.streams().into_iter().find(|it| stream_id(&it.key) == stream.0);
    let key = stream.ok_or_else(|| Reason::BadRequest.because("the run has no such stream"))?.key;
    let (mut reader, mut text) = (archive.read(run, &key).within(record..u64::MAX), Vec::new());
    while let Some(entry) = reader.next().await {
        // Reading from memory never waits, and other readers share this thread.
        tokio::task::coop::consume_budget().await;
        let missing = match entry {
            Ok(Entry::Record(record)) => {
                text.extend_from_slice(&record.bytes);
                text.extend(record.ends_line.then_some(b'\n'));
                if text.len() >= PART_BYTES {
                    return Ok(Part { base64: BASE64_STANDARD.encode(text), next: Some(reader.next_record()) });
                }
                continue;
            }
            Ok(Entry::Gap(gap)) => format!("gap {}", gap.reason),
            Err(error) if error.is_unavailable() => return Err(error.into()),
            Err(error) => error.to_string(),
        };
        text.extend(text.last().filter(|last| **last != b'\n').map(|_| b'\n'));
        text.extend(format!("[logcollection: output may be missing here: {missing}]\n").bytes());
    }
    Ok(Part { base64: BASE64_STANDARD.encode(text), next: None })
}

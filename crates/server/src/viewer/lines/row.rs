//! A line as the page gets it.

use jiff::Timestamp;
use logcollection_query::{GapRow, Matcher};
use serde::Serialize;

use super::key::Key;
use super::outline::StreamOutline;
use super::reader::StoredLine;
use super::text::{self, Span};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub key: Key,
    /// `STREAM-RECORD`, of its first record.
    pub id: String,
    /// How many lines lie before it; an estimate if there is a filter.
    pub position: u64,
    /// Its number in its stream, from 1.
    pub line: u64,
    /// How many pieces it is stored in. They grow for as long as it has no newline.
    records: u64,
    time: Timestamp,
    spans: Vec<Span>,
    /// How many bytes at its end are not shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    omitted: Option<u64>,
    /// The stream has no later line.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub last: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps_before: Vec<GapRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps_after: Vec<GapRow>,
}

impl Row {
    pub fn new(line: &StoredLine, stream: &StreamOutline, position: u64, matcher: Option<&Matcher>) -> Self {
        let StoredLine { key, time, number, records, omitted, .. } = *line;
        let end = key.record + records;
        let last = stream.stretches.last().is_some_and(|part| part.records.end == end);
        let gaps = |wanted: &dyn Fn(u64) -> bool| {
            stream.gaps.iter().filter(|gap| wanted(gap.record)).map(GapRow::new).collect()
        };
        Self {
            key,
            id: format!("{:012x}-{}", key.stream, key.record),
            position,
            line: number.saturating_add(1),
            records,
            time,
            spans: text::spans(&line.text, matcher),
            omitted: (omitted > 0).then_some(omitted),
            last,
            gaps_before: gaps(&|next| next == key.record),
            gaps_after: gaps(&|next| next > key.record && (last || next < end)),
        }
    }
}

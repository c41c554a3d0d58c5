//! A page of the merged log around any place, and a count of matches, at a cost that does not grow with the log.

mod density;
mod key;
mod log;
mod outline;
mod pieces;
mod reader;
mod row;
mod scan;
mod search;
#[cfg(test)]
mod tests;
mod text;

use jiff::Timestamp;
use logcollection_query::{Problem, Reason};
use serde::{Deserialize, Serialize};

use self::key::{Key, Line};
pub use self::key::{StreamId, stream_id};
pub use self::log::MergedLog;
use self::log::PARALLEL_STREAMS;
use self::pieces::MAX_LINE_BYTES;
use self::row::Row;
use self::scan::{Direction, PAGE_BYTES, Scan};

const MAX_ROWS: usize = 1000;
/// The most that answering holds: for each open stream some of a chunk, a frame and a page, and then the page itself.
pub const MEMORY: u64 =
    (PARALLEL_STREAMS * (512 << 10) + (PARALLEL_STREAMS + 2) * (PAGE_BYTES + MAX_LINE_BYTES)) as u64;
/// In nanoseconds: how much later than another's a stream's line may be stored, and a live search still find it.
const LATENESS: i128 = 10_000_000_000;
/// So many of the matches that are counted are sent too.
const SAMPLE_ROWS: usize = 3;

/// The place is the first of `key`, `line`, `time` and `position` that is given, or else the end.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Paging {
    key: Option<Key>,
    line: Option<Line>,
    time: Option<Timestamp>,
    /// About so many lines from the start.
    position: Option<u64>,
    /// How many rows before the place, and how many from it on.
    before: usize,
    after: usize,
    /// The browser has the rows before this key, so only late lines need be looked for there.
    known: Option<Key>,
    /// Where a count stops.
    until: Option<Key>,
    pub search: Option<String>,
    regex: bool,
    /// Leave out the rows that do not match, where otherwise matches are only marked.
    filter: bool,
    /// Only this stream. Nothing else tells apart those of pods that were never seen.
    stream: Option<StreamId>,
    /// Show the lines of Argo's executor too.
    executor: bool,
    /// The line that the page was opened at. Its stream is shown even if it is the executor's.
    linked: Option<Line>,
}

/// Every wanted row from `from` up to `to`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    rows: Vec<Row>,
    place: Key,
    from: Key,
    to: Key,
    at_start: bool,
    at_end: bool,
    /// How many lines the chosen streams have, and about how many of them lie before `from` and before `to`.
    total: u64,
    covered: [u64; 2],
    /// How many lines of Argo's executor are left out.
    folded: u64,
    errors: Vec<String>,
}

/// How many rows are wanted from the place up to `to`, which is one step of a search further.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Count {
    count: u64,
    first: Vec<Row>,
    to: Key,
    at_end: bool,
    /// About which share of the log lies before `to`.
    share: f64,
    errors: Vec<String>,
}

pub async fn page(log: &MergedLog, paging: &Paging) -> Result<Page, Problem> {
    if paging.before.max(paging.after) > MAX_ROWS {
        return Err(Reason::BadRequest.because(format!("a page is limited to {MAX_ROWS} rows on each side")));
    }
    let (density, whole) = (log.density(), log.keys());
    let place = locate(log, paging).await?.unwrap_or(whole.end);
    let mut reach = if log.is_filtered { density.search_reach(place) } else { Key::FIRST..whole.end };
    if let Some(known) = paging.known.filter(|_| log.is_filtered) {
        reach.start = reach.start.max(Key::at(known.time - LATENESS));
    }
    let scan = |direction, keys, limit| Scan { direction, keys, limit, counts_all: false };
    let (from, before) = log.nearest(scan(Direction::Backward, reach.start.min(place)..place, paging.before)).await?;
    let end = reach.end.min(whole.end).max(place);
    let (to, after) = log.nearest(scan(Direction::Forward, place..end, paging.after)).await?;

    let first = before.position.max(after.position).saturating_sub(before.found.len() as u64);
    let rows = (first..).zip(before.found.iter().rev().chain(&after.found)).filter_map(|(position, line)| {
        log.row(line, if log.is_filtered { density.lines_before(line.key) } else { position })
    });
    let rows = rows.collect();
    let mut errors = [before.errors, after.errors].concat();
    errors.dedup();
    Ok(Page {
        rows,
        place,
        from,
        to,
        at_start: from <= whole.start,
        at_end: to >= whole.end,
        total: log.lines(),
        covered: [from, to].map(|key| density.lines_before(key)),
        folded: log.folded,
        errors,
    })
}

/// Without `until`, the log's last seconds are a step of their own, which a page of a live run can ask for again.
pub async fn count(log: &MergedLog, paging: &Paging) -> Result<Count, Problem> {
    let (density, from) = (log.density(), paging.key.unwrap_or(Key::FIRST));
    let end = paging.until.unwrap_or(log.keys().end).max(from);
    let settled = Some(Key::at(end.time - LATENESS)).filter(|key| paging.until.is_none() && *key > from);
    let keys = from..density.search_reach(from).end.min(settled.unwrap_or(end));
    let scan = Scan { direction: Direction::Forward, keys, limit: SAMPLE_ROWS, counts_all: true };
    let (to, result) = log.nearest(scan).await?;
    Ok(Count {
        count: result.count,
        first: result.found.iter().filter_map(|line| log.row(line, 0)).collect(),
        to,
        at_end: to >= end,
        share: density.lines_before(to) as f64 / log.lines().max(1) as f64,
        errors: result.errors,
    })
}

async fn locate(log: &MergedLog, paging: &Paging) -> Result<Option<Key>, Problem> {
    let line = match *paging {
        Paging { key: Some(key), .. } => return Ok(Some(key)),
        Paging { line: Some(line), .. } => Some(line),
        Paging { time: Some(time), .. } => return Ok(Some(Key::at(time.as_nanosecond()))),
        Paging { position: Some(0), .. } => return Ok(Some(Key::FIRST)),
        Paging { position, .. } => position.and_then(|position| log.density().line_at(position)),
    };
    match line {
        Some(line) => log.key_of(line).await,
        None => Ok(None),
    }
}

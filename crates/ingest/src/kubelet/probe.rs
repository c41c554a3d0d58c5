//! Short side reads that answer one question about a log. They store nothing.

use std::ops::ControlFlow;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use logcollection_archive::Cursor;

use super::notice;
use super::overlap::{Overlap, OverlapSearch};
use super::ownership::PreviousLog;
use super::source::{Query, Source, SourceError};
use super::splitter::{Piece, Splitter, Start};
use crate::assembler::LineSuffix;

const DEADLINE: Duration = Duration::from_secs(20);
/// A tenth of the size at which kubelets rotate by default.
const RATE_SAMPLE_BYTES: u64 = 1 << 20;
/// Output that is both smaller and briefer than this is one burst, such as a dump after a long set-up, and no rate.
const BURST: (u64, SignedDuration) = (4 << 20, SignedDuration::from_secs(1));

const HEAD_BYTES: u64 = 1024;
/// What the runtime's file holds for a line besides its text.
const LINE_OVERHEAD: u64 = 41;

/// `None` if the response ends before `visit` has its answer.
async fn scan<T>(
    source: &impl Source,
    query: Query,
    mut visit: impl FnMut(&Piece) -> ControlFlow<T>,
) -> Result<Option<T>, SourceError> {
    // Opening has its own deadline, which leaves out the wait for its turn.
    let (mut body, mut splitter) = (source.open(Query { is_probe: true, ..query }).await?, Splitter::default());
    let read = async {
        while let Some(mut input) = body.next().await.transpose()? {
            while let Some(piece) = splitter.next(&mut input) {
                if let ControlFlow::Break(answer) = visit(&piece) {
                    return Ok(Some(answer));
                }
            }
        }
        match (splitter.finish(), splitter.notice) {
            (None, None) => Ok(None),
            _ => Err(SourceError::Notice),
        }
    };
    tokio::time::timeout(DEADLINE, read).await.map_err(|error| SourceError::Failed(error.to_string()))?
}

fn time_of(piece: &Piece) -> Option<Timestamp> {
    piece.start.and_then(Start::time)
}

/// The time of the live file's first line.
pub async fn head(source: &impl Source, previous: bool) -> Result<Option<Timestamp>, SourceError> {
    first_time(source, Query { previous, ..Query::default() }).await
}

/// The time of the live file's last line.
pub async fn newest(source: &impl Source, previous: bool) -> Result<Option<Timestamp>, SourceError> {
    first_time(source, Query { previous, tail: Some(1), ..Query::default() }).await
}

async fn first_time(source: &impl Source, query: Query) -> Result<Option<Timestamp>, SourceError> {
    let query = Query { limit_bytes: Some(HEAD_BYTES), ..query };
    scan(source, query, |piece| time_of(piece).map_or(ControlFlow::Continue(()), ControlFlow::Break)).await
}

/// What the kubelet takes for the previous instance's log.
pub async fn previous_log(source: &impl Source) -> Result<PreviousLog, SourceError> {
    let query = Query { previous: true, limit_bytes: Some(HEAD_BYTES), is_probe: true, ..Query::default() };
    let mut body = match source.open(query).await {
        Err(SourceError::Absent(_)) => return Ok(PreviousLog::None),
        body => body?,
    };
    let mut head = Vec::new();
    let read = async {
        while (head.len() as u64) < HEAD_BYTES
            && let Some(input) = body.next().await
        {
            head.extend_from_slice(&input?);
        }
        Ok(())
    };
    tokio::time::timeout(DEADLINE, read).await.map_err(|error| SourceError::Failed(error.to_string()))??;
    let time = Splitter::default().next(&mut Bytes::copy_from_slice(&head)).as_ref().and_then(time_of);
    Ok(match time {
        Some(time) => PreviousLog::Begins(time),
        None if notice::recognise(&head).is_some() => PreviousLog::Removed(String::from_utf8_lossy(&head).into()),
        None => PreviousLog::Empty,
    })
}

/// The live file's line, if it has just one, and whether a newline ends it.
pub async fn only_line(
    source: &impl Source,
    previous: bool,
) -> Result<Option<(Timestamp, LineSuffix, bool)>, SourceError> {
    let (mut time, mut suffix, mut whole) = (None, LineSuffix::default(), false);
    let visit = |piece: &Piece| {
        if whole {
            return ControlFlow::Break(());
        }
        (time, whole) = (time.or(time_of(piece)), piece.ends);
        suffix.extend(&piece.text);
        ControlFlow::Continue(())
    };
    let more = scan(source, Query { previous, ..Query::default() }, visit).await?.is_some();
    Ok(time.filter(|_| !more).map(|time| (time, suffix, whole)))
}

/// Gives the live file's first line to `search`, if it is still the one stamped `time`.
pub async fn overlap(
    source: &impl Source,
    previous: bool,
    time: Timestamp,
    mut search: OverlapSearch,
) -> Result<Overlap, SourceError> {
    let visit = |piece: &Piece| match piece.start {
        Some(start) if start.time() != Some(time) => ControlFlow::Break(Overlap::None),
        _ => search.push(&piece.text, piece.ends).map_or(ControlFlow::Continue(()), ControlFlow::Break),
    };
    let found = scan(source, Query { previous, ..Query::default() }, visit).await?;
    Ok(found.or_else(|| search.push(b"", true)).unwrap_or(Overlap::None))
}

/// Whether the live file ends with the line at `cursor`, whose text was `line`. False also where its last two
/// records cannot tell.
pub async fn ends_with(
    source: &impl Source,
    previous: bool,
    cursor: Cursor,
    line: &LineSuffix,
) -> Result<bool, SourceError> {
    let (mut times, mut last, mut whole) = (Vec::new(), LineSuffix::default(), false);
    let visit = |piece: &Piece| {
        if let Some(start) = piece.start {
            times.push(start.time());
            last.clear();
        }
        last.extend(&piece.text);
        whole = piece.ends;
        // Some virtual kubelets send the whole log, whatever is asked.
        if times.len() > 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    scan(source, Query { previous, tail: Some(2), ..Query::default() }, visit).await?;
    // The line before it shows that the last is a whole one, and the first of its time.
    let is_at_cursor = matches!(times[..], [Some(before), Some(time)] if before < time && time == cursor.time);
    Ok(is_at_cursor && cursor.ordinal == 0 && whole && last == *line)
}

pub async fn has_line_after(source: &impl Source, query: Query, time: Timestamp) -> Result<bool, SourceError> {
    let since = Timestamp::from_second(time.as_second()).ok().filter(|since| *since > Timestamp::UNIX_EPOCH);
    let visit =
        |piece: &Piece| if time_of(piece) > Some(time) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    Ok(scan(source, Query { since, ..query }, visit).await?.is_some())
}

/// Whether the live file begins at a rate that would have filled a file within `time`.
pub async fn would_rotate_within(
    source: &impl Source,
    previous: bool,
    time: SignedDuration,
) -> Result<bool, SourceError> {
    let (mut first, mut bytes) = (None, 0);
    let visit = |piece: &Piece| {
        bytes += piece.text.len() as u64 + piece.start.map_or(0, |_| LINE_OVERHEAD);
        match time_of(piece).map(|now| now.duration_since(*first.get_or_insert(now))) {
            Some(span) if span > time / 10 * (1 + bytes / RATE_SAMPLE_BYTES) as i32 => ControlFlow::Break(false),
            span if bytes >= BURST.0 || (bytes >= RATE_SAMPLE_BYTES && span >= Some(BURST.1)) => {
                ControlFlow::Break(true)
            }
            _ => ControlFlow::Continue(()),
        }
    };
    Ok(scan(source, Query { previous, ..Query::default() }, visit).await?.unwrap_or(false))
}

/// Whether the live file begins with a burst, at whose rate a file would have been full within `time`.
pub async fn begins_with_burst(
    source: &impl Source,
    previous: bool,
    time: SignedDuration,
) -> Result<bool, SourceError> {
    /// The sample is this part of a full file.
    const PARTS: i32 = 40;
    let (sample, mut first, mut bytes) = (10 * RATE_SAMPLE_BYTES / PARTS as u64, None, 0);
    let visit = |piece: &Piece| {
        bytes += piece.text.len() as u64 + piece.start.map_or(0, |_| LINE_OVERHEAD);
        match time_of(piece).map(|now| now.duration_since(*first.get_or_insert(now))) {
            // A short window must not make a busy node's flood look slow.
            Some(span) if span > (time / PARTS).max(BURST.1 / 10) => ControlFlow::Break(false),
            _ if bytes >= sample => ControlFlow::Break(true),
            _ => ControlFlow::Continue(()),
        }
    };
    let query = Query { previous, limit_bytes: Some(2 * sample), ..Query::default() };
    Ok(scan(source, query, visit).await?.unwrap_or(false))
}

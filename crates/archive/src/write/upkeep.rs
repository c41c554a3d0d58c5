//! Decides which chunks to make, merge and trim.

use std::collections::{BinaryHeap, HashMap};

use jiff::Timestamp;
use logcollection_api::GapReason;

use crate::commit::{LogChange, Stored, StoredLog};
use crate::log::Chunk;
use crate::{Gap, StreamKey};

/// A record's timestamp, tags and spaces.
const RECORD_OVERHEAD: u64 = 35;

/// The uncompressed size to aim for. Trimming removes whole chunks, so a small `max_size` needs small ones.
pub(super) fn chunk_bytes(max_size: u64) -> u64 {
    (max_size / 8).clamp(64 << 10, 8 << 20)
}

/// Splits `items` into the longest neighbourhoods that weigh at most `limit`; a heavier item stands alone.
pub(super) fn pack<T>(items: &[T], limit: u64, weight: impl Fn(&T) -> u64) -> Vec<&[T]> {
    let (mut groups, mut start, mut total) = (Vec::new(), 0, 0u64);
    for (index, item) in items.iter().enumerate() {
        if index > start && total.saturating_add(weight(item)) > limit {
            groups.push(&items[start..index]);
            (start, total) = (index, 0);
        }
        total = total.saturating_add(weight(item));
    }
    groups.extend(items.get(start..).filter(|rest| !rest.is_empty()));
    groups
}

/// The neighbouring small chunks of a finished stream that should each become one.
pub(super) fn merges(log: &StoredLog, chunk_bytes: u64) -> Vec<&[Chunk]> {
    if log.position.ending.is_none() {
        return Vec::new();
    }
    let weight = |Chunk { span, .. }: &Chunk| {
        span.extent.records.saturating_mul(RECORD_OVERHEAD).saturating_add(span.extent.bytes)
    };
    let small = |chunk: &Chunk| weight(chunk) < chunk_bytes / 2;
    let stretches = log.chunks.chunk_by(|a, b| a.span.end() == b.span.first_record && small(a) && small(b));
    stretches.flat_map(|stretch| pack(stretch, chunk_bytes, weight)).filter(|group| group.len() > 1).collect()
}

/// Until the run fits, the largest stream loses its oldest chunk after its first, and never its last.
pub(super) fn trims(stored: &Stored, max_size: u64, now: Timestamp) -> Vec<LogChange> {
    let mut total = stored.stored_bytes();
    let trimmable = stored.logs.iter().filter(|(_, log)| total > max_size && log.chunks.len() > 2);
    let mut largest: BinaryHeap<(u64, &StreamKey)> = trimmable.map(|(key, log)| (log.stored_bytes(), key)).collect();
    let mut removed: HashMap<&StreamKey, usize> = HashMap::new();
    while let Some((size, key)) = largest.pop().filter(|_| total > max_size) {
        let (chunks, count) = (&stored.logs[key].chunks, removed.entry(key).or_default());
        *count += 1;
        let freed = chunks[*count].stored_bytes;
        total = total.saturating_sub(freed);
        if *count + 2 < chunks.len() {
            largest.push((size.saturating_sub(freed), key));
        }
    }
    let change = |(key, count): (&StreamKey, usize)| {
        let chunks = &stored.logs[key].chunks;
        let (after, next) = (chunks[0].span.extent.latest, &chunks[count + 1].span);
        let gap = Gap {
            reason: GapReason::SizeLimit,
            after,
            before: next.extent.earliest,
            record: next.first_record,
            found: now,
        };
        let removed = chunks[1..=count].iter().map(|chunk| chunk.name.clone()).collect();
        LogChange { removed, gaps: vec![gap], ..LogChange::of(key.clone()) }
    };
    removed.into_iter().map(change).collect()
}

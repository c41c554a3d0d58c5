//! One read of a run's chosen streams.

use std::collections::VecDeque;

use logcollection_archive::{Archive, Entry, Merged, Run, Stream, StreamReader};

use crate::{Choice, Event, GapRow, Order, Piece, Reading, RunRow, Start, StreamRow, Text};

pub struct Log {
    pub start: Start,
    /// The most bytes of logs that it holds at once, by estimate.
    pub(crate) memory: u64,
    entries: Entries,
}

enum Entries {
    Merged(Merged),
    InTurn(VecDeque<(usize, StreamReader)>),
}

impl Log {
    pub(crate) fn open(archive: &Archive, run: &Run, choice: &Choice, reading: &Reading, errors: Vec<String>) -> Self {
        let mut streams = run.streams();
        if reading.files {
            streams.extend(run.files());
        }
        streams.retain(|stream| choice.takes(stream));
        let readers = streams.iter().map(|stream| archive.read(run, &stream.key));
        let entries = match reading.order {
            Order::Time => Entries::Merged(Merged::new(readers.collect())),
            Order::Stream => Entries::InTurn(readers.enumerate().collect()),
        };
        let memory = peak_memory(&streams, reading.order);
        let streams = streams.iter().map(|stream| StreamRow::new(run, stream)).collect();
        Self { start: Start { run: RunRow::new(run), streams, errors }, memory, entries }
    }

    pub async fn next(&mut self) -> Option<Event> {
        // Reading from memory never waits, and other readers share this thread.
        tokio::task::coop::consume_budget().await;
        let (stream, entry) = match &mut self.entries {
            Entries::Merged(merged) => merged.next().await?,
            Entries::InTurn(readers) => loop {
                let (stream, reader) = readers.front_mut()?;
                match reader.next().await {
                    Some(entry) => break (*stream, entry),
                    None => drop(readers.pop_front()),
                }
            },
        };
        Some(match entry {
            Ok(Entry::Record(record)) => {
                Event::Record(Piece { stream, time: record.time, text: Text(record.bytes), partial: !record.ends_line })
            }
            Ok(Entry::Gap(gap)) => Event::Gap { stream, gap: GapRow::new(&gap) },
            Err(error) => Event::Error { stream, message: error.to_string() },
        })
    }
}

/// An open stream holds a small chunk whole, and one frame of it decompressed. A merge opens it only for its own span
/// of time.
fn peak_memory(streams: &[Stream], order: Order) -> u64 {
    const RECORD_OVERHEAD: u64 = 40;
    let held = |stream: &Stream| {
        let records = stream.bytes.saturating_add(stream.lines.saturating_mul(RECORD_OVERHEAD));
        stream.stored_bytes.min(1 << 20) + records.min(256 << 10)
    };
    if order == Order::Stream {
        return streams.iter().map(held).max().unwrap_or(0);
    }
    let opens_and_closes =
        |stream: &Stream| [(stream.earliest, false, held(stream)), (stream.latest, true, held(stream))];
    let mut changes: Vec<_> = streams.iter().flat_map(opens_and_closes).collect();
    changes.sort();
    let levels = changes.into_iter().scan(0_u64, |level, (_, closes, bytes)| {
        *level = if closes { level.saturating_sub(bytes) } else { *level + bytes };
        Some(*level)
    });
    levels.max().unwrap_or(0)
}

//! One read of a run's chosen streams.

use std::collections::VecDeque;

use logcollection_archive::{Archive, Entry, Merged, Run, StreamReader};

use crate::{Choice, Event, GapRow, Order, Piece, Reading, RunRow, Start, StreamRow, Text};

pub struct Log {
    pub start: Start,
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
        let streams = streams.iter().map(|stream| StreamRow::new(run, stream)).collect();
        Self { start: Start { run: RunRow::new(run), streams, errors }, entries }
    }

    pub async fn next(&mut self) -> Option<Event> {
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

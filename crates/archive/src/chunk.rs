//! A chunk's bytes: independent zstd frames of whole records, then a skippable frame with their index as JSON.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::compression::{compressor, decompress};
use crate::log::{Chunk, Extent, Span};
use crate::record::{StampParser, take_record};
use crate::{Error, RunId, Store};

/// Large enough to compress well, small enough that a reader can hold one for every stream.
const FRAME_BYTES: usize = 224 << 10;
/// No frame that we write comes near this.
const MAX_FRAME_BYTES: usize = 16 << 20;
/// How much of a chunk a reader fetches at a time.
pub(crate) const READ_AHEAD: u64 = 256 << 10;
const SKIPPABLE_MAGIC: u32 = 0x184D_2A50;
const SKIPPABLE_HEADER: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Frame {
    offset: u64,
    length: u64,
    #[serde(flatten)]
    pub span: Span,
}

pub(crate) struct ChunkEncoder {
    compressor: zstd::bulk::Compressor<'static>,
    stamps: StampParser,
    output: Vec<u8>,
    frames: Vec<Frame>,
    whole: Span,
    unframed: Vec<u8>,
    unframed_span: Span,
}

impl ChunkEncoder {
    pub fn new(start: &Span) -> io::Result<Self> {
        let compressor = compressor()?;
        let whole = Span { extent: Default::default(), ..*start };
        let (output, frames, unframed) = Default::default();
        Ok(Self { compressor, stamps: StampParser::default(), output, frames, whole, unframed, unframed_span: whole })
    }

    /// As `write`, but parses nothing if all of it fits in the present frame.
    pub fn write_measured(&mut self, encoded: Bytes, extent: &Extent) -> io::Result<()> {
        match self.unframed.len() + encoded.len() <= FRAME_BYTES + FRAME_BYTES / 4 {
            true => self.add(&encoded, extent),
            false => self.write(encoded),
        }
    }

    pub fn write(&mut self, encoded: Bytes) -> io::Result<()> {
        let mut rest = encoded.clone();
        while !rest.is_empty() {
            let start = encoded.len() - rest.len();
            let record = take_record(&mut rest, &mut self.stamps).ok_or(io::ErrorKind::InvalidData)?;
            let extent = Extent::of(record.time, record.ends_line, record.bytes.len());
            self.add(&encoded[start..encoded.len() - rest.len()], &extent)?;
        }
        Ok(())
    }

    fn add(&mut self, encoded: &[u8], extent: &Extent) -> io::Result<()> {
        self.unframed_span.extent.add(extent);
        self.unframed.extend_from_slice(encoded);
        if self.unframed.len() >= FRAME_BYTES { self.end_frame() } else { Ok(()) }
    }

    fn end_frame(&mut self) -> io::Result<()> {
        let compressed = self.compressor.compress(&self.unframed)?;
        let span = self.unframed_span;
        self.frames.push(Frame { offset: self.output.len() as u64, length: compressed.len() as u64, span });
        self.output.extend_from_slice(&compressed);
        self.whole.extent.add(&span.extent);
        self.unframed_span = span.next();
        self.unframed.clear();
        Ok(())
    }

    pub fn finish(mut self, name: String) -> io::Result<(Chunk, Vec<u8>)> {
        if !self.unframed.is_empty() {
            self.end_frame()?;
        }
        let index_offset = self.output.len() as u64;
        let index = serde_json::to_vec(&self.frames)?;
        self.output.extend_from_slice(&SKIPPABLE_MAGIC.to_le_bytes());
        self.output.extend_from_slice(&(index.len() as u32).to_le_bytes());
        self.output.extend_from_slice(&index);
        Ok((Chunk { name, span: self.whole, stored_bytes: self.output.len() as u64, index_offset }, self.output))
    }
}

pub(crate) struct ChunkReader {
    store: Store,
    path: object_store::path::Path,
    read_ahead: u64,
    stored_bytes: u64,
    /// What was last fetched, and its offset.
    fetched: (u64, Bytes),
}

impl ChunkReader {
    /// A chunk of at most `read_ahead` bytes takes one request.
    pub async fn open(store: &Store, run: &RunId, chunk: &Chunk, read_ahead: u64) -> Result<(Self, Vec<Frame>), Error> {
        let (path, stored_bytes) = (run.object(&chunk.name), chunk.stored_bytes);
        let start = chunk.index_offset.saturating_add(SKIPPABLE_HEADER as u64);
        let fetched = match stored_bytes <= read_ahead {
            true => (0, store.get(&path).await?),
            false => (start, store.get_range(&path, start..stored_bytes).await?),
        };
        let reader = Self { store: store.clone(), path, read_ahead, stored_bytes, fetched };
        let index = reader.held(start..stored_bytes).ok_or_else(|| reader.damaged("it is cut short"))?;
        let frames: Vec<Frame> = serde_json::from_slice(index).map_err(|error| reader.damaged(error))?;
        let follow = |next: u64, frame: &Frame| (frame.span.first_record == next).then(|| frame.span.end());
        if frames.iter().try_fold(chunk.span.first_record, follow) != Some(chunk.span.end()) {
            return Err(reader.damaged("its index does not match the commit that lists it"));
        }
        Ok((reader, frames))
    }

    /// The frame's encoded records.
    pub async fn read(&mut self, frame: &Frame) -> Result<Bytes, Error> {
        let range = frame.offset..frame.offset.saturating_add(frame.length);
        if self.held(range.clone()).is_none() && range.end <= self.stored_bytes {
            let end = range.start.saturating_add(self.read_ahead).clamp(range.end, self.stored_bytes);
            self.fetched = Default::default();
            self.fetched = (range.start, self.store.get_range(&self.path, range.start..end).await?);
        }
        let compressed = self.held(range).ok_or_else(|| self.damaged("it is cut short"))?;
        let records = decompress(compressed, MAX_FRAME_BYTES).map_err(|error| self.damaged(error))?;
        if memchr::memchr_iter(b'\n', &records).count() as u64 != frame.span.extent.records {
            return Err(self.damaged("a frame does not hold the records that its index lists"));
        }
        Ok(records.into())
    }

    fn held(&self, range: Range<u64>) -> Option<&[u8]> {
        let (offset, bytes) = &self.fetched;
        let place = |byte: u64| usize::try_from(byte.checked_sub(*offset)?).ok();
        bytes.get(place(range.start)?..place(range.end)?)
    }

    fn damaged(&self, problem: impl ToString) -> Error {
        Error::damaged(&self.path, problem)
    }
}

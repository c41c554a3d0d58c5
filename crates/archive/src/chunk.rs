//! A chunk's bytes: independent zstd frames of whole records, then a skippable frame with their index as JSON.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::log::{Chunk, Span};
use crate::record::{StampParser, take_record};
use crate::{Error, RunId, Store};

/// Large enough to compress well, small enough that a reader can hold one for every stream.
const FRAME_BYTES: usize = 256 << 10;
/// No frame that we write comes near this; it keeps a damaged one from exhausting memory.
const MAX_FRAME_BYTES: usize = 16 << 20;
/// A chunk up to this size is fetched with one request.
const WHOLE_FETCH_BYTES: u64 = 1 << 20;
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
        let mut compressor = zstd::bulk::Compressor::new(3)?;
        compressor.include_checksum(true)?;
        let whole = Span { extent: Default::default(), ..*start };
        let (output, frames, unframed) = Default::default();
        Ok(Self { compressor, stamps: StampParser::default(), output, frames, whole, unframed, unframed_span: whole })
    }

    pub fn write(&mut self, encoded: Bytes) -> io::Result<()> {
        let mut rest = encoded.clone();
        while !rest.is_empty() {
            let start = encoded.len() - rest.len();
            let record = take_record(&mut rest, &mut self.stamps).ok_or(io::ErrorKind::InvalidData)?;
            self.unframed_span.extent.count(record.time, record.ends_line, record.bytes.len());
            self.unframed.extend_from_slice(&encoded[start..encoded.len() - rest.len()]);
            if self.unframed.len() >= FRAME_BYTES {
                self.end_frame()?;
            }
        }
        Ok(())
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
    whole: Option<Bytes>,
}

impl ChunkReader {
    pub async fn open(store: &Store, run: &RunId, chunk: &Chunk) -> Result<(Self, Vec<Frame>), Error> {
        let path = run.object(&chunk.name);
        let whole = if chunk.stored_bytes <= WHOLE_FETCH_BYTES { Some(store.get(&path).await?) } else { None };
        let reader = Self { store: store.clone(), path, whole };
        let start = chunk.index_offset.saturating_add(SKIPPABLE_HEADER as u64);
        let index = reader.fetch(start..chunk.stored_bytes).await?;
        let frames: Vec<Frame> = serde_json::from_slice(&index).map_err(|error| reader.damaged(error))?;
        let follow = |next: u64, frame: &Frame| (frame.span.first_record == next).then(|| frame.span.end());
        if frames.iter().try_fold(chunk.span.first_record, follow) != Some(chunk.span.end()) {
            return Err(reader.damaged("its index does not match the commit that lists it"));
        }
        Ok((reader, frames))
    }

    /// The frame's encoded records.
    pub async fn read(&self, frame: &Frame) -> Result<Bytes, Error> {
        let compressed = self.fetch(frame.offset..frame.offset.saturating_add(frame.length)).await?;
        let size = zstd::zstd_safe::get_frame_content_size(&compressed).ok().flatten().unwrap_or_default();
        let size = usize::try_from(size).unwrap_or(usize::MAX).min(MAX_FRAME_BYTES);
        let records = zstd::bulk::decompress(&compressed, size).map_err(|error| self.damaged(error))?;
        if memchr::memchr_iter(b'\n', &records).count() as u64 != frame.span.extent.records {
            return Err(self.damaged("a frame does not hold the records that its index lists"));
        }
        Ok(records.into())
    }

    async fn fetch(&self, range: Range<u64>) -> Result<Bytes, Error> {
        match &self.whole {
            Some(whole) if range.start <= range.end && range.end <= whole.len() as u64 => {
                Ok(whole.slice(range.start as usize..range.end as usize))
            }
            Some(_) => Err(self.damaged("it is cut short")),
            None => self.store.get_range(&self.path, range).await,
        }
    }

    fn damaged(&self, problem: impl ToString) -> Error {
        Error::damaged(&self.path, problem)
    }
}

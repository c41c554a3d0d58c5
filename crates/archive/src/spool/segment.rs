//! A segment: an append-only file of one stream's batches. Each names the segment before it, and a commit names the
//! last that it covers, so after any crash it is plain which ones continue the stored lines.

use std::fs::{self, File};
use std::io::{self, IoSlice, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::frame::{self, Frames};
use crate::log::{Extent, Span};
use crate::{Batch, Gap, Position, StreamKey};

pub(super) const EXTENSION: &str = "segment";

/// Random, and small enough for any JSON reader to keep exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SegmentId(u64);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opening {
    stream: StreamKey,
    id: SegmentId,
    parent: Option<SegmentId>,
    first_record: u64,
    first_line: u64,
}

#[derive(Serialize, Deserialize)]
struct BatchHeader {
    extent: Extent,
    position: Position,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<Gap>,
}

#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub stream: StreamKey,
    pub id: SegmentId,
    pub parent: Option<SegmentId>,
    pub path: PathBuf,
    pub size: u64,
    pub span: Span,
    pub gaps: Vec<Gap>,
    /// After its last batch.
    pub position: Position,
}

/// The file of a segment that still grows.
pub(crate) struct OpenSegment {
    file: File,
    pub since: Instant,
}

impl Segment {
    /// Starts a segment with its first batch.
    pub fn create(
        folder: &Path,
        stream: StreamKey,
        parent: Option<SegmentId>,
        position: Position,
        batch: &Batch,
    ) -> io::Result<(Self, OpenSegment)> {
        let id = SegmentId(fastrand::u64(..1 << 53));
        let opening = Opening { stream, id, parent, first_record: position.records, first_line: position.lines };
        let mut bytes = Vec::new();
        frame::begin(&opening, &[], &mut bytes)?;
        let path = folder.join(format!("{}.{EXTENSION}", id.0));
        fs::create_dir_all(folder)?;
        let mut open = OpenSegment { file: File::create_new(&path)?, since: Instant::now() };
        let mut segment = Self { position, ..Self::opened(opening, path) };
        segment.write(&mut open, bytes, batch).inspect_err(|_| segment.delete())?;
        Ok((segment, open))
    }

    fn opened(opening: Opening, path: PathBuf) -> Self {
        let Opening { stream, id, parent, first_record, first_line } = opening;
        let span = Span { first_record, first_line, extent: Extent::default() };
        Self { stream, id, parent, path, size: 0, span, gaps: Vec::new(), position: Position::default() }
    }

    /// After an error the file may end in half a frame, and must not be appended to again.
    pub fn append(&mut self, open: &mut OpenSegment, batch: &Batch) -> io::Result<()> {
        self.write(open, Vec::new(), batch)
    }

    fn write(&mut self, open: &mut OpenSegment, mut bytes: Vec<u8>, batch: &Batch) -> io::Result<()> {
        let place = |gap: &Gap| Gap { record: self.position.records + gap.record, ..gap.clone() };
        let gaps = batch.gaps.iter().map(place).collect();
        let header = BatchHeader { extent: batch.records.extent, position: self.position.after(batch), gaps };
        let body = &batch.records.encoded;
        frame::begin(&header, body, &mut bytes)?;
        // One write, so that the body is not copied first. What a full disk leaves over gets the error.
        let written = open.file.write_vectored(&[IoSlice::new(&bytes), IoSlice::new(body)])?;
        open.file.write_all(bytes.get(written..).unwrap_or_default())?;
        open.file.write_all(&body[written.saturating_sub(bytes.len())..])?;
        self.size += (bytes.len() + body.len()) as u64;
        self.take_in(header);
        Ok(())
    }

    fn take_in(&mut self, header: BatchHeader) {
        self.span.extent.add(&header.extent);
        self.gaps.extend(header.gaps);
        self.position = header.position;
    }

    /// `None` if not even one batch is whole.
    pub(super) fn scan(path: &Path) -> io::Result<Option<Self>> {
        let mut frames = Frames::open(path)?;
        let Some((opening, _)) = frames.next()? else { return Ok(None) };
        let mut segment = Self::opened(opening, path.into());
        while let Some((header, _)) = frames.next()? {
            segment.take_in(header);
            segment.size = frames.length;
        }
        Ok((segment.size > 0).then_some(segment))
    }

    /// The encoded records of each batch that this value knows of, though the file may have grown since.
    pub fn batches(&self) -> io::Result<SegmentBatches> {
        let mut frames = Frames::open(&self.path)?;
        frames.next::<Opening>()?;
        Ok(SegmentBatches { frames, size: self.size })
    }

    pub fn delete(&self) {
        // A file that stays is found again at the next start, and dropped then.
        fs::remove_file(&self.path).ok();
    }
}

pub(crate) struct SegmentBatches {
    frames: Frames,
    size: u64,
}

impl SegmentBatches {
    pub fn next(&mut self) -> io::Result<Option<(Bytes, Extent)>> {
        #[derive(Deserialize)]
        struct Measured {
            extent: Extent,
        }
        if self.frames.length >= self.size {
            return Ok(None);
        }
        let (Measured { extent }, body) = self.frames.next()?.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(Some((body.into(), extent)))
    }
}

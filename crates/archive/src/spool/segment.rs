//! A segment: an append-only file of one stream's batches. Each names the segment before it, and a commit names the
//! last that it covers, so after any crash it is plain which ones continue the stored lines.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Body;
use super::file::{Mark, SegmentFile};
use super::frame::{self, Frame};
use crate::cursor::is_default;
use crate::format::chunk::decode_frame;
use crate::format::commit::SegmentId;
use crate::log::{Extent, Span};
use crate::{Batch, Gap, Position, StreamKey, off_thread};

pub(super) const EXTENSION: &str = "segment";

/// The header of a segment's first frame.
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
    #[serde(default, skip_serializing_if = "is_default")]
    compressed: bool,
}

/// A copy of it knows the batches so far, however the file grows.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub stream: StreamKey,
    pub id: SegmentId,
    pub parent: Option<SegmentId>,
    pub file: Arc<SegmentFile>,
    pub size: u64,
    pub span: Span,
    pub gaps: Vec<Gap>,
    /// After its last batch.
    pub position: Position,
}

impl Segment {
    /// An empty one that follows `position`.
    pub fn new(
        folder: &Path,
        stream: StreamKey,
        parent: Option<SegmentId>,
        position: Position,
        unwritten: Arc<AtomicU64>,
    ) -> Self {
        let id = SegmentId(fastrand::u64(..1 << 53));
        let opening = Opening { stream, id, parent, first_record: position.records, first_line: position.lines };
        let file = SegmentFile::new(folder.join(format!("{}.{EXTENSION}", id.0)), unwritten);
        Self { position, ..Self::opened(opening, file) }
    }

    fn opened(opening: Opening, file: SegmentFile) -> Self {
        let Opening { stream, id, parent, first_record, first_line } = opening;
        let span = Span { first_record, first_line, extent: Extent::default() };
        Self {
            stream,
            id,
            parent,
            file: Arc::new(file),
            size: 0,
            span,
            gaps: Vec::new(),
            position: Position::default(),
        }
    }

    /// About how large it would be if none of it were compressed, which is what the spool's limit and a chunk's count.
    pub fn plain_size(&self) -> u64 {
        self.size.max(self.span.extent.encoded_bytes())
    }

    /// Returns whether the caller has to see to the file's being written.
    pub fn append(&mut self, batch: &Batch, body: &Body) -> io::Result<bool> {
        let (mut bytes, Span { first_record, first_line, .. }) = (Vec::new(), self.span);
        if self.size == 0 {
            let opening =
                Opening { stream: self.stream.clone(), id: self.id, parent: self.parent, first_record, first_line };
            frame::encode(&opening, &[], &mut bytes)?;
        }
        let place = |gap: &Gap| Gap { record: self.position.records + gap.record, ..gap.clone() };
        let gaps = batch.gaps.iter().map(place).collect();
        let (extent, position) = (batch.records.extent, self.position.after(batch));
        let header = BatchHeader { extent, position, gaps, compressed: body.is_compressed };
        frame::encode(&header, &body.bytes, &mut bytes)?;
        self.size += bytes.len() as u64;
        let needs_write = self.file.append(self.span.end(), bytes.into());
        self.take_in(header);
        Ok(needs_write)
    }

    fn take_in(&mut self, header: BatchHeader) {
        self.span.extent.add(&header.extent);
        self.gaps.extend(header.gaps);
        self.position = header.position;
    }

    /// Reads the file from where `known` ends. `None` if not even one batch is whole.
    pub(super) fn scan(path: &Path, known: Option<Self>) -> io::Result<Option<Self>> {
        let mut file = BufReader::new(File::open(path)?);
        let (mut segment, mut uncounted) = match known {
            Some(known) => (file.seek(SeekFrom::Start(known.size)).map(|_| known)?, 0),
            None => {
                let first = Frame::read(&mut file)?;
                let Some((opening, size)) = first.and_then(|frame| Some((frame.header()?, frame.size()))) else {
                    return Ok(None);
                };
                (Self::opened(opening, SegmentFile::new(path.into(), Arc::default())), size)
            }
        };
        while let Some(frame) = Frame::read(&mut file)?
            && let Some(header) = frame.header()
        {
            let size = std::mem::take(&mut uncounted) + frame.size();
            segment.file.found(segment.span.end(), size);
            segment.size += size;
            segment.take_in(header);
        }
        Ok((segment.size > 0).then_some(segment))
    }

    /// It starts at a batch that is not past `record`.
    pub fn reader(&self, record: u64) -> SegmentReader {
        SegmentReader {
            file: self.file.clone(),
            next: self.file.mark_before(record),
            end: self.size,
            frames: Bytes::new(),
        }
    }
}

/// A batch's encoded records, and where in the stream they lie.
pub(crate) struct SpooledBatch {
    pub first_record: u64,
    pub extent: Extent,
    pub body: Bytes,
    /// The body is a zstd frame.
    pub is_compressed: bool,
}

impl SpooledBatch {
    pub fn span(&self) -> Span {
        Span { first_record: self.first_record, extent: self.extent, ..Span::default() }
    }

    pub fn records(self) -> io::Result<Bytes> {
        if self.is_compressed { decode_frame(&self.body, &self.span()) } else { Ok(self.body) }
    }
}

pub(crate) struct SegmentReader {
    file: Arc<SegmentFile>,
    /// The place of the first of `frames`.
    next: Mark,
    end: u64,
    frames: Bytes,
}

impl SegmentReader {
    /// It is cancel-safe, and may be called again after an error.
    pub async fn next(&mut self) -> io::Result<Option<SpooledBatch>> {
        if self.needs_frames() {
            let (file, offset, end) = (self.file.clone(), self.next.offset, self.end);
            self.frames = match file.recent(offset) {
                Some(frames) => frames,
                None => off_thread(move || file.read(offset, end)).await?,
            };
        }
        self.take()
    }

    /// As `next`, for a thread that may wait for the disk.
    pub fn next_blocking(&mut self) -> io::Result<Option<SpooledBatch>> {
        if self.needs_frames() {
            self.frames = self.file.read(self.next.offset, self.end)?;
        }
        self.take()
    }

    fn needs_frames(&self) -> bool {
        self.frames.is_empty() && self.next.offset < self.end
    }

    fn take(&mut self) -> io::Result<Option<SpooledBatch>> {
        #[derive(Deserialize)]
        struct Measured {
            extent: Extent,
            #[serde(default)]
            compressed: bool,
        }
        while self.next.offset < self.end {
            let frame = Frame::take(&mut self.frames).ok_or(io::ErrorKind::InvalidData)?;
            let is_opening = self.next.offset == 0;
            self.next.offset += frame.size();
            if !is_opening {
                let Measured { extent, compressed } = frame.header().ok_or(io::ErrorKind::InvalidData)?;
                let first_record = self.next.record;
                self.next.record = first_record.saturating_add(extent.records);
                return Ok(Some(SpooledBatch { first_record, extent, body: frame.body, is_compressed: compressed }));
            }
        }
        Ok(None)
    }
}

//! One log file, held open.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Arc, Weak};
use std::time::{Instant, SystemTime};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;

/// More than any runtime's timestamp.
const HEAD_BYTES: usize = 64;
pub const BLOCK_BYTES: usize = 128 << 10;

pub struct LogFile {
    file: Arc<File>,
    pub inode: u64,
    compressed: bool,
    /// The time of its first record, which names it through renaming and compression. `None` while it has none.
    pub first: Option<Timestamp>,
    pub size: u64,
    pub modified: SystemTime,
    /// When the kubelet removed the file. From then on, only we keep its blocks in use.
    pub removed: Option<Instant>,
    /// A file just before it was let go, or was never seen.
    pub after_hole: bool,
}

impl LogFile {
    pub fn new(file: File, compressed: bool) -> io::Result<Self> {
        let (inode, file, modified) = (file.metadata()?.ino(), Arc::new(file), SystemTime::UNIX_EPOCH);
        let mut log_file =
            Self { file, inode, compressed, first: None, size: 0, modified, removed: None, after_hole: false };
        log_file.refresh().map(|_| log_file)
    }

    /// Returns whether anything changed.
    pub fn refresh(&mut self) -> io::Result<bool> {
        let (metadata, before) = (self.file.metadata()?, (self.size, self.removed));
        (self.size, self.modified) = (metadata.len(), metadata.modified()?);
        if self.size < before.0 {
            return Err(io::Error::other("it was truncated"));
        }
        if metadata.nlink() == 0 {
            self.removed.get_or_insert_with(Instant::now);
        }
        if self.first.is_none() && self.size > 0 {
            let head = self.open_at(0)?.read(HEAD_BYTES)?;
            let stamp = memchr::memchr(b' ', &head).map(|end| &head[..end]);
            self.first = stamp.and_then(parse_time);
            if self.first.is_none() && (stamp.is_some() || head.len() == HEAD_BYTES) {
                return Err(io::Error::other("it is not in the format of containerd or CRI-O"));
            }
        }
        Ok(before != (self.size, self.removed))
    }

    /// The content from `byte` on. Reading fails once this file is dropped, so no reader keeps a disk full.
    pub fn open_at(&self, byte: u64) -> io::Result<Content> {
        let file = Arc::downgrade(&self.file);
        if self.compressed {
            let input = MultiGzDecoder::new(WeakFileReader { file, byte: 0 });
            return Ok(Content::Compressed(Box::new(SkippingReader { input, to_skip: byte })));
        }
        (byte <= self.size)
            .then_some(Content::Plain(WeakFileReader { file, byte }))
            .ok_or_else(|| io::Error::other("it has shrunk"))
    }

    /// Whether a reader that has reached its end at `byte` would find more.
    pub fn has_grown_past(&self, byte: u64) -> bool {
        !self.compressed && self.size > byte
    }
}

/// Times before 1970 become 1970, as they do in the archive, so that both sides name a file alike.
fn parse_time(text: &[u8]) -> Option<Timestamp> {
    Some(DateTimeParser::new().parse_timestamp(text).ok()?.max(Timestamp::UNIX_EPOCH))
}

pub enum Content {
    Plain(WeakFileReader),
    Compressed(Box<dyn Read + Send>),
}

impl Content {
    /// Up to `most` bytes, and none at the end.
    pub fn read(&mut self, most: usize) -> io::Result<Bytes> {
        let input: &mut dyn Read = match self {
            Self::Plain(input) => input,
            Self::Compressed(input) => input,
        };
        let mut block = Vec::with_capacity(most);
        input.take(most as u64).read_to_end(&mut block).map(|_| block.into())
    }

    /// The next block, if the kernel has it in memory.
    #[cfg(target_os = "linux")]
    pub fn read_cached(&mut self) -> Option<Bytes> {
        thread_local!(static BLOCK: std::cell::RefCell<Vec<u8>> = vec![0; BLOCK_BYTES].into());
        let Self::Plain(WeakFileReader { file, byte }) = self else { return None };
        BLOCK.with_borrow_mut(|block| {
            let (buffers, flags) = (&mut [io::IoSliceMut::new(block)], rustix::io::ReadWriteFlags::NOWAIT);
            let length = rustix::io::preadv2(file.upgrade()?, buffers, *byte, flags).ok()?;
            *byte += length as u64;
            Some(Bytes::copy_from_slice(&block[..length]))
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn read_cached(&mut self) -> Option<Bytes> {
        None
    }
}

pub struct WeakFileReader {
    file: Weak<File>,
    byte: u64,
}

impl Read for WeakFileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.upgrade().ok_or(io::ErrorKind::NotFound)?.read_at(buffer, self.byte)?;
        self.byte += length as u64;
        Ok(length)
    }
}

/// Skips when it is first read, so that the one who opens it does not wait.
struct SkippingReader<R> {
    input: R,
    to_skip: u64,
}

impl<R: Read> Read for SkippingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let to_skip = std::mem::take(&mut self.to_skip);
        if io::copy(&mut self.input.by_ref().take(to_skip), &mut io::sink())? < to_skip {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.input.read(buffer)
    }
}

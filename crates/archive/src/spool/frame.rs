//! Spool files are sequences of frames: two lengths, a checksum, a JSON header and a body. A crash can cut a file
//! anywhere, so reading stops at the first frame that is not whole.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use bytes::{Buf, Bytes};
use serde::Serialize;
use serde::de::DeserializeOwned;

const PREFIX: usize = 12;
const USUAL_HEADER_BYTES: usize = 512;

pub(super) struct Frame {
    header: Bytes,
    pub body: Bytes,
}

impl Frame {
    pub fn header<H: DeserializeOwned>(&self) -> Option<H> {
        serde_json::from_slice(&self.header).ok()
    }

    pub fn size(&self) -> u64 {
        (PREFIX + self.header.len() + self.body.len()) as u64
    }

    /// Takes the first frame off `bytes`.
    pub fn take(bytes: &mut Bytes) -> Option<Self> {
        let [header_length, body_length, sum] = fields(bytes.first_chunk()?);
        let (header_length, body_length) = (header_length as usize, body_length as usize);
        if (bytes.len() - PREFIX) < header_length.checked_add(body_length)? {
            return None;
        }
        bytes.advance(PREFIX);
        Self { header: bytes.split_to(header_length), body: bytes.split_to(body_length) }.checked(sum)
    }

    pub fn read(file: &mut impl Read) -> io::Result<Option<Self>> {
        // It grows as it reads, since a damaged length may be huge.
        let mut take = |length: u32| {
            let mut bytes = Vec::with_capacity(length.min(1 << 20) as usize);
            file.by_ref().take(length.into()).read_to_end(&mut bytes).map(|_| Bytes::from(bytes))
        };
        let Some([header_length, body_length, sum]) = take(PREFIX as u32)?.first_chunk().map(fields) else {
            return Ok(None);
        };
        Ok(Self { header: take(header_length)?, body: take(body_length)? }.checked(sum))
    }

    fn checked(self, sum: u32) -> Option<Self> {
        (checksum(&self.header, &self.body) == sum).then_some(self)
    }
}

fn fields(prefix: &[u8; PREFIX]) -> [u32; 3] {
    std::array::from_fn(|index| u32::from_le_bytes(prefix.as_chunks().0[index]))
}

pub(super) fn encode(header: &impl Serialize, body: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    let mut json = Vec::with_capacity(USUAL_HEADER_BYTES);
    serde_json::to_writer(&mut json, header)?;
    output.reserve(PREFIX + json.len() + body.len());
    output.extend_from_slice(prefix(json.len(), body.len(), checksum(&json, body))?.as_flattened());
    output.extend_from_slice(&json);
    output.extend_from_slice(body);
    Ok(())
}

/// Begins an empty file with a frame that has no body, and whose header is too large to hold in memory.
pub(super) fn write_first(header: &impl Serialize, file: &mut File) -> io::Result<()> {
    file.write_all(&[0; PREFIX])?;
    let mut output = BufWriter::with_capacity(64 << 10, Summed { file, length: 0, sum: crc32fast::Hasher::new() });
    serde_json::to_writer(&mut output, header)?;
    let Summed { file, length, sum } = output.into_inner().map_err(io::IntoInnerError::into_error)?;
    file.rewind()?;
    file.write_all(prefix(length, 0, sum.finalize())?.as_flattened())?;
    file.seek(SeekFrom::End(0)).map(drop)
}

struct Summed<'a> {
    file: &'a mut File,
    length: usize,
    sum: crc32fast::Hasher,
}

impl Write for Summed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.file.write(bytes)?;
        self.sum.update(&bytes[..length]);
        self.length += length;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn prefix(header_length: usize, body_length: usize, sum: u32) -> io::Result<[[u8; 4]; 3]> {
    let field = |length| u32::try_from(length).map_err(io::Error::other);
    Ok([field(header_length)?, field(body_length)?, sum].map(u32::to_le_bytes))
}

fn checksum(header: &[u8], body: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(header);
    hasher.update(body);
    hasher.finalize()
}

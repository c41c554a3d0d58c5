//! Spool files are sequences of frames: two lengths, a checksum, a JSON header and a body. A crash can cut a file
//! anywhere, so reading stops at the first frame that is not whole.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

const PREFIX: usize = 12;

/// Adds all of a frame but its body.
pub(super) fn begin(header: &impl Serialize, body: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    let header = serde_json::to_vec(header)?;
    output.reserve(PREFIX + header.len());
    for length in [header.len(), body.len()] {
        output.extend_from_slice(&u32::try_from(length).map_err(io::Error::other)?.to_le_bytes());
    }
    output.extend_from_slice(&checksum(&header, body).to_le_bytes());
    output.extend_from_slice(&header);

    Ok(())
}

fn checksum(header: &[u8], body: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(header);
    hasher.update(body);
    hasher.finalize()
}

pub(super) struct Frames {
    file: BufReader<File>,
    /// Of the whole frames read so far.
    pub length: u64,
}

impl Frames {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { file: BufReader::new(File::open(path)?), length: 0 })
    }

    pub fn next<H: DeserializeOwned>(&mut self) -> io::Result<Option<(H, Vec<u8>)>> {
        let prefix = self.take(PREFIX as u32)?;
        let ([header_length, body_length, sum], []) = prefix.as_chunks::<4>() else { return Ok(None) };
        let header = self.take(u32::from_le_bytes(*header_length))?;
        let body = self.take(u32::from_le_bytes(*body_length))?;
        if checksum(&header, &body) != u32::from_le_bytes(*sum) {
            return Ok(None);
        }
        let Ok(parsed) = serde_json::from_slice(&header) else { return Ok(None) };
        self.length += (PREFIX + header.len() + body.len()) as u64;
        Ok(Some((parsed, body)))
    }

    /// Grows as it reads, since a damaged length may be huge.
    fn take(&mut self, length: u32) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(1 << 20) as usize);
        self.file.by_ref().take(length.into()).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

//! zstd, as chunks and commits use it.

use std::io::{self, BufWriter, Write};

use zstd::bulk::Compressor;
use zstd::zstd_safe::{CParameter, ParamSwitch};

/// On timestamped lines in frames of our size, level 1 is both faster and smaller than level 3.
const LEVEL: i32 = 1;

pub(crate) fn compressor() -> io::Result<Compressor<'static>> {
    let mut compressor = Compressor::new(LEVEL)?;
    compressor.include_checksum(true)?;
    // Matches in logs are long, so a coarser search is a quarter faster, and its frames are no larger.
    compressor.set_parameter(CParameter::MinMatch(7))?;
    compressor.set_parameter(CParameter::TargetLength(3))?;
    compressor.set_parameter(CParameter::HashLog(12))?;
    // A target length would otherwise turn this off.
    compressor.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Enable))?;
    Ok(compressor)
}

pub(crate) fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    compressor()?.compress(bytes)
}

/// Compresses what `write` writes, and never holds that. It is called twice, because a frame has to state its size.
pub(crate) fn compress_from(write: impl Fn(&mut dyn Write) -> io::Result<()>) -> io::Result<Vec<u8>> {
    let mut size = ByteCount(0);
    write(&mut size)?;
    let mut encoder = zstd::Encoder::new(Vec::new(), LEVEL)?;
    encoder.include_checksum(true)?;
    encoder.set_pledged_src_size(Some(size.0))?;
    let mut output = BufWriter::new(encoder);
    write(&mut output)?;
    output.into_inner().map_err(io::IntoInnerError::into_error)?.finish()
}

struct ByteCount(u64);

impl Write for ByteCount {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `limit` keeps a damaged frame from exhausting memory.
pub(crate) fn decompress(frame: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().unwrap_or_default();
    zstd::bulk::decompress(frame, usize::try_from(size).unwrap_or(usize::MAX).min(limit))
}

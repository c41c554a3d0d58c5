//! A batch's records as a segment holds them. A flood's batches are compressed first, and later become a chunk's frames
//! as they are, so most of a flood's bytes never reach the disk.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::Mutex;

use zstd::bulk::Compressor;

use crate::format::chunk::FRAME_BYTES;
use crate::format::compression::compressor;
use crate::{Records, lock};

/// The sizes of records that make a good frame.
const COMPRESSED: RangeInclusive<usize> = 96 << 10..=FRAME_BYTES;

pub(crate) struct Body<'a> {
    pub(super) bytes: Cow<'a, [u8]>,
    pub(super) is_compressed: bool,
}

impl<'a> Body<'a> {
    /// It takes too long to be called under a run's lock.
    pub fn of(Records { encoded, .. }: &'a Records) -> Self {
        let compressed = COMPRESSED.contains(&encoded.len()).then(|| compress(encoded)).flatten();
        Self { is_compressed: compressed.is_some(), bytes: compressed.map_or(encoded.into(), Cow::Owned) }
    }
}

fn compress(bytes: &[u8]) -> Option<Vec<u8>> {
    // A flood comes here for every batch, and a new compressor has half a megabyte to clear.
    static SPARE: Mutex<Option<Compressor<'static>>> = Mutex::new(None);
    let spare = lock(&SPARE).take();
    let mut compressor = spare.or_else(|| compressor().ok())?;
    let compressed = compressor.compress(bytes).ok()?;
    *lock(&SPARE) = Some(compressor);
    Some(compressed)
}

//! A batch's records as a segment holds them. A flood's batches are compressed first, and later become a chunk's frames
//! as they are, so most of a flood's bytes never reach the disk.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use crate::Records;
use crate::format::chunk::FRAME_BYTES;
use crate::format::compression::compress;

/// The sizes of records that make a good frame.
const COMPRESSED: RangeInclusive<usize> = 96 << 10..=FRAME_BYTES;

pub(crate) struct Body<'a> {
    pub(super) bytes: Cow<'a, [u8]>,
    pub(super) is_compressed: bool,
}

impl<'a> Body<'a> {
    /// It takes too long to be called under a run's lock.
    pub fn of(Records { encoded, .. }: &'a Records) -> Self {
        let compressed = COMPRESSED.contains(&encoded.len()).then(|| compress(encoded).ok()).flatten();
        Self { is_compressed: compressed.is_some(), bytes: compressed.map_or(encoded.into(), Cow::Owned) }
    }
}

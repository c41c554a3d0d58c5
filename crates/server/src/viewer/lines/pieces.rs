//! Joins the pieces of a line, within a bound on memory.

use bytes::Bytes;

/// Of a longer line only the start is kept.
pub const MAX_LINE_BYTES: usize = 2 << 20;
/// Enough of a progress bar to hold its last drawing.
const BAR_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Pieces {
    text: Vec<u8>,
    omitted: u64,
}

impl Pieces {
    pub fn push(&mut self, piece: &[u8]) {
        let is_redrawn = |text: &[u8]| memchr::memchr(b'\r', text).is_some_and(|at| at + 1 < text.len());
        if self.omitted > 0 && is_redrawn(piece) {
            *self = Self::default();
        }
        let (kept, omitted) = piece.split_at(piece.len().min(MAX_LINE_BYTES - self.text.len()));
        self.text.extend_from_slice(kept);
        self.omitted += omitted.len() as u64;
        // What a carriage return has overwritten is never shown.
        if is_redrawn(kept)
            && let Some(start) = memchr::memrchr(b'\r', &self.text[..self.text.len().saturating_sub(BAR_BYTES)])
        {
            self.text.drain(..start);
        }
    }

    /// The text, and how many bytes after it were left out.
    pub fn finish(self) -> (Bytes, u64) {
        (self.text.into(), self.omitted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_bar_takes_little_memory_and_keeps_its_last_drawing() {
        let (mut pieces, bar) = (Pieces::default(), String::from_iter((0..500_000).map(|step| format!("\r{step}"))));
        bar.as_bytes().chunks(16 << 10).for_each(|piece| pieces.push(piece));
        let (text, omitted) = pieces.finish();
        assert!(text.ends_with(b"\r499998\r499999") && text.len() < 2 * BAR_BYTES && omitted == 0);
    }

    #[test]
    fn what_does_not_fit_is_counted_until_it_is_overwritten() {
        let long = || {
            let mut pieces = Pieces::default();
            (0..40).for_each(|_| pieces.push(&[b'x'; 64 << 10]));
            pieces
        };
        assert_eq!(long().finish(), (vec![b'x'; MAX_LINE_BYTES].into(), 8 << 16));
        let mut overwritten = long();
        overwritten.push(b"x\rdone");
        assert_eq!(overwritten.finish(), ("x\rdone".into(), 0));
    }
}

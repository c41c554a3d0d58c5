//! Numbers the lines that carry the same time.

use std::collections::VecDeque;

use jiff::Timestamp;
use logcollection_archive::Cursor;

/// How many lines back another line of the same time is looked for.
const WINDOW: usize = 512;

/// A time in half the room, since every stream keeps a window of them. Times are alike only if centuries apart.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ShortTime(i64);

impl From<Timestamp> for ShortTime {
    fn from(time: Timestamp) -> Self {
        Self(time.as_second().wrapping_mul(1_000_000_000).wrapping_add(time.subsec_nanosecond().into()))
    }
}

#[derive(Default)]
pub struct TimestampOrdinals {
    recent: VecDeque<ShortTime>,
    /// Those of `recent` whose ordinal is not 0, each with its number among all lines that were counted.
    repeats: VecDeque<(usize, u64)>,
    /// How many lines have left `recent`.
    forgotten: usize,
    highest: Option<Timestamp>,
}

impl TimestampOrdinals {
    pub fn after(cursor: Cursor) -> Self {
        let mut ordinals = Self { highest: Some(cursor.time), ..Self::default() };
        ordinals.remember(cursor.time, cursor.ordinal);
        ordinals
    }

    pub fn has_seen(&self, time: Timestamp) -> bool {
        self.recent.contains(&time.into())
    }

    /// How many earlier lines carry this time.
    #[inline]
    pub fn count(&mut self, time: Timestamp) -> u64 {
        let ordinal = if self.highest.is_none_or(|highest| time > highest) {
            self.highest = Some(time);
            0
        } else {
            self.last_ordinal(time.into()).map_or(0, |last| last + 1)
        };
        self.remember(time, ordinal);
        ordinal
    }

    fn last_ordinal(&self, time: ShortTime) -> Option<u64> {
        let line = self.forgotten + self.recent.iter().rposition(|seen| *seen == time)?;
        Some(self.repeats.binary_search_by_key(&line, |(line, _)| *line).map_or(0, |index| self.repeats[index].1))
    }

    #[inline]
    fn remember(&mut self, time: Timestamp, ordinal: u64) {
        if self.recent.len() == WINDOW {
            self.recent.pop_front();
            self.repeats.pop_front_if(|(line, _)| *line == self.forgotten);
            self.forgotten += 1;
        }
        if ordinal > 0 {
            self.repeats.push_back((self.forgotten + self.recent.len(), ordinal));
        }
        self.recent.push_back(time.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_follows_the_last_of_its_time_within_the_window() {
        let mut rng = fastrand::Rng::with_seed(1);
        for distinct in [1, 5, 400, 5000] {
            let first = Cursor { ordinal: 7, ..Cursor::at(Timestamp::UNIX_EPOCH) };
            let (mut ordinals, mut all) = (TimestampOrdinals::after(first), vec![(first.time, first.ordinal)]);
            for _ in 0..4 * WINDOW {
                let time = Timestamp::from_millisecond(rng.i64(0..distinct)).unwrap();
                let last = all.iter().rev().take(WINDOW).find(|(seen, _)| *seen == time).copied();
                all.push((time, last.map_or(0, |(_, ordinal)| ordinal + 1)));
                assert_eq!((ordinals.has_seen(time), ordinals.count(time)), (last.is_some(), all[all.len() - 1].1));
            }
        }
    }
}

//! Numbers the lines that carry the same time.

use std::collections::VecDeque;

use jiff::Timestamp;
use logcollection_archive::Cursor;

/// How many lines back another line of the same time is looked for.
const WINDOW: usize = 512;

#[derive(Default)]
pub struct TimestampOrdinals {
    recent: VecDeque<(Timestamp, u64)>,
    highest: Option<Timestamp>,
}

impl TimestampOrdinals {
    pub fn after(cursor: Cursor) -> Self {
        Self { recent: VecDeque::from([(cursor.time, cursor.ordinal)]), highest: Some(cursor.time) }
    }

    pub fn has_seen(&self, time: Timestamp) -> bool {
        self.recent.iter().any(|(seen, _)| *seen == time)
    }

    /// How many earlier lines carry this time.
    #[inline]
    pub fn count(&mut self, time: Timestamp) -> u64 {
        let same_time =
            if Some(time) > self.highest { None } else { self.recent.iter().rfind(|(seen, _)| *seen == time) };
        let ordinal = same_time.map_or(0, |(_, ordinal)| ordinal + 1);
        if self.recent.len() == WINDOW {
            self.recent.pop_front();
        }
        self.recent.push_back((time, ordinal));
        self.highest = self.highest.max(Some(time));
        ordinal
    }
}

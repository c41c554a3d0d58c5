//! Estimates how lines spread over time, as if each stretch's were evenly spaced. It reads nothing.

use std::ops::Range;
use std::sync::Arc;

use logcollection_archive::Stretch;

use super::key::{Key, Line};
use super::outline::StreamOutline;

/// A search answers after about this much output, so that it shows progress and can be abandoned.
const SEARCH_STEP_BYTES: f64 = if cfg!(test) { 8e5 } else { 4e8 };

pub struct Density<'a>(pub &'a [Arc<StreamOutline>]);

impl Density<'_> {
    /// About how many lines lie before the key.
    pub fn lines_before(&self, key: Key) -> u64 {
        self.lines_by(key.time - 1) as u64
    }

    /// One step of a search in each direction. It always gets past the place's own time.
    pub fn search_reach(&self, place: Key) -> Range<Key> {
        let sum = |of: fn(&StreamOutline) -> u64| self.0.iter().map(|stream| of(stream) as f64).sum::<f64>();
        let step = SEARCH_STEP_BYTES * sum(|stream| stream.lines) / sum(|stream| stream.bytes).max(1.0);
        let [back, on] = [self.lines_by(place.time - 1) - step, self.lines_by(place.time) + step];
        Key::at(self.time_of(back).min(place.time - 1))..Key::at(self.time_of(on).max(place.time) + 1)
    }

    /// A line with about so many before it. Unlike a time, it does not mind that output comes in bursts.
    pub fn line_at(&self, position: u64) -> Option<Line> {
        let wanted = position as f64 + 1.0;
        let time = self.time_of(wanted);
        let covers = |stretch: &Stretch| (stretch.from.as_nanosecond()..=stretch.to.as_nanosecond()).contains(&time);
        let all = self.0.iter().flat_map(|stream| stream.stretches.iter().map(move |stretch| (stream, stretch)));
        let (stream, stretch) = all.filter(|(_, stretch)| covers(stretch)).max_by_key(|(_, stretch)| stretch.lines)?;
        let share = (lines_by(stretch, time) - (self.lines_by(time) - wanted)) / stretch.lines.max(1) as f64;
        let records = stretch.records.end - stretch.records.start;
        let within = ((share * records as f64).round() as u64).clamp(1, records);
        Some(Line { stream: stream.id, record: stretch.records.start + within - 1 })
    }

    /// How many lines are no later than `time`.
    fn lines_by(&self, time: i128) -> f64 {
        let of_stream = |stream: &Arc<StreamOutline>| {
            let (count, next) = stream.split_at(|stretch| stretch.to.as_nanosecond() <= time);
            count as f64 + next.map_or(0.0, |stretch| lines_by(stretch, time))
        };
        self.0.iter().map(of_stream).sum()
    }

    /// The earliest time by which there are so many lines, or the latest of all.
    fn time_of(&self, lines: f64) -> i128 {
        let ends = self.0.iter().filter_map(|stream| Some(stream.stretches.last()?.to.as_nanosecond()));
        let (mut low, mut high) = (0, ends.max().unwrap_or(0));
        while low < high {
            let middle = low + (high - low) / 2;
            (low, high) = if self.lines_by(middle) >= lines { (low, middle) } else { (middle + 1, high) };
        }
        low
    }
}

fn lines_by(stretch: &Stretch, time: i128) -> f64 {
    let (from, to) = (stretch.from.as_nanosecond(), stretch.to.as_nanosecond());
    match time {
        _ if time >= to => stretch.lines as f64,
        _ if time < from => 0.0,
        _ => stretch.lines as f64 * (time - from) as f64 / (to - from) as f64,
    }
}

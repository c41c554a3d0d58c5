//! Follows one work's progress through samples of its lines.

use std::collections::{HashSet, VecDeque};

use jiff::{SignedDuration, Timestamp};

const MAX_RECENT: usize = 128;
/// Lines of one kind are a loop if so many count different steps, or else if so many come over so long.
const STEPS_OF_A_LOOP: usize = 3;
const LINES_OF_A_LOOP: usize = 5;
const SPAN_OF_A_LOOP: SignedDuration = SignedDuration::from_secs(20);
/// Ranks report the same step within this time.
const SPAN_OF_A_STEP: SignedDuration = SignedDuration::from_secs(5);

/// A line that shows progress.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    pub time: Timestamp,
    /// The same for lines that differ only in their numbers.
    pub kind: u32,
    /// Differs for each step, epoch or item that it counts.
    pub count: Option<u64>,
    /// Its count is complete, as in `10/10`.
    pub is_last: bool,
    /// It was drawn over itself, so a runtime may have held it back.
    pub is_bar: bool,
}

/// What a work has printed since the last sample.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// Oldest first.
    pub marks: Vec<Mark>,
    /// Lines up to then were passed over or are lost, and may have been progress.
    pub unread_until: Option<Timestamp>,
    pub first_output: Option<Timestamp>,
    /// A line is unfinished. containerd passes such a line on in pieces of 16 KiB.
    pub is_in_line: bool,
    /// An init container that has ended drew a bar.
    pub had_bar: bool,
    pub redraw: Option<Redraw>,
}

/// A line that is in no log yet was seen to go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Redraw {
    /// By our own clock.
    pub time: Timestamp,
    /// For how long it had been looked for. The pause before it was at least as long.
    pub waited: SignedDuration,
}

#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// By the node's clock.
    pub(super) last: Option<Timestamp>,
    /// By our own clock, when that was news. A node's clock may be behind.
    noticed: Option<Timestamp>,
    /// By our own clock, when a line last went on. The kubelet gives all of a line's pieces the time of its first.
    continued: Option<Timestamp>,
    /// How many samples have brought more of the unfinished line.
    pieces: usize,
    /// How long it had been silent at the last sample, or `None` before the first.
    silence: Option<SignedDuration>,
    pub(super) longest_pause: SignedDuration,
    /// The longest pause that a bar or a piece of a line has ended, if there has been one.
    pub(super) longest_hold: Option<SignedDuration>,
    pub(super) has_looped: bool,
    pub(super) first_output: Option<Timestamp>,
    pub(super) is_in_line: bool,
    /// A redraw has been seen, and no whole line has come since.
    pub(super) has_unlogged_bar: bool,
    recent: VecDeque<Mark>,
}

impl Progress {
    /// Carries on from what an earlier process found. `last` is the start of a silence that it reported.
    pub fn resume(has_looped: bool, last: Option<Timestamp>) -> Self {
        Self { has_looped, last, ..Self::default() }
    }

    /// `changed` is when one of the work's containers last started or succeeded.
    pub fn see(&mut self, sample: &Sample, changed: Option<Timestamp>, now: Timestamp) {
        let (before, was_in_line) = (self.last, self.is_in_line);
        (self.first_output, self.is_in_line) = (sample.first_output, sample.is_in_line);
        self.has_unlogged_bar &= sample.is_in_line || sample.marks.is_empty();
        if let Some(Redraw { time, waited }) = sample.redraw {
            (self.continued, self.has_unlogged_bar) = (self.continued.max(Some(time)), true);
            self.learn(Some(waited));
        }
        if sample.had_bar {
            self.learn_hold(None);
        }
        // Time before the last start may have been spent waiting for a node.
        let mut previous = self.last_progress().max(changed).max(sample.unread_until);
        for (mark, number) in sample.marks.iter().zip(1..) {
            let pause = previous.map(|previous| mark.time.duration_since(previous));
            self.learn(pause);
            if mark.is_bar || (sample.is_in_line && number == sample.marks.len()) {
                self.learn_hold(pause);
            }
            previous = previous.max(Some(mark.time));
        }
        let (has_marks, newest) = (!sample.marks.is_empty(), sample.marks.last().map(|mark| mark.time));
        if was_in_line && has_marks && newest <= before {
            self.learn_hold(self.quiet_since(changed).map(|since| now.duration_since(since)));
            self.continued = Some(now);
        } else if sample.is_in_line && self.silence.is_none() && before.is_none() {
            // Nothing says when the last piece came, or how many an earlier process has counted.
            self.continued = Some(now);
            self.pieces = if self.has_looped { STEPS_OF_A_LOOP } else { 0 };
        }
        self.pieces = if sample.is_in_line { self.pieces + usize::from(has_marks) } else { 0 };
        self.last = self.last.max(newest).max(sample.unread_until);
        if self.last > before {
            self.learn(self.silence.filter(|_| changed <= before));
            self.noticed = self.silence.map(|_| now);
        }
        self.recent.extend(&sample.marks[sample.marks.len().saturating_sub(MAX_RECENT / 2)..]);
        self.recent.drain(..self.recent.len().saturating_sub(MAX_RECENT));
        self.has_looped =
            self.has_looped || self.pieces >= STEPS_OF_A_LOOP || self.recent.iter().any(|mark| self.is_loop(mark.kind));
        self.silence = Some(self.quiet_since(changed).map(|since| now.duration_since(since)).unwrap_or_default());
    }

    /// The work has succeeded, so its last silence was normal too.
    pub fn succeed(&mut self) {
        self.learn(self.silence);
    }

    fn learn(&mut self, pause: Option<SignedDuration>) {
        self.longest_pause = self.longest_pause.max(pause.unwrap_or_default());
    }

    fn learn_hold(&mut self, pause: Option<SignedDuration>) {
        self.learn(pause);
        self.longest_hold = self.longest_hold.max(pause).max(Some(SignedDuration::ZERO));
    }

    pub(super) fn last_progress(&self) -> Option<Timestamp> {
        self.last.max(self.continued)
    }

    pub(super) fn quiet_since(&self, changed: Option<Timestamp>) -> Option<Timestamp> {
        self.last_progress().max(self.noticed).max(changed)
    }

    /// Whether its last line promised another like it.
    pub(super) fn is_in_loop(&self) -> bool {
        let goes_on = |last: &Mark| {
            // One rank may announce a checkpoint before another has reported the step.
            let is_earlier = |mark: &&Mark| {
                (mark.kind, mark.count) != (last.kind, last.count)
                    || last.time.duration_since(mark.time) > SPAN_OF_A_STEP
            };
            !last.is_last && self.recent.iter().skip_while(is_earlier).all(|mark| self.is_loop(mark.kind))
        };
        self.pieces >= STEPS_OF_A_LOOP || self.recent.back().is_some_and(goes_on)
    }

    /// Whether what it printed last shows how soon more should come.
    pub(super) fn has_rhythm(&self) -> bool {
        self.is_in_line || self.recent.back().is_some_and(|last| self.is_loop(last.kind))
    }

    fn is_loop(&self, kind: u32) -> bool {
        let alike = Vec::from_iter(self.recent.iter().filter(|mark| mark.kind == kind));
        let span = alike.first().zip(alike.last()).map(|(first, last)| last.time.duration_since(first.time));
        HashSet::<_>::from_iter(alike.iter().filter_map(|mark| mark.count)).len() >= STEPS_OF_A_LOOP
            || (alike.len() >= LINES_OF_A_LOOP && span >= Some(SPAN_OF_A_LOOP))
    }
}

//! Chooses the containers in which to look for a progress bar that the runtime holds back, and sums up what they show.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::Timestamp;
use logcollection_analysis::{BarCheck, Redraw};
use logcollection_archive::{Run, Stream, StreamKey};

use super::sampler::may_only_help;

/// Of one work. A bar is drawn by a rank that prints, or by all.
const MAX_CONTAINERS: usize = 16;

/// What attaching to a container has shown, with times by our own clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attached {
    NothingSince(Timestamp),
    Redrawn(Redraw),
    FailingSince(Timestamp),
}

pub(super) struct Bars<'a> {
    /// The running containers that might draw one, with the likeliest first.
    containers: Vec<(&'a Stream, Option<Attached>)>,
}

impl<'a> Bars<'a> {
    pub fn new(run: &Run, running: &'a [Stream], attached: &HashMap<StreamKey, Attached>) -> Self {
        let working = running.iter().filter(|stream| stream.facts.file.is_none());
        let mut containers = Vec::from_iter(working.map(|stream| (stream, attached.get(&stream.key).copied())));
        containers.sort_by_key(|(stream, state)| {
            (state.is_none(), may_only_help(run, stream), Reverse(stream.lines), stream.placement.index)
        });
        Self { containers }
    }

    pub fn chosen(&self) -> impl Iterator<Item = &'a Stream> {
        self.containers.iter().take(MAX_CONTAINERS).map(|(stream, _)| *stream)
    }

    fn states(&self) -> impl Iterator<Item = Option<Attached>> {
        self.containers.iter().map(|(_, state)| *state)
    }

    pub fn redraw(&self) -> Option<Redraw> {
        self.states().filter_map(|state| if let Some(Attached::Redrawn(it)) = state { Some(it) } else { None }).max()
    }

    /// Failed attempts count only if none has worked, so that a short outage does not cut the look short.
    pub fn check(&self) -> BarCheck {
        let starts = self.states().filter_map(|state| match state? {
            Attached::NothingSince(time) => Some((false, time)),
            Attached::FailingSince(time) => Some((true, time)),
            Attached::Redrawn(_) => None,
        });
        match starts.min() {
            Some((_, start)) => BarCheck::Since(start),
            None if self.containers.is_empty() => BarCheck::NoContainer,
            None => BarCheck::NotStarted,
        }
    }

    pub fn are_ruled_out(&self) -> bool {
        !self.containers.is_empty() && self.states().all(|state| matches!(state, Some(Attached::NothingSince(_))))
    }
}

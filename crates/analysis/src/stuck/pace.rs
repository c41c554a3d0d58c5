//! What a run has shown to be normal for it, which later runs of its series go by. Part of the stored format.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{Progress, Work};
use crate::Container;

const MAX_STEPS: usize = 16;

/// Rounded up, so that it seldom changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Pace {
    /// Empty for a plain job.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub step: String,
    /// The longest time without progress after which it went on.
    pub pause_minutes: u32,
    /// The longest that a pod took to start.
    pub wait_minutes: u32,
    /// It has reported progress in a loop.
    pub has_looped: bool,
    /// The longest that a progress bar took to show, in steps of 10. It is 0 if none was drawn.
    #[serde(skip_serializing_if = "is_zero")]
    pub bar_seconds: u32,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl Pace {
    pub fn of(work: &Work, progress: &Progress) -> Self {
        let minutes = |length: SignedDuration| length.as_secs().max(0).unsigned_abs().div_ceil(60);
        let minutes = |length| minutes(length).try_into().unwrap_or(u32::MAX);
        let waits = work.pods.iter().filter_map(|record| {
            let first_runs = record.pod.containers.iter().filter(|container| container.restart_count == 0);
            Some(first_runs.filter_map(Container::started_at).min()?.duration_since(record.pod.created?))
        });
        Self {
            step: work.step().into(),
            pause_minutes: minutes(progress.longest_pause),
            wait_minutes: waits.max().map_or(0, minutes),
            has_looped: progress.has_looped,
            bar_seconds: progress.longest_hold.map_or(0, |hold| {
                hold.as_secs().max(1).unsigned_abs().next_multiple_of(10).try_into().unwrap_or(u32::MAX)
            }),
        }
    }

    pub fn pause(&self) -> SignedDuration {
        SignedDuration::from_mins(self.pause_minutes.into())
    }

    pub(super) fn bar(&self) -> Option<SignedDuration> {
        (self.bar_seconds > 0).then(|| SignedDuration::from_secs(self.bar_seconds.into()))
    }

    pub(super) fn wait(&self) -> SignedDuration {
        SignedDuration::from_mins(self.wait_minutes.into())
    }
}

/// The slowest of each step. Of too many steps, those with the longest pauses are kept.
pub fn merge_paces(paces: impl IntoIterator<Item = Pace>) -> Box<[Pace]> {
    let mut by_step = BTreeMap::<String, Pace>::new();
    for pace in paces {
        let known = by_step.entry(pace.step.clone()).or_insert_with(|| pace.clone());
        known.pause_minutes = known.pause_minutes.max(pace.pause_minutes);
        known.wait_minutes = known.wait_minutes.max(pace.wait_minutes);
        known.bar_seconds = known.bar_seconds.max(pace.bar_seconds);
        known.has_looped |= pace.has_looped;
    }
    let mut merged = Vec::from_iter(by_step.into_values());
    merged.sort_by_key(|pace| std::cmp::Reverse(pace.pause_minutes));
    merged.into_iter().take(MAX_STEPS).collect()
}

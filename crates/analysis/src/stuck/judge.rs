//! Decides whether a silence or a blockage has lasted too long.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use logcollection_api::{StuckAfter, StuckReason};

use super::{Blockage, Pace, Progress, Stall, Work, name_pods};
use crate::PodRecord;

/// How many times longer than the longest so far a pause or a wait may be.
const MARGIN: i32 = 3;
const LEAST_WAIT: SignedDuration = SignedDuration::from_mins(5);
const LEAST_SILENCE: SignedDuration = SignedDuration::from_mins(10);
/// For a silence that follows a new kind of line, and may be a first checkpoint, evaluation or slow bar.
const LEAST_NEW_SILENCE: SignedDuration = SignedDuration::from_hours(1);
/// Ranks go on for a moment after one of them has died.
const RUNS_ON: SignedDuration = SignedDuration::from_mins(1);

pub struct Watched<'a> {
    pub work: &'a Work<'a>,
    pub progress: &'a Progress,
    /// Each of its running containers is being read.
    pub is_read: bool,
    pub bar_check: BarCheck,
}

/// The look for a progress bar that a runtime holds back, which comes before a silence is reported.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BarCheck {
    NotStarted,
    /// It may also have been failing since then.
    Since(Timestamp),
    NoContainer,
}

/// What a run is stuck on.
pub struct Judgement<'w> {
    pub stall: Stall,
    /// If the stall is about output: its work's key. Its pods are then named where its lines may name ranks.
    pub work: Option<&'w str>,
    /// And then, by each work's key, the start of every silence that has lasted too long.
    pub silences: HashMap<&'w str, Timestamp>,
}

pub struct StallJudge<'a> {
    pub after: StuckAfter,
    pub now: Timestamp,
    /// Of this run so far.
    pub own: &'a [Pace],
    /// Of the good runs of its series.
    pub usual: &'a [Pace],
    /// What has been reported. It stands until its cause is gone.
    pub reported: Option<&'a Stall>,
}

fn pace_of<'a>(paces: &'a [Pace], step: &str) -> Option<&'a Pace> {
    paces.iter().find(|pace| pace.step == step)
}

impl Watched<'_> {
    fn quiet_since(&self) -> Option<Timestamp> {
        self.progress.quiet_since(self.work.last_change())
    }

    fn last_progress(&self) -> Option<Timestamp> {
        self.progress.last_progress().max(self.work.last_change())
    }

    /// A peer's death that the others did not work on after.
    fn death(&self) -> Option<(&PodRecord, Timestamp)> {
        let since = self.last_progress()?;
        self.work.dead_peer().filter(|(_, died)| since.duration_since(*died) <= RUNS_ON)
    }

    /// Ranks that wait for a pod which has yet to start are not the trouble.
    fn is_whole(&self, blockages: &[Blockage]) -> bool {
        let work = self.work;
        !work.is_gang() || (work.unstarted().next().is_none() && !blockages.iter().any(|it| it.job == work.job()))
    }
}

impl StallJudge<'_> {
    pub fn judge<'w>(&self, works: &[Watched<'w>], blockages: &[Blockage]) -> Option<Judgement<'w>> {
        let without_output = |stall| Judgement { stall, work: None, silences: HashMap::new() };
        if self.after == StuckAfter::Never {
            return None;
        }
        if let Some(blockage) = blockages.iter().find(|blockage| self.has_lasted(blockage, works)) {
            let since = self.reported_as(&blockage.stall).unwrap_or(&blockage.stall).since;
            return Some(without_output(Stall { since, ..blockage.stall.clone() }));
        }
        let whole = works.iter().filter(|it| it.is_whole(blockages));
        let stalls = Vec::from_iter(whole.filter_map(|it| Some((self.silence(it)?, it.work.key))));
        let silences = stalls.iter().map(|(stall, key)| (*key, stall.since)).collect();
        match stalls.into_iter().min_by_key(|(stall, _)| (self.reported != Some(stall), stall.since)) {
            Some((stall, key)) => Some(Judgement { stall, work: Some(key), silences }),
            None => works.iter().find_map(|watched| self.lingering(watched)).map(without_output),
        }
    }

    /// Whether the work's silence has outlasted the pauses that it is known to make, and would be reported in the end.
    pub fn needs_bar_check(&self, watched: &Watched, blockages: &[Blockage]) -> bool {
        let is_judged = watched.is_read && watched.work.is_under_way() && watched.is_whole(blockages);
        let limit = self.silence_limit(watched, watched.death().is_some()).filter(|_| is_judged);
        limit.zip(watched.quiet_since()).is_some_and(|(limit, since)| self.now.duration_since(since) >= limit / MARGIN)
    }

    /// The work has ended, and only helpers keep its pods from ending.
    fn lingering(&self, Watched { work, is_read, .. }: &Watched) -> Option<Stall> {
        let helpers = work.lingering_helpers();
        let since = helpers.iter().filter_map(|(record, _)| record.work_ended()).chain(work.last_change()).max()?;
        let is_sure = *is_read || self.reported.is_some_and(|stall| stall.since == since);
        if helpers.is_empty()
            || !is_sure
            || self.now.duration_since(since) < self.given_limit().unwrap_or(LEAST_SILENCE)
        {
            return None;
        }
        let pods = Vec::from_iter(BTreeSet::from_iter(helpers.iter().map(|(record, _)| record.pod.name.clone())));
        let names = Vec::from_iter(BTreeSet::from_iter(helpers.iter().map(|(_, helper)| helper.name.as_str())));
        let noun = if names.len() == 1 { "sidecar" } else { "sidecars" };
        let state = format!("{} kept running by the {noun} {}", name_pods(&pods), names.join(" and "));
        Some(Stall::new(StuckReason::Silent, since, pods, state, "the main container has ended"))
    }

    /// Whether anything has lasted long enough for `usual` to matter.
    pub fn needs_history(&self, works: &[Watched], blockages: &[Blockage]) -> bool {
        let silences = works.iter().filter(|it| it.work.is_under_way()).filter_map(Watched::quiet_since);
        let mut starts = silences.chain(blockages.iter().map(|blockage| blockage.stall.since));
        starts.any(|since| self.now.duration_since(since) >= self.given_limit().unwrap_or(LEAST_WAIT))
    }

    fn given_limit(&self) -> Option<SignedDuration> {
        match self.after {
            StuckAfter::For(limit) => limit.try_into().ok(),
            StuckAfter::Auto | StuckAfter::Never => None,
        }
    }

    fn allowed_pause(&self, Watched { work, progress, .. }: &Watched) -> SignedDuration {
        let paces = [self.own, self.usual].into_iter().filter_map(|paces| pace_of(paces, work.step()));
        paces.map(Pace::pause).fold(progress.longest_pause, Ord::max).saturating_mul(MARGIN)
    }

    fn reported_as(&self, stall: &Stall) -> Option<&Stall> {
        self.reported.filter(|reported| reported.reason == stall.reason)
    }

    fn has_lasted(&self, Blockage { stall, job, step, last }: &Blockage, works: &[Watched]) -> bool {
        if stall.reason == StuckReason::CannotStart {
            let limit = self.given_limit().unwrap_or(LEAST_WAIT);
            // One failure to mount, followed by a long pull, is no blockage.
            let has_persisted = last.is_none_or(|last| last.duration_since(stall.since) >= limit / 2);
            return has_persisted && self.now.duration_since(stall.since) >= limit;
        }
        let under_way = || works.iter().filter(|it| it.work.is_under_way());
        // It may get the room of what runs now.
        if under_way().any(|it| !it.work.is_gang() || it.work.job() != job) {
            return false;
        }
        // Peers that time out and start again do not end it. Only their working without the pod does.
        if let Some(reported) = self.reported_as(stall).filter(|_| !under_way().any(|it| it.progress.is_in_loop())) {
            return self.given_limit().is_none_or(|limit| self.now.duration_since(reported.since) >= limit);
        }
        // Room is about to be used, or has just been freed, whenever a pod comes or goes.
        let is_starting = works.iter().flat_map(|it| it.work.unstarted()).any(|record| record.pod.node.is_some());
        let changes = works.iter().filter_map(|it| it.quiet_since().max(it.work.last_pod_change()));
        let since = changes.fold(stall.since, Ord::max);
        let of_peers = under_way().map(|it| match it.work.needs_every_pod() {
            true => self.allowed_pause(it),
            false => self.silence_limit(it, false).unwrap_or(LEAST_NEW_SILENCE),
        });
        let usual_wait = pace_of(self.usual, step).map(|pace| pace.wait().saturating_mul(MARGIN));
        let learned = of_peers.chain(usual_wait).fold(LEAST_WAIT, Ord::max);
        !is_starting && self.now.duration_since(since) >= self.given_limit().unwrap_or(learned)
    }

    fn silence(&self, watched: &Watched) -> Option<Stall> {
        let Watched { work, progress, is_read, bar_check } = watched;
        let (since, death) = (watched.last_progress().filter(|_| work.is_under_way())?, watched.death());
        let quiet = self.now.duration_since(watched.quiet_since().max(death.map(|(_, died)| died))?);
        let reason = if death.is_some() { StuckReason::PeerFailed } else { StuckReason::Silent };
        let mut pods = Vec::from_iter(work.running().map(|(record, _)| record.pod.name.clone()));
        pods.sort();
        pods.dedup();
        let reported = self.reported.filter(|stall| {
            let is_of_work = stall.is_about_output() && stall.pods.iter().any(|pod| pods.contains(pod));
            let was_too_soon = self.given_limit().is_some_and(|limit| self.now.duration_since(since) < limit);
            is_of_work && since <= stall.since && !was_too_soon
        });
        let is_checked = |limit: SignedDuration| match *bar_check {
            BarCheck::NotStarted => false,
            BarCheck::Since(start) if progress.has_unlogged_bar => self.now.duration_since(start) >= limit,
            BarCheck::Since(start) => self.now.duration_since(start) >= limit / 2,
            BarCheck::NoContainer => true,
        };
        let limit = self.silence_limit(watched, death.is_some());
        let is_due = *is_read && limit.is_some_and(|limit| quiet >= limit && is_checked(limit));
        // A death that began the silence may be heard of late. A later one, as by a timeout, is only its result.
        let is_explained = |stall: &Stall| {
            stall.reason == StuckReason::Silent
                && death.is_some_and(|(_, died)| died.duration_since(stall.since) <= RUNS_ON)
        };
        if !is_due || !reported.is_none_or(is_explained) {
            return reported.cloned();
        }
        let since = match (reported, *bar_check) {
            (Some(stall), _) => stall.since,
            // The bar may have gone on until it was looked for.
            (None, BarCheck::Since(start)) if progress.has_unlogged_bar => since.max(start),
            (None, _) => since,
        };
        let state = format!("{} silent", name_pods(&pods));
        let dead = death.map(|(record, _)| record.pod.name.clone());
        let message = dead.as_ref().map(|pod| format!("pod {pod} has failed")).unwrap_or_default();
        Some(Stall::new(reason, since, dead.into_iter().chain(pods).collect(), state, &message))
    }

    /// `None` if nothing shows that the work would print while it is well.
    fn silence_limit(&self, watched: &Watched, has_dead_peer: bool) -> Option<SignedDuration> {
        let Watched { work, progress, .. } = watched;
        let usual = pace_of(self.usual, work.step());
        let usually_loops = usual.is_some_and(|pace| pace.has_looped);
        if progress.first_output.is_none() && !usually_loops {
            return None;
        }
        if let Some(limit) = self.given_limit() {
            return self.time_for_a_bar(watched, has_dead_peer).max(Some(limit));
        }
        let printed_for =
            progress.last_progress().zip(progress.first_output).map(|(last, first)| last.duration_since(first));
        // What announces a bar, such as an evaluation's, is held back with it.
        let has_drawn = pace_of(self.own, work.step()).and_then(Pace::bar).is_some();
        let may_be_in_first_slow_bar = has_drawn && usual.is_none() && !progress.is_in_line;
        let least = if has_dead_peer && (work.has_roles() || progress.has_looped) {
            LEAST_WAIT
        } else if progress.is_in_loop() && !may_be_in_first_slow_bar {
            LEAST_SILENCE
        } else if progress.is_in_loop() || usually_loops || (progress.has_looped && printed_for >= Some(LEAST_SILENCE))
        {
            LEAST_NEW_SILENCE
        } else {
            return None;
        };
        Some(least.max(self.allowed_pause(watched)))
    }

    /// How long a progress bar may take to show, for work that is known to draw one.
    fn time_for_a_bar(&self, Watched { work, progress, .. }: &Watched, has_dead_peer: bool) -> Option<SignedDuration> {
        let [own, usual] = [self.own, self.usual].map(|paces| pace_of(paces, work.step()).and_then(Pace::bar));
        let measured = own.max(usual)?.saturating_mul(MARGIN);
        // A quick bar, as for loading a model, says nothing of the next. A good run has been through them all.
        let is_known = has_dead_peer || usual.is_some() || progress.has_rhythm();
        Some(if is_known { measured } else { measured.max(LEAST_NEW_SILENCE) })
    }
}

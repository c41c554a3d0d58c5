//! Watches one live run, by being asked about it again and again.

use std::collections::HashMap;

use jiff::Timestamp;
use logcollection_analysis::{
    Blockage, Hang, Judgement, Pace, Progress, Redraw, Stall, StallJudge, Watched, Work, merge_paces, works,
};
use logcollection_api::{Outcome, StuckAfter};
use logcollection_archive::{Archive, Run, Stream, StreamKey};

use super::bars::{Attached, Bars};
use super::sampler::{Sampler, running_streams};
use super::{SeriesHistory, hindsight, silence};
use crate::Problem;

/// What the archive does not hold.
pub struct Circumstances {
    pub after: StuckAfter,
    pub now: Timestamp,
    pub blockages: Vec<Blockage>,
    /// No log's reader is in trouble.
    pub can_read: bool,
    /// Nor is the copying of Ray's files.
    pub can_copy: bool,
    /// Of the containers that an earlier assessment gave to attach to. One that is still being attached to is left out.
    pub attached: HashMap<StreamKey, Attached>,
}

pub struct Assessment {
    pub stall: Option<Stall>,
    /// For a silence that has not been reported yet: the streams that it rests on.
    pub silent_streams: Vec<Stream>,
    /// The containers that have been silent for so long that they may be drawing a bar which is in no log yet.
    pub to_attach: Vec<Stream>,
    /// By UID, each pod whose `hang` has changed.
    pub changed_pods: HashMap<String, Option<Hang>>,
    pub paces: Box<[Pace]>,
    /// The run has ended, and its end shows that the report is no reason for that.
    pub was_mistaken: bool,
}

pub struct StuckDetector {
    archive: Archive,
    /// By the key of each work that has a running container.
    tracked: HashMap<String, (Sampler, Progress)>,
    history: SeriesHistory,
}

impl StuckDetector {
    pub fn new(archive: Archive, history: SeriesHistory) -> Self {
        Self { archive, tracked: HashMap::new(), history }
    }

    /// It fails while the store is down, and may then be asked again.
    pub async fn assess(&mut self, run: &Run, circumstances: Circumstances) -> Result<Assessment, Problem> {
        Problem::unless_whole(run)?;
        let Circumstances { after, now, blockages, can_read, can_copy, attached } = circumstances;
        let (info, works) = (run.info(), works(&run.facts().pod_records()));
        let streams = HashMap::<_, _>::from_iter(works.iter().map(|work| (work.key, running_streams(run, work))));
        let bars = HashMap::<_, _>::from_iter(streams.iter().map(|(key, it)| (*key, Bars::new(run, &it.0, &attached))));
        let mut paces = info.paces.to_vec();
        for work in &works {
            paces.extend(self.follow(run, work, &streams[work.key].0, bars[work.key].redraw(), now).await?);
        }
        let (paces, idle) = (merge_paces(paces), Progress::default());
        let watched = Vec::from_iter(works.iter().map(|work| {
            let (running, has_all) = &streams[work.key];
            Watched {
                work,
                progress: self.tracked.get(work.key).map_or(&idle, |(_, progress)| progress),
                is_read: *has_all && can_read && (can_copy || running.iter().all(|it| it.facts.file.is_none())),
                bar_check: bars[work.key].check(),
            }
        }));
        let reported = info.stall();
        let judge = StallJudge { after, now, own: &paces, usual: &[], reported };
        let usual = match judge.needs_history(&watched, &blockages) {
            true => self.history.paces(&self.archive, run, now).await?,
            false => Box::default(),
        };
        let judge = StallJudge { usual: &usual, ..judge };
        let found = judge.judge(&watched, &blockages);
        let changed_pods = changed_pods(&works, found.as_ref(), now);
        let suspects = watched.iter().filter(|it| judge.needs_bar_check(it, &blockages));
        let to_attach = suspects.flat_map(|it| bars[it.work.key].chosen().cloned()).collect();
        let (stall, silent_streams) = match found {
            Some(Judgement { mut stall, work: Some(key), .. }) => {
                let (streams, is_new) = (&streams[key].0, reported != Some(&stall));
                if is_new {
                    stall = silence::describe(&self.archive, run, streams, stall).await?;
                    stall.has_no_bar = bars[key].are_ruled_out();
                }
                let stall = silence::note_complaints(&self.archive, run, streams, stall, now).await?;
                (Some(stall), if is_new { streams.clone() } else { Vec::new() })
            }
            Some(Judgement { stall, work: None, .. }) => (Some(stall), Vec::new()),
            None if after == StuckAfter::Never || works.iter().any(Work::is_under_way) => (None, Vec::new()),
            // Its pods were stopped, perhaps by a deadline, and `why` is to tell what came before.
            None => {
                let stopped = info.stuck.as_deref().filter(|stall| !hindsight::was_overcome(run, stall));
                (stopped.cloned().map(|it| Stall { until: it.until.or(Some(now)), ..it }), Vec::new())
            }
        };
        let was_mistaken = match info.stuck.as_deref().filter(|_| info.outcome != Outcome::Active) {
            Some(stall) => {
                hindsight::was_overcome(run, stall) || hindsight::was_held_back(&self.archive, run, stall).await?
            }
            None => false,
        };
        Ok(Assessment { stall, silent_streams, to_attach, changed_pods, paces, was_mistaken })
    }

    /// Returns its pace, unless it neither runs nor ran at the last sample.
    async fn follow(
        &mut self,
        run: &Run,
        work: &Work<'_>,
        streams: &[Stream],
        redraw: Option<Redraw>,
        now: Timestamp,
    ) -> Result<Option<Pace>, Problem> {
        if work.running().next().is_none() {
            let Some((_, mut progress)) = self.tracked.remove(work.key) else { return Ok(None) };
            if work.has_succeeded() {
                progress.succeed();
            }
            return Ok(Some(Pace::of(work, &progress)));
        }
        let is_of_work = |stall: &&Stall| streams.iter().any(|stream| stall.pods.contains(&stream.facts.pod));
        let reported = run.info().stall().filter(|stall| stall.is_about_output()).filter(is_of_work);
        let (sampler, progress) = self.tracked.entry(work.key.into()).or_insert_with(|| {
            let has_looped = run.info().paces.iter().any(|pace| pace.step == work.step() && pace.has_looped);
            (Sampler::default(), Progress::resume(has_looped, reported.map(|stall| stall.since)))
        });
        let had_bar = sampler.finds_init_bar(&self.archive, run, work).await?;
        let mut sample = sampler.sample(&self.archive, run, streams).await?;
        (sample.had_bar, sample.redraw) = (had_bar, redraw);
        // It takes a line of progress to end a stall, and not just more warnings than can be read.
        sample.unread_until.take_if(|_| reported.is_some() && sample.marks.is_empty());
        progress.see(&sample, work.last_change(), now);
        Ok(Some(Pace::of(work, progress)))
    }
}

/// A pod that has ended keeps what it had.
fn changed_pods(works: &[Work], found: Option<&Judgement>, now: Timestamp) -> HashMap<String, Option<Hang>> {
    let start = |work: &Work| found?.silences.get(work.key).copied();
    let pods = works.iter().flat_map(|work| work.running().map(|(record, _)| (record, start(work))));
    let hangs = pods.map(|(record, since)| (record, Hang::updated(record.hang, since, now)));
    hangs.filter(|(record, hang)| record.hang != *hang).map(|(record, hang)| (record.pod.uid.clone(), hang)).collect()
}

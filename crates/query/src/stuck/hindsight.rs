//! What `why` says of a run that is stuck, that waits, or that a deadline ended after a long silence.

use jiff::{SignedDuration, Timestamp};
use logcollection_analysis::{
    Container, ContainerKind, PodPhase, PodRecord, Stall, Termination, Work, blockages, is_deadline, name_pods, works,
};
use logcollection_api::{Outcome, StuckReason};
use logcollection_archive::{Archive, Run, Stream};
use logcollection_diagnosis::{Attempt, Line, ProgressReader};

use super::sampler::driver_logs;
use super::silence::{describe, lines_until, note_complaints};
use crate::Problem;
use crate::excerpt::ExcerptReader;

const MAX_STREAMS: usize = 64;
const LAST_RECORDS: u64 = 200;
const LAST_BYTES: u64 = 1 << 20;
/// A silence before a deadline is worth a word if it is this long, and so many times longer than any before it.
const LEAST_SILENCE: SignedDuration = SignedDuration::from_secs(10);
const MARGIN: i32 = 3;
/// Pods take a while to stop, and a workload to say so.
const TIME_TO_END: SignedDuration = SignedDuration::from_mins(5);
/// A stop is timed in whole seconds, and programs print when they are told of it.
const TIME_TO_EXIT: SignedDuration = SignedDuration::from_secs(2);

/// What the run is stuck on, or was when it was stopped. `has_failure` says whether a container is known to have failed.
pub(crate) async fn explain(archive: &Archive, run: &Run, has_failure: bool) -> Result<Option<Stall>, Problem> {
    let (info, pods) = (run.info(), run.facts().pod_records());
    let is_late = info.failure.as_deref().is_some_and(is_deadline) || pods.iter().any(|it| it.has_passed_deadline());
    let has_timed_out = info.outcome == Outcome::Failed && is_late;
    let was_stopped = info.outcome == Outcome::Deleted || (info.outcome == Outcome::Failed && !has_failure);
    if !has_timed_out && !was_stopped {
        return Ok(info.stall().cloned());
    }
    let lasted = |stall: &&Stall| stall.until.zip(info.ended).is_none_or(|(a, b)| b.duration_since(a) < TIME_TO_END);
    let mut found = info.stuck.as_deref().filter(lasted).filter(|stall| !was_overcome(run, stall)).cloned();
    if let Some(stall) = &found
        && was_held_back(archive, run, stall).await?
    {
        return Ok(None);
    }
    let mut stopped = Vec::from_iter(works(&pods).into_iter().filter_map(|work| Some((stop_of(&work)?, work))));
    stopped.sort_by_key(|(stop, _)| std::cmp::Reverse(*stop));
    if let Some((stop, work)) = stopped.first().filter(|_| has_timed_out && found.is_none()) {
        found = silence_before(archive, run, work, *stop).await?;
    }
    Ok(found)
}

/// Makes a hang of each first failure that only stopped a pod which was stuck in a silence.
pub(crate) async fn blame_hangs(archive: &Archive, run: &Run, attempts: &mut [Attempt]) -> Result<(), Problem> {
    for failure in attempts.iter_mut().filter_map(|it| it.first_failure.as_mut()).filter(|it| it.is_mere_stop()) {
        let hang = run.facts().pods.get(&failure.pod_uid).and_then(|record| record.hang);
        let hang = hang.filter(|hang| failure.time.is_some_and(|exit| hang.lasted_to(exit)));
        if let Some(hang) = hang
            && !came_out_late(archive, run, hang.since, &[]).await?
        {
            failure.blame_hang();
        }
    }
    Ok(())
}

/// Whether its pods went on to succeed, with nothing telling them to stop.
pub(super) fn was_overcome(run: &Run, stall: &Stall) -> bool {
    let mut pods = run.facts().pods.values().filter(|record| stall.pods.contains(&record.pod.name)).peekable();
    pods.peek().is_some()
        && pods.all(|record| {
            let was_stopped = record.ended_by_deletion() || record.pod.disrupted || record.has_passed_deadline();
            record.pod.phase == PodPhase::Succeeded && !was_stopped
        })
}

/// Whether a bar or a row of dots that the runtime had held back through a reported silence came out at its end.
pub(super) async fn was_held_back(archive: &Archive, run: &Run, stall: &Stall) -> Result<bool, Problem> {
    Ok(stall.reason == StuckReason::Silent && came_out_late(archive, run, stall.since, &stall.pods).await?)
}

/// A report names only a few of its pods, so those that remember the silence count too.
async fn came_out_late(archive: &Archive, run: &Run, since: Timestamp, named: &[String]) -> Result<bool, Problem> {
    if run.info().stuck.as_ref().is_some_and(|stall| stall.since == since && stall.has_no_bar) {
        return Ok(false);
    }
    let (mut pods, mut streams) = (run.facts().pod_records(), Vec::new());
    pods.retain(|record| named.contains(&record.pod.name) || record.hang.is_some_and(|hang| hang.since == since));
    for work in works(&pods) {
        for (record, container) in work.containers() {
            if container.termination().and_then(|end| end.finished_at).is_none_or(|ended| ended > since) {
                let own = last_streams(run, record, container).unwrap_or_default();
                streams.extend(own.into_iter().filter(|it| it.latest > Some(since)));
            }
        }
    }
    streams.sort_by_key(|stream| std::cmp::Reverse(stream.lines));
    for stream in streams.iter().take(MAX_STREAMS) {
        let excerpts = ExcerptReader { archive, run, stream };
        // A line whose pieces had been arriving, and then stopped, was rightly reported.
        let last_seen = lines_until(excerpts, since).await?.1.last().map(|line| line.record);
        let lines = excerpts.tail(LAST_RECORDS, LAST_BYTES).await?.lines;
        let mut unseen = lines.iter().filter(|line| Some(line.record) > last_seen).peekable();
        let is_unfinished = stream.is_in_line && unseen.peek().is_some();
        // `Waiting....` on a line of its own is a complaint, however many dots it has.
        if is_unfinished || unseen.any(|line| line.is_redrawn || (line.is_gradual() && is_progress(line))) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_progress(line: &Line) -> bool {
    ProgressReader::default().read(line).is_some()
}

/// What the container's last run printed to, if all of that was collected.
fn last_streams(run: &Run, record: &PodRecord, container: &Container) -> Option<Vec<Stream>> {
    let (key, _) = run.facts().streams_of(&record.pod.uid, &container.name).max_by_key(|(_, it)| it.restart)?;
    let mut streams = driver_logs(run, record, container)?;
    streams.push(run.stream(key)?);
    Some(streams)
}

/// What keeps a pod of a live run from starting, for however short a time.
pub(crate) fn waits_for(run: &Run, now: Timestamp) -> Option<String> {
    if run.info().has_ended() || run.info().released {
        return None;
    }
    let pods = run.facts().pod_records();
    let blocked = blockages(&pods, |_| Vec::new(), &[], now).first().map(|blockage| blockage.stall.describe(now));
    let unplaced = Vec::from_iter(works(&pods).iter().flat_map(Work::unplaced).map(|record| record.pod.name.clone()));
    blocked.or((!unplaced.is_empty()).then(|| format!("{} not scheduled yet, as in a queue", name_pods(&unplaced))))
}

fn stopped_at(record: &PodRecord, container: &Container) -> Option<Timestamp> {
    let end = container.termination().filter(|end| !end.is_guess());
    let by_deletion = record.pod.deletion_started.filter(|_| record.ended_by_deletion());
    let was_cut_short = |end: &&Termination| {
        let by_kubelet = record.pod.reason.is_some() && container.kind != ContainerKind::Init;
        end.is_stop() || by_kubelet || (end.is_failure() && record.has_passed_deadline())
    };
    let by_signal = end.filter(was_cut_short).and_then(|end| end.finished_at);
    let stop = by_deletion.or(by_signal.and_then(|time| time.checked_sub(TIME_TO_EXIT).ok()))?;
    end.and_then(|end| end.finished_at).is_none_or(|ended| ended >= stop).then_some(stop)
}

fn stop_of(work: &Work) -> Option<Timestamp> {
    work.awaited().filter_map(|(record, container)| stopped_at(record, container)).max()
}

async fn silence_before(
    archive: &Archive,
    run: &Run,
    work: &Work<'_>,
    last_stop: Timestamp,
) -> Result<Option<Stall>, Problem> {
    let (mut streams, mut stop) = (Vec::<Stream>::new(), last_stop);
    for (record, container) in work.containers() {
        let Some(own) = stopped_at(record, container).filter(|own| last_stop.duration_since(*own) < TIME_TO_END) else {
            continue;
        };
        let Some(own_streams) = last_streams(run, record, container) else { return Ok(None) };
        stop = stop.min(own);
        streams.extend(own_streams);
    }
    // Lines that were lost may have been progress.
    if streams.iter().flat_map(|stream| &stream.gaps).any(|gap| gap.before.is_none() && !gap.reason.is_unconfirmed()) {
        return Ok(None);
    }
    streams.sort_by_key(|stream| std::cmp::Reverse(stream.lines));
    let mut marks = Vec::new();
    for stream in streams.iter().take(MAX_STREAMS) {
        let excerpts = ExcerptReader { archive, run, stream };
        let (_, lines) = lines_until(excerpts, stop).await?;
        // What a runtime has held back of a bar or of dots comes out at the exit, or with the time at which the bar began.
        let last_lines = excerpts.tail(LAST_RECORDS, LAST_BYTES).await?.lines;
        let mut since_the_stop = last_lines.iter().filter(|line| line.time > stop).chain(lines.last());
        let is_unfinished = |line: &Line| ProgressReader::default().read(line).is_none_or(|mark| !mark.is_last);
        let may_have_grown = |line: &Line| match line.time > stop {
            true => line.is_gradual(),
            false => line.is_redrawn && is_unfinished(line),
        };
        if stream.is_in_line || since_the_stop.any(may_have_grown) {
            return Ok(None);
        }
        let mut reader = ProgressReader::default();
        marks.extend(lines.iter().filter_map(|line| reader.read(line)));
    }
    marks.sort_by_key(|mark| mark.time);
    let pauses = marks.windows(2).map(|pair| pair[1].time.duration_since(pair[0].time));
    let known = run.info().paces.iter().filter(|pace| pace.step == work.step() && pace.pause_minutes > 1);
    let longest = pauses.chain(known.map(|pace| pace.pause())).max().unwrap_or_default();
    let was_reporting = longest >= SignedDuration::from_secs(1) || marks.iter().any(|mark| mark.count.is_some());
    let is_long = |since: &Timestamp| stop.duration_since(*since) >= longest.saturating_mul(MARGIN).max(LEAST_SILENCE);
    let exit = last_stop.checked_add(TIME_TO_EXIT).unwrap_or(last_stop);
    let stopped = work.pods.iter().filter(|record| streams.iter().any(|it| it.facts.pod_uid == record.pod.uid));
    let reported =
        stopped.filter_map(|record| record.hang).filter(|hang| hang.lasted_to(exit)).max_by_key(|hang| hang.since);
    let by_lines = || marks.last().map(|mark| mark.time).filter(|since| was_reporting && is_long(since));
    let Some(since) = reported.map(|hang| hang.since).or_else(by_lines) else { return Ok(None) };
    let pods = Vec::from_iter(std::collections::BTreeSet::from_iter(streams.iter().map(|it| it.facts.pod.clone())));
    let state = format!("{} silent", name_pods(&pods));
    let stall = Stall { until: Some(stop), ..Stall::new(StuckReason::Silent, since, pods, state, "") };
    let stall = describe(archive, run, &streams, stall).await?;
    // What ended a reported silence was the answer to the kill, and no complaint.
    let halfway = reported.and_then(|_| since.checked_add(stop.duration_since(since) / 2).ok());
    note_complaints(archive, run, &streams, stall, halfway.unwrap_or(stop)).await.map(Some)
}

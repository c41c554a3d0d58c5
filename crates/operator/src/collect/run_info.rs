//! Decides what is stored of a run as a whole, and when its retention begins.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use logcollection_analysis::{ObjectKind, Placement, PodRecord, Series, Sighting, Workload, is_deliberate_stop};
use logcollection_api::{GapReason, NotCollected, Outcome, StreamState};
use logcollection_archive::{
    Absence, Batch, CollectionWriter, Ending, Fact, FailureNotice, Gap, Labels, RunInfo, RunWriter, StreamFacts,
    StreamKey,
};

use super::plan::Plan;

/// A workload that is gone this soon after its run's release was deleted together with the collection.
const DELETED_TOGETHER: SignedDuration = SignedDuration::from_secs(30);
/// A failure is no news if it is this old, or if it came this long before the collection.
const NEWS_LASTS: SignedDuration = SignedDuration::from_hours(24);
const NEWS_BEFORE_COLLECTION: SignedDuration = SignedDuration::from_hours(1);
const MAX_LABEL_BYTES: usize = 16 << 10;

/// How things stand with the jobs that a run's steps created.
#[derive(Clone, Default)]
pub struct ChildStatus {
    /// One of them has not ended, or is still being looked for.
    pub awaited: bool,
    pub not_collected: Vec<NotCollected>,
}

/// `workload` is as last seen, if it ever was by this process. `parts` stand between it and its pods.
pub fn updated(
    known: &RunInfo,
    workload: Option<&Workload>,
    parts: &[Arc<Workload>],
    gone: bool,
    children: Option<&ChildStatus>,
    plan: &Plan,
    now: Timestamp,
) -> RunInfo {
    let mut info = RunInfo { retention_seconds: plan.retention_seconds(), released: false, ..known.clone() };
    info.found.get_or_insert(now);
    if let Some(workload) = workload {
        (info.api_version, info.kind) = (workload.kind().api_version().into(), workload.kind().name().into());
        (info.name, info.uid, info.created) = (workload.name.clone(), workload.uid.clone(), workload.created);
        (info.outcome, info.ended) = (workload.outcome, workload.ended);
        (info.failure, info.suspended) = (plan.quote(&workload.failure_among(parts)), workload.suspended);
        info.series = Series::updated(known.series.as_ref(), workload.series.as_ref());
        if !plan.superseded {
            info.labels = labels(workload, plan);
        }
    }
    if let Some(children) = children {
        (info.awaits_children, info.not_collected) = (children.awaited, children.not_collected.as_slice().into());
    }
    if gone && info.outcome == Outcome::Active {
        (info.outcome, info.ended) =
            (Outcome::Deleted, known.ended.filter(|_| known.outcome == Outcome::Deleted).or(Some(now)));
    }
    info.suspended &= info.outcome == Outcome::Active;
    let is_new_end = (known.outcome, known.ended) != (info.outcome, info.ended);
    let was_whole = known.has_ended() && !known.released;
    info.awaits_pods = info.outcome != Outcome::Active && (is_new_end || !was_whole || info.awaits_children);
    info.retained_from = match info.outcome {
        Outcome::Active => None,
        _ if info.awaits_children => None,
        _ if known.awaits_children => Some(now),
        _ if !is_new_end && known.retained_from.is_some() => known.retained_from,
        // A collection made for a job that ended long ago still gets its retention.
        _ => info.ended.or(Some(now)).max(plan.created),
    };
    if info.outcome != Outcome::Failed {
        info.notice = None;
    } else if known.outcome != Outcome::Failed && is_news(&info, plan, now) {
        info.notice = Some(FailureNotice { time: now, class: None, alerted: None }.into());
    }
    if info.outcome != Outcome::Active && !info.awaits_children {
        info.stuck.take_if(|_| info.outcome == Outcome::Succeeded);
        info.stuck.iter_mut().for_each(|stall| stall.until = stall.until.or(info.ended).or(Some(now)));
    }
    info
}

fn is_news(failed: &RunInfo, plan: &Plan, now: Timestamp) -> bool {
    let ended = failed.ended.unwrap_or(now);
    now.duration_since(ended) < NEWS_LASTS
        && plan.created.is_none_or(|created| created.duration_since(ended) < NEWS_BEFORE_COLLECTION)
        && !failed.failure.as_deref().is_some_and(is_deliberate_stop)
}

pub fn kind_of(run: &RunInfo) -> Option<ObjectKind> {
    ObjectKind::requested(&run.kind, Some(&run.api_version)).ok()
}

fn labels(workload: &Workload, plan: &Plan) -> Labels {
    // A Job repeats its own UID in two labels, which would double the size of most runs' labels.
    let telling = workload.labels.iter().filter(|(_, value)| **value != workload.uid);
    let mut labels = Labels::from_iter(telling.map(|(key, value)| (key, plan.masker.mask_text(value, false))));
    labels.truncate(MAX_LABEL_BYTES);
    labels
}

/// The run that a finished workload would have had. If that has expired, collecting it again would undo the expiry.
pub fn as_if_collected(workload: &Workload, plan: &Plan) -> RunInfo {
    let retained_from =
        workload.ended.or(workload.created).max(plan.created).filter(|_| workload.outcome != Outcome::Active);
    RunInfo { retention_seconds: plan.retention_seconds(), retained_from, ..RunInfo::default() }
}

/// Winds up a run that no collection names any more. Nothing may be following its streams.
pub fn release(writer: &RunWriter, now: Timestamp) {
    let facts = writer.facts();
    if facts.run.uid.is_empty() {
        return;
    }
    suspend_all(writer, now);
    writer.record(Fact::Run(RunInfo {
        released: true,
        retained_from: facts.run.retained_from.or(Some(now)),
        ..facts.run.clone()
    }));
}

/// Releases a run that the collection no longer names, and gives it the retention that such runs have.
pub fn release_under(plan: &Plan, writer: &RunWriter, now: Timestamp) {
    release(writer, now);
    let info = writer.facts().run.clone();
    if info.released {
        writer.record(Fact::Run(RunInfo { retention_seconds: plan.retention_of_released(&info), ..info }));
    }
}

/// Records how the workload of a released run has ended. Its retention goes on counting from the release.
pub fn end_released(writer: &RunWriter, outcome: Outcome, ended: Option<Timestamp>, now: Timestamp) {
    let facts = writer.facts();
    let info = &facts.run;
    if !info.released || info.outcome != Outcome::Active {
        return;
    }
    let is_stale = |record: &&Arc<PodRecord>| {
        record.sighting == Sighting::Present && (outcome == Outcome::Deleted || !record.pod.phase.is_finished())
    };
    for record in facts.pods.values().filter(is_stale) {
        writer.record(Fact::Pod(Arc::new(PodRecord { sighting: Sighting::Lost, ..PodRecord::clone(record) })));
    }
    // With no stream cut short, nothing else says that pods may have run since. A collection takes this gap back.
    let ran_on = outcome != Outcome::Deleted
        || info.retained_from.is_some_and(|from| now.duration_since(from) > DELETED_TOGETHER);
    let is_cut_short = |key| matches!(writer.position(key).ending, Some(Ending::Interrupted(_)));
    if ran_on && !facts.streams.keys().any(is_cut_short) {
        let gap = Gap { reason: GapReason::Suspended, after: info.retained_from, before: ended, record: 0, found: now };
        let placement = Some(Placement { workload: format!("{}/{}", info.kind, info.name), ..Placement::default() });
        let stream = StreamFacts { absence: Some(Absence::Missed(gap)), placement, ..StreamFacts::default() };
        writer.record(Fact::Stream { key: StreamKey::of_unseen_pod("released"), value: Some(Arc::new(stream)) });
    }
    let ended = if outcome == Outcome::Deleted { Some(now) } else { ended };
    writer.record(Fact::Run(RunInfo { outcome, ended, ..info.clone() }));
}

/// The store has yet to say what the run holds.
pub fn is_loading(writer: &RunWriter) -> bool {
    writer.reloads() == 0 && writer.facts().run.uid.is_empty() && !writer.is_closed()
}

/// Suspends the streams of a collection that cannot follow any. The runs that it returns have to be kept open until it is called again.
pub fn suspend_live_runs(archive: &CollectionWriter, now: Timestamp) -> Vec<RunWriter> {
    let runs = archive.summaries();
    let live = runs.iter().filter(|run| run.streams_in(StreamState::Live) > 0);
    live.map(|run| archive.open(&run.id)).inspect(|writer| suspend_all(writer, now)).collect()
}

fn suspend_all(writer: &RunWriter, now: Timestamp) {
    for (key, _) in writer.facts().streams.iter().filter(|(_, stream)| stream.absence.is_none()) {
        suspend(writer, key, now);
    }
}

/// Marks a stream that has not ended as no longer read.
pub fn suspend(writer: &RunWriter, key: &StreamKey, now: Timestamp) {
    let mut stream = writer.stream(key);
    if stream.position().ending.is_none() {
        let after = stream.position().cursor.map(|cursor| cursor.time);
        let gap = Gap { reason: GapReason::Suspended, after, before: None, record: 0, found: now };
        // On a full disk it stays live, and is marked when the run is next looked at.
        stream.try_append(&Batch { ending: Some(Ending::Interrupted(gap)), ..Batch::default() }).ok();
    }
}

//! Reads just enough of a work's new lines to know when it last made progress.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use logcollection_analysis::{Container, ContainerKind, Mark, PodRecord, Sample, Work};
use logcollection_api::StreamState;
use logcollection_archive::{Archive, Run, Stream, StreamKey};
use logcollection_diagnosis::ProgressReader;

use crate::Problem;
use crate::excerpt::ExcerptReader;

/// A healthy job has progress among so many of its last lines, which are then all that is read.
const GLANCE_RECORDS: u64 = 64;
const MAX_RECORDS: u64 = 20_000;
const MAX_STREAM_BYTES: u64 = 4 << 20;
/// Of all of a work's streams, in one sample.
const MAX_SAMPLE_RECORDS: u64 = 100_000;
const INIT_STREAMS_PER_SAMPLE: usize = 8;
const INIT_RECORDS: u64 = 2000;
const INIT_BYTES: u64 = 1 << 20;

/// What each running container that does the work prints to, and whether all of them are being read.
pub(super) fn running_streams(run: &Run, work: &Work) -> (Vec<Stream>, bool) {
    let (mut streams, mut has_all) = (Vec::new(), true);
    for (record, container) in work.running() {
        let mut runs = run.facts().streams_of(&record.pod.uid, &container.name);
        let current = runs.find(|(_, stream)| stream.container_id == container.container_id);
        let stream = current.and_then(|(key, _)| run.stream(key));
        let files = driver_logs(run, record, container);
        has_all &= stream.is_some() && files.is_some();
        streams.extend(stream.into_iter().chain(files.unwrap_or_default()));
    }
    has_all &= streams.iter().all(|stream| stream.state == StreamState::Live);
    (streams, has_all)
}

/// The files that hold the output of a Ray job in the container. `None` if there is such output, and none is collected.
pub(super) fn driver_logs(run: &Run, record: &PodRecord, container: &Container) -> Option<Vec<Stream>> {
    let Some(name) = record.ray_driver_log(container) else { return Some(Vec::new()) };
    let files = run.facts().files_of(&record.pod.uid, &container.name);
    let own =
        files.filter(|(key, it)| it.file.as_ref().is_some_and(|path| path.ends_with(&name)) && run.records(key) > 0);
    let newest = own.filter_map(|(key, _)| run.stream(key)).max_by_key(|stream| stream.latest)?;
    Some(vec![newest])
}

pub(super) fn may_only_help(run: &Run, stream: &Stream) -> bool {
    run.facts().pods.get(&stream.facts.pod_uid).is_some_and(|record| record.may_only_help(&stream.facts.container))
}

#[derive(Default)]
pub(super) struct Sampler {
    /// How many records each stream had at the last sample.
    positions: HashMap<StreamKey, (u64, ProgressReader)>,
    /// The init containers' streams that have been searched for a bar.
    searched: HashSet<StreamKey>,
    /// A container that surely works has counted its steps.
    has_counted: bool,
}

impl Sampler {
    /// Whether an init container that has ended since drew a bar. One may come and go between two samples.
    pub async fn finds_init_bar(&mut self, archive: &Archive, run: &Run, work: &Work<'_>) -> Result<bool, Problem> {
        let mut unread = Vec::new();
        for (record, init) in work.containers().filter(|(_, it)| it.kind == ContainerKind::Init && !it.is_running()) {
            let keys = run.facts().streams_of(&record.pod.uid, &init.name).map(|(key, _)| key);
            let streams = keys.filter(|key| !self.searched.contains(*key)).filter_map(|key| run.stream(key));
            unread.extend(streams.filter(|stream| stream.state != StreamState::Live));
        }
        unread.truncate(INIT_STREAMS_PER_SAMPLE);
        let mut has_bar = false;
        for stream in &unread {
            let tail = ExcerptReader { archive, run, stream }.tail(INIT_RECORDS, INIT_BYTES).await?;
            has_bar |= tail.lines.iter().any(|line| line.is_redrawn);
        }
        self.searched.extend(unread.into_iter().map(|stream| stream.key));
        Ok(has_bar)
    }

    /// If it fails, the next sample covers the same lines.
    pub async fn sample(&mut self, archive: &Archive, run: &Run, streams: &[Stream]) -> Result<Sample, Problem> {
        let known = |stream: &Stream| self.positions.get(&stream.key).cloned().unwrap_or_default();
        let new_records = |stream: &Stream| {
            run.records(&stream.key).saturating_sub(self.positions.get(&stream.key).map_or(0, |(start, _)| *start))
        };
        let mut grown = Vec::from_iter(streams.iter().filter(|stream| new_records(stream) > 0));
        grown.sort_by_cached_key(|stream| (may_only_help(run, stream), std::cmp::Reverse(new_records(stream))));
        let mut sample = Sample {
            first_output: streams.iter().filter_map(|stream| stream.earliest).min(),
            is_in_line: streams.iter().any(|stream| stream.is_in_line),
            ..Sample::default()
        };
        let mut positions = HashMap::<_, _>::from_iter(
            streams.iter().map(|stream| (stream.key.clone(), (run.records(&stream.key), known(stream).1))),
        );
        let (mut newest, mut budget, mut has_counted) = (None, MAX_SAMPLE_RECORDS, self.has_counted);
        for stream in grown {
            if stream.latest <= newest {
                continue;
            }
            let (excerpts, (start, reader)) = (ExcerptReader { archive, run, stream }, known(stream));
            let mut read = read_marks(excerpts, start, GLANCE_RECORDS.min(budget), reader.clone()).await?;
            if read.marks.is_empty() && read.unread_until.is_some() {
                read = read_marks(excerpts, start, MAX_RECORDS.min(budget), reader).await?;
            }
            if !may_only_help(run, stream) {
                has_counted |= read.marks.iter().any(|mark| mark.count.is_some());
            } else if has_counted {
                // The work is done elsewhere, so this is chatter unless it counts steps too.
                read.marks.retain(|mark| mark.count.is_some());
                read.unread_until = None;
            }
            budget = budget.saturating_sub(read.records);
            newest = newest.max(read.marks.last().map(|mark| mark.time));
            let lost = stream.gaps.iter().filter(|gap| gap.record >= start && !gap.reason.is_unconfirmed());
            let lost_until = lost.filter_map(|gap| gap.before.or(stream.latest)).max();
            sample.unread_until = sample.unread_until.max(read.unread_until).max(lost_until);
            sample.marks.extend(read.marks);
            positions.entry(stream.key.clone()).and_modify(|(_, reader)| *reader = read.reader);
        }
        sample.marks.sort_by_key(|mark| mark.time);
        (self.positions, self.has_counted) = (positions, has_counted);
        Ok(sample)
    }
}

struct Read {
    marks: Vec<Mark>,
    unread_until: Option<Timestamp>,
    records: u64,
    reader: ProgressReader,
}

/// Reads the last records from `start` on, and at `most` so many.
async fn read_marks(
    excerpts: ExcerptReader<'_>,
    start: u64,
    most: u64,
    mut reader: ProgressReader,
) -> Result<Read, Problem> {
    let end = excerpts.run.records(&excerpts.stream.key);
    let from = start.max(end.saturating_sub(most));
    let excerpt = excerpts.read(from..end, MAX_STREAM_BYTES).await?;
    let last_read = excerpt.lines.last().map(|line| line.time);
    let unread_until = match excerpt.lines.first() {
        Some(first) if excerpt.damage.is_none() && excerpt.bytes <= MAX_STREAM_BYTES => {
            (from > start).then_some(first.time)
        }
        _ => excerpts.stream.latest.max(last_read),
    };
    let marks = excerpt.lines.iter().filter_map(|line| reader.read(line)).collect();
    Ok(Read { marks, unread_until, records: end - from, reader })
}

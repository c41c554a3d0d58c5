//! Reads what it takes to compare a run with another.

use futures::{StreamExt, TryStreamExt};
use logcollection_analysis::PodRecord;
use logcollection_archive::{Archive, Entry, Run, Stream};
use logcollection_diagnosis::diff::{self, Difference, LineKinds, Origin, Profile};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scan::PARALLEL_READS;
use crate::{ChosenRun, Problem, RunRow, StreamSelector, is_folded};

/// The most that is read of one run. Of a stream that exceeds its share, the start and the end are read.
const READ_BYTES: u64 = 128 << 20;
/// A longer line is known by its start.
const MAX_LINE_BYTES: usize = 64 << 10;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunProfile {
    pub run: RunRow,
    #[serde(flatten)]
    pub profile: Profile,
    /// What could not be read.
    pub errors: Vec<String>,
}

impl RunProfile {
    /// What this run has that `other` has not is new.
    pub fn compare(&self, other: &Self) -> Difference {
        let jobs = self.run.jobs.iter().chain(&other.run.jobs).filter_map(|job| Some(job.split_once('/')?.1));
        diff::compare(&self.profile, &other.profile, &Vec::from_iter(jobs.chain([&*self.run.name, &other.run.name])))
    }
}

pub(crate) async fn read(
    archive: &Archive,
    ChosenRun { run, mut errors }: ChosenRun,
    selector: &StreamSelector,
) -> Result<RunProfile, Problem> {
    Problem::unless_whole(&run)?;
    let mut streams = run.streams();
    streams.retain(|stream| selector.matches(stream));
    let chosen_pods = std::collections::HashSet::<String>::from_iter(streams.iter().map(|it| it.facts.pod_uid.clone()));
    let mut pods = run.facts().pod_records();
    pods.retain(|record| !selector.narrows() || chosen_pods.contains(&record.pod.uid));
    let pods =
        Vec::from_iter(pods.into_iter().map(|record| PodRecord {
            placement: record.placement.across_runs(&run.facts().run.name),
            ..record.clone()
        }));
    streams.retain(|stream| selector.container.is_some() || !is_folded(&run, stream));
    streams.sort_by_key(|stream| stream.bytes);

    let (mut left, mut reads) = (READ_BYTES, Vec::new());
    for (index, stream) in streams.iter().enumerate() {
        let share = stream.bytes.min(left / (streams.len() - index) as u64);
        left -= share;
        reads.push(kinds_of(archive, &run, stream, share));
    }
    let (mut reads, mut kinds) = (futures::stream::iter(reads).buffered(PARALLEL_READS), LineKinds::default());
    while let Some((found, damage)) = reads.try_next().await? {
        kinds.merge(found);
        errors.extend(damage);
    }
    let profile = Profile::new(&Vec::from_iter(&pods), kinds);
    Ok(RunProfile { run: RunRow::new(&run.summary()), profile, errors })
}

/// Also returns what is damaged.
async fn kinds_of(
    archive: &Archive,
    run: &Run,
    stream: &Stream,
    budget: u64,
) -> Result<(LineKinds, Vec<String>), Problem> {
    let (mut kinds, mut damage, end) = (LineKinds::default(), Vec::new(), run.records(&stream.key));
    let start = run.outline(&stream.key).first().map_or(0, |first| first.records.start);
    let mut ranges = [start..end, end..end];
    if stream.bytes > budget {
        let half = (u128::from(end.saturating_sub(start)) * u128::from(budget) / u128::from(stream.bytes) / 2) as u64;
        ranges = [start..start + half, end - half..end];
        kinds.note_unread();
    }
    let origin = Origin { pod: &stream.facts.pod, container: &stream.facts.container };
    for range in ranges.into_iter().filter(|range| !range.is_empty()) {
        let (mut reader, mut line, mut time) = (archive.read(run, &stream.key).within(range), Vec::new(), None);
        while let Some(entry) = reader.next().await {
            // Reading from memory never waits, and other work shares this thread.
            tokio::task::coop::consume_budget().await;
            match entry {
                Ok(Entry::Record(record)) => {
                    if line.len() < MAX_LINE_BYTES {
                        line.extend_from_slice(&record.bytes);
                    }
                    time = time.or(Some(record.time));
                    if !record.ends_line {
                        continue;
                    }
                }
                Ok(Entry::Gap(_)) => {}
                Err(error) if error.is_unavailable() => return Err(error.into()),
                Err(error) => {
                    damage.push(error.to_string());
                    kinds.note_unread();
                }
            }
            time.take().into_iter().for_each(|time| kinds.add(&line, time, origin));
            line.clear();
        }
        time.into_iter().for_each(|time| kinds.add(&line, time, origin));
    }
    Ok((kinds, damage))
}

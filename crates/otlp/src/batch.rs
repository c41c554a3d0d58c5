//! Gathers one request from a run's streams, which take turns.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use logcollection_archive::{Error, Forwarded, Forwarding, Run, RunSummary, StreamKey};
use prost::Message;
use tokio::time::Instant;

use crate::conventions::Attributes;
use crate::proto::{ExportRequest, ResourceLogs};
use crate::stream::{Portion, Source};
use crate::verdict::{DescribeFailure, Verdict};

/// So many streams are read at once, as each may wait for the store.
const PARALLEL_READS: usize = 8;
/// With a slow store, what has been read by then is sent.
const GATHER: Duration = Duration::from_secs(2);

/// How far a run has been sent, where that is further than the run itself says.
#[derive(Default)]
pub struct Progress {
    pub run: Option<Forwarding>,
    pub streams: BTreeMap<StreamKey, Forwarded>,
}

impl Progress {
    pub fn is_empty(&self) -> bool {
        self.run.is_none() && self.streams.is_empty()
    }

    pub fn add(&mut self, later: Self) {
        self.run = later.run.or(self.run);
        self.streams.extend(later.streams);
    }

    fn cursor<'a>(&'a self, run: &'a Run, key: &StreamKey) -> Option<&'a Forwarded> {
        self.streams.get(key).or_else(|| run.facts().forwarded.get(key).map(AsRef::as_ref))
    }
}

#[derive(Default)]
pub struct Batch {
    pub request: ExportRequest,
    pub records: u64,
    bytes: usize,
    /// What counts once it is sent.
    pub progress: Progress,
    pub trimmed: u64,
    pub damaged: u64,
    /// The next batch begins after this stream.
    pub last_stream: Option<StreamKey>,
    pub has_more: bool,
}

pub struct Gatherer<'a> {
    pub source: Source<'a>,
    /// No newer than the source's run.
    pub summary: &'a RunSummary,
    pub sent: &'a Progress,
    pub site: &'a Attributes,
    pub describe_failure: DescribeFailure,
    /// The most bytes before compression, unless one record has more.
    pub limit: usize,
}

impl Gatherer<'_> {
    /// It fails only while the store is unavailable.
    pub async fn gather(&self, after: Option<&StreamKey>) -> Result<Batch, Error> {
        let (run, started, mut batch) = (self.source.run, Instant::now(), Batch::default());
        let due = self.due_streams(after);
        for keys in due.chunks(PARALLEL_READS) {
            let room = self.limit.saturating_sub(batch.bytes);
            if batch.has_more || room < self.limit / 4 || started.elapsed() > GATHER {
                batch.has_more = true;
                break;
            }
            let reads = Vec::from_iter(keys.iter().map(|key| self.read(key, room / keys.len())));
            for (key, (resource, portion)) in keys.iter().zip(try_join_all(reads).await?) {
                let Portion { records, cursor, has_more, trimmed, damaged, .. } = portion;
                if !batch.add(resource.holding(records), self.limit) {
                    return Ok(batch);
                }
                (batch.trimmed, batch.damaged) = (batch.trimmed + trimmed, batch.damaged + damaged);
                (batch.last_stream, batch.has_more) = (Some((*key).clone()), batch.has_more || has_more);
                if self.sent.cursor(run, key) != Some(&cursor) {
                    batch.progress.streams.insert((*key).clone(), cursor);
                }
            }
        }
        if !batch.has_more {
            self.add_verdict(&mut batch);
        }
        Ok(batch)
    }

    fn due_streams(&self, after: Option<&StreamKey>) -> Vec<&StreamKey> {
        let run = self.source.run;
        let mut due = Vec::from_iter(run.facts().streams.keys());
        due.retain(|key| run.is_ahead_of(key, self.sent.cursor(run, key)));
        let first = due.partition_point(|key| Some(*key) <= after);
        due.rotate_left(first);
        due
    }

    async fn read(&self, key: &StreamKey, budget: usize) -> Result<(Attributes, Portion), Error> {
        let run = self.source.run;
        let Some(stream) = run.stream(key) else { return Ok(Default::default()) };
        let resource = Attributes::of_stream(self.site, run, &stream);
        // With the tags and lengths that wrap the resource.
        let budget = budget.saturating_sub(resource.clone().holding(Vec::new()).encoded_len() + 8);
        Ok((resource, self.source.read(&stream, self.sent.cursor(run, key).cloned(), budget).await?))
    }

    fn add_verdict(&self, batch: &mut Batch) {
        let known = self.sent.run.or(self.source.run.facts().forwarding);
        let verdict = Verdict::of(self.summary).map(|verdict| (verdict.checksum(self.summary), verdict));
        match verdict.filter(|(checksum, _)| known.and_then(|known| known.verdict) != Some(*checksum)) {
            Some((checksum, verdict)) => {
                let record = verdict.record(self.summary, self.describe_failure);
                if batch.add(Attributes::of_run(self.site, self.source.run).holding(vec![record]), self.limit) {
                    batch.progress.run = Some(Forwarding { verdict: Some(checksum) });
                }
            }
            None if known.is_none() => batch.progress.run = Some(Forwarding::default()),
            None => {}
        }
    }
}

impl Batch {
    /// False if they do not fit.
    fn add(&mut self, logs: ResourceLogs, limit: usize) -> bool {
        let (records, length) = (logs.scope_logs.log_records.len() as u64, logs.encoded_len());
        let bytes = self.bytes + 1 + prost::length_delimiter_len(length) + length;
        if records > 0 && self.records > 0 && bytes > limit {
            self.has_more = true;
            return false;
        }
        if records > 0 {
            self.request.resource_logs.push(logs);
            (self.records, self.bytes) = (self.records + records, bytes);
        }
        true
    }
}

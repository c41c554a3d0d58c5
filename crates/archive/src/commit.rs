//! Commits, and the state that they add up to. A checkpoint is that state, saved.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::log::{Chunk, add_gap};
use crate::spool::SegmentId;
use crate::{Fact, Facts, Gap, Position, StreamKey};

pub(crate) const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Commit {
    pub format: u32,
    pub number: u64,
    /// Rises by one with each new writer.
    pub epoch: u64,
    pub time: Timestamp,
    pub facts: Vec<Fact>,
    pub logs: Vec<LogChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LogChange {
    pub stream: StreamKey,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<Chunk>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// The last spool segment that `position` covers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub segment: Option<SegmentId>,
}

impl LogChange {
    pub fn of(stream: StreamKey) -> Self {
        Self { stream, added: Vec::new(), removed: Vec::new(), gaps: Vec::new(), position: None, segment: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredLog {
    /// In order.
    pub chunks: Vec<Chunk>,
    pub gaps: Vec<Gap>,
    pub position: Position,
    pub segment: Option<SegmentId>,
}

impl StoredLog {
    pub fn stored_bytes(&self) -> u64 {
        self.chunks.iter().fold(0, |sum, chunk| sum.saturating_add(chunk.stored_bytes))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Stored {
    pub format: u32,
    /// Of the last commit; the first is 1.
    pub number: u64,
    pub epoch: u64,
    pub facts: Facts,
    pub logs: BTreeMap<StreamKey, Arc<StoredLog>>,
    /// Commits that could not be read, and so are not part of this state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub damaged_commits: Vec<u64>,
}

impl Stored {
    pub fn stored_bytes(&self) -> u64 {
        self.logs.values().fold(0, |sum, log| sum.saturating_add(log.stored_bytes()))
    }

    pub fn apply(&mut self, commit: Commit) {
        (self.format, self.number, self.epoch) = (FORMAT, commit.number, commit.epoch);
        commit.facts.into_iter().for_each(|fact| self.facts.apply(fact));
        for change in commit.logs {
            let log = Arc::make_mut(self.logs.entry(change.stream).or_default());
            log.chunks.retain(|chunk| !change.removed.contains(&chunk.name));
            log.chunks.extend(change.added);
            log.chunks.sort_by_key(|chunk| chunk.span.first_record);
            change.gaps.into_iter().for_each(|gap| add_gap(&mut log.gaps, gap));
            if let Some(position) = change.position {
                (log.position, log.segment) = (position, change.segment);
            }
        }
    }
}

//! How far a run has been forwarded to another system. That is stored with the run, so it has the run's one writer,
//! moves with it between shards and goes when it does.

use jiff::Timestamp;
use logcollection_api::GapReason;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::cursor::is_default;
use crate::layout::ROOT;
use crate::{Error, Gap, Run, Store, StreamKey};

/// Holds the time at which forwarding from this store was first turned on.
const FIRST_ENABLED: &str = ".forwarding";

/// A run has one from when it is first forwarded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Forwarding {
    /// A checksum of the last verdict that was sent.
    pub verdict: Option<u32>,
}

/// How much of one stream has been forwarded. It holds no text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Forwarded {
    /// The number of the next record to send.
    pub records: u64,
    /// How many of those a commit held. The rest can be lost with the spool, and other lines then get their numbers.
    pub committed: u64,
    /// The time of the last record that was sent, by which that is noticed.
    pub time: Option<Timestamp>,
    /// The rest of that record's line is still to be sent.
    #[serde(skip_serializing_if = "is_default")]
    pub open_line: bool,
    /// The reason and the record of each gap that was sent.
    #[serde(skip_serializing_if = "is_default")]
    pub gaps: Vec<(GapReason, u64)>,
    /// The only rank that the stream has named so far.
    #[serde(skip_serializing_if = "is_default")]
    pub rank: Option<u32>,
    /// It has named several, or shown a launcher.
    #[serde(skip_serializing_if = "is_default")]
    pub many_ranks: bool,
}

impl Forwarded {
    /// A trim is never due by itself: it matters only to whoever finds records missing that were still to be sent.
    pub fn lacks(&self, gap: &Gap) -> bool {
        !gap.reason.is_trim() && !self.gaps.contains(&(gap.reason, gap.record))
    }
}

/// What a run's summary says of its forwarding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ForwardingSummary {
    /// A stream has records or gaps that its cursor does not cover.
    pub behind: bool,
    pub verdict: Option<u32>,
}

impl Run {
    /// How many of the stream's records are in the store, and so keep their numbers whatever happens to the spool.
    pub fn committed_records(&self, key: &StreamKey) -> u64 {
        self.head.logs.get(key).map_or(0, |log| log.position.records)
    }

    /// Whether anything of the stream is left to forward after this cursor.
    pub fn is_ahead_of(&self, key: &StreamKey, cursor: Option<&Forwarded>) -> bool {
        let start = Forwarded::default();
        let cursor = cursor.unwrap_or(&start);
        self.records(key) != cursor.records || self.gaps(key).iter().any(|gap| cursor.lacks(gap))
    }

    pub(crate) fn forwarding_summary(&self) -> Option<ForwardingSummary> {
        let Forwarding { verdict } = self.facts.forwarding?;
        let is_behind = |key| self.is_ahead_of(key, self.facts.forwarded.get(key).map(AsRef::as_ref));
        Some(ForwardingSummary { behind: self.facts.streams.keys().any(is_behind), verdict })
    }
}

impl Store {
    /// When forwarding was first turned on. If it never was, that is `now` from here on.
    pub async fn forwarding_since(&self, now: Timestamp) -> Result<Timestamp, Error> {
        let path = Path::from(ROOT).join(FIRST_ENABLED);
        let stored = match self.get(&path).await {
            Err(error) if error.is_not_found() => match self.put_new(&path, format!("{now}\n").into_bytes()).await {
                Err(error) if error.is_conflict() => self.get(&path).await?,
                result => return result.map(|()| now),
            },
            result => result?,
        };
        String::from_utf8_lossy(&stored).trim().parse().map_err(|_| Error::damaged(path, "it does not hold a time"))
    }
}

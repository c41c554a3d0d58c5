//! Where a stream's last stored line is in its source.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Its place never depends on text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cursor {
    pub time: Timestamp,
    /// How many earlier lines carry the same time.
    pub ordinal: u64,
    /// The latest time stored so far, as times can go backwards.
    pub latest: Timestamp,
    /// How many of the source's bytes of this line are stored, if not all are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partial: Option<u64>,
    /// The byte position in one of Ray's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// The same place in the node's files, if the line came from an agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeCursor>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub open_keys: OpenKeys,
}

/// The private keys that have begun and not ended, so that a new reader goes on masking their lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenKeys {
    pub count: u8,
    /// How many more lines are searched for a part of one.
    pub lines_left: u8,
}

impl Cursor {
    /// At the first line of this time.
    pub fn at(time: Timestamp) -> Self {
        Self { time, latest: time, ..Self::default() }
    }
}

/// A byte in the files of one run of a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FilePosition {
    /// The time of the file's first record, which outlasts renaming and compression.
    pub file: Timestamp,
    pub byte: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeCursor {
    /// The record that was last stored from.
    pub last: FilePosition,
    /// How many bytes `pods/log` serves of that record's line before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub served: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stdout: Option<Unstored>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stderr: Option<Unstored>,
    /// `pods/log` serves text before this place that is not stored, mixed into other lines.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spliced: bool,
}

impl NodeCursor {
    pub fn resume_at(&self) -> FilePosition {
        self.stdout.iter().chain(&self.stderr).map(|line| line.from).fold(self.last, FilePosition::min)
    }
}

/// A line that had begun and not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unstored {
    /// A record of it.
    pub from: FilePosition,
    /// How much of its text from there on is stored.
    pub skip: u64,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

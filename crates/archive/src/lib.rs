//! The stored format: write, resume, compact, catalog, subscribe and expire. `docs/format.md` describes it.
//!
//! Lines go from a [`StreamWriter`] to the spool, roll into chunks and packs, and become part of a run when a commit
//! lists them. A [`Run`] is what the commits and the spool say together. An [`ArchiveWriter`] writes. An [`Archive`]
//! lists runs, takes snapshots of them and subscribes to them, from a store or from a writer's memory.
//!
//! Internal to LogCollection's programs; this crate's items may change in any release.

mod catalog;
mod cursor;
mod edit;
mod error;
mod facts;
mod format;
mod forwarding;
mod labels;
mod layout;
mod log;
mod nodes;
mod read;
mod record;
mod run;
mod spool;
mod store;
mod summary;
mod tasks;
#[cfg(test)]
mod tests;
mod write;

pub use cursor::{Cursor, FilePosition, NodeCursor, OpenKeys, Unstored};
pub use edit::{Edits, Finder, MASK};
pub use error::Error;
pub use facts::{Absence, Diagnosis, Fact, Facts, FailureNotice, RunInfo, StreamFacts, StreamKey};
pub use forwarding::{Forwarded, Forwarding, ForwardingSummary};
pub use labels::Labels;
pub use layout::{CollectionId, RunId};
pub use log::{Batch, Ending, Gap, Position};
pub use nodes::Nodes;
pub use read::{
    Archive, Change, Entry, Merged, Prefilter, RunFilter, RunListing, Seek, StreamReader, Stretch, Subscription,
};
pub use record::{Output, Record, Records, StampParser};
pub use run::{Run, Stream};
pub use store::{Request, Room, Store, Volume};
pub use summary::{GapCount, RunSummary};
use tasks::{lock, off_thread, retry_delay};
pub use write::{
    ArchiveWriter, CollectionWriter, EditError, Health, Limits, Redaction, Refusal, RunWriter, StreamWriter,
};

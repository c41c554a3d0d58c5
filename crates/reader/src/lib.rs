//! The read API: what can be asked of an archive, and the answers. `docs/read-api.md` describes it.
//!
//! A [`Library`] answers from an archive. The plugin asks one directly, or the operator's over HTTP, and gets the same
//! types either way.
//!
//! Internal to LogCollection's programs; this crate's items may change in any release.

mod event;
mod excerpt;
pub mod http;
mod library;
mod log;
mod problem;
mod query;
mod rows;
mod sieve;
mod skim;
pub mod viewer;
mod why;
mod window;

pub use event::{Bookmark, End, Event, Output, Piece, Start, Text};
pub use library::Library;
pub use log::Log;
pub use problem::{Problem, Reason};
pub use query::{Choice, Order, Reading, Scope};
pub use rows::{CollectionRow, GapRow, InconsistencyRow, Listing, RunRow, Source, StreamRow};
pub use why::{Basis, Examiner, Why};
pub use window::resume_at;

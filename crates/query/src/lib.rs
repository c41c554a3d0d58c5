//! Questions about stored runs, and their answers. Who may ask, and how the answer travels, is decided elsewhere.
//!
//! A [`QueryService`] answers from an archive. The plugin asks one directly, or the operator's through the read API,
//! and gets the same types either way.
//!
//! Internal to LogCollection's programs; this crate's items may change in any release.

mod completion;
mod doubts;
mod event;
mod excerpt;
mod executor;
mod filter;
mod find;
mod follow;
mod history;
pub mod labels;
mod log;
mod matcher;
mod name;
mod problem;
mod profile;
mod request;
mod resume;
mod rows;
mod scan;
mod search;
mod service;
mod stuck;
mod visible;
mod why;
mod window;

pub use event::{AddedStream, Bookmark, End, Event, LogRecord, Output, Start, Text, Update};
pub use executor::is_folded;
pub use find::Copies;
pub use log::LogReader;
pub use matcher::{Matcher, any_of};
pub use name::RunName;
pub use problem::{PROVISIONAL, Problem, Reason};
pub use profile::RunProfile;
pub use request::{Order, ReadOptions, RunQuery, RunSelector, Scope, SearchOptions, StreamSelector};
pub use resume::ResumeState;
pub use rows::{CollectionRow, GapRow, InconsistencyRow, Listing, RunRow, Source, StreamRow, StuckRow};
pub use search::{Search, SearchUpdate, SearchedRun, Tally};
pub use service::{ChosenRun, QueryService};
pub use stuck::{Assessment, Attached, Circumstances, SeriesHistory, StuckDetector};
pub use why::{DiagnosisInputs, RunAnalyzer, Why, read_rules};
pub use window::short_id;

//! Why a run failed. `docs/internals/diagnosis.md` gives the reasoning.
//!
//! A [`Diagnoser`] sorts a run's containers into tries, and says which logs it wants. Each is reduced to its
//! [`LogEvidence`]: `errors` finds errors by their shape, `causes` classifies them, and `survival` drops those that were
//! outlived. `death` picks what a process died of, `faults` joins that with the pod's status, and `verdict` picks the first.
//!
//! Internal to LogCollection's programs; this crate's items may change in any release.

pub mod ansi;
mod causes;
mod complaints;
mod death;
mod diagnoser;
pub mod diff;
mod errors;
mod evidence;
mod faults;
pub mod files;
mod headline;
mod history;
mod kind;
mod launchers;
mod limits;
mod line;
mod overview;
mod pattern;
mod progress;
mod report;
mod status;
mod survival;
#[cfg(test)]
mod tests;
mod tries;
mod verdict;
mod victims;
mod weight;

pub use causes::{InvalidRules, Rules};
pub use diagnoser::Diagnoser;
pub use evidence::{LogEvidence, UsualErrors};
pub use headline::exited_when_told;
pub use history::{OtherRun, name_bad_nodes};
pub use kind::line_kind;
pub use line::{Line, Ranks, rank_of};
pub use overview::{earliest, recurrences, summary};
use pattern::pattern;
pub use progress::{LastWords, ProgressReader, Silence};
pub use report::{Attempt, Certainty, Failure, Limit, Recurrence, Recurring, name_ranks};
pub use tries::{EvidenceByLog, RunFacts, StoredLog};

/// How many lines at the end of a log are read at most.
pub const MAX_TAIL_LINES: usize = 10_000;

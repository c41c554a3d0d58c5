//! Reads what it takes to say whether a run is stuck, or was when it was stopped.

mod bars;
mod detector;
mod hindsight;
mod sampler;
mod series_history;
mod silence;

pub use bars::Attached;
pub use detector::{Assessment, Circumstances, StuckDetector};
pub(crate) use hindsight::{blame_hangs, explain, waits_for};
pub use series_history::SeriesHistory;

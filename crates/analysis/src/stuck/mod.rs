//! Whether a run is stuck. `docs/reference/stuck.md` gives the reasoning.
//!
//! A run's pods form [`Work`]s. Samples of their lines add up to each one's [`Progress`], and statuses and warnings show
//! [`Blockage`]s. The [`StallJudge`] holds both against how long they may last.

mod blockage;
mod hang;
mod judge;
mod pace;
mod progress;
mod stall;
mod work;

pub(crate) use blockage::is_queued;
pub use blockage::{Blockage, Warning, blockages};
pub use hang::Hang;
pub use judge::{BarCheck, Judgement, StallJudge, Watched};
pub use pace::{Pace, merge_paces};
pub use progress::{Mark, Progress, Redraw, Sample};
pub use stall::{Stall, name_pods};
pub use work::{Work, is_executor, works};

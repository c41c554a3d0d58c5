//! Reads one run of one container into the archive: each line once, or a gap. `docs/guarantees.md` has the reasoning.

mod assembler;
mod continuity;
mod follower;
mod instance;
mod kubelet;
#[cfg(test)]
mod model;
mod notice;
mod probe;
mod response;
mod source;
mod splitter;
#[cfg(test)]
mod tests;
mod throttle;
mod tracker;

pub use assembler::{Assembler, MASK, OpenLine, mask};
pub use follower::{Counters, Follower, Trouble};
pub use instance::{Instance, Slot, Standing, restart_of_last};
pub use kubelet::Kubelet;
pub use throttle::{FollowSlots, Pace};

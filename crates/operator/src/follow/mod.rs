//! Reads one run of one container into the archive: each line once, or a gap. `docs/guarantees.md` has the reasoning.

mod assembler;
mod client;
mod continuity;
mod follower;
mod instance;
mod kubelet;
mod masking;
#[cfg(test)]
mod model;
mod notice;
mod probe;
mod response;
mod socket;
mod source;
mod splitter;
#[cfg(test)]
mod tests;
mod throttle;
mod tracker;
mod twins;
#[cfg(test)]
mod world;

pub use assembler::{Assembler, OpenLine, PIECE_BYTES};
pub use client::log_client;
pub use follower::{Counters, Follower, Trouble};
pub use instance::{Instance, Slot, Standing, restart_of_last};
pub use kubelet::Kubelet;
pub use masking::{HELD_BYTES, MASK, mask, mask_front};
pub use source::Source;
#[cfg(test)]
pub use source::{Body, Query, SourceError};
pub use throttle::{FollowSlots, Pace};
pub use twins::Twins;

//! Reads one container instance through `pods/log`: each line once, or a gap.
//! `docs/internals/reading.md` has the reasoning.
//!
//! `follower` makes the requests and `response` reads each. What they do next is decided without I/O, by `read_mode`
//! (follow or poll), `backoff`, `silence`, `tracker` (is a line new), `continuity` (is a file the next), `ownership` (whose
//! log is it), `overlap`, `log_start` and `log_end`. Where a decision takes a side request, `container_log` and `placement` make it.

mod backoff;
mod client;
mod container_log;
mod continuity;
#[cfg(test)]
mod edge_tests;
mod follower;
#[cfg(test)]
mod known_losses;
mod log_end;
mod log_start;
#[cfg(test)]
mod model;
mod notice;
mod overlap;
mod ownership;
mod placement;
mod pod_logs;
mod probe;
mod read_mode;
mod response;
mod silence;
#[cfg(test)]
mod simulation;
mod socket;
mod source;
mod splitter;
mod status_watch;
#[cfg(test)]
mod tests;
mod tracker;

pub use client::log_client;
pub use follower::Follower;
pub use pod_logs::PodLogs;
pub use source::Source;

#[cfg(test)]
pub use source::{Body, FetchedPod, Query, SourceError};

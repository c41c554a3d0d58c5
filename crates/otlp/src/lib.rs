//! Forwards stored lines, gaps and verdicts over OTLP/HTTP. `docs/reference/forwarding.md` describes what a receiver gets.
//!
//! The [`Forwarder`] starts a `follower` for each run that has something to send. That reads a `batch` from the archive,
//! gives it to the `receiver`, and stores its cursors with the run. Nothing is queued: a batch that was not taken is
//! dropped, and read again for the next try.
//!
//! Internal to LogCollection's programs; this crate's items may change in any release.

mod answer;
mod batch;
mod client;
mod conventions;
mod forwarder;
mod line;
mod metrics;
mod proto;
mod receiver;
mod stream;
#[cfg(test)]
mod tests;
mod verdict;

pub use client::{Client, Endpoint, Transport, parse_pairs};
pub use forwarder::{Forwarder, Settings};
pub use metrics::Metrics;

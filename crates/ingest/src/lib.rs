//! Reads one stream's bytes into records and a cursor: from the kubelet, from a node's agent, or from Ray's files.
//!
//! The caller describes a stream in a [`StreamTask`] and gives it to [`spawn_stream`], with a [`StreamRunner`].
//! [`ClusterSources`] is the runner for a real cluster. Each source finds what is new in its own way, and hands that
//! to the one `sink`. A [`HoldRenewer`] tells an agent which of a pod's files are still needed. An [`Attachment`] shows
//! what a container has printed that is in no log yet.

mod assembler;
mod attachment;
mod cluster;
mod failover;
mod instance;
mod kubelet;
mod metrics;
mod node;
mod ordinals;
mod ray;
mod read_ahead;
mod sink;
mod stored;
mod task;
#[cfg(test)]
mod testing;
mod throttle;
mod trouble;

pub use attachment::Attachment;
pub use cluster::ClusterSources;
pub use instance::{Instance, InstanceStatus, Liveness, Slot, restart_of_last};
pub use kubelet::log_client;
pub use metrics::IngestMetrics;
pub use node::{Agents, HoldRenewer};
pub use sink::{Masker, Patterns};
pub use task::{StreamRunner, StreamTask, spawn_stream};
pub use throttle::{NodeSlots, RateLimiter};
pub use trouble::{Trouble, TroubleCell};

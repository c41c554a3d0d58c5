//! One collection's task: from watches to runs, pods and streams, and from the archive to status.
//!
//! `task` is the collection's life, and `driver` its event loop. The `collector` passes events to the open runs, and
//! asks `membership` which workloads are its runs, and `schedule` which of those have to be open.

mod collector;
mod context;
mod driver;
mod executor;
mod fingerprint;
mod followers;
mod handover;
mod membership;
mod plan;
mod renewers;
mod run;
mod run_info;
mod schedule;
mod streams;
mod surroundings;
mod task;
#[cfg(test)]
mod tests;
mod watches;
mod workloads;

pub use context::Context;
pub use driver::TaskState;
pub use run::AttachmentSlots;
pub use run_info::{end_released, is_loading, release};
pub use task::run;

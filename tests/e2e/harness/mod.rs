//! What the tests are built from. A test makes a [`Scenario`], starts an [`Operator`] in it, stages a workload and
//! waits for what a user would see. Everything here panics on failure, and a failed scenario prints its evidence.

pub mod argo;
pub mod batch;
pub mod browser;
pub mod cluster;
pub mod metrics;
mod objects;
mod operator;
mod plugin;
pub mod pods;
pub mod pytorch;
mod scenario;
mod status;
pub mod volcano;
mod wait;

pub use operator::Operator;
pub use plugin::Stream;
pub use pods::container;
pub use scenario::Scenario;
pub use status::Status;
pub use wait::{eventually, eventually_within};

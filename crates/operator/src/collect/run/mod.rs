//! One run while it is open: takes in its pods, records what they imply, and has it judged.

mod attachments;
mod confirmation;
mod diagnosis;
mod dormancy;
mod idle;
mod jobs;
mod links;
mod pods;
mod review;
mod state;
mod stuck;

pub use attachments::AttachmentSlots;
pub use diagnosis::Analyzers;
pub use state::{Scope, TrackedRun};

//! Pure decisions about workloads and their pods: no client, no runtime, no clock.
//!
//! Internal to LogCollection's programs; this crate's items may change in any release.

mod finding;
mod placement;
mod pod;

pub use finding::Finding;
pub use placement::Placement;
pub use pod::{Container, ContainerKind, ContainerState, Owner, Pod, PodEvent, PodPhase, PodRecord, Sighting, Termination};

//! Pure decisions about workloads and their pods: no client, no runtime, no clock.
//!
//! A [`Kind`] reads an object into a [`Workload`], which says which pods are its own and gives each a [`Placement`].
//! A [`PodRecord`] gathers what is seen of one pod, and the [`Judge`] turns a run's records into [`Finding`]s.
//!
//! Internal to LogCollection's programs; this crate's items may change in any release.

mod check;
mod exits;
mod finding;
mod first_failure;
mod json;
mod judge;
mod kinds;
mod placement;
mod pod;
mod pod_rules;
mod record;
#[cfg(test)]
mod tests;
mod trim;
mod workload;

pub use check::{CheckError, Checked, check, skipped_checks};
pub use exits::Exit;
pub use finding::Finding;
pub use first_failure::first_failure;
pub use judge::{Judge, Review};
pub use kinds::{Kind, KindName, UnknownKind, find_kind};
pub use placement::Placement;
pub use pod::{Container, ContainerKind, ContainerState, Owner, Pod, PodEvent, PodPhase, Sighting, Termination};
pub use record::PodRecord;
pub use workload::{MalformedWorkload, UnseenPod, Workload};

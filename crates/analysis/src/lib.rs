//! Pure decisions about workloads and their pods: no client, no runtime, no clock.
//!
//! A [`Kind`] reads an object into a [`Workload`], which says which pods are its own and gives each a [`Placement`].
//! A [`PodRecord`] gathers what is seen of one pod, and the [`Reviewer`] turns a run's records into [`Finding`]s.
//!
//! Internal to LogCollection's programs; this crate's items may change in any release.

mod check;
mod children;
mod claim;
mod deadline;
mod duties;
mod ending;
mod exits;
mod finding;
mod first_failure;
mod interruption;
mod json;
mod kinds;
mod lag;
mod lineage;
mod object_kind;
mod placement;
mod pod;
mod pod_rules;
mod record;
mod refusal;
mod registry;
mod reviewer;
mod series;
mod stuck;
#[cfg(test)]
mod tests;
mod trim;
mod workload;

pub use check::{CheckError, CheckReport, Checked, Checker, is_checked};
pub use children::{Child, Conclusion, Creation, Link, Miss, Origin, Report, Search, conclude};
pub use deadline::is_deadline;
pub use exits::Exit;
pub use finding::Finding;
pub use first_failure::{class_without_failure, first_failure};
pub use interruption::Interruption;
pub use lineage::{Listing, Objects};
pub use object_kind::ObjectKind;
pub use placement::Placement;
pub use pod::{Container, ContainerKind, ContainerState, Owner, Pod, PodEvent, PodPhase, Sighting, Termination};
pub use record::PodRecord;
pub use refusal::{Refusal, is_refusal};
pub use registry::{UnknownKind, find_kind};
pub use reviewer::{JobPods, Review, Reviewer};
pub use series::{Schedule, Series};
pub use stuck::{
    BarCheck, Blockage, Hang, Judgement, Mark, Pace, Progress, Redraw, Sample, Stall, StallJudge, Warning, Watched,
    Work, blockages, is_executor, merge_paces, name_pods, works,
};
pub use workload::{Kind, KindName, MalformedWorkload, UnseenPod, Workload, is_deliberate_stop};

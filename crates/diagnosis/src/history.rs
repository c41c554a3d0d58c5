//! What other runs say about this one.

use std::collections::BTreeSet;

use logcollection_api::{FailureClass, FirstFailure};

use crate::Attempt;

const MAX_NAMED_RUNS: usize = 3;

/// How another job's run ended.
pub struct OtherRun<'a> {
    pub name: &'a str,
    pub first_failure: &'a FirstFailure,
}

/// Whether a node can be at fault for failures of this class.
fn may_be_of_node(class: FailureClass) -> bool {
    use FailureClass::*;
    matches!(
        class,
        GPUHardware
            | GPUError
            | GPUDriver
            | DiskFull
            | NetworkFabric
            | NameResolution
            | Hang
            | Storage
            | NativeCrash
            | Infrastructure
    )
}

/// Names the other jobs that failed in the same way on the node of a try's first failure.
///
/// `nodes` are all that the runs at hand are known to have used. With only one, every job fails there.
pub fn name_bad_nodes(attempts: &mut [Attempt], others: &[OtherRun], nodes: &BTreeSet<&str>) {
    for attempt in attempts.iter_mut().filter(|_| nodes.len() > 1) {
        let Some(failure) = attempt.first_failure.as_ref().filter(|failure| may_be_of_node(failure.class)) else {
            continue;
        };
        let Some(node) = &failure.node else { continue };
        let alike = others.iter().filter(|other| other.first_failure.cause.as_ref() == Some(&failure.cause));
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            alike.partition(|other| other.first_failure.node.as_ref() == Some(node));
        // What happens everywhere is no fault of this node's.
        if here.len() <= elsewhere.len() {
            continue;
        }
        let names = Vec::from_iter(here.iter().take(MAX_NAMED_RUNS).map(|other| other.name)).join(", ");
        let more = Some(here.len().saturating_sub(MAX_NAMED_RUNS)).filter(|more| *more > 0);
        let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
        attempt.suspect_node = Some(node.clone());
        attempt.explain(&format!("Other jobs failed in the same way on node {node}: {names}{more}."));
    }
}

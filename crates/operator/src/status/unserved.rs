//! The status of a collection whose shard has no leader. Left alone, it would go on saying that all is well.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use logcollection_api::{ConditionType, LogCollection, LogCollectionStatus, Phase};

use super::conditions::whole_seconds;
use crate::shard::{LABEL, shard_of};

const REASON: &str = "ShardAbsent";

fn message(collection: &LogCollection) -> String {
    let shard = shard_of(&collection.metadata);
    format!("Nothing is collected: the shard {shard} has no leader. Start it, or correct the label {LABEL}.")
}

pub fn says_unserved(collection: &LogCollection) -> bool {
    collection.status.iter().flat_map(|status| &status.conditions).any(|condition| {
        condition.reason == REASON
            && condition.observed_generation == collection.metadata.generation
            && condition.message == message(collection)
    })
}

/// All that the last leader said of the logs stays.
pub fn unserved(collection: &LogCollection, now: Timestamp) -> LogCollectionStatus {
    let (mut status, generation) = (collection.status.clone().unwrap_or_default(), collection.metadata.generation);
    for (kind, holds) in [(ConditionType::Stalled, "True"), (ConditionType::Ready, "False")] {
        let earlier = status.conditions.extract_if(.., |condition| condition.type_ == kind.as_str()).next();
        let since = earlier.filter(|earlier| earlier.status == holds).map(|earlier| earlier.last_transition_time);
        let condition = Condition {
            type_: kind.as_str().into(),
            status: holds.into(),
            reason: REASON.into(),
            message: message(collection),
            observed_generation: generation,
            last_transition_time: since.unwrap_or_else(|| whole_seconds(now)),
        };
        status.conditions.insert(0, condition);
    }
    let observed_generation = generation.unwrap_or_default();
    LogCollectionStatus { observed_generation, phase: Some(Phase::Stalled), shard: None, ..status }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_replaces_readiness_keeps_the_rest_and_is_said_again_for_another_shard() {
        let condition = |kind| {
            let since = "2026-01-01T00:00:00Z";
            json!({"type": kind, "status": "True", "reason": "Any", "message": "", "lastTransitionTime": since})
        };
        let mut collection: LogCollection = serde_json::from_value(json!({
            "metadata": {"generation": 1, "labels": {LABEL: "lrage"}},
            "spec": {"workload": {"kind": "Job", "name": "train"}},
            "status": {"shard": "default", "conditions": [condition("Ready"), condition("Lossless")]},
        }))
        .unwrap();
        assert!(!says_unserved(&collection));

        let status = unserved(&collection, Timestamp::UNIX_EPOCH);
        let said = Vec::from_iter(status.conditions.iter().map(|c| format!("{} {} {}", c.type_, c.status, c.reason)));
        assert_eq!(said, ["Ready False ShardAbsent", "Stalled True ShardAbsent", "Lossless True Any"]);
        assert_eq!(status.shard, None);
        collection.status = Some(status);
        assert!(says_unserved(&collection));

        collection.metadata.labels = Some([(LABEL.into(), "large".into())].into());
        assert!(!says_unserved(&collection));
    }
}

//! One object that a collection names, cut down to what decisions need.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use logcollection_api::Outcome;
use serde_json::Value;

use crate::json::Lenient;
use crate::judge::Hearing;
use crate::kinds::Controller;
use crate::{Kind, KindName, Placement, Pod, PodRecord};

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub created: Option<Timestamp>,
    pub outcome: Outcome,
    /// When it ended, if it has and says when.
    pub ended: Option<Timestamp>,
    /// Why its steps cannot be compared with their pods.
    pub unavailable: Option<String>,
    pub(crate) deleting: bool,
    kind: KindName,
    controller: Arc<dyn Controller>,
}

/// A pod that the workload's status implies, and that we never saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnseenPod {
    /// The same from one call to the next, and unique in the run.
    pub key: String,
    pub name: Option<String>,
    pub placement: Placement,
}

#[derive(Debug, thiserror::Error)]
#[error("a {kind} has no metadata.name")]
pub struct MalformedWorkload {
    kind: &'static str,
}

impl Workload {
    /// Reads the object leniently: apart from the name, a field that is missing or odd counts as unset.
    pub fn parse(kind: &'static dyn Kind, object: &Value) -> Result<Self, MalformedWorkload> {
        let metadata = &object["metadata"];
        // A manifest that was never submitted may have only the start of a name.
        let name = metadata["name"].text().or(metadata["generateName"].text());
        let name = name.ok_or(MalformedWorkload { kind: kind.resource().kind })?;
        let labels =
            metadata["labels"].entries().filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
        let reading = kind.read(name, object);
        Ok(Self {
            name: name.to_owned(),
            uid: metadata["uid"].text().unwrap_or_default().to_owned(),
            labels: labels.collect(),
            created: metadata["creationTimestamp"].time(),
            outcome: reading.outcome,
            ended: reading.ended.filter(|_| matches!(reading.outcome, Outcome::Succeeded | Outcome::Failed)),
            unavailable: reading.unavailable,
            deleting: !metadata["deletionTimestamp"].is_null(),
            kind: kind.resource(),
            controller: reading.controller,
        })
    }

    pub fn kind(&self) -> KindName {
        self.kind
    }

    /// A label holds only a name, and names get reused, so the owner's UID has the last word.
    pub fn owns(&self, pod: &Pod) -> bool {
        self.is_named_by(pod) && pod.owners.iter().any(|owner| owner.uid == self.uid)
    }

    pub(crate) fn is_named_by(&self, pod: &Pod) -> bool {
        self.controller.workload_name(pod) == Some(&self.name)
    }

    /// Places a pod among the run's `known` pods. Pods that are first seen together must come in creation order.
    ///
    /// If the pod's own record is among them, an attempt that was derived stays as it is.
    pub fn place(&self, pod: &Pod, known: &[&PodRecord]) -> Placement {
        let stored = known.iter().find(|record| record.pod.uid == pod.uid).map(|record| &record.placement);
        self.named(self.controller.place(pod, stored, known))
    }

    /// The pods that must have run, by the workload's status, and that are not `known`.
    ///
    /// The pod watch may be behind the workload's, so a pod is lost only if it stays on this list for a while.
    pub fn unseen_pods(&self, known: &[&PodRecord]) -> Vec<UnseenPod> {
        let unseen = self.controller.unseen_pods(self, known).into_iter();
        unseen.map(|pod| UnseenPod { placement: self.named(pod.placement), ..pod }).collect()
    }

    pub(crate) fn review(&self, pods: &[&PodRecord], hearing: &mut Hearing) {
        self.controller.review(self, pods, hearing);
    }

    fn named(&self, placement: Placement) -> Placement {
        Placement { workload: format!("{}/{}", self.kind.kind, self.name), ..placement }
    }
}

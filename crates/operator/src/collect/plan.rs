//! What a collection's spec asks for, ready to act on.

use jiff::Timestamp;
use kube::core::SelectorExt;
use logcollection_analysis::{ObjectKind, Workload};
use logcollection_api::{LogCollection, Retention, Settings, Target};
use logcollection_archive::RunInfo;

use crate::follow::mask;
use crate::status::Obstacle;

#[derive(Clone)]
pub struct Plan {
    pub kind: ObjectKind,
    pub settings: Settings,
    /// Of the collection.
    pub created: Option<Timestamp>,
}

impl Plan {
    pub fn of(collection: &LogCollection) -> Result<Self, Obstacle> {
        let workload = &collection.spec.workload;
        let kind = ObjectKind::requested(&workload.kind, workload.api_version.as_deref());
        let kind = kind.map_err(|error| Obstacle { reason: "UnknownKind", message: error.to_string() })?;
        let settings = collection.spec.validate();
        let settings = settings.map_err(|error| Obstacle { reason: error.reason(), message: error.to_string() })?;
        Ok(Self { kind, settings, created: collection.metadata.creation_timestamp.as_ref().map(|time| time.0) })
    }

    pub fn selects(&self, workload: &Workload) -> bool {
        *workload.kind() == self.kind
            && match &self.settings.target {
                Target::Name(name) => *name == workload.name,
                Target::Selector(selector) => selector.matches(&workload.labels),
            }
    }

    /// Whether a run whose workload is gone belongs to the collection. Its labels are gone too, so for a selector
    /// the answer stays what it was.
    pub fn keeps(&self, run: &RunInfo) -> bool {
        (run.kind == self.kind.name() && run.api_version == self.kind.api_version())
            && match &self.settings.target {
                Target::Name(name) => *name == run.name,
                Target::Selector(_) => !run.released,
            }
    }

    pub fn retention_seconds(&self) -> Option<u64> {
        match self.settings.retention {
            Retention::For(retention) => Some(retention.as_secs()),
            Retention::Forever => None,
        }
    }

    pub fn mask(&self, text: &mut String) {
        if self.settings.redact.is_some() {
            *text = String::from_utf8_lossy(&mask(self.settings.redact.as_ref(), text.as_bytes())).into_owned();
        }
    }
}

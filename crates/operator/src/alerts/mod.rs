//! Tells Alertmanager of each run that has failed or is stuck. What is to be told follows from the runs' summaries.

mod alert;
mod outbox;
mod sender;
#[cfg(test)]
mod tests;

use std::sync::Mutex;

use jiff::Timestamp;
use logcollection_archive::{CollectionId, CollectionWriter, Fact, FailureNotice, RunInfo, RunWriter};
use tokio::sync::Notify;

pub use self::alert::{Alert, Topic, describe_failure};
use self::outbox::Outbox;
pub use self::sender::Sender;
use crate::lock;

/// What the collections hand to the [`Sender`].
#[derive(Default)]
pub struct Alerts {
    outbox: Mutex<Outbox>,
    changed: Notify,
}

impl Alerts {
    /// `alerts` are all that the collection has now.
    pub fn set(&self, collection: &CollectionId, alerts: &[Alert]) {
        if lock(&self.outbox).set(collection, alerts, Timestamp::now()) {
            self.changed.notify_one();
        }
    }

    /// Leaves the collection's alerts as they are, for another shard to go on with.
    pub fn forget(&self, collection: &CollectionId) {
        lock(&self.outbox).forget(collection);
    }

    /// Stores with each failed run that its alert was taken. The runs that it returns are still loading, and have to be
    /// kept open until it is called again.
    pub fn record_deliveries(&self, archive: &CollectionWriter) -> Vec<RunWriter> {
        let (mut loading, unrecorded) = (Vec::new(), lock(&self.outbox).unrecorded(archive.id()));
        let is_unrecorded = |info: &RunInfo| info.notice.as_ref().is_some_and(|notice| notice.alerted.is_none());
        for (id, time) in unrecorded {
            if !archive.summary(&id).is_some_and(|run| is_unrecorded(&run.info)) {
                continue;
            }
            let writer = archive.open(&id);
            let info = writer.facts().run.clone();
            match info.notice.as_deref().copied() {
                Some(notice) => {
                    let notice = Some(FailureNotice { alerted: notice.alerted.or(Some(time)), ..notice }.into());
                    writer.record(Fact::Run(RunInfo { notice, ..info }));
                }
                None => loading.push(writer),
            }
        }
        loading
    }
}

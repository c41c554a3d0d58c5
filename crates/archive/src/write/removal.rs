//! Removes runs: one that expired, or all of a collection's.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Depot, lock, retry_delay};
use crate::spool::{Journal, entries};
use crate::{CollectionId, Error, RunId, history};

const PURGES: &str = "purges";

/// While it lasts, writers of the runs that it covers keep to the spool, so it never takes later data.
pub(super) struct Removal {
    collection: CollectionId,
    run: Option<RunId>,
    /// Makes a purge outlast a restart. Expiry needs none, as it is found again.
    record: Option<PathBuf>,
}

impl Removal {
    pub fn of_run(run: &RunId) -> Self {
        Self { collection: run.collection.clone(), run: Some(run.clone()), record: None }
    }

    pub fn of_collection(collection: &CollectionId) -> Self {
        Self { collection: collection.clone(), run: None, record: None }
    }

    pub fn covers(&self, run: &RunId) -> bool {
        run.collection == self.collection && self.run.as_ref().is_none_or(|only| only == run)
    }
}

/// The returned token is cancelled when the removal is done.
pub(super) fn start(depot: &Depot, removal: Removal) -> CancellationToken {
    let removal = Arc::new(removal);
    let uploaders = close_writers(depot, &removal);
    spawn(depot, removal, uploaders)
}

pub(super) fn purge(depot: &Depot, removal: Removal) -> (Result<(), Error>, CancellationToken) {
    let record = depot.0.spool.folder.join(PURGES).join(format!("{:016x}.json", fastrand::u64(..)));
    let removal = Arc::new(Removal { record: Some(record.clone()), ..removal });
    // The spool is emptied before the record exists, so whatever is found beside a record is later data.
    let uploaders = close_writers(depot, &removal);
    let recorded = write_record(&record, &removal.collection).map_err(Error::file(record));
    (recorded, spawn(depot, removal, uploaders))
}

fn write_record(path: &Path, collection: &CollectionId) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut file = File::create_new(path)?;
    file.write_all(&serde_json::to_vec(collection)?)?;
    path.ancestors().take(3).try_for_each(|path| File::open(path)?.sync_all())
}

pub(super) fn resume_purges(depot: &Depot) -> Result<(), Error> {
    for record in entries(&depot.0.spool.folder.join(PURGES))? {
        let json = fs::read(&record).map_err(Error::file(&record))?;
        match serde_json::from_slice(&json) {
            Ok(collection) => drop(start(depot, Removal { collection, run: None, record: Some(record) })),
            // Cut short, so the finalizer was never released and the purge will be asked for again.
            Err(_) => fs::remove_file(&record).map_err(Error::file(&record))?,
        }
    }
    Ok(())
}

/// Returns a token for each of their uploaders, cancelled when it has stopped.
fn close_writers(depot: &Depot, removal: &Arc<Removal>) -> Vec<CancellationToken> {
    let mut registry = lock(&depot.0.registry);
    registry.removals.push(removal.clone());
    let mut runs: Vec<RunId> = registry.open_runs(&removal.collection).iter().map(|run| run.id.clone()).collect();
    runs.extend(registry.catalog.get(&removal.collection).into_iter().flat_map(|known| known.keys().cloned()));
    let mut uploaders = Vec::new();
    for id in runs.iter().filter(|id| removal.covers(id)) {
        depot.0.note_usage(id, 0);
        depot.lane(&id.collection).changed.notify_one();
        if let Some(run) = registry.forget(id) {
            run.close();
            Journal::new(depot.0.spool.folder_of(id)).delete_folder();
            uploaders.push(run.stopped.clone());
        }
    }
    uploaders
}

fn spawn(depot: &Depot, removal: Arc<Removal>, uploaders: Vec<CancellationToken>) -> CancellationToken {
    let (depot, done) = (depot.clone(), CancellationToken::new());
    let finish = done.clone();
    tokio::spawn(async move {
        // An upload still under way would otherwise outlive the removal.
        for uploader in uploaders {
            uploader.cancelled().await;
        }
        let mut failures = 0;
        while let Err(error) = remove(&depot, &removal).await {
            if failures == 0 {
                tracing::warn!(collection = %removal.collection.path(), %error, "cannot remove logs yet");
            }
            tokio::time::sleep(retry_delay(failures)).await;
            failures += 1;
        }
        let mut registry = lock(&depot.0.registry);
        registry.removals.retain(|other| !Arc::ptr_eq(other, &removal));
        registry.removals_ended += 1;
        finish.cancel();
    });
    done
}

async fn remove(depot: &Depot, removal: &Removal) -> Result<(), Error> {
    let runs = match &removal.run {
        Some(run) => vec![run.clone()],
        None => history::runs(&depot.0.store, &removal.collection).await?,
    };
    for run in runs {
        history::remove(&depot.0.store, &run).await?;
        tracing::info!(%run, "removed a run");
    }
    let Some(record) = removal.record.as_ref().filter(|record| record.exists()) else { return Ok(()) };
    // Durably gone before later data reaches the store, or a restart would purge that too.
    fs::remove_file(record).map_err(Error::file(record))?;
    record.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all()).map_err(Error::file(record))
}

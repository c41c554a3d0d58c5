//! The one interface to runs: list them, take a snapshot, subscribe. The store and a writer's memory both implement it.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};

use crate::catalog::CatalogEntry;
use crate::layout::FolderPattern;
use crate::{CollectionId, Error, Run, RunId, RunSummary, StreamKey};

const PARALLEL_LOADS: usize = 8;

#[async_trait]
pub(crate) trait RunSource: Send + Sync {
    /// In no order, and perhaps more than once.
    async fn collections(&self, namespace: Option<&str>, name: Option<&str>) -> Result<Vec<CollectionId>, Error>;
    /// Those that it knows without asking the store.
    fn collections_in_memory(&self, _namespace: Option<&str>, _name: Option<&str>) -> Vec<CollectionId> {
        Vec::new()
    }
    async fn list(&self, collection: &CollectionId, filter: &RunFilter) -> Result<RunListing, Error>;
    async fn snapshot(&self, id: &RunId) -> Result<Option<Arc<Run>>, Error>;
    fn subscribe(&self, id: &RunId) -> Subscription;
}

#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    /// Only runs with this name or UID.
    pub name_or_uid: Option<String>,
    /// And those that hold a job of that name.
    pub or_job: bool,
    /// Only the newest so many.
    pub newest: Option<usize>,
}

impl RunFilter {
    pub(crate) fn pattern(&self) -> Option<FolderPattern> {
        self.name_or_uid.as_deref().map(|name| FolderPattern::new(name).or_job(self.or_job.then_some(name)))
    }

    /// Names that differ can have the same folder, so with a name no run may be left out before its summary is seen.
    pub(crate) fn enough(&self) -> Option<usize> {
        self.newest.filter(|_| self.name_or_uid.is_none())
    }

    fn takes(&self, run: &RunSummary) -> bool {
        let is_named =
            |wanted| [&run.info.name, &run.info.uid].contains(&wanted) || self.or_job && run.holds_job(wanted);
        !run.deleted && self.name_or_uid.as_ref().is_none_or(is_named)
    }
}

#[derive(Debug, Default)]
pub struct RunListing {
    /// Newest first.
    pub runs: Vec<Arc<RunSummary>>,
    /// Damage to runs that match or might match.
    pub errors: Vec<String>,
}

impl RunListing {
    /// Among the errors, this one is no damage.
    pub const PARTIAL: &str = "the store does not answer, so only the runs that are being collected are known";
}

/// Chooses among a collection's entries, and loads those of the chosen that are open.
pub(crate) async fn resolve(
    source: &dyn RunSource,
    collection: &CollectionId,
    mut entries: Vec<CatalogEntry>,
    filter: &RunFilter,
) -> Result<RunListing, Error> {
    entries.retain(|entry| entry.age().is_none() || entry.summary.as_ref().is_some_and(|run| filter.takes(run)));
    entries.sort_by(CatalogEntry::newest_first);
    let (mut listing, newest) = (RunListing::default(), filter.newest.unwrap_or(usize::MAX));
    let (mut rest, mut wanted) = (&entries[..], entries.partition_point(|entry| entry.age().is_none()));
    let mut missing = newest;
    // An entry may outlast its run for a moment, and then the next oldest takes its place.
    while let Some((chosen, older)) = rest.split_at_checked(wanted.saturating_add(missing).min(rest.len()))
        && !chosen.is_empty()
    {
        let loads = Vec::from_iter(chosen.iter().map(|entry| summary_of(source, collection, entry)));
        let mut loads = futures::stream::iter(loads).buffered(PARALLEL_LOADS).enumerate();
        while let Some((index, loaded)) = loads.next().await {
            match loaded {
                Ok(Some(run)) if run.info.uid.is_empty() || filter.takes(&run) => {
                    listing.errors.extend(run.damage().iter().map(Error::to_string));
                    missing -= usize::from(index >= wanted);
                    listing.runs.extend((!run.info.uid.is_empty()).then_some(run));
                }
                Ok(_) => {}
                Err(error) if error.is_unavailable() => return Err(error),
                Err(error) => listing.errors.push(error.to_string()),
            }
        }
        (rest, wanted) = (older, 0);
    }
    listing.runs.sort_by(|a, b| a.info.newest_first(&b.info));
    listing.runs.truncate(newest);
    Ok(listing)
}

async fn summary_of(
    source: &dyn RunSource,
    collection: &CollectionId,
    entry: &CatalogEntry,
) -> Result<Option<Arc<RunSummary>>, Error> {
    match entry.open {
        true => Ok(source.snapshot(&entry.run(collection)).await?.map(|run| Arc::new(run.summary()))),
        false => Ok(entry.summary.clone()),
    }
}

pub struct Change {
    pub run: Arc<Run>,
    /// The only streams that changed. `None` if anything may have, facts included.
    pub streams: Option<Vec<StreamKey>>,
}

type Update = Result<Option<Change>, Error>;

/// The mutex is never locked: it only lets a subscription be part of something that is shared between threads.
pub struct Subscription(tokio::sync::Mutex<BoxStream<'static, Update>>);

impl Subscription {
    pub(crate) fn new(updates: impl Stream<Item = Update> + Send + 'static) -> Self {
        Self(updates.boxed().into())
    }

    /// The run as it is now, and after that whenever it has changed. `None` once it is removed. It is cancel-safe, and
    /// after an error the next call tries again.
    pub async fn next(&mut self) -> Result<Option<Change>, Error> {
        self.0.get_mut().next().await.unwrap_or(Ok(None))
    }
}

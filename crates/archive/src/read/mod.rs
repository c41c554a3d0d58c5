//! Reads an archive, with no cluster: from the store alone, or with a writer's help.

mod merge;
mod outline;
mod seek;
mod source;
mod stored;
mod stream;

use std::sync::Arc;

pub use merge::Merged;
pub use outline::Stretch;
pub use seek::Seek;
pub use source::{Change, RunFilter, RunListing, Subscription};
pub(crate) use source::{RunSource, resolve};
pub(crate) use stored::{POLL, StoreSource};
pub use stream::{Entry, Prefilter, StreamReader};

use crate::{CollectionId, Error, Run, RunId, Store, StreamKey};

#[derive(Clone)]
pub struct Archive {
    store: Store,
    source: Arc<dyn RunSource>,
}

impl Archive {
    /// For a folder, the lines still in its writer's spool are read too.
    pub fn new(store: Store) -> Self {
        Self::over(store.clone(), StoreSource::with_spool(store))
    }

    pub(crate) fn over(store: Store, source: impl RunSource + 'static) -> Self {
        Self { store, source: Arc::new(source) }
    }

    /// In order, deleted ones too. With a name given, one that has no runs may be among them.
    pub async fn find_collections(
        &self,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<Vec<CollectionId>, Error> {
        let mut found = self.source.collections(namespace, name).await?;
        found.sort();
        found.dedup();
        Ok(found)
    }

    /// Those that are known while the store is down.
    pub fn collections_in_memory(&self, namespace: Option<&str>, name: Option<&str>) -> Vec<CollectionId> {
        self.source.collections_in_memory(namespace, name)
    }

    /// It loads only those of the chosen runs that another process may be writing.
    pub async fn list(&self, collection: &CollectionId, filter: &RunFilter) -> Result<RunListing, Error> {
        self.source.list(collection, filter).await
    }

    /// `None` if nothing of the run is left, or there yet.
    pub async fn snapshot(&self, id: &RunId) -> Result<Option<Arc<Run>>, Error> {
        self.source.snapshot(id).await
    }

    pub fn subscribe(&self, id: &RunId) -> Subscription {
        self.source.subscribe(id)
    }

    /// The stream's records and gaps, as far as `run` knows them.
    pub fn read(&self, run: &Run, stream: &StreamKey) -> StreamReader {
        StreamReader::new(self.store.clone(), self.source.clone(), run, stream)
    }
}

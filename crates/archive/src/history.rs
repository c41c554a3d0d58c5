//! Reads and writes a run's commits and checkpoints, and finds and removes runs.

use futures::StreamExt;
use object_store::path::Path;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::commit::{Commit, FORMAT, Stored};
use crate::compression::{compressor, decompress};
use crate::layout::{ROOT, number_of};
use crate::{CollectionId, Error, RunId, Store};

const PARALLEL_GETS: usize = 16;
/// A stream takes about 2 KiB of a checkpoint.
const MAX_JSON_BYTES: usize = 1 << 30;

pub(crate) async fn collections(store: &Store) -> Result<Vec<CollectionId>, Error> {
    let mut found = Vec::new();
    for namespace in store.folders(&Path::from(ROOT)).await? {
        let names = store.folders(&Path::from(ROOT).join(namespace.as_str())).await?;
        found.extend(names.iter().filter_map(|name| CollectionId::parse(&namespace, name)));
    }
    Ok(found)
}

pub(crate) async fn runs(store: &Store, collection: &CollectionId) -> Result<Vec<RunId>, Error> {
    Ok(store.folders(&collection.path()).await?.iter().filter_map(|folder| RunId::parse(collection, folder)).collect())
}

/// `None` if the run is being removed. A run that does not exist has no commits.
pub(crate) async fn load(store: &Store, run: &RunId) -> Result<Option<Stored>, Error> {
    let checkpoints = store.list(&run.object("checkpoints"), None).await?;
    if checkpoints.contains(&run.tombstone()) {
        return Ok(None);
    }
    let mut stored = Stored::default();
    if let Some(newest) = checkpoints.iter().filter_map(number_of).max() {
        // Commits are never deleted, so a checkpoint that is damaged or was just replaced only costs time.
        stored = read_intact(store, run.checkpoint(newest)).await?.unwrap_or_default();
    }
    let listed = store.list(&run.object("commits"), Some(&run.commit(stored.number))).await?;
    let Some(last) = listed.iter().filter_map(number_of).max() else { return Ok(Some(stored)) };
    if last.saturating_sub(stored.number) > listed.len() as u64 + 1000 {
        return Err(Error::damaged(run.object("commits"), "most of its commits are missing"));
    }
    // By number, because a listing can miss a commit that is made while it runs.
    let mut commits = futures::stream::iter(stored.number + 1..=last)
        .map(|number| async move { (number, read_intact::<Commit>(store, run.commit(number)).await) })
        .buffered(PARALLEL_GETS);
    while let Some((number, commit)) = commits.next().await {
        match commit?.filter(|commit| commit.number == number) {
            Some(commit) => stored.apply(commit),
            None => {
                stored.damaged_commits.push(number);
                stored.number = number;
            }
        }
    }
    Ok(Some(stored))
}

/// `None` if it is missing or damaged.
async fn read_intact<T: DeserializeOwned>(store: &Store, path: Path) -> Result<Option<T>, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let stored = match store.get(&path).await {
        Err(error) if error.is_not_found() => return Ok(None),
        result => result?,
    };
    let Ok(json) = decompress(&stored, MAX_JSON_BYTES) else { return Ok(None) };
    match serde_json::from_slice(&json) {
        Ok(Versioned { format }) if format > FORMAT => Err(Error::NewerFormat { object: path.to_string(), format }),
        _ => Ok(serde_json::from_slice(&json).ok()),
    }
}

pub(crate) async fn commit(store: &Store, run: &RunId, commit: &Commit) -> Result<(), Error> {
    let path = run.commit(commit.number);
    store.put_new(&path, encode(&path, commit)?).await
}

pub(crate) async fn checkpoint(store: &Store, run: &RunId, stored: &Stored) -> Result<(), Error> {
    let path = run.checkpoint(stored.number);
    store.put(&path, encode(&path, stored)?).await?;
    let mut older = store.list(&run.object("checkpoints"), None).await?;
    older.retain(|path| number_of(path).is_some_and(|number| number < stored.number));
    store.delete(older).await
}

fn encode(path: &Path, value: &impl Serialize) -> Result<Vec<u8>, Error> {
    let mut json = serde_json::to_vec(value).map_err(|error| Error::damaged(path, error))?;
    json.push(b'\n');
    compressor().and_then(|mut compressor| compressor.compress(&json)).map_err(|error| Error::damaged(path, error))
}

/// The tombstone comes first and goes last, so a removal that is cut short never leaves half a run to be read.
pub(crate) async fn remove(store: &Store, run: &RunId) -> Result<(), Error> {
    store.put(&run.tombstone(), Vec::new()).await?;
    let mut objects = store.list(&run.path(), None).await?;
    objects.retain(|path| *path != run.tombstone());
    store.delete(objects).await?;
    store.delete_unfinished_uploads(&run.path()).await;
    store.delete(vec![run.tombstone()]).await
}

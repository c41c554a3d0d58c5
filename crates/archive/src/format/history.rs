//! Reads, writes and prunes a run's commits and checkpoints, and removes runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use object_store::path::Path;

use super::commit::Commit;
use super::head::Head;
use super::json::{self, intact};
use crate::layout::number_of;
use crate::store::{Geometry, Object, Usage};
use crate::{Error, RunId, Store, off_thread};

const PARALLEL_GETS: usize = 16;
const COMMITS_PER_CHECKPOINT: u64 = 32;
/// Commits smaller than this together are quick to read, however small the checkpoint is.
const SMALL_HISTORY_BYTES: u64 = 64 << 10;

/// The commits and checkpoints that the store holds of a run, with their sizes.
#[derive(Clone, Debug, Default)]
pub struct History {
    commits: BTreeMap<u64, u64>,
    checkpoints: Vec<Object>,
    /// The number of the newest checkpoint that can be read, or 0.
    pub checkpoint: u64,
}

impl History {
    /// Whether reading the commits since the checkpoint would cost more than the checkpoint does.
    pub fn is_long(&self, head: &Head) -> bool {
        let since: u64 = self.commits.range(self.checkpoint.saturating_add(1)..).map(|(_, size)| size).sum();
        let checkpoint = self.checkpoints.last().map_or(0, |object| object.size);
        head.number.saturating_sub(self.checkpoint) >= COMMITS_PER_CHECKPOINT
            || since >= checkpoint.max(SMALL_HISTORY_BYTES)
    }

    /// With the run's own folder.
    pub fn usage(&self, geometry: Geometry) -> Usage {
        let sizes = self.commits.values().copied().chain(self.checkpoints.iter().map(|object| object.size));
        let folders = 2 * usize::from(!self.commits.is_empty()) + usize::from(!self.checkpoints.is_empty());
        sizes.map(|size| geometry.file(size)).sum::<Usage>() + geometry.folders(folders)
    }

    pub fn add_commit(&mut self, number: u64, size: u64) {
        self.commits.insert(number, size);
    }
}

/// `None` if the run is being removed. A run that does not exist has no commits.
pub async fn load(store: &Store, run: &RunId) -> Result<Option<(Head, History)>, Error> {
    let mut checkpoints = store.list(&run.checkpoints(), None).await?;
    loop {
        if checkpoints.iter().any(|object| object.path == run.tombstone()) {
            return Ok(None);
        }
        let mut head = read_checkpoint(store, &checkpoints).await?;
        let commits = list_commits(store, run).await?;
        let history = History { commits, checkpoints, checkpoint: head.number };
        let replayed = replay(store, run, &mut head, &history).await;
        if matches!(replayed, Ok(Replay::Plain)) && newest(&history.checkpoints) == history.checkpoint {
            return Ok(Some((head, history)));
        }
        // A writer that prunes meanwhile leaves holes, and a void claim can lie in one. Both show in a new checkpoint.
        checkpoints = store.list(&run.checkpoints(), None).await?;
        if checkpoints == history.checkpoints {
            return replayed.map(|_| Some((head, history)));
        }
    }
}

fn newest(checkpoints: &[Object]) -> u64 {
    checkpoints.iter().filter_map(|object| number_of(&object.path)).max().unwrap_or(0)
}

async fn read_checkpoint(store: &Store, checkpoints: &[Object]) -> Result<Head, Error> {
    for Object { path, .. } in checkpoints.iter().rev() {
        let head = intact(json::read::<Head>(store, path).await)?;
        if let Some(head) = head.filter(|head| Some(head.number) == number_of(path)) {
            return Ok(head.upgraded());
        }
    }
    Ok(Head::default())
}

/// The size of each, by number.
async fn list_commits(store: &Store, run: &RunId) -> Result<BTreeMap<u64, u64>, Error> {
    let listed = store.list(&run.commits(), None).await?;
    Ok(listed.iter().filter_map(|object| Some((number_of(&object.path)?, object.size))).collect())
}

/// The number of the run's newest commit, or 0.
pub async fn last_commit(store: &Store, run: &RunId) -> Result<u64, Error> {
    Ok(list_commits(store, run).await?.into_keys().next_back().unwrap_or(0))
}

pub async fn commit_numbers(store: &Store, run: &RunId) -> Result<Vec<u64>, Error> {
    Ok(list_commits(store, run).await?.into_keys().collect())
}

/// `None` if it is missing or damaged.
pub async fn read_commit(store: &Store, run: &RunId, number: u64) -> Result<Option<Commit>, Error> {
    Ok(intact(json::read::<Commit>(store, &run.commit(number)).await)?.filter(|commit| commit.number == number))
}

/// Only for a commit that a checkpoint covers.
pub async fn overwrite_commit(store: &Store, run: &RunId, commit: &Commit) -> Result<(), Error> {
    let path = run.commit(commit.number);
    store.put(&path, json::encode(&path, commit)?).await
}

enum Replay {
    Plain,
    /// A commit was missing, or the epoch changed.
    Irregular,
}

async fn replay(store: &Store, run: &RunId, head: &mut Head, history: &History) -> Result<Replay, Error> {
    let last = history.commits.keys().next_back().copied().unwrap_or(0);
    if last.saturating_sub(head.number) > history.commits.len() as u64 + 1000 {
        return Err(Error::damaged(run.commits(), "most of its commits are missing, and no checkpoint can be read"));
    }
    // By number, because a listing can miss a commit that is made while it runs.
    let read = async |number| (number, read_commit(store, run, number).await);
    let mut commits = futures::stream::iter((head.number..=last).skip(1)).map(read).buffered(PARALLEL_GETS);
    let mut outcome = Replay::Plain;
    while let Some((number, commit)) = commits.next().await {
        let commit = commit?;
        if commit.as_ref().is_none_or(|commit| commit.epoch != head.epoch) {
            outcome = Replay::Irregular;
        }
        match commit {
            Some(commit) => head.apply(&commit),
            None => head.skip_damaged(number),
        }
    }
    Ok(outcome)
}

/// Returns the commit's size. It fails with a conflict if the number is taken.
pub async fn commit(store: &Store, run: &RunId, commit: &Commit) -> Result<u64, Error> {
    let path = run.commit(commit.number);
    let bytes = json::encode(&path, commit)?;
    let size = bytes.len() as u64;
    store.put_new(&path, bytes).await.map(|()| size)
}

/// A writer that has an epoch can be overtaken only by a fence, and fences are never pruned. A writer's first commit
/// has no such guard: if it was long on its way, it may have taken the number of a pruned commit, where nobody reads it.
pub async fn confirm_claim(store: &Store, run: &RunId, number: u64) -> Result<(), Error> {
    let checkpoints = store.list(&run.checkpoints(), None).await?;
    let is_void = newest(&checkpoints) >= number || checkpoints.iter().any(|object| object.path == run.tombstone());
    if is_void { Err(Error::Overtaken(run.commit(number).to_string())) } else { Ok(()) }
}

/// Saves the head twice, and deletes what that makes needless. The last commit stays, so that a reader who holds an
/// older checkpoint finds out.
pub async fn checkpoint(store: &Store, run: &RunId, head: Arc<Head>, old: &History) -> Result<History, Error> {
    let (paths, number) = (run.checkpoint_copies(head.number), head.number);
    let (path, saved) = (paths[0].clone(), head.clone());
    let bytes = off_thread(move || json::encode_large(&path, &*saved)).await?;
    let size = bytes.len() as u64;
    futures::future::try_join_all(paths.iter().map(|path| store.put(path, bytes.clone()))).await?;
    let (commits, pruned): (BTreeMap<u64, u64>, BTreeMap<u64, u64>) =
        old.commits.iter().partition(|(commit, _)| **commit >= number || head.keeps_commit(**commit));
    let older = old.checkpoints.iter().map(|object| object.path.clone()).filter(|path| number_of(path) < Some(number));
    store.delete(older.chain(pruned.into_keys().map(|commit| run.commit(commit))).collect()).await?;
    Ok(History { commits, checkpoints: paths.map(|path| Object { path, size }).into(), checkpoint: number })
}

/// The tombstone comes first and goes last, so a removal that is cut short never leaves half a run to be read. On a
/// full disk there is no room for it until the lines are gone, and perhaps not then.
pub async fn remove(store: &Store, run: &RunId) -> Result<(), Error> {
    let delete_under = async |prefix: &Path| {
        let listed = store.list(prefix, None).await?.into_iter().map(|object| object.path);
        store.delete(listed.filter(|path| *path != run.tombstone()).collect()).await?;
        store.delete_unfinished_uploads(prefix, usize::MAX).await;
        Ok::<(), Error>(())
    };
    if store.put(&run.tombstone(), Vec::new()).await.is_err() {
        delete_under(&run.chunks()).await?;
        delete_under(&run.packs()).await?;
        store
            .put(&run.tombstone(), Vec::new())
            .await
            .or_else(|error| if error.is_full() { Ok(()) } else { Err(error) })?;
    }
    delete_under(&run.path()).await?;
    store.delete(vec![run.tombstone()]).await
}

//! A collection's catalog as its writer holds it, and the writing of it.
//!
//! A run is marked open in the store's catalog before it is changed, and closed with its summary afterwards. So a closed
//! entry is true whenever the writer crashes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::catalog_state::{Draft, Files, Folder, Knowledge, Slot, State, newest_first};
use crate::catalog::{self, CatalogEntry, StoredCatalog};
use crate::store::Usage;
use crate::{CollectionId, Error, RunFilter, RunId, RunSummary, Store, lock, off_thread};

/// Only another process, or a crash, makes the catalog differ from the folders.
const COMPARE_WITH_FOLDERS_AFTER: Duration = Duration::from_secs(3600);
const TRIES: u32 = 4;

pub(super) struct CatalogWriter {
    collection: CollectionId,
    store: Store,
    state: Mutex<State>,
    /// Whoever holds it writes the changes of all who wait for it.
    requests: tokio::sync::Mutex<()>,
}

impl CatalogWriter {
    pub fn new(collection: CollectionId, store: Store) -> Self {
        Self { collection, store, state: Mutex::default(), requests: Default::default() }
    }

    /// Newest first.
    pub fn summaries(&self) -> Vec<Arc<RunSummary>> {
        lock(&self.state).ordered.clone()
    }

    /// Those that are known to be current.
    pub fn current_summaries(&self) -> Vec<Arc<RunSummary>> {
        let state = lock(&self.state);
        state.slots.values().filter(|slot| slot.is_current()).filter_map(Slot::summary).cloned().collect()
    }

    pub fn summary(&self, run: &RunId) -> Option<Arc<RunSummary>> {
        lock(&self.state).slots.get(&run.folder).filter(|slot| slot.is_current())?.summary().cloned()
    }

    /// The current summaries of the entries that were set since the last call, or the first time, of all.
    pub fn take_news(&self) -> Vec<Arc<RunSummary>> {
        let mut state = lock(&self.state);
        let folders = state.news.replace(Default::default()).unwrap_or_else(|| state.slots.keys().cloned().collect());
        let slots = folders.iter().filter_map(|folder| state.slots.get(folder));
        slots.filter(|slot| slot.is_current()).filter_map(Slot::summary).cloned().collect()
    }

    /// Those that the filter may choose; an open one has to be loaded. `None` until the store's catalog has been read.
    pub fn entries(&self, filter: &RunFilter) -> Option<Vec<CatalogEntry>> {
        let (state, pattern) = (lock(&self.state), filter.pattern());
        state.files.as_ref()?;
        let too_old = filter.enough().and_then(|count| state.ordered.get(count));
        let is_wanted = |slot: &&Slot| match (&pattern, slot.summary().zip(too_old)) {
            (Some(pattern), _) => {
                pattern.matches(&slot.entry.folder) || slot.summary().is_some_and(|run| pattern.matches_job(run))
            }
            (None, ages) => ages.is_none_or(|(run, too_old)| newest_first(run, too_old).is_lt()),
        };
        let slots = state.slots.values().filter(is_wanted);
        Some(slots.map(|slot| CatalogEntry { open: !slot.is_current(), ..slot.entry.clone() }).collect())
    }

    /// The runs whose summaries may be out of date.
    pub fn unloaded(&self) -> Vec<RunId> {
        let state = lock(&self.state);
        let slots = state.slots.values().filter(|slot| slot.entry.open && slot.knowledge == Knowledge::Stored);
        slots.map(|slot| slot.entry.run(&self.collection)).collect()
    }

    pub fn is_read(&self) -> bool {
        lock(&self.state).files.is_some()
    }

    pub fn is_empty(&self) -> bool {
        let state = lock(&self.state);
        state.slots.is_empty() && state.unsaved.is_empty()
    }

    pub fn usage(&self) -> Usage {
        lock(&self.state).usage
    }

    pub fn note_usage(&self, run: &RunId, usage: Usage) {
        let state = &mut *lock(&self.state);
        if let Some(slot) = state.slots.get_mut(&run.folder) {
            state.usage = state.usage - std::mem::replace(&mut slot.usage, usage) + usage;
        }
    }

    /// Whether the entry is closed at another commit than the run's last, or is still open though the run has finished.
    pub fn is_outdated(&self, run: &RunId, commit: u64) -> bool {
        lock(&self.state).slots.get(&run.folder).is_some_and(|slot| match slot.entry.open {
            true => slot.summary().is_some_and(|summary| summary.is_finished()),
            false => slot.entry.commit != commit,
        })
    }

    /// A writer opened the entry. One that was made up for a run that the catalog lacked names no commit.
    pub fn was_left_open(&self, run: &RunId) -> bool {
        lock(&self.state).slots.get(&run.folder).is_some_and(|slot| slot.entry.open && slot.entry.commit > 0)
    }

    /// Says that this commit and more are about to be made. It counts once `save` has worked.
    pub fn open(&self, summary: Arc<RunSummary>, commit: u64) {
        let entry = CatalogEntry { folder: summary.id.folder.clone(), commit, open: true, summary: Some(summary) };
        lock(&self.state).change(Slot::new(entry, Knowledge::Writing));
    }

    pub fn close(&self, summary: Arc<RunSummary>, commit: u64) {
        let entry = CatalogEntry { folder: summary.id.folder.clone(), commit, open: false, summary: Some(summary) };
        lock(&self.state).change(Slot::new(entry, Knowledge::Stored));
    }

    /// Takes in a run that `unloaded` named, unless it has been written or removed meanwhile. `None` if it holds nothing.
    pub fn fill(&self, run: &RunId, loaded: Option<(RunSummary, u64)>, close: bool) {
        let mut state = lock(&self.state);
        let Some(slot) = state.slots.get(&run.folder).filter(|it| it.entry.open && it.knowledge == Knowledge::Stored)
        else {
            return;
        };
        let Some((summary, commit)) = loaded else { return state.remove(&run.folder) };
        let (commit, summary) = (if close { commit } else { slot.entry.commit }, Some(Arc::new(summary)));
        let is_news = close || slot.entry.summary.is_none();
        let slot =
            Slot::new(CatalogEntry { folder: run.folder.clone(), commit, open: !close, summary }, Knowledge::Loaded);
        if is_news { state.change(slot) } else { state.insert(slot) }
    }

    pub fn remove(&self, run: &RunId) {
        lock(&self.state).remove(&run.folder);
    }

    /// Forgets everything, as if nothing had been read.
    pub fn reset(&self) {
        let mut state = lock(&self.state);
        *state = State { resets: state.resets + 1, ..State::default() };
    }

    /// Reads the store's catalog, unless that is the one that is known.
    pub async fn refresh(&self) -> Result<(), Error> {
        let _turn = self.requests.lock().await;
        let recent = |files: &&Files| files.read.elapsed() < COMPARE_WITH_FOLDERS_AFTER;
        let known = lock(&self.state).files.as_ref().filter(recent).map(|files| files.numbers.clone());
        match known {
            Some(known) if known == catalog::file_numbers(&self.store, &self.collection).await? => Ok(()),
            _ => self.read().await,
        }
    }

    async fn read(&self) -> Result<(), Error> {
        let resets = lock(&self.state).resets;
        let stored = StoredCatalog::read(&self.store, &self.collection).await?;
        let folders = catalog::stored_runs(&self.store, &self.collection).await?;
        self.store.delete_unfinished_uploads(&self.collection.catalog(), 1).await;
        let (entries, changed, files) = off_thread(move || {
            let changed = stored.changed_since_base().map(Folder::from).collect();
            (
                stored.entries(None, None),
                changed,
                Files { base: stored.base(), numbers: stored.numbers, read: Instant::now() },
            )
        })
        .await;
        let mut state = lock(&self.state);
        if state.resets == resets {
            (state.files, state.changed_since_base) = (Some(files), changed);
            state.merge(entries, folders.into_iter().map(|run| run.folder).collect());
        }
        Ok(())
    }

    /// Returns once the store's catalog has every change so far.
    pub async fn save(&self) -> Result<(), Error> {
        let wanted = lock(&self.state).revision;
        let _turn = self.requests.lock().await;
        let mut result = Ok(());
        for _ in 0..TRIES {
            let (is_saved, is_read) = {
                let state = lock(&self.state);
                (state.unsaved.values().all(|revision| *revision > wanted), state.files.is_some())
            };
            if is_saved {
                return Ok(());
            }
            if !is_read || result.is_err() {
                self.read().await?;
            }
            result = self.write().await;
            if !result.as_ref().is_err_and(Error::is_conflict) {
                break;
            }
        }
        result
    }

    /// As `save`, in a file that amends no other, so that the older ones are deleted.
    pub async fn save_whole(&self, changed: &RunId) -> Result<(), Error> {
        lock(&self.state).require_base(&changed.folder);
        self.save().await
    }

    async fn write(&self) -> Result<(), Error> {
        let Some(Draft { resets, revision, mut numbers, base, entries, removed }) = lock(&self.state).draft() else {
            return Ok(());
        };
        let mut kept = Vec::new();
        if base.is_some() || !entries.is_empty() {
            let number = numbers.last().map_or(1, |last| last.saturating_add(1));
            let path = self.collection.catalog_file(number);
            let bytes = off_thread(move || catalog::encode(base, entries, &removed)).await;
            self.store.put_new(&path, bytes.map_err(|error| Error::damaged(&path, error))?).await?;
            // A writer that has fallen behind finds a number free that was pruned. Readers take the highest.
            numbers = catalog::file_numbers(&self.store, &self.collection).await?;
            if numbers.last() != Some(&number) {
                return Err(Error::Overtaken(path.to_string()));
            }
            kept.extend(base.into_iter().chain([number]));
        }
        numbers.retain(|number| !kept.contains(number));
        self.store.delete(numbers.into_iter().map(|number| self.collection.catalog_file(number)).collect()).await?;
        let state = &mut *lock(&self.state);
        if let Some(files) = state.files.as_mut().filter(|_| state.resets == resets) {
            (files.base, files.numbers) = (kept.first().copied(), kept);
            state.unsaved.retain(|_, changed| *changed > revision);
            if base.is_none() {
                state.base_due.take_if(|due| *due <= revision);
                state.changed_since_base = state.unsaved.keys().cloned().collect();
            }
        }
        Ok(())
    }

    /// Deletes the store's catalog, which takes no room on a full disk.
    pub async fn delete(&self) -> Result<(), Error> {
        let _turn = self.requests.lock().await;
        let numbers = catalog::file_numbers(&self.store, &self.collection).await?;
        self.store.delete(numbers.into_iter().map(|number| self.collection.catalog_file(number)).collect()).await?;
        self.store.delete_unfinished_uploads(&self.collection.path(), 2).await;
        self.reset();
        Ok(())
    }
}

//! A collection's catalog in its writer's memory: the entries in order, and which of them the store lacks.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::time::Instant;

use crate::RunSummary;
use crate::catalog::CatalogEntry;
use crate::store::Usage;

/// Status shows the pods of no more runs than this.
const RUNS_WITH_PODS: usize = 10;
/// A file holds every entry if that is no more than this, or if it would otherwise hold more changes than this and
/// than the square root of twice the entries, at which writing changes and writing bases cost the same.
const FEW_ENTRIES: usize = 32;

pub type Folder = Arc<str>;

#[derive(Default)]
pub struct State {
    /// Tells a request that was under way that its result no longer applies.
    pub resets: u64,
    /// `None` until the store's catalog has been read.
    pub files: Option<Files>,
    pub slots: HashMap<Folder, Slot>,
    /// The summaries that have an age, newest first.
    pub ordered: Vec<Arc<RunSummary>>,
    pub usage: Usage,
    pub changed_since_base: HashSet<Folder>,
    /// With the revision of each one's last change.
    pub unsaved: HashMap<Folder, u64>,
    pub revision: u64,
    /// The next file has to hold every entry, as of this revision or a later one.
    pub base_due: Option<u64>,
    /// The entries that were set since someone last asked. `None` if nobody has.
    pub news: Option<HashSet<Folder>>,
}

pub struct Files {
    pub numbers: Vec<u64>,
    pub base: Option<u64>,
    pub read: Instant,
}

pub struct Slot {
    pub entry: CatalogEntry,
    pub knowledge: Knowledge,
    pub usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Knowledge {
    /// The entry is as the store's catalog has it.
    Stored,
    /// The entry is open, but the run has been loaded since, and its summary is current.
    Loaded,
    /// This process is writing the run.
    Writing,
}

/// The next file.
pub struct Draft {
    pub resets: u64,
    pub revision: u64,
    pub numbers: Vec<u64>,
    pub base: Option<u64>,
    pub entries: Vec<CatalogEntry>,
    pub removed: Vec<Folder>,
}

impl Slot {
    pub fn new(entry: CatalogEntry, knowledge: Knowledge) -> Self {
        Self { usage: entry.summary.as_ref().map(|summary| summary.usage()).unwrap_or_default(), entry, knowledge }
    }

    pub fn is_current(&self) -> bool {
        !self.entry.open || self.knowledge == Knowledge::Loaded
    }

    pub fn summary(&self) -> Option<&Arc<RunSummary>> {
        self.entry.summary.as_ref().filter(|_| self.entry.age().is_some())
    }
}

impl State {
    fn place_of(&self, summary: &RunSummary) -> Result<usize, usize> {
        self.ordered.binary_search_by(|other| newest_first(other, summary))
    }

    fn take(&mut self, folder: &str) {
        let Some(slot) = self.slots.remove(folder) else { return };
        self.usage = self.usage - slot.usage;
        self.news.iter_mut().for_each(|news| _ = news.remove(folder));
        if let Some(Ok(place)) = slot.summary().map(|summary| self.place_of(summary)) {
            self.ordered.remove(place);
        }
    }

    pub fn insert(&mut self, slot: Slot) {
        self.take(&slot.entry.folder);
        self.usage = self.usage + slot.usage;
        let summary = slot.summary().cloned();
        self.news.iter_mut().for_each(|news| _ = news.insert(slot.entry.folder.clone()));
        self.slots.insert(slot.entry.folder.clone(), slot);
        if let Some(summary) = summary {
            let (Ok(place) | Err(place)) = self.place_of(&summary);
            self.ordered.insert(place, summary);
            self.drop_pods(place.max(RUNS_WITH_PODS));
        }
    }

    fn drop_pods(&mut self, place: usize) {
        let Some(summary) = self.ordered.get_mut(place) else { return };
        if let Some(slot) = self.slots.get_mut(&summary.id.folder)
            && summary.troubled_pods.len() + summary.other_pods.len() > 0
        {
            *summary = Arc::new(summary.without_pods());
            slot.entry.summary = Some(summary.clone());
        }
    }

    fn touch(&mut self, folder: &Folder) {
        self.revision += 1;
        self.unsaved.insert(folder.clone(), self.revision);
        self.changed_since_base.insert(folder.clone());
    }

    pub fn require_base(&mut self, changed: &Folder) {
        self.touch(changed);
        self.base_due = Some(self.revision);
    }

    pub fn change(&mut self, slot: Slot) {
        self.touch(&slot.entry.folder);
        self.insert(slot);
    }

    pub fn remove(&mut self, folder: &Folder) {
        self.touch(folder);
        self.take(folder);
    }

    /// Takes in the store's catalog, except where this process knows better, and makes it agree with the folders.
    pub fn merge(&mut self, mut stored: Vec<CatalogEntry>, folders: HashSet<Folder>) {
        let mut own = std::mem::take(&mut self.slots);
        (self.ordered, self.usage) = Default::default();
        self.changed_since_base.extend(self.unsaved.keys().cloned());
        own.retain(|folder, slot| {
            self.unsaved.contains_key(folder) || slot.entry.open && slot.knowledge != Knowledge::Stored
        });
        // In order, each goes to the end of the list.
        stored.sort_by(CatalogEntry::newest_first);
        for entry in stored {
            match own.remove(&entry.folder) {
                Some(slot) if (slot.entry.commit, slot.entry.open) == (entry.commit, entry.open) => self.insert(slot),
                Some(slot) if slot.knowledge == Knowledge::Writing || slot.entry.commit >= entry.commit => {
                    self.change(slot)
                }
                None if self.unsaved.contains_key(&entry.folder) => {}
                _ => self.insert(Slot::new(entry, Knowledge::Stored)),
            }
        }
        own.into_values().for_each(|slot| self.change(slot));
        let is_gone = |slot: &&Slot| slot.knowledge != Knowledge::Writing && !folders.contains(&slot.entry.folder);
        let gone = Vec::from_iter(self.slots.values().filter(is_gone).map(|slot| slot.entry.folder.clone()));
        gone.iter().for_each(|folder| self.remove(folder));
        for folder in folders {
            if !self.slots.contains_key(&folder) && !self.unsaved.contains_key(&folder) {
                self.change(Slot::new(CatalogEntry::unknown(folder), Knowledge::Stored));
            }
        }
    }

    pub fn draft(&self) -> Option<Draft> {
        let files = self.files.as_ref()?;
        let most_changes = FEW_ENTRIES.max((2 * self.slots.len()).isqrt());
        let may_amend = self.slots.len() > FEW_ENTRIES && self.changed_since_base.len() <= most_changes;
        let base = files.base.filter(|_| may_amend && self.base_due.is_none());
        let (mut entries, mut removed) = (Vec::new(), Vec::new());
        match base {
            None => entries.extend(self.slots.values().map(|slot| slot.entry.clone())),
            Some(_) => self.changed_since_base.iter().for_each(|folder| match self.slots.get(folder) {
                Some(slot) => entries.push(slot.entry.clone()),
                None => removed.push(folder.clone()),
            }),
        }
        Some(Draft {
            resets: self.resets,
            revision: self.revision,
            numbers: files.numbers.clone(),
            base,
            entries,
            removed,
        })
    }
}

pub fn newest_first(a: &RunSummary, b: &RunSummary) -> std::cmp::Ordering {
    a.info.newest_first(&b.info).then_with(|| a.id.folder.cmp(&b.id.folder))
}

//! The files of one container that somebody has asked for. All that exist are held open, which costs nothing. Those
//! that the kubelet has removed are held only while they are needed.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::folder::{ContainerFolder, Entry, LogFolder, Place};
use super::part::Part;
use super::wire::Need;

const MIN_FILE_BYTES: u64 = 64 << 10;

/// The files of one run of the container.
#[derive(Default)]
pub struct RunFiles {
    /// Oldest first, with no file missing in between.
    pub parts: Vec<Part>,
    /// The first of them is known to be the run's first.
    pub from_start: bool,
    /// One of them cannot be read.
    pub unusable: bool,
}

impl RunFiles {
    /// A compressed copy takes the place of its original.
    fn add(&mut self, part: Part) {
        self.parts.retain(|known| part.first.is_none() || known.first != part.first);
        self.parts.push(part);
    }

    /// The kubelet removes files oldest first, and so do we.
    fn oldest_removed(&self) -> Option<&Part> {
        self.parts.first().filter(|part| part.removed.is_some())
    }
}

pub struct Shelf {
    place: Place,
    /// The kubelet's `containerLogMaxFiles`.
    max_files: usize,
    /// By holder, with when it last said so.
    pub needs: HashMap<String, (Need, Instant)>,
    pub runs: BTreeMap<u32, RunFiles>,
    /// The folder's entries as last taken in.
    listed: Vec<Entry>,
    pub changed: watch::Sender<()>,
}

impl Shelf {
    pub fn new(place: Place, max_files: usize) -> Self {
        let (needs, runs, listed, changed) = Default::default();
        Self { place, max_files, needs, runs, listed, changed }
    }

    pub fn scan(&mut self, root: &LogFolder) {
        let mut changed = false;
        // Before the listing: a file that is gone now then has its compressed copy in it.
        for run in self.runs.values_mut() {
            for part in &mut run.parts {
                let result = part.refresh();
                run.unusable |= result.is_err();
                changed |= result.unwrap_or(true);
            }
        }
        if let Ok((listed, folder)) = root.container(&self.place).and_then(|folder| Ok((folder.list()?, folder)))
            && listed != self.listed
        {
            self.take_in(&folder, listed);
            changed = true;
        }
        if changed {
            self.runs.values_mut().for_each(|run| run.parts.sort_by_key(|part| (part.first.is_none(), part.first)));
            self.changed.send_replace(());
        }
    }

    fn take_in(&mut self, folder: &ContainerFolder, listed: Vec<Entry>) {
        // Nothing is taken from a listing that a rotation has overtaken: a file could be missing from it.
        let mut opened = Vec::new();
        for entry in listed.iter().filter(|entry| !self.listed.contains(entry)) {
            opened.push((entry, folder.open(entry).and_then(|file| Part::new(file, entry.compressed))));
        }
        if !folder.list().is_ok_and(|again| again == listed) {
            return;
        }
        // Originals first, so that their compressed copies replace them.
        opened.sort_by_key(|(entry, _)| entry.compressed);
        for (entry, part) in opened {
            let rotated = listed.iter().filter(|other| other.restart == entry.restart && other.rotated).count();
            // To make room for a rotation, the kubelet removes all but this many rotated files.
            let from_start = rotated == 0 || rotated < self.max_files.saturating_sub(2);
            let run = self.runs.entry(entry.restart).or_insert_with(|| RunFiles { from_start, ..RunFiles::default() });
            match part {
                Ok(part) if run.parts.iter().any(|known| known.inode == part.inode) => {}
                Ok(part) => run.add(part),
                Err(error) => report(&self.place, entry, &error, &mut run.unusable),
            }
        }
        self.listed = listed;
    }

    /// Lets go of removed files that nobody needs, or that have been held for `max_hold`. Returns the bytes that
    /// were still needed.
    pub fn release(&mut self, max_hold: Duration) -> u64 {
        let need = self.needs.values().map(|(need, _)| *need).min();
        let mut dropped = 0;
        for restart in Vec::from_iter(self.runs.keys().copied()) {
            while let Some(part) = self.runs.get(&restart).and_then(RunFiles::oldest_removed) {
                // A run that printed nothing has one file, with no time.
                let needed = need.is_some_and(|need| need <= Need { restart, file: part.first.or(need.file) });
                if needed && part.removed.is_some_and(|removed| removed.elapsed() < max_hold) {
                    break;
                }
                dropped += self.drop_first_of(restart) * u64::from(needed);
            }
        }
        dropped
    }

    /// The disk that only we keep in use. Even an empty file takes an inode and a descriptor.
    pub fn held_bytes(&self) -> u64 {
        let removed = self.runs.values().flat_map(|run| &run.parts).filter(|part| part.removed.is_some());
        removed.map(|part| part.size.max(MIN_FILE_BYTES)).sum()
    }

    /// Returns the file's size.
    pub fn drop_oldest(&mut self) -> Option<u64> {
        let (restart, _) = self.runs.iter().find(|(_, run)| run.parts.iter().any(|part| part.removed.is_some()))?;
        Some(self.drop_first_of(*restart))
    }

    fn drop_first_of(&mut self, restart: u32) -> u64 {
        let Some(run) = self.runs.get_mut(&restart) else { return 0 };
        let size = run.parts.drain(..1.min(run.parts.len())).map(|part| part.size).sum();
        run.from_start = false;
        if run.parts.is_empty() {
            self.runs.remove(&restart);
        }
        self.changed.send_replace(());
        size
    }

    pub fn last_run(&self) -> Option<u32> {
        self.runs.keys().next_back().copied()
    }
}

fn report(place: &Place, entry: &Entry, error: &io::Error, unusable: &mut bool) {
    if !std::mem::replace(unusable, true) {
        tracing::warn!(?place, file = entry.name, %error, "cannot read a log file; the operator will use pods/log");
    }
}

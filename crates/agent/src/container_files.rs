//! The files of one container that somebody has asked for. All that exist are held open, which costs nothing. Those
//! that the kubelet has removed are held only while they are needed.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;

use crate::first_files::{FirstFile, FirstFiles};
use crate::folder::{ContainerFolder, ContainerPath, Entry, LogFolder};
use crate::log_file::LogFile;
use crate::wire::Need;

const MIN_FILE_BYTES: u64 = 64 << 10;
/// The most times that one scan lists a folder that keeps changing.
const MAX_LISTINGS: usize = 3;
/// On some file systems, changes that are less than this apart leave a folder with the same time.
const COARSEST_FILE_TIME: Duration = Duration::from_secs(2);

/// The files of one instance of the container.
#[derive(Default)]
pub struct InstanceFiles {
    /// Oldest first.
    pub files: Vec<LogFile>,
    /// The first file is known to be the instance's first.
    pub from_start: bool,
    /// It had fewer files than the kubelet is taken to keep, so that the loss of the first is unlikely.
    pub had_room: bool,
    /// A file cannot be read, or positions in the files mean nothing. None is then held.
    pub unusable: bool,
}

impl InstanceFiles {
    /// A compressed copy takes the place of its original.
    fn add(&mut self, mut file: LogFile, entry: &Entry) {
        self.files.retain(|known| known.size > 0 || known.removed.is_none());
        let later = |known: &LogFile| entry.rotated && known.first.is_none_or(|first| Some(first) >= file.first);
        let index = self.files.iter().position(later).unwrap_or(self.files.len());
        match self.files.get_mut(index).filter(|known| entry.compressed && known.first == file.first) {
            Some(original) => {
                file.after_hole = original.after_hole;
                *original = file;
            }
            None => self.files.insert(index, file),
        }
    }

    /// Returns whether anything changed.
    fn refresh(&mut self) -> io::Result<bool> {
        self.files.iter_mut().try_fold(false, |changed, file| Ok(file.refresh()? || changed))
    }

    fn mark_unusable(&mut self, path: &ContainerPath, error: &io::Error) {
        self.files.clear();
        if !std::mem::replace(&mut self.unusable, true) {
            tracing::warn!(?path, %error, "cannot read a log file; the operator will use pods/log");
        }
    }

    /// The kubelet removes files oldest first, and so do we.
    fn oldest_removed(&self) -> Option<&LogFile> {
        self.files.first().filter(|file| file.removed.is_some())
    }
}

pub struct ContainerFiles {
    path: ContainerPath,
    /// The kubelet's `containerLogMaxFiles`.
    max_files: usize,
    /// What each holder needs, and when it last said so.
    pub needs: HashMap<String, (Need, Instant)>,
    pub instances: BTreeMap<u32, InstanceFiles>,
    /// The folder's entries as last taken in.
    listed: Vec<Entry>,
    /// The folder, and the time that it has for as long as it holds just those entries.
    settled: Option<(ContainerFolder, SystemTime)>,
    /// Readers have not been told of the last change.
    has_news: bool,
    pub changed: watch::Sender<()>,
    /// When the container was first asked for, unless it has had a file since.
    pub unwritten_since: Option<Instant>,
}

impl ContainerFiles {
    pub fn new(path: ContainerPath, max_files: usize) -> Self {
        let (needs, instances, listed, settled, has_news, changed) = Default::default();
        let unwritten_since = Some(Instant::now());
        Self { path, max_files, needs, instances, listed, settled, has_news, changed, unwritten_since }
    }

    pub fn scan(&mut self, root: &LogFolder, first_files: &FirstFiles) {
        let mut changed = false;
        // Before the listing: a file that is gone now then has its compressed copy in it.
        for instance in self.instances.values_mut() {
            changed |=
                instance.refresh().inspect_err(|error| instance.mark_unusable(&self.path, error)).unwrap_or(true);
        }
        self.settled.take_if(|(folder, time)| folder.modified() != Some(*time));
        if self.settled.is_none()
            && let Ok(folder) = root.container(&self.path)
        {
            let time = folder.modified().filter(|time| time.elapsed().is_ok_and(|age| age > COARSEST_FILE_TIME));
            for listed in (0..MAX_LISTINGS).map_while(|_| folder.list().ok()) {
                changed |= listed != self.listed;
                self.unwritten_since.take_if(|_| !listed.is_empty());
                if listed == self.listed || self.apply_listing(&folder, listed, first_files) {
                    self.settled = time.map(|time| (folder, time));
                    break;
                }
            }
        }
        if changed {
            // Positions are ordered by these times.
            for instance in self.instances.values_mut() {
                if !instance.files.iter().filter_map(|file| file.first).is_sorted_by(|older, newer| older < newer) {
                    instance.mark_unusable(&self.path, &io::Error::other("it begins before the file that it follows"));
                }
            }
            self.has_news = true;
        }
    }

    /// What wakes the readers, if a scan has found a change since the last call.
    pub fn take_news(&mut self) -> Option<watch::Sender<()>> {
        std::mem::take(&mut self.has_news).then(|| self.changed.clone())
    }

    /// Takes nothing, and returns false, if a rotation has overtaken the listing: a file could be missing from it.
    fn apply_listing(&mut self, folder: &ContainerFolder, listed: Vec<Entry>, first_files: &FirstFiles) -> bool {
        let mut opened = Vec::new();
        for entry in listed.iter().filter(|entry| !self.listed.contains(entry)) {
            opened.push((entry, folder.open(entry).and_then(|file| LogFile::new(file, entry.compressed))));
        }
        let first_files = first_files.look(&self.path, folder).unwrap_or_default();
        if !folder.list().is_ok_and(|again| again == listed) {
            return false;
        }
        let is_whole = |restart: u32| first_files.get(&restart).is_some_and(FirstFile::is_present);
        let rotated = |restart: u32| listed.iter().filter(|one| one.restart == restart && one.rotated).count();
        // If an instance's newest file has gone since we last looked, so may others that we never saw.
        let overtaken =
            self.instances.iter().filter(|(restart, _)| !is_whole(**restart)).filter_map(|(restart, instance)| {
                Some((*restart, instance.files.last().filter(|file| file.removed.is_some())?.inode))
            });
        let overtaken = Vec::from_iter(overtaken);
        let is_headless = |restart: &u32| {
            !self.instances.contains_key(restart) && first_files.get(restart) == Some(&FirstFile::Removed)
        };
        let headless = Vec::from_iter(first_files.keys().copied().filter(is_headless));
        // Originals come before the compressed copies that replace them, and the live file last.
        opened.sort_by_key(|(entry, _)| (!entry.rotated, entry.compressed));
        for (entry, file) in opened {
            let instance = self.instances.entry(entry.restart).or_insert_with(|| InstanceFiles {
                from_start: is_whole(entry.restart),
                had_room: rotated(entry.restart) + 1 < self.max_files,
                ..InstanceFiles::default()
            });
            match file {
                Ok(file) if instance.unusable || instance.files.iter().any(|known| known.inode == file.inode) => {}
                Ok(file) => instance.add(file, entry),
                Err(error) => instance.mark_unusable(&self.path, &error),
            }
        }
        for (restart, inode) in overtaken {
            let files = self.instances.get_mut(&restart).into_iter().flat_map(|instance| &mut instance.files);
            if let Some(next) = files.skip_while(|file| file.inode != inode).nth(1) {
                next.after_hole = true;
            }
        }
        for restart in headless {
            if let Some(oldest) = self.instances.get_mut(&restart).and_then(|instance| instance.files.first_mut()) {
                oldest.after_hole = true;
            }
        }
        self.listed = listed;
        true
    }

    /// Lets go of removed files that nobody needs, or that have been held for `max_hold`. Returns the bytes that
    /// were still needed.
    pub fn release(&mut self, max_hold: Duration) -> u64 {
        let need = self.needs.values().map(|(need, _)| *need).min();
        let mut dropped = 0;
        for restart in Vec::from_iter(self.instances.keys().copied()) {
            while let Some(file) = self.instances.get(&restart).and_then(InstanceFiles::oldest_removed) {
                // An instance that printed nothing has one file, with no time.
                let needed = need.is_some_and(|need| need <= Need { restart, file: file.first.or(need.file) });
                if needed && file.removed.is_some_and(|removed| removed.elapsed() < max_hold) {
                    break;
                }
                dropped += self.drop_first_of(restart) * u64::from(needed);
            }
        }
        dropped
    }

    /// The disk that only we keep in use. Even an empty file takes an inode and a descriptor.
    pub fn held_bytes(&self) -> u64 {
        let removed =
            self.instances.values().flat_map(|instance| &instance.files).filter(|file| file.removed.is_some());
        removed.map(|file| file.size.max(MIN_FILE_BYTES)).sum()
    }

    /// Returns the file's size.
    pub fn drop_oldest(&mut self) -> Option<u64> {
        let (restart, _) =
            self.instances.iter().find(|(_, instance)| instance.files.iter().any(|file| file.removed.is_some()))?;
        Some(self.drop_first_of(*restart))
    }

    fn drop_first_of(&mut self, restart: u32) -> u64 {
        let Some(instance) = self.instances.get_mut(&restart) else { return 0 };
        let size = instance.files.drain(..1.min(instance.files.len())).map(|file| file.size).sum();
        instance.from_start = false;
        match instance.files.first_mut() {
            Some(next) => next.after_hole = true,
            None => drop(self.instances.remove(&restart)),
        }
        self.changed.send_replace(());
        size
    }

    pub fn last_restart(&self) -> Option<u32> {
        self.instances.keys().next_back().copied()
    }
}

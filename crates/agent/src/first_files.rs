//! Knows whether each log on the node still has its first file, also if nobody has asked for that log yet.
//!
//! A folder's listing does not show it, because how many files a kubelet keeps is its own setting. So the names in
//! every folder are looked at often enough to see the first file get its rotated name. No file is opened for that.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use logcollection_runtime::lock;

use crate::folder::{ContainerFolder, ContainerPath, Entry, LogFolder, is_no_log_folder};

/// No kubelet can be set to rotate a log more often than this.
const BETWEEN_ROTATIONS: Duration = Duration::from_secs(3);
pub const SURVEY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FirstFile {
    Live {
        inode: u64,
    },
    /// Its name, which a compressed copy keeps.
    Rotated(String),
    Removed,
    /// The log was rotated while we were not looking.
    Unknown,
}

impl FirstFile {
    pub fn is_present(&self) -> bool {
        matches!(self, Self::Live { .. } | Self::Rotated(_))
    }

    /// `files` are those of one instance, and `before` is what the last look at them showed. An instance that `is_new`
    /// has had time for one rotation at most, and that removes no file.
    fn judge(before: Option<Self>, files: &[&Entry], is_new: bool) -> Self {
        match (before, files) {
            (None, [only]) if !only.rotated => Self::Live { inode: only.inode },
            (None, [first] | [first, Entry { rotated: false, .. }] | [Entry { rotated: false, .. }, first])
                if is_new && first.rotated && !first.compressed =>
            {
                Self::Rotated(first.name.clone())
            }
            (Some(Self::Live { inode }), [only]) if !only.rotated && only.inode == inode => Self::Live { inode },
            (Some(Self::Live { inode }), _) => {
                // An inode is used again once its file has gone, but by then an older file is in the folder.
                let oldest = files.iter().filter(|file| file.rotated).min_by_key(|file| &file.name);
                let renamed = oldest.filter(|file| file.inode == inode && !file.compressed);
                renamed.map_or(Self::Unknown, |file| Self::Rotated(file.name.clone()))
            }
            (Some(Self::Rotated(name)), _) if files.iter().any(|file| file.name.trim_end_matches(".gz") == name) => {
                Self::Rotated(name)
            }
            (Some(Self::Rotated(_) | Self::Removed), _) => Self::Removed,
            (None | Some(Self::Unknown), _) => Self::Unknown,
        }
    }
}

/// By restart count.
pub type ByInstance = BTreeMap<u32, FirstFile>;

#[derive(Default)]
pub struct FirstFiles(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_container: HashMap<ContainerPath, ByInstance>,
    /// When the last survey that saw every folder began. An instance that is not known has started since.
    surveyed: Option<Instant>,
}

impl FirstFiles {
    /// Looks at every container on the node, and forgets those that have gone.
    pub fn survey(&self, root: &LogFolder, began: Instant) {
        let Ok(paths) = root.containers() else { return };
        let (mut listed, mut saw_all) = (HashSet::new(), true);
        for path in paths {
            let look = path.and_then(|path| {
                listed.insert(path.clone());
                self.look(&path, &root.container(&path)?)
            });
            saw_all &= look.err().is_none_or(|error| is_no_log_folder(&error));
        }
        let mut known = lock(&self.0);
        known.by_container.retain(|path, _| listed.contains(path));
        known.surveyed = saw_all.then_some(began);
    }

    pub fn look(&self, path: &ContainerPath, folder: &ContainerFolder) -> io::Result<ByInstance> {
        // Held while listing, so that an older listing is never judged after a newer one.
        let mut known = lock(&self.0);
        let listed = folder.list()?;
        let is_new = known.surveyed.is_some_and(|surveyed| surveyed.elapsed() < BETWEEN_ROTATIONS);
        let mut by_restart = BTreeMap::<u32, Vec<&Entry>>::new();
        listed.iter().for_each(|entry| by_restart.entry(entry.restart).or_default().push(entry));
        let mut before = known.by_container.remove(path).unwrap_or_default();
        let judge =
            |(restart, files): (u32, Vec<_>)| (restart, FirstFile::judge(before.remove(&restart), &files, is_new));
        let now: ByInstance = by_restart.into_iter().map(judge).collect();
        known.by_container.insert(path.clone(), now.clone());
        Ok(now)
    }
}

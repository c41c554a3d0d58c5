//! The kubelet's log folder: `<namespace>_<pod>_<UID>/<container>/<restart>.log[.<time>[.gz]]`. Nothing outside it can
//! be opened: names have no slash and are never `..`, and no link is followed.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{Dir, Mode, OFlags, openat};
use rustix::io::Errno;

use crate::wire::PodRef;

const OPEN: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC).union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK);

/// Where one container's files are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ContainerPath {
    pod: String,
    container: String,
}

impl ContainerPath {
    pub fn new(PodRef { namespace, name, uid }: &PodRef, container: &str) -> Result<Self, String> {
        let is_name = |text: &str| {
            (1..=253).contains(&text.len())
                && !text.starts_with('.')
                && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        };
        match [namespace, name, uid, container].into_iter().find(|text: &&str| !is_name(text)) {
            Some(text) => Err(format!("{:?} is not a Kubernetes name", format!("{text:.300}"))),
            None => Ok(Self { pod: format!("{namespace}_{name}_{uid}"), container: container.into() }),
        }
    }

    pub fn is_of(&self, PodRef { uid, .. }: &PodRef) -> bool {
        self.pod.rsplit('_').next() == Some(uid)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    pub inode: u64,
    pub restart: u32,
    pub rotated: bool,
    pub compressed: bool,
}

impl Entry {
    fn parse(name: &str, inode: u64) -> Option<Self> {
        let (restart, suffix) = name.split_once(".log")?;
        let time = suffix.strip_suffix(".gz").unwrap_or(suffix);
        let rotated = time.strip_prefix('.').is_some_and(|time| time.bytes().all(|c| c.is_ascii_digit() || c == b'-'));
        let compressed = time != suffix;
        (rotated || suffix.is_empty()).then_some(Self {
            name: name.into(),
            inode,
            restart: restart.parse().ok()?,
            rotated,
            compressed,
        })
    }
}

pub struct LogFolder(OwnedFd);

pub struct ContainerFolder(File);

impl LogFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::DIRECTORY, Mode::empty())?))
    }

    /// Every container that has a folder, and an error for each pod whose folder cannot be listed.
    pub fn containers(&self) -> io::Result<Vec<io::Result<ContainerPath>>> {
        let mut paths = Vec::new();
        for pod in names_in(&self.0)? {
            let folder = openat(&self.0, &pod, OPEN | OFlags::DIRECTORY, Mode::empty()).map_err(io::Error::from);
            let path = |container| Ok(ContainerPath { pod: pod.clone(), container });
            match folder.and_then(|folder| names_in(&folder)) {
                Ok(containers) => paths.extend(containers.into_iter().map(path)),
                Err(error) => paths.push(Err(error)),
            }
        }
        Ok(paths)
    }

    pub fn container(&self, path: &ContainerPath) -> io::Result<ContainerFolder> {
        let pod = openat(&self.0, &path.pod, OPEN | OFlags::DIRECTORY, Mode::empty())?;
        Ok(ContainerFolder(openat(pod, &path.container, OPEN | OFlags::DIRECTORY, Mode::empty())?.into()))
    }
}

/// Whether the folder has gone, or is one that we could never read. Any other error may hide a log.
pub fn is_no_log_folder(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS))
}

fn names_in(folder: &OwnedFd) -> io::Result<Vec<String>> {
    let entries: Vec<_> = Dir::read_from(folder)?.collect::<Result<_, _>>()?;
    let names = entries.iter().filter_map(|entry| entry.file_name().to_str().ok());
    Ok(names.filter(|name| !name.starts_with('.')).map(Into::into).collect())
}

impl ContainerFolder {
    /// When an entry was last added, renamed or removed. `None` if the folder itself has been removed.
    pub fn modified(&self) -> Option<SystemTime> {
        self.0.metadata().ok().filter(|metadata| metadata.nlink() > 0)?.modified().ok()
    }

    pub fn list(&self) -> io::Result<Vec<Entry>> {
        let entries: Vec<_> = Dir::read_from(&self.0)?.collect::<Result<_, _>>()?;
        Ok(entries.iter().filter_map(|entry| Entry::parse(entry.file_name().to_str().ok()?, entry.ino())).collect())
    }

    pub fn open(&self, entry: &Entry) -> io::Result<File> {
        let file = File::from(openat(&self.0, &entry.name, OPEN, Mode::empty())?);
        file.metadata()?.is_file().then_some(file).ok_or_else(|| io::Error::other("it is not a regular file"))
    }
}

//! The spool: local, append-only files that hold lines and facts until a commit does.
//!
//! Whatever touches a file here waits for the disk, and so belongs off the runtime's threads.

mod body;
mod budget;
mod file;
mod frame;
mod journal;
mod scanner;
mod segment;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub(crate) use body::Body;
pub(crate) use budget::Budget;
pub(crate) use file::SegmentFile;
pub(crate) use journal::{Journal, JournalEntry};
pub(crate) use scanner::SpoolScanner;
pub(crate) use segment::{Segment, SegmentReader};

use crate::layout::ROOT;
use crate::{CollectionId, Error, RunId};

/// In a folder store: the spool, unless `LOCATION_FILE` names another place.
const DEFAULT_FOLDER: &str = "spool";
const LOCATION_FILE: &str = "spool-location";

#[derive(Clone, Debug)]
pub(crate) struct Spool {
    pub folder: PathBuf,
}

impl Spool {
    /// The spool of whoever writes to this folder store.
    pub fn of_store(store: &Path) -> Self {
        let elsewhere = fs::read_to_string(store.join(LOCATION_FILE));
        Self { folder: elsewhere.map_or_else(|_| store.join(DEFAULT_FOLDER), PathBuf::from) }
    }

    /// Takes a spool for writing, for as long as the returned files stay open.
    pub fn claim(folder: Option<&Path>, store: Option<&Path>) -> Result<(Self, Vec<File>), Error> {
        let default = store.map(|store| store.join(DEFAULT_FOLDER));
        let folder = folder.or(default.as_deref()).unwrap_or(Path::new(DEFAULT_FOLDER));
        let mut locks = Vec::from_iter(store.map(|store| lock(store, "store.lock")).transpose()?);
        fs::create_dir_all(folder).map_err(Error::file(folder))?;
        let folder = fs::canonicalize(folder).map_err(Error::file(folder))?;
        if store == Some(&folder) {
            let problem = "it is the spool's folder too; give the spool its own".into();
            return Err(Error::Location { location: folder.display().to_string(), problem });
        }
        locks.push(lock(&folder, "spool.lock")?);
        if let Some(pointer) = store.map(|store| store.join(LOCATION_FILE)) {
            let result = match default {
                Some(default) if default == folder => or_missing(fs::remove_file(&pointer)),
                _ => fs::write(&pointer, folder.as_os_str().as_encoded_bytes()),
            };
            result.map_err(Error::file(pointer))?;
        }
        Ok((Self { folder }, locks))
    }

    /// A random name that lasts as long as the folder does.
    pub fn id(&self) -> Result<String, Error> {
        let path = self.folder.join("id");
        let mut id = or_missing(fs::read_to_string(&path)).map_err(Error::file(&path))?;
        if id.is_empty() {
            id = format!("{:016x}", fastrand::u64(..));
            fs::write(&path, &id).map_err(Error::file(path))?;
        }
        Ok(id)
    }

    pub fn folder_of(&self, run: &RunId) -> PathBuf {
        self.folder.join(run.path().as_ref())
    }

    pub fn collections(&self) -> Result<Vec<CollectionId>, Error> {
        let (root, mut found) = (self.folder.join(ROOT), Vec::new());
        for namespace in folder_names(&root)? {
            let names = folder_names(&root.join(&namespace))?;
            found.extend(names.iter().filter_map(|name| CollectionId::parse(&namespace, name)));
        }
        Ok(found)
    }

    pub fn runs(&self, collection: &CollectionId) -> Result<Vec<RunId>, Error> {
        let names = folder_names(&self.folder.join(collection.path().as_ref()))?;
        Ok(names.iter().filter_map(|folder| RunId::parse(collection, folder)).collect())
    }
}

fn folder_names(folder: &Path) -> Result<Vec<String>, Error> {
    let folders = entries(folder)?.into_iter().filter(|path| path.is_dir());
    Ok(folders.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
}

/// Deletes a run's whole folder, and the folders above it that this empties.
pub(crate) fn delete_run_folder(folder: &Path) {
    fs::remove_dir_all(folder).ok();
    folder.ancestors().skip(1).take(2).try_for_each(fs::remove_dir).ok();
}

/// Another run's deletion can take an empty folder above it away while it is being made.
fn create_run_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder).or_else(|_| fs::create_dir_all(folder))
}

fn lock(folder: &Path, name: &str) -> Result<File, Error> {
    let path = folder.join(name);
    let file = File::options().create(true).append(true).open(&path).map_err(Error::file(&path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(fs::TryLockError::WouldBlock) => Err(Error::Locked(folder.into())),
        Err(fs::TryLockError::Error(problem)) => Err(Error::File { path, problem }),
    }
}

pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let listing = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    or_missing(listing).map_err(Error::file(folder))
}

/// Spool files come and go while they are read.
fn or_missing<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}

//! The spool: local, append-only files that hold lines and facts until a commit does.

mod budget;
mod frame;
mod journal;
mod segment;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub(crate) use budget::Budget;
pub(crate) use journal::{Journal, JournalEntry};
pub(crate) use segment::{OpenSegment, Segment, SegmentBatches, SegmentId};

use crate::layout::ROOT;
use crate::{CollectionId, Error, Run, RunId};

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

    pub fn runs(&self) -> Result<Vec<RunId>, Error> {
        let names = |folder: &Path| -> Result<Vec<String>, Error> {
            let folders = entries(folder)?.into_iter().filter(|path| path.is_dir());
            Ok(folders.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
        };
        let (root, mut runs) = (self.folder.join(ROOT), Vec::new());
        for namespace in names(&root)? {
            for name in names(&root.join(&namespace))? {
                let Some(collection) = CollectionId::parse(&namespace, &name) else { continue };
                let folders = names(&root.join(&namespace).join(&name))?;
                runs.extend(folders.iter().filter_map(|folder| RunId::parse(&collection, folder)));
            }
        }
        Ok(runs)
    }

    /// The run as the spool alone knows it, with its segments not chained yet.
    pub fn load(&self, id: &RunId) -> Result<Run, Error> {
        let (folder, mut run) = (self.folder_of(id), Run::new(id.clone()));
        // Segments first: by the time that one is written, the journal names its stream.
        for path in entries(&folder)? {
            if path.extension().is_some_and(|extension| extension == segment::EXTENSION)
                && let Some(segment) = or_missing(Segment::scan(&path)).map_err(Error::file(&path))?
            {
                run.spooled.entry(segment.stream.clone()).or_default().push(segment);
            }
        }
        or_missing(journal::replay(&folder, &mut run)).map_err(Error::file(&folder))?;
        Ok(run)
    }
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

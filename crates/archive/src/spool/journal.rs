//! A run's journal: facts that are not committed yet, and a copy of the head, so that a writer can carry on
//! after a restart while the store is down.

use std::fs::{self, File};
use std::io::{self, BufReader, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::create_run_folder;
use super::frame::{self, Frame};
use crate::format::commit::Commit;
use crate::format::head::Head;
use crate::{Fact, Run};

pub(super) const NAME: &str = "journal";
/// How far the journal may outgrow twice its rewritten size.
const SLACK_BYTES: u64 = 256 << 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum JournalEntry {
    #[serde(rename = "stored")]
    Head(Arc<Head>),
    Commit(Arc<Commit>),
    Fact(Box<Fact>),
}

impl JournalEntry {
    /// The entries that add up to the run as it is.
    pub fn all_of(run: &Run) -> Vec<Self> {
        let head = (!run.blind).then(|| Self::Head(run.head.clone()));
        head.into_iter().chain(run.pending.values().map(|fact| Self::Fact(Box::new(fact.clone())))).collect()
    }
}

pub(crate) struct Journal {
    folder: PathBuf,
    /// `None` when the next write must start the file afresh.
    file: Option<File>,
    size: u64,
    rewrite_at: u64,
}

impl Journal {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, file: None, size: 0, rewrite_at: 0 }
    }

    pub fn takes_appends(&self) -> bool {
        self.file.is_some() && self.size < self.rewrite_at
    }

    pub fn append(&mut self, entries: &[JournalEntry]) -> io::Result<()> {
        let (mut file, bytes) = (self.file.take().ok_or(io::ErrorKind::NotFound)?, encode(entries)?);
        file.write_all(&bytes)?;
        (self.file, self.size) = (Some(file), self.size + bytes.len() as u64);
        Ok(())
    }

    pub fn rewrite(&mut self, entries: &[JournalEntry]) -> io::Result<()> {
        self.file = None;
        let draft = self.folder.join("journal.new");
        create_run_folder(&self.folder)?;
        let mut file = File::create(&draft)?;
        // Half a draft would hold on to room that the disk has just shown it lacks.
        self.size = write_draft(entries, &mut file).inspect_err(|_| drop(fs::remove_file(&draft)))?;
        fs::rename(draft, self.folder.join(NAME))?;
        (self.file, self.rewrite_at) = (Some(file), self.size * 2 + SLACK_BYTES);
        Ok(())
    }

    /// Deletes the run's whole spool folder.
    pub fn delete_folder(&mut self) {
        self.file = None;
        super::delete_run_folder(&self.folder);
    }
}

/// Returns the file's size. The first entry is the head, which can take megabytes.
fn write_draft(entries: &[JournalEntry], file: &mut File) -> io::Result<u64> {
    if let Some((first, rest)) = entries.split_first() {
        frame::write_first(first, file)?;
        file.write_all(&encode(rest)?)?;
    }
    file.stream_position()
}

fn encode(entries: &[JournalEntry]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    entries.iter().try_for_each(|entry| frame::encode(entry, &[], &mut bytes)).map(|()| bytes)
}

pub(super) fn replay(path: &Path, run: &mut Run) -> io::Result<()> {
    let mut file = BufReader::new(File::open(path)?);
    while let Some(entry) = Frame::read(&mut file)?.and_then(|frame| frame.header()) {
        match entry {
            JournalEntry::Head(head) => {
                run.head = Arc::new(Arc::unwrap_or_clone(head).upgraded());
                (run.facts, run.blind) = (Arc::new(run.head.facts.known.clone()), false);
            }
            JournalEntry::Commit(commit) => run.committed(&commit),
            JournalEntry::Fact(fact) => run.record(*fact),
        }
    }
    Ok(())
}

//! A run's journal: facts that are not committed yet, and a copy of the commits, so that a writer can carry on
//! after a restart while the store is down.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::frame::{self, Frames};
use crate::commit::{Commit, Stored};
use crate::{Fact, Run};

const NAME: &str = "journal";
/// How far the journal may outgrow twice its rewritten size.
const SLACK_BYTES: u64 = 256 << 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum JournalEntry<'a> {
    Stored(Box<Cow<'a, Stored>>),
    Commit(Cow<'a, Commit>),
    Fact(Cow<'a, Fact>),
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

    /// Notes a change that `run` already shows.
    pub fn note(&mut self, entry: &JournalEntry, run: &Run) -> io::Result<()> {
        let Some(mut file) = self.file.take().filter(|_| self.size < self.rewrite_at) else { return self.rewrite(run) };
        let mut bytes = Vec::new();
        frame::begin(entry, &[], &mut bytes)?;
        file.write_all(&bytes)?;
        self.size += bytes.len() as u64;
        self.file = Some(file);
        Ok(())
    }

    pub fn rewrite(&mut self, run: &Run) -> io::Result<()> {
        self.file = None;
        let mut bytes = Vec::new();
        if !run.blind {
            frame::begin(&JournalEntry::Stored(Box::new(Cow::Borrowed(&run.stored))), &[], &mut bytes)?;
        }
        for fact in run.pending.values() {
            frame::begin(&JournalEntry::Fact(Cow::Borrowed(fact)), &[], &mut bytes)?;
        }
        fs::create_dir_all(&self.folder)?;
        let draft = self.folder.join("journal.new");
        let mut file = File::create(&draft)?;
        file.write_all(&bytes)?;
        fs::rename(draft, self.folder.join(NAME))?;
        self.size = bytes.len() as u64;
        (self.file, self.rewrite_at) = (Some(file), self.size * 2 + SLACK_BYTES);
        Ok(())
    }

    pub fn is_open(&self) -> bool {
        self.file.is_some()
    }

    /// Deletes the run's whole spool folder, and the folders above it that this empties.
    pub fn delete_folder(&mut self) {
        self.file = None;
        fs::remove_dir_all(&self.folder).ok();
        self.folder.ancestors().skip(1).take(2).try_for_each(fs::remove_dir).ok();
    }
}

pub(super) fn replay(folder: &Path, run: &mut Run) -> io::Result<()> {
    let mut frames = Frames::open(&folder.join(NAME))?;
    while let Some((entry, _)) = frames.next()? {
        match entry {
            JournalEntry::Stored(stored) => {
                run.stored = stored.into_owned();
                (run.facts, run.blind) = (Arc::new(run.stored.facts.clone()), false);
            }
            JournalEntry::Commit(commit) => run.committed(commit.into_owned()),
            JournalEntry::Fact(fact) => run.record(fact.into_owned()),
        }
    }
    Ok(())
}

//! One read: goes through a container instance's files in order, as far as they reach.

use std::io;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use logcollection_runtime::lock;

use crate::container_files::ContainerFiles;
use crate::holds::SharedFiles;
use crate::log_file::{BLOCK_BYTES, Content, LogFile};
use crate::wire::{FilePosition, Reply, Start};

/// For a moment after a rotation, the runtime writes to both files.
const OVERLAP: Duration = Duration::from_secs(1);
/// Times go back a little between stdout and stderr.
const DISORDER: SignedDuration = SignedDuration::from_secs(2);

pub enum Step {
    Send(Reply),
    /// The next file has begun, but this one may not have ended.
    Settling,
}

pub struct FileReader {
    container: SharedFiles,
    restart: u32,
    start: Start,
    open: Option<(FilePosition, Content)>,
}

impl FileReader {
    /// Returns the first reply, which says whether there is anything to read.
    pub fn begin(shared: SharedFiles, restart: u32, start: Start) -> (Reply, Self) {
        let reply = match lock(&shared).instances.get(&restart).filter(|instance| !instance.unusable) {
            Some(instance) => Reply::Found { from_start: instance.from_start, had_room: instance.had_room },
            None => Reply::Missing,
        };
        (reply, Self { container: shared, restart, start, open: None })
    }

    /// After an error, a new read from the same position gets whatever is left.
    pub fn step(&mut self) -> io::Result<Step> {
        loop {
            if let Some((position, content)) = &mut self.open
                && let Some(step) = send(position, content.read(BLOCK_BYTES)?)
            {
                return Ok(step);
            }
            if let Some(step) = self.advance(&lock(&self.container.clone()))? {
                return Ok(step);
            }
        }
    }

    /// The same, if it takes no wait for the disk or for a scan. That spares it a change of threads.
    pub fn try_step(&mut self) -> Option<io::Result<Step>> {
        let (position, content) = self.open.as_mut()?;
        match send(position, content.read_cached()?) {
            Some(step) => Some(Ok(step)),
            None => self.advance(&*self.container.clone().try_lock().ok()?).transpose(),
        }
    }

    /// What follows the end of the open file. `None` if that file has grown, and has been opened again.
    fn advance(&mut self, container: &ContainerFiles) -> io::Result<Option<Step>> {
        let instance = container.instances.get(&self.restart).filter(|instance| !instance.unusable);
        let files = &instance.ok_or(io::ErrorKind::NotFound)?.files;
        let next = match &self.open {
            None => first_file(files, self.start),
            Some((position, _)) => {
                let index = files.iter().position(|file| file.first == Some(position.file));
                let (file, later) =
                    files[index.ok_or(io::ErrorKind::NotFound)?..].split_first().ok_or(io::ErrorKind::NotFound)?;
                let next = first_file(later, Start::Oldest);
                if file.has_grown_past(position.byte) {
                    self.open = Some((*position, file.open_at(position.byte)?));
                    return Ok(None);
                } else if next.is_some_and(|(_, start)| is_recent(start.file.into()) || is_recent(file.modified)) {
                    return Ok(Some(Step::Settling));
                }
                next
            }
        };
        let Some((file, position)) = next else {
            let closed =
                container.last_restart() > Some(self.restart) || files.iter().all(|file| file.removed.is_some());
            return Ok(Some(Step::Send(Reply::CaughtUp { closed })));
        };
        self.open = Some((position, file.open_at(position.byte)?));
        Ok(Some(Step::Send(Reply::File { at: position, after_hole: file.after_hole })))
    }
}

/// `None` for an empty block, which is the file's end.
fn send(position: &mut FilePosition, block: Bytes) -> Option<Step> {
    position.byte += block.len() as u64;
    (!block.is_empty()).then(|| Step::Send(Reply::Data(block)))
}

fn is_recent(time: SystemTime) -> bool {
    time.elapsed().unwrap_or_else(|ahead| ahead.duration()) < OVERLAP
}

/// The file and position to start at. If the position that was asked for is gone, that is the start of the next file.
fn first_file(files: &[LogFile], start: Start) -> Option<(&LogFile, FilePosition)> {
    let mut starts = files.iter().filter_map(|file| Some((file, FilePosition { file: file.first?, byte: 0 })));
    let precedes = |file: Timestamp, time: Timestamp| time.duration_since(file) >= DISORDER;
    match start {
        Start::Oldest => starts.next(),
        Start::At(asked) => starts.find(|(_, at)| at.file >= asked.file).map(|(file, at)| (file, at.max(asked))),
        Start::Around(time) => starts.clone().rfind(|(_, at)| precedes(at.file, time)).or_else(|| starts.next()),
    }
}

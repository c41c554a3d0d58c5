//! What the operator and an agent say to each other: one request on a connection, then replies, in frames.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use crate::log_file::BLOCK_BYTES;

const MAX_FRAME_BYTES: usize = 1 << 20;
const JSON: u8 = b'j';
const DATA: u8 = b'd';

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PodRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// A byte in the files of one container instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FilePosition {
    /// The time of the file's first record, which outlasts renaming and compression.
    pub file: Timestamp,
    pub byte: u64,
}

/// The oldest of a container's files that is not stored yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Need {
    pub restart: u32,
    pub file: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Start {
    Oldest,
    At(FilePosition),
    /// The start of the file that a line of this time would be in.
    Around(Timestamp),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Read {
    pub container: String,
    pub restart: u32,
    pub start: Start,
    pub follow: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    /// Replaces what the holder needs of the pod.
    Hold(Vec<(String, Need)>),
    /// Reads one instance's files, and holds the container too.
    Read(Read),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// Who needs the files. Two collections may want one pod.
    pub holder: String,
    pub pod: PodRef,
    pub ask: Operation,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// Answers a hold, with the restart count of each container's last instance that has a file.
    Held {
        last_runs: Vec<(String, u32)>,
    },
    /// There is no file of that instance, or none in the runtime's format.
    Missing,
    /// Follows `Missing` if the container has had no file at all in the time for which it has been held.
    NeverWritten {
        held_for: Duration,
    },
    /// Begins a read. `from_start` says that no earlier file of the instance can have been removed.
    Found {
        from_start: bool,
        /// The instance had fewer files than a kubelet usually keeps, so that such a loss is unlikely.
        #[serde(default)]
        had_room: bool,
    },
    /// The data that follows is from here on. `after_hole` says that the file before this one is not to be had.
    File {
        at: FilePosition,
        after_hole: bool,
    },
    #[serde(skip)]
    Data(Bytes),
    /// All that there is has been sent. `closed` says that nothing more can be written.
    CaughtUp {
        closed: bool,
    },
    Refused(String),
}

pub struct Connection<T> {
    frames: Framed<T, LengthDelimitedCodec>,
    unsent: Vec<Bytes>,
}

impl<T: AsyncRead + AsyncWrite + Unpin> Connection<T> {
    pub fn new(stream: T) -> Self {
        let frames = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_framed(stream);
        Self { frames, unsent: Vec::new() }
    }

    async fn frame(&mut self) -> io::Result<Bytes> {
        Ok(self.frames.next().await.ok_or(io::ErrorKind::UnexpectedEof)??.freeze())
    }

    pub async fn ask(&mut self, request: &Request) -> io::Result<()> {
        self.frames.send(Bytes::from(serde_json::to_vec(request)?)).await
    }

    pub async fn request(&mut self) -> io::Result<Request> {
        Ok(serde_json::from_slice(&self.frame().await?)?)
    }

    pub async fn answer(&mut self, reply: &Reply) -> io::Result<()> {
        self.queue(reply)?;
        self.flush().await
    }

    /// Like [`Self::answer`], but less than a block waits for the next reply or for [`Self::flush`].
    pub async fn feed(&mut self, reply: &Reply) -> io::Result<()> {
        self.queue(reply)?;
        if self.unsent.iter().map(Bytes::len).sum::<usize>() >= BLOCK_BYTES { self.flush().await } else { Ok(()) }
    }

    fn queue(&mut self, reply: &Reply) -> io::Result<()> {
        let (tag, body) = match reply {
            Reply::Data(data) => (DATA, data.clone()),
            _ => (JSON, serde_json::to_vec(reply)?.into()),
        };
        self.unsent.extend([[&(1 + body.len() as u32).to_be_bytes()[..], &[tag]].concat().into(), body]);
        Ok(())
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        // Past the codec, which would copy each block into a buffer and keep that for good.
        let (unsent, stream) = (std::mem::take(&mut self.unsent), self.frames.get_mut());
        let mut slices = Vec::from_iter(unsent.iter().map(|bytes| io::IoSlice::new(bytes)));
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            match stream.write_vectored(rest).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => io::IoSlice::advance_slices(&mut rest, written),
            }
        }
        stream.flush().await
    }

    pub async fn reply(&mut self) -> io::Result<Reply> {
        let frame = self.frame().await?;
        match frame.split_first() {
            Some((&DATA, _)) => Ok(Reply::Data(frame.slice(1..))),
            Some((&JSON, json)) => Ok(serde_json::from_slice(json)?),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An operator and its agents are upgraded at different times.
    #[test]
    fn messages_keep_the_form_that_released_versions_read() {
        let at = FilePosition { file: Timestamp::constant(1, 5), byte: 7 };
        let read = Read { container: "main".into(), restart: 2, start: Start::At(at), follow: true };
        let request = Request { holder: "h".into(), pod: PodRef::default(), ask: Operation::Read(read) };
        let position = serde_json::json!({"file": "1970-01-01T00:00:01.000000005Z", "byte": 7});
        let expected = serde_json::json!({
            "holder": "h",
            "pod": {"namespace": "", "name": "", "uid": ""},
            "ask": {"Read": {"container": "main", "restart": 2, "start": {"At": position}, "follow": true}},
        });
        assert_eq!(serde_json::to_value(request).unwrap(), expected);
        let replies = [Reply::File { at, after_hole: true }, Reply::Held { last_runs: vec![("main".into(), 2)] }];
        let expected = serde_json::json!([
            {"File": {"at": position, "after_hole": true}},
            {"Held": {"last_runs": [["main", 2]]}},
        ]);
        assert_eq!(serde_json::to_value(replies).unwrap(), expected);
        let found: Reply = serde_json::from_str(r#"{"Found": {"from_start": false}}"#).unwrap();
        assert_eq!(found, Reply::Found { from_start: false, had_room: false });
    }
}

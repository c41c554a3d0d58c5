//! What a follower needs of wherever logs come from.

use bytes::Bytes;
use futures::stream::BoxStream;
use jiff::Timestamp;
use logcollection_analysis::Pod;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Query {
    pub follow: bool,
    /// The instance of the container before its present one.
    pub previous: bool,
    /// The earliest time to serve, which is a whole second.
    pub since: Option<Timestamp>,
    pub limit_bytes: Option<u64>,
    /// Only so many of the runtime's last records. A long line is several.
    pub tail: Option<u32>,
    /// Nothing waits for the answer, so other requests go first.
    pub low_priority: bool,
    /// It answers a question, and its lines are not stored.
    pub is_probe: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SourceError {
    #[error("the operator may not read pods/log")]
    Forbidden,
    /// The pod or that instance of the container is unknown to the API server or the kubelet, perhaps only for now.
    #[error("{0}")]
    Absent(String),
    /// The kubelet knows that instance of the container, but sent its own words in place of the log.
    #[error("the kubelet sent a notice")]
    Notice,
    #[error("{0}")]
    Failed(String),
}

/// Timestamped lines. An end without an error does not prove that nothing is missing.
pub type Body = BoxStream<'static, Result<Bytes, SourceError>>;

#[derive(Default)]
pub struct FetchedPod {
    pub pod: Option<Pod>,
    /// A container has a `RestartAllContainers` rule. Such a restart leaves no previous log.
    pub may_restart_all: bool,
}

pub trait Source: Send + Sync {
    fn open(&self, query: Query) -> impl Future<Output = Result<Body, SourceError>> + Send;

    /// The pod that now bears the name, fetched anew from the API server.
    fn pod(&self) -> impl Future<Output = Result<FetchedPod, SourceError>> + Send;

    /// A permit to hold a request open. Without one the follower polls.
    fn reserve_follow(&self) -> Option<impl Send + use<Self>>;

    /// No file is rotated before it holds this much. Kubelets wait for 10 MiB by default.
    fn smallest_rotated_file(&self) -> u64 {
        256 << 10
    }

    /// Our best guess at the clock that stamps the lines.
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}

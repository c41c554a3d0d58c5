//! Runs whole commands against an archive that the real writer made, directly and through the real read API.

mod check;
mod collect;
mod edit;
mod export;
mod follow;
mod grep;
mod listing;
mod logs;
mod names;
mod operator;
mod reading;
mod reconnect;
mod runs;
mod search;
mod stuck;
mod wait;
mod why;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use clap::Parser;
use futures::future::BoxFuture;
use jiff::Timestamp;
use logcollection_analysis::{Placement, Pod, PodRecord};
use logcollection_api::Outcome;
use logcollection_archive::{
    ArchiveWriter, Batch, CollectionId, Ending, Fact, Limits, Output, RunId, RunInfo, RunWriter, Store, StreamFacts,
    StreamKey, StreamWriter,
};
use logcollection_query::{Problem, QueryService, Reason, Scope};
use logcollection_server::{Action, Authorizer, Credential, Editor, Grant};
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::watch;

use crate::cli::Cli;
use crate::console::{Console, ExitStatus};

#[derive(Debug, PartialEq)]
struct Printed {
    status: ExitStatus,
    out: Vec<u8>,
    err: String,
}

impl Printed {
    fn text(&self) -> &str {
        assert_eq!(self.status, ExitStatus::Clean, "{}", self.err);
        str::from_utf8(&self.out).unwrap()
    }

    fn without_store(self, store: &str) -> Self {
        let Ok(text) = str::from_utf8(&self.out) else { return self };
        Self { out: text.replace(&format!(" --store {store}"), "").into(), ..self }
    }

    /// One field of each row of `-o json`.
    fn column(&self, field: &str) -> Vec<Value> {
        let rows: Vec<Value> = serde_json::from_slice(&self.out).unwrap();
        rows.iter().map(|row| row[field].clone()).collect()
    }

    fn failure(&self) -> &str {
        assert_eq!(self.status, ExitStatus::Failed);
        &self.err
    }
}

async fn plugin(args: &[&str]) -> Printed {
    let mut out = Vec::new();
    let (status, err) = plugin_to(&mut out, args).await;
    Printed { status, out, err }
}

async fn plugin_to(out: &mut dyn Write, args: &[&str]) -> (ExitStatus, String) {
    let cli = Cli::try_parse_from(["kubectl-logcollection"].iter().chain(args)).unwrap();
    let mut err = Vec::new();
    let status = crate::run(cli, Console::new(out, &mut err, false)).await;
    (status, String::from_utf8(err).unwrap())
}

/// Output that refuses every write.
struct Broken(io::ErrorKind);

impl Write for Broken {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        Err(self.0.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Admits the one token, until it is told to refuse.
struct Switch(Arc<AtomicBool>);

impl Authorizer for Switch {
    fn admit<'a>(&'a self, credential: &'a Credential, _: &'a Scope) -> BoxFuture<'a, Result<Grant, Problem>> {
        assert!(*credential == Credential::Token("secret".into()));
        Box::pin(async {
            let grant =
                self.0.load(Ordering::Relaxed).then(|| Grant { reader: "test".into(), only_namespace_uid: None });
            grant.ok_or(Reason::Forbidden.because("access was withdrawn"))
        })
    }

    fn admit_edit<'a>(&'a self, token: &'a str, scope: &'a Scope, _: Action) -> BoxFuture<'a, Result<Grant, Problem>> {
        Box::pin(async { self.admit(&Credential::Token(token.into()), scope).await })
    }
}

struct DirectEditor(ArchiveWriter);

impl Editor for DirectEditor {
    fn open(&self, run: &RunId) -> Result<RunWriter, Problem> {
        Ok(self.0.collection(&run.collection).open(run))
    }

    fn max_retention(&self) -> Option<Duration> {
        None
    }

    fn announce(&self, _: RunId, _: Action, _: String) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// In the namespace `ml`, unless the command has `-A`.
async fn plugin_at(server: SocketAddr, command: &str) -> Printed {
    let mut out = Vec::new();
    let (status, err) = plugin_at_to(&mut out, server, command).await;
    Printed { status, out, err }
}

async fn plugin_at_to(out: &mut dyn Write, server: SocketAddr, command: &str) -> (ExitStatus, String) {
    let token = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token, "\u{feff}secret\r\n").unwrap();
    let (url, token) = (format!("http://{server}"), token.path().to_str().unwrap());
    let flags = ["--store", "", "--operator-url", &url, "--token-file", token, "-n", "ml"];
    plugin_to(out, &command.split(' ').chain(flags).collect::<Vec<_>>()).await
}

struct Fixture {
    folder: TempDir,
    archive_writer: ArchiveWriter,
    server: SocketAddr,
    is_allowed: Arc<AtomicBool>,
    /// Of the writer and its server, to the store.
    failed_requests: Arc<AtomicUsize>,
}

impl Fixture {
    fn new() -> Self {
        Self::with_read_memory(2 << 20)
    }

    fn with_read_memory(read_memory: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path().to_str().unwrap()).unwrap();
        let failed_requests = Arc::new(AtomicUsize::new(0));
        let counter = failed_requests.clone();
        let store = store.observed_by(move |request| _ = counter.fetch_add(request.failed.into(), Ordering::Relaxed));
        let roll_after = Duration::from_secs(3600);
        // These tests write megabytes without ever waiting.
        let limits = Limits { roll_after, unwritten_bytes: u64::MAX, ..Limits::default() };
        let archive_writer = ArchiveWriter::open(store, None, limits).unwrap();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (server, queries) = (listener.local_addr().unwrap(), QueryService::new(archive_writer.archive()));
        let is_allowed = Arc::new(AtomicBool::new(true));
        let authorizer = Switch(is_allowed.clone());
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        let editor = Some(Box::new(DirectEditor(archive_writer.clone())) as _);
        tokio::spawn(logcollection_server::serve(listener, queries, authorizer, None, None, editor, read_memory));
        Self { folder, archive_writer, server, is_allowed, failed_requests }
    }

    /// A run of the collection `nightly` in the namespace `ml`.
    fn run(&self, name: &str, created: i64) -> RunWriter {
        self.run_in("ml", "ml-1", name, created)
    }

    fn run_in(&self, namespace: &str, namespace_uid: &str, name: &str, created: i64) -> RunWriter {
        let id =
            CollectionId { namespace: namespace.into(), namespace_uid: namespace_uid.into(), name: "nightly".into() };
        self.open(id, "Job", name, created)
    }

    /// In the namespace `ml`.
    fn run_of(&self, collection: &str, kind: &str, name: &str, created: i64) -> RunWriter {
        let id = CollectionId { namespace: "ml".into(), namespace_uid: "ml-1".into(), name: collection.into() };
        self.open(id, kind, name, created)
    }

    /// Waits until the store's catalog has the run as it is now.
    async fn finish(&self, run: RunWriter) {
        run.record(Fact::Run(RunInfo { retained_from: Some(at(0)), ..run.facts().run.clone() }));
        let collection = self.archive_writer.collection(&run.id().collection);
        drop(run);
        collection.drained().await;
    }

    fn open(&self, id: CollectionId, kind: &str, name: &str, created: i64) -> RunWriter {
        let uid = format!("uid-{created}");
        let api_version = if kind == "Job" { "batch/v1" } else { "argoproj.io/v1alpha1" }.into();
        let run = self.archive_writer.collection(&id).open(&RunId::new(id.clone(), name, &uid));
        let info = RunInfo {
            api_version,
            kind: kind.into(),
            name: name.into(),
            uid,
            created: Some(at(created)),
            ..RunInfo::default()
        };
        run.record(Fact::Run(info));
        run
    }

    fn chunk_of(&self, pod: &str) -> PathBuf {
        let is_wanted = |path: &str| path.ends_with(".log.zst") && path.contains(&format!("/{pod}_"));
        files_under(self.folder.path()).into_iter().find(|path| is_wanted(path.to_str().unwrap())).unwrap()
    }

    /// Waits until another process can read there all that has been written.
    async fn location(&self) -> &str {
        self.archive_writer.spooled().await;
        self.folder.path().to_str().unwrap()
    }

    /// Runs the command both ways, which must agree.
    async fn plugin(&self, command: &str) -> Printed {
        // The writer may upload between the two, which changes the stored size in a listing.
        for _ in 0..5 {
            let direct = self.directly(command).await;
            if self.through_operator(command).await == direct {
                return direct;
            }
        }
        panic!("{command}: {:?} but {:?}", self.directly(command).await, self.through_operator(command).await);
    }

    /// Without the `--store` in a hint, which is all that may differ from the operator's answer.
    async fn directly(&self, command: &str) -> Printed {
        let store = self.location().await;
        plugin(&command.split(' ').chain(["--store", store, "-n", "ml"]).collect::<Vec<_>>()).await.without_store(store)
    }

    async fn through_operator(&self, command: &str) -> Printed {
        plugin_at(self.server, command).await
    }
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// The first run of the container `main` in a pod of attempt 0.
fn stream(run: &RunWriter, pod: &str) -> StreamWriter {
    placed_stream(run, pod, "main", 0, Placement::default())
}

fn placed_stream(run: &RunWriter, pod: &str, container: &str, restart: u32, placement: Placement) -> StreamWriter {
    let pod_uid = format!("{}-{pod}", placement.attempt);
    let placement = Placement { main_container: Some("main".into()), ..placement };
    let mut record = PodRecord::default();
    (record.pod, record.placement) = (Pod { name: pod.into(), uid: pod_uid.clone(), ..Pod::default() }, placement);
    run.record(Fact::Pod(Arc::new(record)));
    let key = StreamKey::of_restart(&pod_uid, container, restart);
    let facts =
        StreamFacts { pod: pod.into(), pod_uid, container: container.into(), restart, ..StreamFacts::default() };
    run.record(Fact::Stream { key: key.clone(), value: Some(Arc::new(facts)) });
    run.stream(&key)
}

/// A whole stream, from pieces of output and the second of each. One without a newline leaves its line open.
fn batch<Text: AsRef<[u8]>>(pieces: &[(i64, Text)]) -> Batch {
    let mut batch = Batch { ending: Some(Ending::Finished), ..Batch::default() };
    for (second, text) in pieces {
        let line = text.as_ref().strip_suffix(b"\n");
        batch.records.push(at(*second), Output::Unknown, line.is_some(), line.unwrap_or(text.as_ref()));
    }
    batch
}

fn write<Text: AsRef<[u8]>>(mut stream: StreamWriter, pieces: &[(i64, Text)]) {
    stream.try_append(&batch(pieces)).unwrap();
}

/// Adds to a stream that stays live.
fn append<Text: AsRef<[u8]>>(stream: &mut StreamWriter, pieces: &[(i64, Text)]) {
    stream.try_append(&Batch { ending: None, ..batch(pieces) }).unwrap();
}

/// Each line is the number of its second.
fn numbered_lines(seconds: std::ops::Range<i64>) -> Vec<(i64, String)> {
    seconds.map(|number| (number, format!("{number}\n"))).collect()
}

fn fail(run: &RunWriter) {
    run.record(Fact::Run(RunInfo { outcome: Outcome::Failed, ..run.facts().run.clone() }));
}

/// Output that a test can wait on.
#[derive(Clone, Default)]
struct Watched(watch::Sender<String>);

impl Watched {
    async fn shows(&self, text: &str) {
        self.0.subscribe().wait_for(|printed| printed.contains(text)).await.unwrap();
    }

    /// Joined by commas.
    fn lines(&self) -> String {
        Vec::from_iter(self.0.borrow().lines()).join(",")
    }
}

impl Write for Watched {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send_modify(|text| text.push_str(str::from_utf8(bytes).unwrap()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs a command beside the steps that let it end.
async fn alongside<T>(command: impl Future<Output = T>, steps: impl Future<Output = ()>) -> T {
    let both = futures::future::join(command, steps);
    tokio::time::timeout(Duration::from_secs(120), both).await.expect("the command and the steps end").0
}

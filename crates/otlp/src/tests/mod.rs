//! A real archive in a folder, forwarded to a receiver in memory. Time is paused, so an hour costs little.

mod content;
mod http;
mod protocol;
mod resuming;

use std::collections::{BTreeMap, VecDeque};
use std::io::Read;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ::http::{HeaderMap, StatusCode};
use async_trait::async_trait;
use jiff::Timestamp;
use logcollection_api::Outcome;
use logcollection_archive::*;
use logcollection_runtime::{PanicGuard, lock};
use prost::Message;
use tempfile::TempDir;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::answer::Answer;
use crate::proto::{ExportRequest, LogRecord, Value};
use crate::{Forwarder, Metrics, Settings, Transport};

/// A record, with its resource's attributes among its own.
#[derive(Clone, Debug)]
struct Received {
    body: String,
    time: u64,
    attributes: BTreeMap<String, String>,
}

impl Received {
    fn get(&self, key: &str) -> Option<&str> {
        self.attributes.get(key).or(self.attributes.get(&format!("logcollection.{key}"))).map(String::as_str)
    }
}

struct Post {
    at: Instant,
    bytes: usize,
    records: Vec<Received>,
    is_taken: bool,
}

impl Post {
    fn is_probe(&self) -> bool {
        self.records[0].get("event") == Some("probe")
    }
}

type Rule = Box<dyn Fn(&Post) -> Option<Answer> + Send>;

/// It gives the `next` answers, then follows its `rule`, and otherwise takes everything.
#[derive(Default)]
struct Mock {
    next: Mutex<VecDeque<Answer>>,
    rule: Mutex<Option<Rule>>,
    posts: Mutex<Vec<Post>>,
}

fn status(code: u16) -> Answer {
    Answer::of(StatusCode::from_u16(code).unwrap(), &HeaderMap::new(), b"", Timestamp::now())
}

fn show(value: Option<Value>) -> String {
    match value.unwrap() {
        Value::Text(text) => text,
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => number.to_string(),
    }
}

#[async_trait]
impl Transport for Arc<Mock> {
    async fn headers(&self) -> anyhow::Result<HeaderMap> {
        Ok(HeaderMap::new())
    }

    async fn post(&self, _: &HeaderMap, body: Vec<u8>) -> Answer {
        let (mut plain, mut records) = (Vec::new(), Vec::new());
        flate2::read::GzDecoder::new(&body[..]).read_to_end(&mut plain).unwrap();
        for logs in ExportRequest::decode(&plain[..]).unwrap().resource_logs {
            for record in logs.scope_logs.log_records.iter().map(|bytes| LogRecord::decode(&bytes[..]).unwrap()) {
                let attributes = logs.resource.attributes.iter().cloned().chain(record.attributes);
                let attributes = attributes.map(|pair| (pair.key, show(pair.value.value))).collect();
                records.push(Received { body: show(record.body.value), time: record.time_unix_nano, attributes });
            }
        }
        let post = Post { at: Instant::now(), bytes: plain.len(), records, is_taken: false };
        let answer = lock(&self.next).pop_front().or_else(|| lock(&self.rule).as_ref()?(&post)).unwrap_or(status(200));
        lock(&self.posts).push(Post { is_taken: matches!(answer, Answer::Taken { .. }), ..post });
        sleep(Duration::from_millis(100)).await;
        answer
    }
}

struct Test {
    folder: TempDir,
    writer: ArchiveWriter,
    mock: Arc<Mock>,
    metrics: Metrics,
    store_requests: Arc<AtomicUsize>,
    running: Option<(CancellationToken, JoinHandle<()>)>,
    since: Option<Timestamp>,
}

fn collection(namespace: &str) -> CollectionId {
    CollectionId { namespace: namespace.into(), namespace_uid: format!("{namespace}-uid"), name: "all".into() }
}

fn open_archive(folder: &TempDir, requests: Arc<AtomicUsize>) -> ArchiveWriter {
    // A writer holds its locks until the process ends, and these tests only pretend that it did.
    let files = walkdir::WalkDir::new(folder.path()).into_iter().flatten();
    files
        .filter(|it| it.file_name().to_string_lossy().ends_with(".lock"))
        .for_each(|it| std::fs::remove_file(it.path()).unwrap());
    let store = Store::create(folder.path().to_str().unwrap()).unwrap();
    let store = store.observed_by(move |_| _ = requests.fetch_add(1, Ordering::Relaxed));
    ArchiveWriter::open(store, None, Limits::default()).unwrap()
}

impl Test {
    fn stopped() -> Self {
        let (folder, store_requests) = (TempDir::new().unwrap(), Arc::<AtomicUsize>::default());
        let writer = open_archive(&folder, store_requests.clone());
        let metrics = Metrics::register(&prometheus::Registry::new()).unwrap();
        Self { folder, writer, mock: Arc::default(), metrics, store_requests, running: None, since: None }
    }

    fn new() -> Self {
        let mut test = Self::stopped();
        test.start();
        test
    }

    fn start(&mut self) {
        let settings = Settings {
            since: self.since,
            concurrency: 2,
            attributes: vec![("k8s.cluster.name".into(), "east".into())],
            describe_failure: |class, _| format!("failed ({class})."),
            is_ours: Box::new(|id| id.namespace != "foreign"),
            panic_guard: Box::new(|| PanicGuard::new("test", || panic!("a follower panicked"))),
        };
        let forwarder =
            Forwarder::new(self.writer.clone(), Box::new(self.mock.clone()), settings, self.metrics.clone());
        let stop = CancellationToken::new();
        self.running = Some((stop.clone(), tokio::spawn(forwarder.run(stop))));
    }

    async fn stop(&mut self) {
        let (stop, task) = self.running.take().unwrap();
        stop.cancel();
        task.await.unwrap();
    }

    /// Starts a new writer and forwarder, with what the store holds.
    async fn start_anew(&mut self) {
        self.writer = open_archive(&self.folder, self.store_requests.clone());
        self.writer.collection(&collection("ml")).load_catalog().await;
        self.start();
    }

    async fn restart(&mut self) {
        self.stop().await;
        self.writer.flush().await;
        self.start_anew().await;
    }

    /// As when another replica takes over: nothing is saved, and the spool is lost.
    async fn take_over(&mut self) {
        self.running.take().unwrap().1.abort();
        self.writer.abandon(|_| true);
        self.writer.flush().await;
        self.start_anew().await;
    }

    async fn open(&self, name: &str) -> RunWriter {
        self.open_in("ml", name).await
    }

    async fn open_in(&self, namespace: &str, name: &str) -> RunWriter {
        let (id, uid) = (collection(namespace), format!("{name}-uid"));
        let run = self.writer.collection(&id).open(&RunId::new(id, name, &uid));
        until(|| run.reloads() > 0).await;
        if run.facts().run.uid.is_empty() {
            let (kind, name, found) = ("Job".into(), name.into(), Some(Timestamp::now()));
            run.record(Fact::Run(RunInfo { kind, name, uid, found, ..RunInfo::default() }));
            declare(&run, 0);
        }
        run
    }

    fn answer(&self, rule: impl Fn(&Post) -> Option<Answer> + Send + 'static) {
        *lock(&self.mock.rule) = Some(Box::new(rule));
    }

    fn go_down(&self) {
        self.answer(|_| Some(status(503)));
    }

    fn come_back(&self) {
        self.answer(|_| None);
    }

    /// What was taken of one kind of event, or with `None`, of lines.
    fn taken(&self, event: Option<&str>) -> Vec<Received> {
        let posts = lock(&self.mock.posts);
        let records = posts.iter().filter(|post| post.is_taken).flat_map(|post| &post.records);
        records.filter(|record| record.get("event") == event).cloned().collect()
    }

    fn lines(&self) -> Vec<String> {
        self.taken(None).into_iter().map(|record| record.body).collect()
    }

    /// Long enough for any retry, and for the cursors to be saved.
    async fn settle(&self) {
        sleep(Duration::from_secs(60)).await;
    }
}

async fn until(condition: impl Fn() -> bool) {
    for _ in 0..10_000 {
        if condition() {
            return;
        }
        sleep(Duration::from_millis(50)).await;
    }
    panic!("it never came true");
}

fn key(pod: u32) -> StreamKey {
    StreamKey::of_container(&format!("p{pod}"), "main", "containerd://c1")
}

fn declare(run: &RunWriter, pod: u32) {
    let (pod_uid, container_id) = (format!("p{pod}"), Some("containerd://c1".into()));
    let (name, container) = (format!("pod-{pod}"), "main".into());
    let stream = StreamFacts { pod: name, pod_uid, container, container_id, ..Default::default() };
    run.record(Fact::Stream { key: key(pod), value: Some(stream.into()) });
}

/// Long before the test began.
fn time_of(number: u64) -> Timestamp {
    Timestamp::from_second(1_700_000_000 + number as i64).unwrap()
}

fn numbered(numbers: impl IntoIterator<Item = u64>) -> Vec<String> {
    numbers.into_iter().map(|number| format!("line {number}")).collect()
}

async fn append(run: &RunWriter, pod: u32, fill: impl FnOnce(&mut Batch)) {
    let mut batch = Batch::default();
    fill(&mut batch);
    run.stream(&key(pod)).append(&batch).await.unwrap();
}

async fn print(run: &RunWriter, numbers: Range<u64>) {
    let lines = numbers.clone().zip(numbered(numbers));
    append(run, 0, |batch| {
        lines.for_each(|(at, text)| batch.records.push(time_of(at), Output::Stdout, true, text.as_bytes()))
    })
    .await;
}

/// Each piece is a record, which ends its line if the piece ends in a newline.
async fn print_pieces(run: &RunWriter, pod: u32, pieces: &[&[u8]]) {
    append(run, pod, |batch| {
        for piece in pieces {
            let line = piece.strip_suffix(b"\n");
            batch.records.push(Timestamp::now(), Output::Stderr, line.is_some(), line.unwrap_or(piece));
        }
    })
    .await;
}

async fn commit(run: &RunWriter) {
    run.roll();
    until(|| run.stored_position(&key(0)) == run.position(&key(0))).await;
}

fn change(run: &RunWriter, change: impl FnOnce(&mut RunInfo)) {
    let mut info = run.facts().run.clone();
    change(&mut info);
    run.record(Fact::Run(info));
}

async fn finish(run: RunWriter) {
    append(&run, 0, |batch| batch.ending = Some(Ending::Finished)).await;
    let now = Some(Timestamp::now());
    change(&run, |info| (info.outcome, info.ended, info.retained_from) = (Outcome::Succeeded, now, now));
    until(|| run.snapshot().summary().is_finished()).await;
}

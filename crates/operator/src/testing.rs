//! For unit tests: a stand-in for the API server, and a real archive in a temporary folder.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use kube::client::Body;
use logcollection_api::LogCollection;
use logcollection_archive::{ArchiveWriter, CollectionId, Fact, Limits, RunId, RunInfo, Store};
use logcollection_ingest::{NodeSlots, RateLimiter};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::collect::{Context, is_loading};
use crate::metrics::Metrics;
use crate::watch::Feeds;

pub struct Request {
    pub method: http::Method,
    pub path: String,
    pub is_watch: bool,
    /// The query of a list that asks only for metadata, as an audit does.
    pub audit: Option<String>,
    pub body: Value,
}

/// A status code and a body.
pub type Answer = (u16, Value);

pub fn failure(code: u16) -> Answer {
    (code, json!({"status": "Failure", "code": code, "reason": if code == 404 { "NotFound" } else { "Other" }}))
}

/// A request for which `answer` returns `None` hangs. A panic in `answer` is one of the task that made the request.
pub fn fake_client(answer: impl Fn(Request) -> Option<Answer> + Send + Sync + 'static) -> Client {
    let answer = Arc::new(answer);
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let answer = answer.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
            let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
            let accept = head.headers.get(http::header::ACCEPT).and_then(|accept| accept.to_str().ok());
            let is_audit = accept.is_some_and(|accept| accept.contains("PartialObjectMetadataList"));
            let audit = is_audit.then(|| head.uri.query().unwrap_or_default().to_owned());
            let request = Request { method: head.method, path: head.uri.path().into(), is_watch, audit, body };
            let Some((code, body)) = answer(request) else { return std::future::pending().await };
            let response = http::Response::builder().status(code).body(Body::from(body.to_string().into_bytes()));
            Ok::<_, Infallible>(response.unwrap())
        }
    });
    Client::new(service, "ml")
}

/// Polls until `check` gives something.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let polls = async {
        loop {
            match check().await {
                Some(found) => return found,
                None => sleep(Duration::from_millis(10)).await,
            }
        }
    };
    timeout(Duration::from_secs(60), polls).await.unwrap_or_else(|_| panic!("waited in vain for {what}"))
}

pub async fn open_archive(folder: &Path) -> ArchiveWriter {
    let roll_after = Duration::from_secs(3600);
    let limits = Limits { roll_after, ..Limits::default() };
    ArchiveWriter::open(Store::create(folder.to_str().unwrap()).unwrap(), None, limits).unwrap()
}

pub fn context(client: Client, archive_writer: ArchiveWriter) -> Arc<Context> {
    let (metrics, resumed) = (Arc::new(Metrics::new().unwrap()), CancellationToken::new());
    resumed.cancel();
    Arc::new(Context {
        feeds: Feeds::new(client.clone(), metrics.panics.clone(), false),
        neighbourhoods: Default::default(),
        log_client: client.clone(),
        turns: Arc::default(),
        client,
        archive_writer,
        metrics,
        opens: Arc::new(RateLimiter::new(1000)),
        node_slots: Arc::new(NodeSlots::new(100)),
        attachment_slots: Default::default(),
        agents: None,
        alerts: None,
        external_url: None,
        cause_rules: Default::default(),
        shard: None,
        catalogs_loaded: resumed.clone(),
        resumed,
        shutdown: CancellationToken::new(),
    })
}

/// The collection `ml/all`, which takes every Job unless `spec` says otherwise.
pub fn collection(mut spec: Value) -> LogCollection {
    spec.as_object_mut().unwrap().entry("workload").or_insert(json!({"kind": "Job", "selector": {}}));
    let metadata = json!({"namespace": "ml", "name": "all", "uid": "all-1", "generation": 1});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

pub fn collection_id() -> CollectionId {
    CollectionId { namespace: "ml".into(), namespace_uid: "ml-1".into(), name: "all".into() }
}

/// The ID of a run whose name is also its UID.
pub fn run_id(name: &str) -> RunId {
    RunId::new(collection_id(), name, name)
}

/// Stores a run that has no pods: a Job's, unless `info` has a kind.
pub async fn store_run(archive_writer: &ArchiveWriter, name: &str, info: RunInfo) {
    let writer = archive_writer.collection(&collection_id()).open(&run_id(name));
    eventually("the run to load", async || (!is_loading(&writer)).then_some(())).await;
    let (api_version, kind) = ("batch/v1".into(), if info.kind.is_empty() { "Job".into() } else { info.kind.clone() });
    writer.record(Fact::Run(RunInfo { api_version, kind, name: name.into(), uid: name.into(), ..info }));
    drop(writer);
    eventually("the run to be stored", async || archive_writer.summary(&run_id(name)).filter(|run| run.facts_stored))
        .await;
}

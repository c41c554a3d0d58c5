use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use kube::runtime::watcher::Event;
use logcollection_analysis::{ObjectKind, Workload};
use logcollection_archive::{Batch, CollectionWriter, Ending, Facts, RunSummary};
use logcollection_ingest::{StreamRunner, StreamTask};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::collect::collector::Collector;
use crate::collect::context::Context;
use crate::collect::followers::FollowerDeps;
use crate::collect::plan::Plan;
use crate::lock;
use crate::metrics::Series;
use crate::testing::{
    Answer, Request, collection, collection_id, context, eventually, fake_client, open_archive, run_id,
};
use crate::watch::{Object, Subscription, trim_pod, trim_warning, trim_workload};

const CREATED: &str = "2027-01-01T00:00:00Z";
const ENDED: &str = "2027-01-01T00:01:00Z";
const JOB_NAME: &str = "batch.kubernetes.io/job-name";
const KINDS: [&str; 7] = ["Job", "JobSet", "TrainJob", "Workflow", "CronJob", "Pod", "Event"];

fn workload_kind(name: &str) -> Option<ObjectKind> {
    ObjectKind::requested(name, (name == "CronJob").then_some("batch/v1")).ok()
}

/// An object whose name is also its UID.
pub fn object(api_version: &str, kind: &str, name: &str, owner: Option<&Value>) -> Value {
    let owners = owner.map(|owner| {
        let name = &owner["metadata"]["name"];
        json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": name}])
    });
    let metadata = json!({"name": name, "uid": name, "creationTimestamp": CREATED, "ownerReferences": owners});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

pub fn job(name: &str, owner: Option<&Value>) -> Value {
    object("batch/v1", "Job", name, owner)
}

pub fn job_set(name: &str) -> Value {
    object("jobset.x-k8s.io/v1alpha2", "JobSet", name, None)
}

pub fn finished(mut workload: Value) -> Value {
    let kind = if workload["kind"] == "Job" { "Complete" } else { "Completed" };
    workload["status"] = json!({"conditions": [{"type": kind, "status": "True", "lastTransitionTime": ENDED}]});
    workload
}

/// A pod that has succeeded.
pub fn pod(name: &str, job: &Value) -> Value {
    let mut pod = object("v1", "Pod", name, Some(job));
    let state = json!({"terminated": {"exitCode": 0, "containerID": name}});
    pod["metadata"]["labels"] = json!({JOB_NAME: job["metadata"]["name"]});
    pod["spec"] = json!({"nodeName": "node", "containers": [{"name": "main"}]});
    pod["status"] = json!({"phase": "Succeeded", "containerStatuses": [{"name": "main", "state": state}]});
    pod
}

pub fn running(mut pod: Value) -> Value {
    let status = json!({"name": "main", "containerID": pod["metadata"]["name"], "state": {"running": {}}});
    pod["status"] = json!({"phase": "Running", "containerStatuses": [status]});
    pod
}

pub fn warning(pod: &str) -> Value {
    let mut event = object("v1", "Event", "warning", None);
    (event["involvedObject"], event["reason"]) = (json!({"uid": pod}), json!("Unhealthy"));
    event
}

/// Ends each stream, with no lines, when its container has stopped.
struct EmptyLogs;

impl StreamRunner for EmptyLogs {
    fn run(&self, mut task: StreamTask) -> BoxFuture<'static, ()> {
        let read = async move {
            let stopped = async { task.status.wait_for(|status| !status.is_running()).await.is_ok() };
            if task.stop.run_until_cancelled(stopped).await == Some(true) {
                let end = Batch { ending: Some(Ending::Finished), ..Batch::default() };
                task.run.stream(&task.key).append(&end).await.ok();
            }
        };
        read.boxed()
    }
}

/// Answers audits and discovery only. What the watches deliver is up to the test.
#[derive(Default)]
pub struct ApiServer {
    objects: BTreeMap<String, Value>,
    /// Each audit so far, as its resource and how many objects it was sent.
    pub audits: Vec<(String, usize)>,
}

impl ApiServer {
    fn answer(&mut self, request: Request) -> Option<Answer> {
        if let Some(api_version) = request.path.strip_prefix("/apis/").filter(|rest| !rest.contains("/namespaces/")) {
            let served =
                KINDS.iter().filter_map(|kind| workload_kind(kind)).filter(|it| it.api_version() == api_version);
            let resource = |kind: ObjectKind| json!({"kind": kind.name(), "name": "any", "singularName": "", "namespaced": true, "verbs": []});
            return Some((
                200,
                json!({"groupVersion": api_version, "resources": Vec::from_iter(served.map(resource))}),
            ));
        }
        let (query, resource) = (request.audit?, request.path.rsplit('/').next()?);
        let selector = |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.split_once("%3D"));
        let is_selected = |object: &&Value| {
            let metadata = &object["metadata"];
            format!("{}s", object["kind"].as_str().unwrap().to_lowercase()) == resource
                && selector("labelSelector=").is_none_or(|(_, value)| metadata["labels"][JOB_NAME] == value)
                && selector("fieldSelector=metadata.").is_none_or(|(_, value)| metadata["name"] == value)
        };
        let items = Vec::from_iter(self.objects.values().filter(is_selected));
        self.audits.push((resource.into(), items.len()));
        Some((200, json!({"metadata": {}, "items": items})))
    }
}

/// What outlasts an operator: the cluster's objects, the collection's spec, the store and the time.
pub struct Cluster {
    pub api_server: Arc<Mutex<ApiServer>>,
    version: u32,
    pub spec: Value,
    pub now: Timestamp,
    folder: TempDir,
}

impl Cluster {
    pub fn new(spec: Value, objects: impl IntoIterator<Item = Value>) -> Self {
        let (now, folder) = (ENDED.parse().unwrap(), tempfile::tempdir().unwrap());
        let mut cluster = Self { api_server: Arc::default(), version: 0, spec, now, folder };
        objects.into_iter().for_each(|object| _ = cluster.apply(object));
        cluster
    }

    pub fn apply(&mut self, mut object: Value) -> Value {
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        lock(&self.api_server).objects.insert(object["metadata"]["uid"].as_str().unwrap().into(), object.clone());
        object
    }

    pub fn delete(&mut self, name: &str) -> Value {
        lock(&self.api_server).objects.remove(name).unwrap()
    }

    /// Makes what is stored another collection's.
    pub fn rename_stored_collection(&self, name: &str) {
        let namespace = self.folder.path().join("v1/ml_ml-1");
        std::fs::rename(namespace.join("all"), namespace.join(name)).unwrap();
        // Its journal would otherwise bring its run back under the old name.
        std::fs::remove_dir_all(self.folder.path().join("spool/v1/ml_ml-1/all")).ok();
    }

    /// Starts an operator that has listed the cluster, and not yet the store.
    pub async fn start_without_catalog(self) -> Operator {
        let api_server = self.api_server.clone();
        let client = fake_client(move |request| lock(&api_server).answer(request));
        let context = context(client, open_archive(self.folder.path()).await);
        let counters = Series::new(context.metrics.clone(), "ml".into(), "all".into()).counters();
        let deps = FollowerDeps::new(context.clone(), "ml".into(), context.opens.clone(), counters);
        let (plan, archive) = (self.plan(), context.archive_writer.collection(&collection_id()));
        let collector = Collector::new(plan, FollowerDeps { runner: Arc::new(EmptyLogs), ..deps }, archive.clone());
        // With `kind: "*"`, the collector subscribes only once it has heard what is installed.
        let kinds =
            KINDS.iter().filter(|_| self.spec["workload"]["kind"] == "*").filter_map(|kind| workload_kind(kind));
        let _feeds = kinds.map(|kind| context.feeds.workloads("ml", &kind)).collect();
        let mut operator = Operator { cluster: self, collector, archive, context, _feeds };
        operator.relist();
        operator.catch_up().await;
        operator
    }

    pub async fn start(self) -> Operator {
        let mut operator = self.start_without_catalog().await;
        operator.load_catalog().await;
        operator
    }

    fn plan(&self) -> Plan {
        Plan::of(&collection(self.spec.clone())).unwrap()
    }
}

pub struct Operator {
    pub cluster: Cluster,
    pub collector: Collector,
    pub archive: CollectionWriter,
    pub context: Arc<Context>,
    _feeds: Vec<Subscription<Workload>>,
}

impl Operator {
    pub fn apply(&mut self, object: Value) {
        let object = self.cluster.apply(object);
        self.deliver(&object);
    }

    /// Has the watch deliver what `Cluster::apply` returned.
    pub fn deliver(&self, object: &Value) {
        self.send(object["kind"].as_str().unwrap(), Event::Apply(object.clone()));
    }

    pub fn delete(&mut self, name: &str) {
        let object = self.cluster.delete(name);
        self.send(object["kind"].as_str().unwrap(), Event::Delete(object.clone()));
    }

    pub fn edit(&mut self, spec: Value) {
        self.cluster.spec = spec;
        self.collector.replan(self.cluster.plan());
    }

    /// Lists everything again, as after a broken watch.
    pub fn relist(&self) {
        for kind in KINDS {
            let objects = lock(&self.cluster.api_server).objects.clone();
            let objects = objects.into_values().filter(|object| object["kind"] == kind);
            let listing = [Event::Init].into_iter().chain(objects.map(Event::InitApply));
            listing.chain([Event::InitDone]).for_each(|event| self.send(kind, event));
        }
    }

    fn send(&self, kind: &str, event: Event<Value>) {
        fn inject<K: serde::de::DeserializeOwned, T>(
            to: Subscription<T>,
            event: Event<Value>,
            trim: impl Fn(K) -> Option<Object<T>>,
        ) {
            to.inject(event, |object| trim(serde_json::from_value(object).unwrap()));
        }
        let feeds = &self.context.feeds;
        match kind {
            "Pod" => inject(feeds.pods("ml"), event, trim_pod),
            "Event" => inject(feeds.warnings("ml"), event, trim_warning),
            _ => {
                let kind = workload_kind(kind).unwrap();
                inject(feeds.workloads("ml", &kind), event, |object| trim_workload(&kind, object));
            }
        }
    }

    pub async fn load_catalog(&mut self) {
        self.archive.load_catalog().await;
        self.collector.catalog_loaded();
        self.catch_up().await;
    }

    /// Passes the collector the events so far, with no tick.
    pub async fn catch_up(&mut self) {
        while let Some(event) = tokio::task::coop::unconstrained(self.collector.next()).now_or_never() {
            self.collector.handle(event, self.cluster.now).await;
        }
        self.collector.catch_up(self.cluster.now).await;
    }

    /// Ticks, a simulated second apart, until `holds` does.
    pub async fn run_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        eventually(what, async || {
            self.catch_up().await;
            self.cluster.now += SignedDuration::from_secs(1);
            self.collector.tick(self.cluster.now).await;
            holds(self).then_some(())
        })
        .await;
    }

    /// Ticks for so many simulated seconds.
    pub async fn run_for(&mut self, seconds: i64) {
        let end = self.cluster.now + SignedDuration::from_secs(seconds);
        self.run_until("time to pass", |it| it.cluster.now >= end).await;
    }

    /// Runs until no run is open or waits to be.
    pub async fn settle(&mut self) {
        self.run_until("every run to close", |operator| {
            let collector = &operator.collector;
            collector.open_runs().is_empty() && !collector.has_backlog() && collector.is_informed(operator.cluster.now)
        })
        .await;
    }

    pub fn summary(&self, name: &str) -> Arc<RunSummary> {
        self.archive.summary(&run_id(name)).unwrap_or_default()
    }

    pub async fn facts(&self, name: &str) -> Facts {
        let run = self.context.archive_writer.archive().snapshot(&run_id(name)).await;
        run.unwrap().unwrap().facts().clone()
    }

    pub async fn stop(self) -> Cluster {
        drop(self.collector.stop(false).await);
        self.context.archive_writer.flush().await;
        // The folder stays locked for as long as any of the archive's tasks lives, so the next operator gets a copy.
        let folder = tempfile::tempdir().unwrap();
        let copy = Command::new("cp").arg("-R").arg(self.cluster.folder.path().join(".")).arg(folder.path()).status();
        assert!(copy.unwrap().success());
        Cluster { folder, ..self.cluster }
    }
}

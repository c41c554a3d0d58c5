//! Prometheus series. No label holds a pod name, a UID or error text.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use logcollection_api::{FailureClass, GapReason, InconsistencyReason, StreamState, StuckReason};
use logcollection_archive::{ArchiveWriter, Request, Volume};
use logcollection_ingest::IngestMetrics;
use logcollection_runtime::metrics::register;
pub use logcollection_runtime::metrics::signed;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};

use crate::lock;
use crate::panics::{Panics, Task};
use crate::watch::FailingWatch;

const VOLUME_INTERVAL: Duration = Duration::from_secs(10);

pub struct Metrics {
    pub registry: Registry,
    inconsistencies: IntGaugeVec,
    gaps: IntGaugeVec,
    failed_runs: IntGaugeVec,
    stuck_runs: IntGaugeVec,
    failures_by_node: IntGaugeVec,
    streams: IntGaugeVec,
    stalled: IntGaugeVec,
    store_healthy: IntGaugeVec,
    stored_bytes: IntGaugeVec,
    last_output: IntGaugeVec,
    lines: IntCounterVec,
    bytes: IntCounterVec,
    reconnects: IntCounterVec,
    reconciles: IntCounterVec,
    store_errors: IntCounterVec,
    store_seconds: HistogramVec,
    volume_free: IntGaugeVec,
    volume_size: IntGaugeVec,
    volume_free_inodes: IntGaugeVec,
    volume_inodes: IntGaugeVec,
    pub watch_errors: IntCounter,
    /// Locked while it is filled and read, so that one scrape does not see another's reset.
    failing_watches: Mutex<IntGaugeVec>,
    ready: IntGauge,
    spool_bytes: IntGauge,
    pub spool_capacity: IntGauge,
    pub unreachable_agents: IntGauge,
    pub unserved: IntGaugeVec,
    pub alert_errors: IntCounter,
    pub panics: Panics,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("logcollection".into()), None)?;
        let gauge = |name, help, labels: &[&str]| register(&registry, IntGaugeVec::new(Opts::new(name, help), labels)?);
        let counter =
            |name, help, labels: &[&str]| register(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let (collection, by_reason) = (&["namespace", "collection"], &["namespace", "collection", "reason"]);
        let latency = HistogramOpts::new("store_request_duration_seconds", "How long requests to the store took");
        let metrics = Self {
            inconsistencies: gauge(
                "inconsistencies",
                "Unhealed inconsistencies in active runs, or of the last hour",
                by_reason,
            )?,
            gaps: gauge("gaps", "Gaps found in the last hour", by_reason)?,
            failed_runs: gauge(
                "failed_runs",
                "Runs that failed in the last hour",
                &["namespace", "collection", "class"],
            )?,
            stuck_runs: gauge("stuck_runs", "Runs that are stuck", by_reason)?,
            failures_by_node: gauge(
                "failed_runs_by_node",
                "Runs that failed first on a node in the last day",
                &["namespace", "collection", "node"],
            )?,
            streams: gauge("streams", "Streams in the archive", &["namespace", "collection", "state"])?,
            stalled: gauge("stalled", "1 if the collection cannot work until someone acts", collection)?,
            store_healthy: gauge("store_healthy", "0 if the store is failing or slow, or the spool full", collection)?,
            stored_bytes: gauge("stored_bytes", "What the runs take in the store", collection)?,
            last_output: gauge("last_output_timestamp_seconds", "Time of the newest stored line", collection)?,
            lines: counter("lines_total", "Lines collected", collection)?,
            bytes: counter("bytes_total", "Bytes of output collected", collection)?,
            reconnects: counter("reconnects_total", "Follows that ended, and log requests that failed", collection)?,
            reconciles: counter("reconciles_total", "Reconciles of LogCollections", &["result"])?,
            store_errors: counter("store_errors_total", "Failed requests to the store", &["operation"])?,
            store_seconds: register(&registry, HistogramVec::new(latency, &["operation"])?)?,
            volume_free: gauge("volume_free_bytes", "Room left on the store's or the spool's disk", &["volume"])?,
            volume_size: gauge("volume_size_bytes", "Size of the store's or the spool's disk", &["volume"])?,
            volume_free_inodes: gauge("volume_free_inodes", "Files that such a disk can still take", &["volume"])?,
            volume_inodes: gauge("volume_inodes", "Files that such a disk can hold in all", &["volume"])?,
            watch_errors: register(&registry, IntCounter::new("watch_errors_total", "Failed watches of collections")?)?,
            failing_watches: Mutex::new(gauge(
                "failing_watches",
                "Watches that fail, hang or are behind",
                &["namespace", "resource", "reason"],
            )?),
            ready: register(&registry, IntGauge::new("ready", "1 while LogCollections are being watched")?)?,
            spool_bytes: register(
                &registry,
                IntGauge::new("spool_bytes", "Bytes of lines that wait for the store, before compression")?,
            )?,
            spool_capacity: register(&registry, IntGauge::new("spool_capacity_bytes", "The value of --spool-size")?)?,
            unreachable_agents: register(&registry, IntGauge::new("unreachable_agents", "Agents that do not answer")?)?,
            unserved: gauge("unserved_collections", "Collections whose shard has no leader", &["shard"])?,
            alert_errors: register(
                &registry,
                IntCounter::new("alert_errors_total", "Failed posts to an Alertmanager")?,
            )?,
            panics: Panics::new(counter("task_panics_total", "Tasks that panicked and were restarted", &["task"])?),
            registry,
        };
        // A counter that first appears at 1 shows no increase.
        for operation in ["get", "put", "list", "delete"] {
            metrics.store_errors.with_label_values(&[operation]);
        }
        for result in ["success", "error"] {
            metrics.reconciles.with_label_values(&[result]);
        }
        Ok(metrics)
    }

    fn by_reason(&self) -> [&IntGaugeVec; 4] {
        [&self.inconsistencies, &self.gaps, &self.failed_runs, &self.stuck_runs]
    }

    pub fn observe_store(&self, request: Request) {
        self.store_seconds.with_label_values(&[request.operation]).observe(request.took.as_secs_f64());
        self.store_errors.with_label_values(&[request.operation]).inc_by(request.failed.into());
    }

    pub fn count_reconcile(&self, succeeded: bool) {
        self.reconciles.with_label_values(&[if succeeded { "success" } else { "error" }]).inc();
    }

    /// Keeps measuring the disks under a folder store and the spool, which by default is inside that folder, or else
    /// in the working one.
    pub fn watch_volumes(&self, store: Option<&Path>, spool: Option<&Path>) {
        let spool = spool.or(store.is_none().then_some(Path::new(".")));
        for (volume, folder) in [("store", store), ("spool", spool)] {
            let Some(folder) = folder.map(Path::to_owned) else { continue };
            let gauges =
                [&self.volume_free, &self.volume_size, &self.volume_free_inodes, &self.volume_inodes].map(Clone::clone);
            // A thread of its own, because a hung disk must not hang scrapes and probes.
            std::thread::spawn(move || {
                loop {
                    if let Some(Volume { bytes, inodes }) = Volume::measure(&folder) {
                        for (gauge, value) in gauges.iter().zip([bytes.free, bytes.total, inodes.free, inodes.total]) {
                            gauge.with_label_values(&[volume]).set(signed(value));
                        }
                    }
                    std::thread::sleep(VOLUME_INTERVAL);
                }
            });
        }
    }

    pub fn render(&self, ready: bool, archive: &ArchiveWriter, failing: &[FailingWatch]) -> prometheus::Result<String> {
        let failing_watches = lock(&self.failing_watches);
        failing_watches.reset();
        for FailingWatch { namespace, resource, problem } in failing {
            failing_watches.with_label_values(&[namespace, resource, problem.as_str()]).inc();
        }
        self.ready.set(ready.into());
        self.spool_bytes.set(signed(archive.spooled_bytes()));
        self.panics.counter(Task::Archive).inc_by(archive.take_panics());
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

/// What one collection's followers count.
pub struct Counters {
    lines: IntCounter,
    bytes: IntCounter,
    reconnects: IntCounter,
    panics: Panics,
}

impl IngestMetrics for Counters {
    fn stored(&self, lines: u64, bytes: u64) {
        self.lines.inc_by(lines);
        self.bytes.inc_by(bytes);
    }

    fn reconnected(&self) {
        self.reconnects.inc();
    }

    fn task_panicked(&self, task: &'static str) {
        self.panics.count(task);
    }
}

/// The values of one collection's gauges.
#[derive(Debug, Default)]
pub struct Gauges {
    pub inconsistencies: BTreeMap<InconsistencyReason, u64>,
    pub gaps: BTreeMap<GapReason, u64>,
    pub failed_runs: BTreeMap<FailureClass, u64>,
    pub stuck_runs: BTreeMap<StuckReason, u64>,
    pub failures_by_node: BTreeMap<String, u64>,
    pub streams: BTreeMap<StreamState, u64>,
    pub stalled: bool,
    pub store_healthy: bool,
    pub stored_bytes: u64,
    pub last_output: Option<Timestamp>,
}

/// One collection's series. Dropping it removes them.
pub struct Series {
    metrics: Arc<Metrics>,
    namespace: String,
    collection: String,
    /// A reason has no series until it first occurs, and falls to 0 afterwards.
    reasons: HashSet<(usize, &'static str)>,
    nodes: Vec<String>,
}

impl Series {
    pub fn new(metrics: Arc<Metrics>, namespace: String, collection: String) -> Self {
        Self { metrics, namespace, collection, reasons: HashSet::new(), nodes: Vec::new() }
    }

    pub fn counters(&self) -> Counters {
        let of = |counter: &IntCounterVec| counter.with_label_values(&[&self.namespace, &self.collection]);
        Counters {
            lines: of(&self.metrics.lines),
            bytes: of(&self.metrics.bytes),
            reconnects: of(&self.metrics.reconnects),
            panics: self.metrics.panics.clone(),
        }
    }

    pub fn set(&mut self, gauges: &Gauges) {
        let (metrics, [namespace, collection]) = (&self.metrics, [self.namespace.as_str(), &self.collection]);
        let counts: [Vec<_>; 4] = [
            InconsistencyReason::ALL.map(|it| (it.as_str(), gauges.inconsistencies.get(&it))).into(),
            GapReason::ALL.map(|it| (it.as_str(), gauges.gaps.get(&it))).into(),
            FailureClass::ALL.map(|it| (it.as_str(), gauges.failed_runs.get(&it))).into(),
            StuckReason::ALL.map(|it| (it.as_str(), gauges.stuck_runs.get(&it))).into(),
        ];
        for (which, (gauge, counts)) in metrics.by_reason().into_iter().zip(counts).enumerate() {
            for (reason, count) in counts {
                if count.is_some() || self.reasons.contains(&(which, reason)) {
                    self.reasons.insert((which, reason));
                    gauge.with_label_values(&[namespace, collection, reason]).set(signed(count.copied().unwrap_or(0)));
                }
            }
        }
        let earlier = std::mem::replace(&mut self.nodes, gauges.failures_by_node.keys().cloned().collect());
        for node in earlier.iter().filter(|node| !gauges.failures_by_node.contains_key(*node)) {
            metrics.failures_by_node.remove_label_values(&[namespace, collection, node]).ok();
        }
        for (node, count) in &gauges.failures_by_node {
            metrics.failures_by_node.with_label_values(&[namespace, collection, node]).set(signed(*count));
        }
        for (state, count) in &gauges.streams {
            metrics.streams.with_label_values(&[namespace, collection, state.as_str()]).set(signed(*count));
        }
        let set = |gauge: &IntGaugeVec, value: i64| gauge.with_label_values(&[namespace, collection]).set(value);
        set(&metrics.stalled, gauges.stalled.into());
        set(&metrics.store_healthy, gauges.store_healthy.into());
        set(&metrics.stored_bytes, signed(gauges.stored_bytes));
        if let Some(time) = gauges.last_output {
            set(&metrics.last_output, time.as_second());
        }
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        let (metrics, [namespace, collection]) = (&self.metrics, [self.namespace.as_str(), &self.collection]);
        let reasons = self.reasons.iter().map(|(which, reason)| (metrics.by_reason()[*which], *reason));
        let nodes = self.nodes.iter().map(|node| (&metrics.failures_by_node, node.as_str()));
        for (gauge, third) in reasons.chain(nodes).chain(StreamState::ALL.map(|it| (&metrics.streams, it.as_str()))) {
            gauge.remove_label_values(&[namespace, collection, third]).ok();
        }
        for gauge in [&metrics.stalled, &metrics.store_healthy, &metrics.stored_bytes, &metrics.last_output] {
            gauge.remove_label_values(&[namespace, collection]).ok();
        }
        for counter in [&metrics.lines, &metrics.bytes, &metrics.reconnects] {
            counter.remove_label_values(&[namespace, collection]).ok();
        }
    }
}

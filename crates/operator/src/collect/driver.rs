//! A collection's event loop: passes events to its collector, and reports status on a tick.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::OptionFuture;
use jiff::Timestamp;
use logcollection_api::{DeletionPolicy, LogCollection, StreamState};
use logcollection_archive::{CollectionId, CollectionWriter, Health, RunWriter};
use logcollection_ingest::RateLimiter;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::collector::Collector;
use super::context::Context;
use super::followers::FollowerDeps;
use super::plan::Plan;
use super::run_info::suspend_live_runs;
use crate::alerts::Alert;
use crate::status::{Obstacle, Progress, Reporter, Situation};

/// Half of the operator's rate, so that one collection's storm leaves room for the others.
const OPENS_PER_SECOND: u32 = 160;
/// Changes gather for this long before runs are judged and status is worked out.
const TICK: Duration = Duration::from_millis(500);
/// A tick's work grows with the live streams, so it comes later by `TICK` for every so many, up to four times.
const STREAMS_PER_TICK: u64 = 1000;
/// Gauges count the last hour, so they change even when nothing happens.
const IDLE_TICK: Duration = Duration::from_secs(60);
/// How long a silent store may keep finished workloads from being collected.
const WAIT_FOR_CATALOG: Duration = Duration::from_secs(5);
/// Status waits this long for the store and the watches, so that a restart does not make it flicker.
const WAIT_FOR_FULL_PICTURE: Duration = Duration::from_secs(15);

/// The collection as last declared. The channel closes when it is gone, or another shard's.
pub type Declared = watch::Receiver<Arc<LogCollection>>;

/// What a collection's task lets the supervisor know.
#[derive(Default)]
pub struct TaskState {
    pub id: OnceLock<CollectionId>,
    /// Its runs carry the retention and the outcome that the cluster now gives them.
    pub up_to_date: AtomicBool,
    /// Its spec is or was costly, so it is polled off the runtime's threads.
    pub is_costly: AtomicBool,
    pub ended: CancellationToken,
}

pub fn awaits_purge(collection: &LogCollection) -> bool {
    collection.metadata.deletion_timestamp.is_some() && collection.spec.deletion_policy == DeletionPolicy::Delete
}

pub struct Driver<'a> {
    context: &'a Arc<Context>,
    archive: &'a CollectionWriter,
    reporter: &'a mut Reporter,
    state: &'a TaskState,
    /// `None` until the spec has been valid once.
    collector: &'a mut Option<Collector>,
    /// What is wrong with the spec.
    invalid: Option<Obstacle>,
    /// The live runs of a collection that has no collector, kept open to be marked as suspended.
    suspended: Vec<RunWriter>,
    /// Failed runs that are being loaded, to store that their alerts were taken.
    alerted: Vec<RunWriter>,
    started: Instant,
    has_catalog: bool,
    /// The generation of the spec that status was last reported for.
    reported: Option<Option<i64>>,
    /// How long changes gather before a tick.
    gather: Duration,
}

impl<'a> Driver<'a> {
    pub fn new(
        context: &'a Arc<Context>,
        archive: &'a CollectionWriter,
        reporter: &'a mut Reporter,
        state: &'a TaskState,
        collector: &'a mut Option<Collector>,
    ) -> Self {
        let (invalid, suspended, alerted, has_catalog, reported) = Default::default();
        let (started, gather) = (Instant::now(), TICK);
        Self {
            context,
            archive,
            reporter,
            state,
            collector,
            invalid,
            suspended,
            alerted,
            started,
            has_catalog,
            reported,
            gather,
        }
    }

    /// Returns when the collection is gone or being purged, when it is wrongly fenced, or when the operator stops.
    pub async fn run(mut self, declared: &mut Declared) {
        let (context, archive) = (self.context, self.archive);
        let (mut catalog, mut planned, mut tick_at) = (pin!(archive.load_catalog()), None, Instant::now());
        loop {
            let collection = declared.borrow_and_update().clone();
            if awaits_purge(&collection) {
                return;
            }
            if planned.replace(collection.metadata.generation) != Some(collection.metadata.generation) {
                if Plan::is_costly(&collection.spec) && !self.state.is_costly.swap(true, Ordering::Relaxed) {
                    tokio::task::yield_now().await;
                }
                self.replan(&collection);
                tick_at = tick_at.min(Instant::now() + TICK);
            }
            let awaits_load = match self.collector {
                Some(collector) => collector.catch_up(Timestamp::now()).await,
                None => false,
            };
            if tick_at <= Instant::now() {
                if self.is_wrongly_fenced() {
                    return;
                }
                let pause = self.tick(&collection).await;
                tick_at = Instant::now() + pause;
                continue;
            }
            let is_tick_near = tick_at <= Instant::now() + self.busy_pause();
            let event = OptionFuture::from(self.collector.as_mut().map(Collector::next));
            let changed = tokio::select! {
                () = context.shutdown.cancelled() => return,
                result = declared.changed() => match result {
                    Ok(()) => false,
                    Err(_) => return,
                },
                Some(event) = event => match self.collector {
                    Some(collector) => collector.handle(event, Timestamp::now()).await,
                    None => false,
                },
                () = &mut catalog, if !self.has_catalog => {
                    self.has_catalog = true;
                    self.collector.iter_mut().for_each(Collector::catalog_loaded);
                    true
                }
                // Every append is a change, which is not worth waking for if a tick is due anyway.
                () = archive.changed(), if awaits_load || !is_tick_near => true,
                () = sleep_until(tick_at) => false,
            };
            if changed {
                tick_at = tick_at.min(Instant::now() + self.gather);
            }
            // The janitor must not wait for the next tick to learn that a stored run is out of date.
            if changed && self.collector.as_ref().is_some_and(Collector::has_backlog) {
                self.state.up_to_date.store(false, Ordering::Relaxed);
            }
        }
    }

    fn replan(&mut self, collection: &LogCollection) {
        self.state.up_to_date.store(false, Ordering::Relaxed);
        let plan = Plan::of(collection);
        self.invalid = plan.as_ref().err().cloned();
        match (plan, &mut self.collector) {
            (Ok(plan), Some(collector)) => collector.replan(plan),
            (Ok(plan), None) => {
                let (namespace, opens) = (self.archive.id().namespace.clone(), RateLimiter::new(OPENS_PER_SECOND));
                let deps =
                    FollowerDeps::new(self.context.clone(), namespace, Arc::new(opens), self.reporter.counters());
                let collector = self.collector.insert(Collector::new(plan, deps, self.archive.clone()));
                if self.has_catalog {
                    collector.catalog_loaded();
                }
            }
            (Err(_), Some(collector)) => collector.pause(),
            (Err(_), None) => {}
        }
    }

    /// The Lease and the label say that the collection is ours, so the other writer was one that had not heard yet.
    fn is_wrongly_fenced(&self) -> bool {
        self.context.shard.as_ref().is_some_and(|shard| shard.is_leading()) && self.archive.health() == Health::Fenced
    }

    /// Between ticks, while a run is being read or stored.
    fn busy_pause(&self) -> Duration {
        self.gather.max(2 * TICK)
    }

    /// Returns how long to wait for the next tick, if nothing happens.
    async fn tick(&mut self, collection: &LogCollection) -> Duration {
        let (now, waited) = (Timestamp::now(), self.started.elapsed());
        let (mut progress, mut idle) = (Progress::default(), IDLE_TICK);
        if let Some(collector) = self.collector {
            if waited >= WAIT_FOR_CATALOG || self.archive.health() != Health::Healthy {
                collector.stop_waiting_for_catalog();
            }
            collector.tick(now).await.into_iter().for_each(|(run, finding)| self.reporter.announce(&run, &finding));
            (progress, idle) = (collector.progress(), idle.min(collector.idle_for(now)));
        }
        self.suspended = if self.collector.is_none() { suspend_live_runs(self.archive, now) } else { Vec::new() };
        progress.obstacle = self.invalid.clone().or(progress.obstacle);

        let is_informed = self.collector.as_ref().is_some_and(|collector| collector.is_informed(now));
        let has_backlog = self.collector.as_ref().is_some_and(Collector::has_backlog);
        let up_to_date = self.has_catalog && is_informed && !has_backlog && progress.obstacle.is_none();
        self.state.up_to_date.store(up_to_date, Ordering::Relaxed);

        let (health, busy) = (self.archive.health(), self.archive.is_busy() || has_backlog);
        let store_answered = self.has_catalog || health != Health::Healthy || waited >= WAIT_FOR_FULL_PICTURE;
        let may_report = self.reported == Some(collection.metadata.generation)
            || (store_answered && (is_informed || progress.obstacle.is_some()));
        if may_report {
            self.reported = Some(collection.metadata.generation);
            let health = if self.has_catalog { health } else { health.max(Health::Slow) };
            // In this order, a run that is missing from the list is either removed or still being removed.
            let (mut runs, is_removing) = (self.archive.summaries(), self.archive.is_removing());
            runs.retain(|run| !run.deleted);
            let live: u64 = runs.iter().map(|run| run.streams_in(StreamState::Live)).sum();
            self.gather = TICK * (1 + live / STREAMS_PER_TICK).min(4) as u32;
            self.alert(&Vec::from_iter(runs.iter().flat_map(|run| Alert::of(run, now))), now);
            self.reporter.report(&Situation { collection, progress, runs, health, busy, is_removing });
        }
        let pause = self.busy_pause();
        let is_waiting = busy || !may_report || health != Health::Healthy || self.archive.is_removing();
        if is_waiting || !self.alerted.is_empty() { pause } else { idle.max(pause) }
    }

    fn alert(&mut self, alerts: &[Alert], now: Timestamp) {
        self.reporter.announce_alerts(alerts, self.context.external_url.as_ref(), now);
        if let Some(outbox) = &self.context.alerts {
            outbox.set(self.archive.id(), alerts);
            self.alerted = outbox.record_deliveries(self.archive);
        }
    }
}

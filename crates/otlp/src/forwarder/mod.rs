//! Finds the runs that have something to send, from their summaries alone, and keeps a follower on each.

mod follower;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use logcollection_archive::{ArchiveWriter, CollectionId, RunId, RunSummary};
use logcollection_runtime::metrics::signed;
use logcollection_runtime::{PanicGuard, lock, retry_delay};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use self::follower::Follower;
use crate::conventions::Attributes;
use crate::receiver::Receiver;
use crate::verdict::{DescribeFailure, Verdict};
use crate::{Metrics, Transport};

/// How often new lines are looked for.
const ROUND: Duration = Duration::from_secs(2);

pub struct Settings {
    /// Where to begin with runs that have no cursor, in place of when forwarding was first turned on.
    pub since: Option<Timestamp>,
    /// How many requests may be under way.
    pub concurrency: usize,
    /// For every resource.
    pub attributes: Vec<(String, String)>,
    pub describe_failure: DescribeFailure,
    /// Whether this process writes the collection.
    pub is_ours: Box<dyn Fn(&CollectionId) -> bool + Send + Sync>,
    pub panic_guard: Box<dyn Fn() -> PanicGuard + Send + Sync>,
}

pub struct Forwarder {
    writer: ArchiveWriter,
    settings: Settings,
    site: Attributes,
    receiver: Receiver,
    metrics: Metrics,
    requests: Semaphore,
    /// The runs that have a follower, and since when each has been behind.
    followed: Mutex<HashMap<RunId, Option<Instant>>>,
    created: Timestamp,
}

impl Forwarder {
    /// It has to be made before anything is collected: the first time, that moment is where forwarding begins.
    pub fn new(writer: ArchiveWriter, transport: Box<dyn Transport>, settings: Settings, metrics: Metrics) -> Self {
        let site = settings.attributes.iter().fold(Attributes::default(), |site, (key, text)| site.text(key, &**text));
        Self {
            writer,
            receiver: Receiver::new(transport, site.clone(), metrics.clone()),
            site,
            metrics,
            requests: Semaphore::new(settings.concurrency),
            settings,
            followed: Mutex::default(),
            created: Timestamp::now(),
        }
    }

    /// Returns after `stop`, when the runs have been given their cursors. The archive must then be flushed.
    pub async fn run(self, stop: CancellationToken) {
        let Some(since) = stop.run_until_cancelled(self.since()).await else { return };
        tracing::info!(%since, "forwarding over OTLP");
        let (mut followers, mut namespaces) = (FuturesUnordered::new(), HashMap::<_, Arc<Semaphore>>::new());
        let mut next_round = Instant::now();
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                () = sleep_until(next_round) => next_round = Instant::now() + ROUND,
                Some(()) = followers.next() => continue,
            }
            namespaces.retain(|_, share| Arc::strong_count(share) > 1);
            for run in self.newly_due(since) {
                // No more of a namespace's runs queue for a request than can be served at once, so that its backlog
                // keeps the others waiting for one turn at most.
                let share = namespaces.entry(run.id.collection.namespace.clone());
                let share = share.or_insert_with(|| Semaphore::new(self.settings.concurrency).into()).clone();
                followers.push(self.follow(run, share, since, &stop).boxed());
            }
            self.measure();
        }
        while followers.next().await.is_some() {}
    }

    async fn since(&self) -> Timestamp {
        let (started, mut failures) = (Instant::now(), 0);
        loop {
            match self.writer.store().forwarding_since(self.created).await {
                Ok(first_enabled) => return self.settings.since.unwrap_or(first_enabled),
                Err(error) if failures == 0 => tracing::warn!(%error, "cannot begin to forward yet"),
                Err(_) => self.metrics.delay.set(signed(started.elapsed().as_secs())),
            }
            failures += 1;
            sleep(retry_delay(failures)).await;
        }
    }

    fn newly_due(&self, since: Timestamp) -> Vec<Arc<RunSummary>> {
        let mut runs = self.writer.take_changed();
        runs.retain(|run| is_due(run, since) && (self.settings.is_ours)(&run.id.collection));
        let mut followed = lock(&self.followed);
        runs.retain(|run| !followed.contains_key(&run.id) && followed.insert(run.id.clone(), None).is_none());
        runs
    }

    async fn follow(&self, run: Arc<RunSummary>, share: Arc<Semaphore>, since: Timestamp, stop: &CancellationToken) {
        let mut guard = (self.settings.panic_guard)();
        while guard.catch(Follower::new(self, run.clone(), since).run(&share, stop)).await.is_none() {
            if stop.run_until_cancelled(guard.back_off()).await.is_none() {
                break;
            }
        }
        lock(&self.followed).remove(&run.id);
    }

    fn measure(&self) {
        let followed = lock(&self.followed);
        let waits = || followed.values().flatten();
        self.metrics.waiting_runs.set(signed(waits().count() as u64));
        self.metrics.delay.set(signed(waits().min().map_or(0, |since| since.elapsed().as_secs())));
    }
}

/// Whether the run may have something that its stored cursors do not cover.
fn is_due(run: &RunSummary, since: Timestamp) -> bool {
    let info = &run.info;
    match run.forwarding {
        _ if run.deleted || info.uid.is_empty() => false,
        Some(sent) => sent.behind || Verdict::of(run).is_some_and(|it| Some(it.checksum(run)) != sent.verdict),
        None => info.retained_from.is_none() || info.retained_from.max(info.found).max(run.last_output) >= Some(since),
    }
}

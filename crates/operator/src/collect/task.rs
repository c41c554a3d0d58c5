//! A collection's life: finds its place in the archive, collects and reports, and winds up when it is deleted.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};
use logcollection_api::DeletionPolicy;
use logcollection_archive::{CollectionId, CollectionWriter, Health, RunWriter};
use tokio::time::{sleep, timeout};

use super::collector::Collector;
use super::context::Context;
use super::driver::{Declared, Driver, TaskState, awaits_purge};
use super::handover::{hand_over, outlast_purge, wait_for_turn};
use super::run_info::release;
use crate::metrics::Series;
use crate::panics::Task;
use crate::patch::set_finalizer;
use crate::retry_delay;
use crate::status::{Obstacle, Progress, Reporter, Situation};
use crate::watch::REFUSALS_TO_REPORT;

/// After this long, the purge on record in the spool has to do.
const WAIT_FOR_PURGE: Duration = Duration::from_secs(10);
const RECLAIM_AFTER: Duration = Duration::from_secs(5);
const REQUEST_DEADLINE: Duration = Duration::from_secs(10);

/// Ends when `declared` closes or the operator stops, and starts over after a panic.
pub async fn run(context: Arc<Context>, mut declared: Declared, state: &TaskState) {
    let mut guard = context.metrics.panics.guard(Task::Collection);
    // The collector outlives a panic, so that its followers have stopped before new ones start.
    let mut collector = None;
    loop {
        let is_last_try = declared.has_changed().is_err();
        if guard.catch(serve(&context, &mut declared, state, &mut collector)).await.is_some() {
            return;
        }
        state.up_to_date.store(false, Ordering::Relaxed);
        guard.catch(stop(&mut collector, false)).await;
        // A namesake must not wait for ever on a deleted collection that cannot wind up. The janitor releases its runs.
        if is_last_try || context.shutdown.run_until_cancelled(guard.back_off()).await.is_none() {
            return;
        }
    }
}

async fn serve(context: &Arc<Context>, declared: &mut Declared, state: &TaskState, collector: &mut Option<Collector>) {
    let turn = async {
        context.resumed.cancelled().await;
        wait_for_turn(context, declared).await;
    };
    let Some(()) = context.shutdown.run_until_cancelled(turn).await else { return };
    let collection = declared.borrow().clone();
    if context.foreign_shard(&collection.metadata).is_some() {
        return;
    }
    let Context { client, turns, metrics, shard, .. } = &**context;
    let series = Series::new(metrics.clone(), collection.namespace().unwrap_or_default(), collection.name_any());
    let mut reporter = Reporter::new(client.clone(), turns.clone(), collection, series, shard.clone(), &metrics.panics);
    let found = context.shutdown.run_until_cancelled(locate(context, declared, &mut reporter)).await;
    let Some(found) = found.flatten() else { return };
    let archive = context.archive_writer.collection(state.id.get_or_init(|| found));

    loop {
        Driver::new(context, &archive, &mut reporter, state, collector).run(declared).await;
        if declared.has_changed().is_err() || awaits_purge(&declared.borrow()) || context.shutdown.is_cancelled() {
            break;
        }
        // It was wrongly fenced. That may no longer hold, and must not be taken for a deletion.
        stop(collector, false).await;
        context.archive_writer.abandon(|id| id == archive.id());
        context.shutdown.run_until_cancelled(sleep(RECLAIM_AFTER)).await;
    }
    drop(reporter);
    let collection = declared.borrow().clone();
    let moved = context.foreign_shard(&collection.metadata).is_some();
    let runs = stop(collector, !moved && !context.shutdown.is_cancelled()).await;
    if context.shutdown.is_cancelled() {
        return;
    }
    if let Some(alerts) = &context.alerts {
        if moved { alerts.forget(archive.id()) } else { alerts.set(archive.id(), &[]) }
    }
    if moved {
        drop(runs);
        context.shutdown.run_until_cancelled(hand_over(context, &archive, &collection)).await;
    } else if collection.spec.deletion_policy == DeletionPolicy::Delete {
        context.shutdown.run_until_cancelled(purge(context, &archive, declared)).await;
    } else {
        // The janitor releases the runs that are not open.
        runs.iter().for_each(|run| release(run, Timestamp::now()));
    }
}

async fn stop(collector: &mut Option<Collector>, for_good: bool) -> Vec<RunWriter> {
    match collector.take() {
        Some(collector) => collector.stop(for_good).await,
        None => Vec::new(),
    }
}

/// Finds the collection's place in the archive. Returns `None` if the collection went first.
async fn locate(context: &Context, declared: &mut Declared, reporter: &mut Reporter) -> Option<CollectionId> {
    let (namespaces, mut refusals) = (Api::<Namespace>::all(context.client.clone()), 0);
    for failures in 0.. {
        let collection = declared.borrow_and_update().clone();
        let namespace = collection.namespace()?;
        match context.turns.take(|| timeout(REQUEST_DEADLINE, namespaces.get_metadata(&namespace))).await {
            Ok(Ok(found)) => {
                return Some(CollectionId { namespace, namespace_uid: found.uid()?, name: collection.name_any() });
            }
            Ok(Err(kube::Error::Api(status))) if status.code == 403 => refusals += 1,
            _ => refusals = 0,
        }
        if refusals >= REFUSALS_TO_REPORT && collection.metadata.deletion_timestamp.is_some() {
            tracing::warn!("cannot find a deleted collection's logs; any that it has will expire instead");
            timeout(REQUEST_DEADLINE, set_finalizer(&context.client, &collection, false)).await.ok();
        } else if refusals >= REFUSALS_TO_REPORT {
            let progress = Progress {
                obstacle: Some(Obstacle::forbidden("get", "namespaces", &namespace)),
                ..Progress::default()
            };
            reporter.report(&Situation {
                collection: &collection,
                progress,
                runs: Vec::new(),
                health: Health::Healthy,
                busy: false,
                is_removing: false,
            });
        }
        if let Ok(Err(_)) = timeout(retry_delay(failures), declared.changed()).await {
            break;
        }
    }
    None
}

async fn purge(context: &Context, archive: &CollectionWriter, declared: &mut Declared) {
    match archive.purge().await {
        (_, done) if context.shard.is_some() => {
            if !outlast_purge(done, declared).await {
                return;
            }
        }
        (Ok(()), done) => drop(timeout(WAIT_FOR_PURGE, done).await),
        (Err(error), done) => {
            tracing::warn!(%error, "cannot record a purge; waiting for the store to carry it out");
            done.await;
        }
    }
    for failures in 0.. {
        let collection = declared.borrow_and_update().clone();
        let released = timeout(REQUEST_DEADLINE, set_finalizer(&context.client, &collection, false)).await;
        if matches!(released, Ok(Ok(())))
            || matches!(timeout(retry_delay(failures), declared.changed()).await, Ok(Err(_)))
        {
            return;
        }
    }
}

//! Finds runs across collections, from their catalogs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use logcollection_api::Outcome;
use logcollection_archive::{Archive, CollectionId, RunFilter, RunSummary};

use crate::rows::class_of;
use crate::{Listing, Problem, RunName, RunQuery, RunRow, labels};

pub(crate) const PARALLEL_REQUESTS: usize = 8;

/// Oldest first.
pub(crate) async fn list_runs(
    archive: &Archive,
    collections: &[CollectionId],
    filter: &RunFilter,
) -> Result<Listing<Arc<RunSummary>>, Problem> {
    let lists = Vec::from_iter(collections.iter().map(|id| archive.list(id, filter)));
    let mut lists = futures::stream::iter(lists).buffered(PARALLEL_REQUESTS);
    let mut listing = Listing::<Arc<RunSummary>>::default();
    while let Some(found) = lists.try_next().await? {
        listing.items.extend(found.runs);
        listing.errors.extend(found.errors);
    }
    listing.items.sort_by(|a, b| b.info.newest_first(&a.info));
    Ok(listing)
}

/// Newest first.
pub(crate) async fn find(
    archive: &Archive,
    collections: &[CollectionId],
    query: &RunQuery,
) -> Result<Listing<RunRow>, Problem> {
    let selector = query.label_selector.as_deref().map(labels::parse).transpose()?;
    let Listing { items: candidates, mut errors } = match &query.run {
        Some(name) => named(archive, collections, RunName::parse(name)).await?,
        None => {
            let newest = query.limit.filter(|_| !query.has_conditions());
            list_runs(archive, collections, &RunFilter { newest, ..RunFilter::default() }).await?
        }
    };
    let (mut items, mut uids) = (Vec::new(), HashSet::new());
    for summary in candidates.iter().rev().filter(|summary| meets(query, summary)) {
        let uid = summary.info.uid.as_str();
        if query.limit.is_some_and(|limit| uids.len() >= limit) && !uids.contains(uid) {
            break;
        }
        match has_labels_and_node(archive, summary, selector.as_ref(), query.node.as_deref()).await {
            Ok(true) => {
                uids.insert(uid);
                items.push(RunRow::new(summary));
            }
            Ok(false) => {}
            Err(error) if error.is_unavailable() => return Err(error.into()),
            Err(error) => errors.push(error.to_string()),
        }
    }
    Ok(Listing { items: if query.copies { items } else { Copies::of(items).fullest }, errors })
}

/// The runs of this name and those that hold a job of this name, or failing both, the runs of such a series.
async fn named(
    archive: &Archive,
    collections: &[CollectionId],
    name: RunName<'_>,
) -> Result<Listing<Arc<RunSummary>>, Problem> {
    let is_meant = |run: &RunSummary| {
        name.is_run(&run.info.api_version, &run.info.kind, &run.info.name, &run.info.uid)
            || run.jobs.iter().any(|job| name.is_object(job))
    };
    let filter = RunFilter { name_or_uid: Some(name.name.into()), or_job: true, newest: None };
    let mut listing = list_runs(archive, collections, &filter).await?;
    // A catalog's entry for a run that another process is writing may lack its latest jobs.
    if !listing.items.iter().any(|run| is_meant(run)) {
        listing = list_runs(archive, collections, &RunFilter::default()).await?;
    }
    match listing.items.iter().any(|run| is_meant(run)) {
        true => listing.items.retain(|run| is_meant(run)),
        false => listing.items.retain(|run| run.info.series.as_ref().is_some_and(|it| name.is_object(it.as_str()))),
    }
    Ok(listing)
}

/// The conditions that a summary always decides.
fn meets(query: &RunQuery, run: &RunSummary) -> bool {
    let (has_failed, is_stuck) = (run.info.outcome == Outcome::Failed, run.info.stall().is_some());
    (!(query.failed || query.stuck) || (query.failed && has_failed) || (query.stuck && is_stuck))
        && (!query.succeeded || run.info.outcome == Outcome::Succeeded)
        && (!query.active || run.info.outcome == Outcome::Active)
        && (!query.with_failure || run.first_failure.is_some())
        && query.words.as_ref().is_none_or(|words| has_words(run, words))
        && query.class.is_none_or(|wanted| class_of(run) == Some(wanted))
        && query.series.as_ref().is_none_or(|series| run.info.series().as_str() == series)
        && query.since_time.is_none_or(|since| last_activity(run).is_none_or(|last| last >= since))
        && query.until_time.is_none_or(|until| run.info.created.is_none_or(|created| created < until))
}

fn has_words(run: &RunSummary, words: &str) -> bool {
    let (info, series) = (&run.info, run.info.series());
    let own = [&run.id.collection.namespace, &info.name, &info.kind, series.as_str(), info.outcome.as_str()];
    let more = info.stall().map(|_| "stuck").into_iter().chain(run.jobs.iter().map(|job| &**job));
    let text = Vec::from_iter(own.into_iter().chain(more)).join(" ").to_lowercase();
    let causes = run.first_failure.iter().flat_map(|it| [it.cause.as_deref(), it.reason.as_deref()]);
    let causes = causes.chain([class_of(run).map(|class| class.as_str())]);
    // People write it either way.
    let cause = Vec::from_iter(causes.flatten()).join(" ").to_lowercase().replace("outofmemory", "outofmemory oom");
    // Causes such as ImagePullFailed end in this word, and their runs need not have failed.
    let has_word = |word: &str| text.contains(word) || (word != "failed" && cause.contains(word));
    words.to_lowercase().split_whitespace().all(has_word)
}

/// `None` while it goes on.
fn last_activity(run: &RunSummary) -> Option<Timestamp> {
    let info = &run.info;
    let has_stopped = info.released || info.has_ended();
    [info.created, info.ended.or(info.retained_from), run.last_output].into_iter().max()?.filter(|_| has_stopped)
}

/// It loads the run only if it has more labels or nodes than its summary holds.
async fn has_labels_and_node(
    archive: &Archive,
    summary: &RunSummary,
    selector: Option<&LabelSelector>,
    node: Option<&str>,
) -> Result<bool, logcollection_archive::Error> {
    let has_labels = match selector {
        Some(_) if summary.has_more_labels => None,
        Some(selector) => Some(labels::matches(selector, |key| summary.info.labels.get(key))),
        None => Some(true),
    };
    match (has_labels, node.map_or(Some(true), |node| summary.nodes.contains(node))) {
        (Some(false), _) | (_, Some(false)) => Ok(false),
        (Some(true), Some(true)) => Ok(true),
        _ => Ok(archive.snapshot(&summary.id).await?.is_some_and(|run| {
            selector.is_none_or(|selector| labels::matches(selector, |key| run.info().labels.get(key)))
                && node.is_none_or(|node| run.facts().pods.values().any(|it| it.pod.node.as_deref() == Some(node)))
        })),
    }
}

/// Two collections can hold the same run, and one that came late may have none of its logs.
#[derive(Default)]
pub struct Copies {
    /// One of each run, in the given order.
    pub fullest: Vec<RunRow>,
    /// Other copies that hold lines which the fullest lacks.
    pub partial: Vec<RunRow>,
}

impl Copies {
    pub fn of(rows: Vec<RunRow>) -> Self {
        let worth = |row: &RunRow| {
            let is_growing = row.outcome == Outcome::Active && !row.released;
            (row.totals.lines > 0, is_growing, row.totals.lines, !row.released)
        };
        let (mut copies, mut places) = (Self::default(), HashMap::new());
        for mut row in rows {
            let place = *places.entry((row.namespace_uid.clone(), row.uid.clone())).or_insert(copies.fullest.len());
            let Some(kept) = copies.fullest.get_mut(place) else {
                copies.fullest.push(row);
                continue;
            };
            if worth(&row) > worth(kept) {
                std::mem::swap(&mut row, kept);
            }
            // Two that are both being collected differ only for a moment.
            let has_more = row.totals.lines > kept.totals.lines || row.last_output > kept.last_output;
            if has_more && (row.released || kept.released) {
                copies.partial.push(row);
            }
        }
        copies
    }
}

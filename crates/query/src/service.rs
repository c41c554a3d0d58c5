//! Answers questions from an archive. Who may ask them is decided elsewhere.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use logcollection_api::Totals;
use logcollection_archive::{Archive, CollectionId, Run, RunId, RunSummary, Subscription};
use logcollection_diagnosis::Rules;

use crate::find::{PARALLEL_REQUESTS, list_runs};
use crate::{
    CollectionRow, Listing, LogReader, Problem, ReadOptions, Reason, RunAnalyzer, RunProfile, RunQuery, RunRow,
    RunSelector, Scope, Search, SearchOptions, Start, StreamRow, StreamSelector, Why, find, profile,
};

/// How long the store is waited for, if collections are known without it.
const WAIT_FOR_COLLECTIONS: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct QueryService {
    archive: Archive,
    /// If they are not to be listed again.
    collections: Option<Arc<[CollectionId]>>,
    rules: Rules,
}

/// The newest run that a question chose.
pub struct ChosenRun {
    pub run: Arc<Run>,
    /// What could not be read of this run, or of another that may have been meant.
    pub errors: Vec<String>,
}

impl QueryService {
    pub fn new(archive: Archive) -> Self {
        Self { archive, collections: None, rules: Rules::default() }
    }

    /// Diagnoses with a site's own causes too.
    pub fn with_rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// A service for several questions in a row, which lists the scope's collections just once.
    pub async fn with_collections_of(&self, scope: &Scope) -> Result<Self, Problem> {
        Ok(Self { collections: Some(self.find_collections(scope).await?.into()), ..self.clone() })
    }

    pub fn archive(&self) -> &Archive {
        &self.archive
    }

    /// In order of namespace and name.
    pub async fn collections(&self, scope: &Scope) -> Result<Listing<CollectionRow>, Problem> {
        let (mut listing, all) = (Listing::default(), RunSelector::default().filter());
        for id in self.find_collections(scope).await? {
            let found = self.archive.list(&id, &all).await?;
            listing.errors.extend(found.errors);
            let Some(newest) = found.runs.first() else { continue };
            let mut totals = Totals::default();
            found.runs.iter().for_each(|run| totals += run.totals);
            let last_output = found.runs.iter().filter_map(|run| run.last_output).max();
            let (newest_run, outcome) = (newest.info.name.clone(), newest.info.outcome);
            let CollectionId { namespace, namespace_uid, name } = id;
            listing.items.push(CollectionRow {
                namespace,
                namespace_uid,
                name,
                newest_run,
                outcome,
                last_output,
                totals,
            });
        }
        Ok(listing)
    }

    /// The namespaces that have a collection, in order.
    pub async fn namespaces(&self) -> Result<Vec<String>, Problem> {
        let mut names =
            Vec::from_iter(self.find_collections(&Scope::default()).await?.into_iter().map(|id| id.namespace));
        names.dedup();
        Ok(names)
    }

    /// Runs of every collection in the scope, newest first.
    pub async fn find(&self, scope: &Scope, query: &RunQuery) -> Result<Listing<RunRow>, Problem> {
        // While the store is down, a run that is being collected can still be found by its name, and followed.
        let mut in_memory = self.archive.collections_in_memory(scope.namespace.as_deref(), scope.name.as_deref());
        in_memory.retain(|id| scope.namespace_uid.as_ref().is_none_or(|uid| *uid == id.namespace_uid));
        if query.run.is_none() || in_memory.is_empty() {
            return find::find(&self.archive, &self.find_collections(scope).await?, query).await;
        }
        let outage = match tokio::time::timeout(WAIT_FOR_COLLECTIONS, self.find_collections(scope)).await {
            Ok(Ok(collections)) => return find::find(&self.archive, &collections, query).await,
            Ok(Err(problem)) => problem,
            Err(_) => Problem::of_store("it does not answer"),
        };
        let found = find::find(&self.archive, &in_memory, query).await?;
        if found.items.is_empty() { Err(outage) } else { Ok(found) }
    }

    /// Oldest first.
    pub async fn runs(&self, scope: &Scope, selector: &RunSelector) -> Result<Listing<RunRow>, Problem> {
        let Listing { items, errors } = self.list_existing(scope, selector).await?;
        Ok(Listing { items: items.iter().map(|summary| RunRow::new(summary)).collect(), errors })
    }

    /// The chosen streams of every chosen run, oldest first.
    pub async fn streams(&self, scope: &Scope, selector: &StreamSelector) -> Result<Listing<StreamRow>, Problem> {
        let Listing { items: ids, mut errors } = self.chosen_ids(scope, selector, None).await?;
        let snapshot = |id: RunId| async move { self.archive.snapshot(&id).await };
        let (mut snapshots, mut items) =
            (futures::stream::iter(ids).map(snapshot).buffered(PARALLEL_REQUESTS), Vec::new());
        while let Some(snapshot) = snapshots.next().await {
            match snapshot {
                Ok(Some(run)) => {
                    add_damage(&mut errors, &run);
                    let streams = run.streams().into_iter().filter(|stream| selector.matches(stream));
                    items.extend(streams.map(|stream| StreamRow::new(&run, &stream)));
                }
                Ok(None) => {}
                Err(error) if error.is_unavailable() => return Err(error.into()),
                Err(error) => errors.push(error.to_string()),
            }
        }
        Ok(Listing { items, errors })
    }

    /// Reads the chosen streams of the newest chosen run. There may be none.
    pub async fn log(
        &self,
        scope: &Scope,
        selector: &StreamSelector,
        options: &ReadOptions,
    ) -> Result<(Start, LogReader), Problem> {
        let (ChosenRun { run, errors }, subscription) = match options.follow {
            true => self.subscribe(scope, selector).await.map(|(chosen, subscription)| (chosen, Some(subscription)))?,
            false => (self.newest(scope, selector).await?, None),
        };
        LogReader::open(&self.archive, self.rules, &run, subscription, selector, options, errors).await
    }

    /// Diagnoses the newest chosen run.
    pub async fn why(&self, scope: &Scope, selector: &StreamSelector) -> Result<Why, Problem> {
        let ChosenRun { run, errors } = self.newest(scope, selector).await?;
        RunAnalyzer::new(self.archive.clone())
            .with_rules(self.rules)
            .why(&run, &selector.for_tries(&run.streams()), errors)
            .await
    }

    /// What it takes to compare the newest chosen run with another.
    pub async fn profile(&self, scope: &Scope, selector: &StreamSelector) -> Result<RunProfile, Problem> {
        profile::read(&self.archive, self.newest(scope, selector).await?, selector).await
    }

    /// Searches runs of one collection. `tenant` is whose share of the processors that takes.
    pub async fn search(
        &self,
        scope: &Scope,
        selector: &StreamSelector,
        options: &SearchOptions,
        tenant: &str,
    ) -> Result<Search, Problem> {
        let ids = match &options.runs {
            None => match self.chosen_ids(scope, selector, None).await? {
                Listing { errors, .. } if !errors.is_empty() => return Err(no_such_run(scope, selector, &errors)),
                listing => listing.items,
            },
            Some(runs) => {
                let malformed = || Reason::BadRequest.because("runs must be NAME/UID for each, joined by commas");
                let runs = runs.split(',').map(|run| run.split_once('/').ok_or_else(malformed));
                let (runs, collections) = (runs.collect::<Result<Vec<_>, _>>()?, self.find_collections(scope).await?);
                let ids = |(name, uid)| collections.iter().map(move |id| RunId::new(id.clone(), name, uid));
                runs.into_iter().flat_map(ids).collect()
            }
        };
        Search::start(&self.archive, ids, selector, options, tenant).await
    }

    pub async fn newest(&self, scope: &Scope, selector: &StreamSelector) -> Result<ChosenRun, Problem> {
        let (id, errors) = self.find_newest(scope, selector).await?;
        chosen(self.archive.snapshot(&id).await?, errors, scope, selector)
    }

    /// The newest chosen run, and a subscription to its later changes.
    pub async fn subscribe(
        &self,
        scope: &Scope,
        selector: &StreamSelector,
    ) -> Result<(ChosenRun, Subscription), Problem> {
        let (id, errors) = self.find_newest(scope, selector).await?;
        let mut subscription = self.archive.subscribe(&id);
        let run = subscription.next().await?.map(|change| change.run);
        Ok((chosen(run, errors, scope, selector)?, subscription))
    }

    async fn find_newest(&self, scope: &Scope, selector: &StreamSelector) -> Result<(RunId, Vec<String>), Problem> {
        let Listing { mut items, errors } = self.chosen_ids(scope, selector, Some(1)).await?;
        Ok((items.pop().ok_or_else(|| no_such_run(scope, selector, &errors))?, errors))
    }

    /// Oldest first. It is an error to have none.
    async fn chosen_ids(
        &self,
        scope: &Scope,
        selector: &StreamSelector,
        limit: Option<usize>,
    ) -> Result<Listing<RunId>, Problem> {
        if let Some(id) = &selector.run_id {
            return Ok(Listing { items: vec![id.clone()], errors: Vec::new() });
        }
        let Listing { items, errors } =
            self.list_existing(scope, &RunSelector { run: selector.run.clone(), limit }).await?;
        if items.is_empty() {
            return Err(no_such_run(scope, selector, &errors));
        }
        Ok(Listing { items: items.iter().map(|summary| summary.id.clone()).collect(), errors })
    }

    /// As `list`, but a collection that has no run at all is an error.
    async fn list_existing(&self, scope: &Scope, selector: &RunSelector) -> Result<Listing<Arc<RunSummary>>, Problem> {
        let is_empty = |listing: &Listing<_>| listing.items.is_empty() && listing.errors.is_empty();
        let (listing, any) = (self.list(scope, selector).await?, RunSelector { run: None, limit: Some(1) });
        let was_narrowed = selector.run.is_some() || selector.limit == Some(0);
        if is_empty(&listing) && (!was_narrowed || is_empty(&self.list(scope, &any).await?)) {
            let (name, place) = (scope.name.as_deref().unwrap_or_default(), scope.place());
            let message = format!("nothing is stored for a collection named {name} in {place}");
            return Err(Reason::NoSuchCollection.because(message));
        }
        Ok(listing)
    }

    /// The chosen runs of every collection in the scope, oldest first.
    async fn list(&self, scope: &Scope, selector: &RunSelector) -> Result<Listing<Arc<RunSummary>>, Problem> {
        let mut listing = list_runs(&self.archive, &self.find_collections(scope).await?, &selector.filter()).await?;
        listing.items.drain(..listing.items.len().saturating_sub(selector.limit.unwrap_or(usize::MAX)));
        Ok(listing)
    }

    /// Some of them may have no runs.
    async fn find_collections(&self, scope: &Scope) -> Result<Vec<CollectionId>, Problem> {
        if let Scope { namespace: Some(namespace), namespace_uid: Some(namespace_uid), name: Some(name) } =
            scope.clone()
        {
            return Ok(vec![CollectionId { namespace, namespace_uid, name }]);
        }
        let (namespace, name) = (scope.namespace.as_deref(), scope.name.as_deref());
        let mut found = match &self.collections {
            Some(known) => known.iter().filter(|id| id.matches(namespace, name)).cloned().collect(),
            None => self.archive.find_collections(namespace, name).await?,
        };
        found.retain(|id| scope.namespace_uid.as_ref().is_none_or(|uid| *uid == id.namespace_uid));
        Ok(found)
    }
}

/// `run` is `None` if it was removed after it was listed.
fn chosen(
    run: Option<Arc<Run>>,
    mut errors: Vec<String>,
    scope: &Scope,
    selector: &StreamSelector,
) -> Result<ChosenRun, Problem> {
    let run = run.ok_or_else(|| no_such_run(scope, selector, &errors))?;
    // The listing then complains of the same outage, which is a warning to a reader of the spool and no failure.
    if run.is_provisional() {
        errors.clear();
    }
    add_damage(&mut errors, &run);
    Ok(ChosenRun { run, errors })
}

/// The listing may have named the same damage already.
fn add_damage(errors: &mut Vec<String>, run: &Run) {
    for error in run.damage().iter().map(ToString::to_string) {
        if !errors.contains(&error) {
            errors.push(error);
        }
    }
}

fn no_such_run(scope: &Scope, selector: &StreamSelector, errors: &[String]) -> Problem {
    let name = scope.name.as_deref().unwrap_or_default();
    match (errors.first(), &selector.run) {
        (Some(error), _) => Reason::Unavailable.because(format!("a run of collection {name} cannot be read: {error}")),
        (None, Some(run)) => Reason::NoSuchRun.because(format!("collection {name} has no run {run}")),
        (None, None) => Reason::NoSuchRun.because(format!("collection {name} has no stored run")),
    }
}

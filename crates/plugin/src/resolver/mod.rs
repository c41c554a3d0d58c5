//! Asks the source about what the command line names.

mod hints;
mod lookup;
mod namespaces;

use std::env;

use anyhow::{Result, bail};
use logcollection_archive::{Archive, RunListing, Store};
use logcollection_query::{
    CollectionRow, Listing, Problem, QueryService, ReadOptions, Reason, RunName, RunQuery, RunRow, RunSelector, Scope,
    StreamRow, StreamSelector, Why,
};
use tokio::sync::OnceCell;

use crate::console::Console;
use crate::credentials;
use crate::export_folder::import::Imported;
use crate::location::Location;
use crate::operator::Operator;
use crate::resuming::{Request, ResumingReader};
use crate::retry::{RETRY_INTERVAL, RetryPolicy};
use crate::source::Source;
use crate::target::Target;

pub struct Resolver {
    source: Source,
    scope: Scope,
    /// Set once `-A` has been refused: the namespaces that are read in its place.
    readable: OnceCell<Vec<String>>,
    _export: Option<Imported>,
}

impl Resolver {
    pub async fn open(location: Location, console: &mut Console<'_>) -> Result<Self> {
        let store = location.store.clone().filter(|store| !store.is_empty());
        let export = match &store {
            Some(store) => Box::pin(Imported::open(store.as_ref(), console)).await?,
            None => None,
        };
        let namespace = match &export {
            Some(export) if location.namespace.is_none() => Some(export.namespace.clone()),
            _ => location.chosen_namespace()?,
        };
        let service = |archive| QueryService::new(archive).with_rules(location.cause_rules.unwrap_or_default());
        let source = match (&export, store) {
            (Some(export), _) => Source::Store(service(export.archive.clone())),
            (None, Some(store)) => {
                if let Some(notice) =
                    credentials::check(&store, env::home_dir().as_deref(), |name| env::var(name).ok())?
                {
                    console.notice(notice);
                }
                Source::Store(service(Archive::new(Store::open(&store)?)))
            }
            (None, None) => {
                let operator = Operator::connect(location.operator, &location.cluster, namespace.as_deref());
                Source::Operator(Box::new(operator.await?))
            }
        };
        let scope = Scope { namespace, namespace_uid: location.namespace_uid, name: None };
        Ok(Self { _export: export, ..Self::new(source, scope) })
    }

    pub fn new(source: Source, scope: Scope) -> Self {
        Self { source, scope, readable: OnceCell::new(), _export: None }
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    pub fn spans_namespaces(&self) -> bool {
        self.scope.namespace.is_none()
    }

    /// Where it looks, to end a sentence.
    pub fn place(&self) -> String {
        self.scope.place()
    }

    pub async fn collections(&self, console: &mut Console<'_>) -> Result<Vec<CollectionRow>> {
        Ok(reported(self.source.collections(&self.scope).await?, console))
    }

    /// Newest first, across collections. `name` narrows them to a collection, or else to the runs that it names.
    pub async fn find(&self, name: Option<&str>, query: &RunQuery, console: &mut Console<'_>) -> Result<Vec<RunRow>> {
        let (mut scope, mut query) = (self.scope.clone(), query.clone());
        if let Some(name) = name {
            let matches = self.explained(name, None, self.lookup(name, None, console).await).await?;
            // A collection that came too late for its one job must not hide another's copy of it.
            let is_empty = matches!(&matches.runs[..], [only] if only.name == name && only.totals.lines == 0);
            match matches.is_collection() && !is_empty {
                true => scope.name = Some(name.into()),
                false => query.run = Some(name.into()),
            }
        }
        Ok(reported(self.find_in(&self.source, &scope, &query, console).await?, console))
    }

    /// The runs of a collection, or else those of this name, oldest first.
    pub async fn runs(&self, name: &str, limit: Option<usize>, console: &mut Console<'_>) -> Result<Vec<RunRow>> {
        let listing = match self.in_collections(&self.source, name, &RunSelector { run: None, limit }, console).await {
            Err(problem) if problem.reason == Reason::NoSuchCollection => {
                self.lookup(name, None, console).await.map(|matches| {
                    let newest = matches.runs.into_iter().take(limit.unwrap_or(usize::MAX));
                    Listing { items: newest.rev().collect(), errors: matches.errors }
                })
            }
            answer => answer.map(|(_, listing)| listing),
        };
        Ok(reported(self.explained(name, None, listing).await?, console))
    }

    /// Of every run that the name stands for, oldest first.
    pub async fn streams(
        &self,
        name: &str,
        selector: &StreamSelector,
        console: &mut Console<'_>,
    ) -> Result<Vec<StreamRow>> {
        let wanted = selector.run.as_deref();
        let matches = self.explained(name, wanted, self.lookup(name, wanted, console).await).await?;
        let mut questions = Vec::new();
        if matches.runs.len() == 1 {
            let mut target = self.explained(name, wanted, self.choose(name, wanted, matches).await).await?;
            announce(&mut target, console);
            let mut listing = self.source.streams(&target.run.scope(), &target.select(selector)).await?;
            merge_errors(&mut listing.errors, target.errors);
            return Ok(reported(listing, console));
        } else if matches.is_collection() {
            // With -A it is enough that one namespace has the run.
            let has_run =
                |scope: &&Scope| matches.runs.iter().any(|run| Some(&run.namespace) == scope.namespace.as_ref());
            let scopes = matches.collections.iter().filter(|scope| matches.runs.is_empty() || has_run(scope));
            questions.extend(scopes.map(|scope| (scope.clone(), selector.clone())));
        } else {
            matches.errors.iter().for_each(|error| console.error(error));
            questions.extend(matches.runs.iter().rev().map(|run| {
                let (workload, run_id) = (RunName::parse(name).job_in(run).cloned(), Some(run.id()));
                (run.scope(), StreamSelector { run: Some(run.uid.clone()), run_id, workload, ..selector.clone() })
            }));
        }
        let mut rows = Vec::new();
        for (scope, selector) in questions {
            let answer = self.source.streams(&scope, &selector).await;
            rows.extend(reported(self.explained(name, wanted, answer).await?, console));
        }
        Ok(rows)
    }

    /// The newest run that the name stands for. It says which others there are. `wanted` is the value of `--run`.
    pub async fn target(&self, name: &str, wanted: Option<&str>, console: &mut Console<'_>) -> Result<Target> {
        let found = self.find_target(name, wanted, console).await;
        let mut target = self.explained(name, wanted, found).await?;
        announce(&mut target, console);
        Ok(target)
    }

    /// Each collection's copy of the one run that the name stands for. It never picks the newest of several.
    pub async fn only_run(&self, name: &str, wanted: Option<&str>, console: &mut Console<'_>) -> Result<Vec<RunRow>> {
        let matches = self.explained(name, wanted, self.lookup(name, wanted, console).await).await?;
        if let Some(error) = matches.errors.first() {
            bail!("cannot tell which run {name} names: {error}");
        }
        let run = match &matches.runs[..] {
            [] => bail!("collection {name} has no such run"),
            [only] if !matches.is_collection() && RunName::parse(name).job_in(only).is_some() => {
                bail!("{name} is part of the run {}; name that, which changes all of it", only.full_name())
            }
            [only] => only.clone(),
            [first, ..] => bail!(
                "{name} names several runs; `list {name} -n {} -o wide` shows them, and --run NAME|UID chooses one",
                first.namespace
            ),
        };
        let query = RunQuery { run: Some(run.uid.clone()), copies: true, ..RunQuery::default() };
        match self.source.find(&Scope { name: None, ..run.scope() }, &query).await {
            Err(problem) if problem.reason == Reason::Forbidden => Ok(vec![run]),
            copies => Ok(reported(copies?, console).into_iter().filter(|copy| copy.uid == run.uid).collect()),
        }
    }

    /// The step that made the job, if the target is a job inside a run.
    pub async fn step_of_job(&self, target: &Target) -> Result<Option<String>> {
        if target.job.is_none() {
            return Ok(None);
        }
        let streams = self.source.streams(&target.run.scope(), &target.select(&StreamSelector::default())).await?;
        // A step that is the whole Workflow has its name, and so another in each execution.
        Ok(streams.items.into_iter().find_map(|stream| stream.step).filter(|step| *step != target.run.name))
    }

    /// Reads the newest chosen run. A follow waits for a run and for streams; otherwise it is an error to have none.
    pub async fn log(
        &self,
        name: &str,
        selector: StreamSelector,
        options: ReadOptions,
        console: &mut Console<'_>,
    ) -> Result<ResumingReader<'_>> {
        let (mut retry, mut has_reported, wanted) = (RetryPolicy::new(options.follow), false, selector.run.as_deref());
        let (mut target, (mut start, updates)) = loop {
            let problem = match self.find_target(name, wanted, console).await {
                Ok(target) => match self.source.log(&target.run.scope(), &target.select(&selector), &options).await {
                    Ok(read) => break (target, read),
                    Err(problem) => problem,
                },
                Err(problem) => problem,
            };
            if problem.store_unavailable {
                retry.note_failure(problem, console)?;
            } else if !(options.follow && may_change(&problem)) {
                return Err(self.explain(name, wanted, problem).await);
            } else if !std::mem::replace(&mut has_reported, true) {
                console.notice(format_args!("Waiting: {}", self.explain(name, wanted, problem).await));
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        };
        // The reader will warn of the same outage.
        if start.provisional {
            target.errors.clear();
        }
        announce(&mut target, console);
        merge_errors(&mut start.errors, std::mem::take(&mut target.errors));
        if start.streams.is_empty() && !(start.folded.is_some() && start.finished) {
            let why = self.why_no_stream(&target, &selector).await;
            if !options.follow || start.finished {
                start.errors.iter().for_each(|error| console.error(error));
                bail!(why);
            }
            console.notice(format_args!("Waiting: {why}"));
        }
        let request = Request { scope: target.run.scope(), selector: target.select(&selector), options };
        Ok(ResumingReader::new(&self.source, request, (start, updates), retry, console))
    }

    /// Diagnoses the newest chosen run.
    pub async fn why(&self, name: &str, selector: &StreamSelector, console: &mut Console<'_>) -> Result<(Why, Target)> {
        let mut target = self.target(name, selector.run.as_deref(), console).await?;
        let mut why = self.source.why(&target.run.scope(), &target.select(selector)).await?;
        if why.attempts.is_empty() && (selector.step.is_some() || selector.attempt.is_some()) {
            bail!(self.why_no_stream(&target, selector).await);
        }
        merge_errors(&mut why.errors, std::mem::take(&mut target.errors));
        Ok((why, target))
    }
}

fn announce(target: &mut Target, console: &mut Console) {
    target.notices.drain(..).for_each(|notice| console.notice(notice));
    // The run that was found can still be read, so that is no failure.
    for outage in target.errors.extract_if(.., |error| error == RunListing::PARTIAL) {
        console.notice(format_args!("Warning: {outage}."));
    }
}

/// A listing and a read of the run may name the same damage.
pub fn merge_errors(errors: &mut Vec<String>, mut more: Vec<String>) {
    more.retain(|error| !errors.contains(error));
    errors.extend(more);
}

fn may_change(problem: &Problem) -> bool {
    matches!(problem.reason, Reason::NoSuchCollection | Reason::NoSuchRun | Reason::Unavailable | Reason::Busy)
}

fn reported<Row>(Listing { items, errors }: Listing<Row>, console: &mut Console) -> Vec<Row> {
    errors.into_iter().for_each(|error| console.error(error));
    items
}

//! Finds the collections that the command line means, and says what there is when there are none.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};
use logcollection_archive::{Archive, Store};
use logcollection_reader::{
    Choice, CollectionRow, Library, Listing, Problem, Reading, Reason, RunRow, Scope, Start, StreamRow,
};

use crate::cli::Location;
use crate::console::Console;
use crate::operator::{Operator, object_name};
use crate::source::{Events, Source};

const MAX_SUGGESTIONS: usize = 8;

pub struct Catalog {
    source: Source,
    scope: Scope,
}

impl Catalog {
    pub async fn open(location: Location) -> Result<Self> {
        let namespace = match location.namespace.filter(|namespace| !namespace.is_empty()) {
            _ if location.all_namespaces => None,
            Some(namespace) => Some(namespace),
            None => Some(location.cluster.default_namespace()?),
        };
        if let Some(name) = &namespace {
            object_name(name).map_err(|rule| anyhow!("\"{name}\" cannot name a namespace: {rule}"))?;
        }
        let source = match location.store.filter(|store| !store.is_empty()) {
            Some(store) => Source::Store(Library::new(Archive::new(Store::open(&store)?))),
            None => {
                let operator = Operator::connect(location.operator, &location.cluster, namespace.as_deref());
                Source::Operator(Box::new(operator.await?))
            }
        };
        Ok(Self { source, scope: Scope { namespace, namespace_uid: location.namespace_uid, name: None } })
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

    pub async fn runs(&self, name: &str, console: &mut Console<'_>) -> Result<Vec<RunRow>> {
        let mut rows = Vec::new();
        for scope in self.locate(name).await? {
            rows.extend(reported(self.explained(name, self.source.runs(&scope).await).await?, console));
        }
        Ok(rows)
    }

    pub async fn streams(&self, name: &str, choice: &Choice, console: &mut Console<'_>) -> Result<Vec<StreamRow>> {
        let mut answers = Vec::new();
        for scope in self.locate(name).await? {
            answers.push(self.source.streams(&scope, choice).await);
        }
        // With -A it is enough that one namespace has the run.
        if answers.iter().any(Result::is_ok) {
            answers.retain(|answer| !answer.as_ref().is_err_and(|problem| problem.reason == Reason::NoSuchRun));
        }
        let mut rows = Vec::new();
        for answer in answers {
            rows.extend(reported(self.explained(name, answer).await?, console));
        }
        Ok(rows)
    }

    /// At least one stream of the newest chosen run.
    pub async fn log(
        &self,
        name: &str,
        choice: &Choice,
        reading: &Reading,
        console: &mut Console<'_>,
    ) -> Result<(Start, Events)> {
        let scopes = self.locate(name).await?;
        let [scope] = &scopes[..] else {
            let namespaces = some_of(scopes.iter().filter_map(|scope| scope.namespace.as_deref()));
            bail!("several namespaces have a collection named {name} ({namespaces}); choose one with -n");
        };
        let log = self.explained(name, self.source.log(scope, choice, reading).await).await?;
        let Start { run, streams, errors } = &log.0;
        errors.iter().for_each(|error| console.error(error));
        ensure!(run.totals.streams > 0, "run {} has no stream: none of its containers has been seen", run.name);
        ensure!(
            !streams.is_empty(),
            "no stream of run {} matches; `streams {name}` shows them all, and --run chooses another run",
            run.name
        );
        Ok(log)
    }

    /// A scope for each namespace to look in; at least one.
    async fn locate(&self, name: &str) -> Result<Vec<Scope>> {
        let scope = Scope { name: Some(name.into()), ..self.scope.clone() };
        if !self.spans_namespaces() {
            return Ok(vec![scope]);
        }
        let found = self.source.collections(&scope).await?;
        let namespaces: BTreeSet<_> = found.items.into_iter().map(|row| row.namespace).collect();
        if namespaces.is_empty() {
            let hint = match found.errors.into_iter().next() {
                Some(error) => error,
                None => self.hint(name).await,
            };
            bail!("nothing is stored for a collection named {name} in {}; {hint}", self.place());
        }
        Ok(namespaces.into_iter().map(|namespace| Scope { namespace: Some(namespace), ..scope.clone() }).collect())
    }

    async fn explained<T>(&self, name: &str, answer: Result<T, Problem>) -> Result<T> {
        let problem = match answer {
            Ok(answer) => return Ok(answer),
            Err(problem) => problem,
        };
        Err(match problem.reason {
            Reason::NoSuchCollection => anyhow!("{problem}; {}", self.hint(name).await),
            Reason::NoSuchRun => anyhow!("{problem}; `list {name}` shows its runs"),
            _ => problem.into(),
        })
    }

    /// What there is in place of a collection, as far as the reader may know.
    async fn hint(&self, name: &str) -> String {
        let anywhere = Scope { name: Some(name.into()), ..Scope::default() };
        let elsewhere = self.source.collections(&anywhere).await.unwrap_or_default().items;
        if !elsewhere.is_empty() {
            return format!("it is stored in namespace {}", some_of(elsewhere.iter().map(|row| &*row.namespace)));
        }
        match &self.source.collections(&self.scope).await.unwrap_or_default().items[..] {
            [] => "`list -A` shows what is stored".to_owned(),
            here => format!("there are {}", some_of(here.iter().map(|row| &*row.name))),
        }
    }
}

fn reported<Row>(Listing { items, errors }: Listing<Row>, console: &mut Console) -> Vec<Row> {
    errors.into_iter().for_each(|error| console.error(error));
    items
}

/// A few of the names, for a hint.
pub fn some_of<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: BTreeSet<_> = names.collect();
    let shown = names.iter().copied().take(MAX_SUGGESTIONS).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(MAX_SUGGESTIONS) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

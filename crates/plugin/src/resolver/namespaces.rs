//! `-A` for someone who may read only some namespaces.

use std::cmp::Reverse;

use futures::StreamExt;
use logcollection_query::{Listing, Problem, Reason, RunQuery, RunRow, Scope};

use super::Resolver;
use crate::console::Console;
use crate::source::Source;
use crate::suggest::some_of;

/// The operator lets one reader have no more.
const PARALLEL_NAMESPACES: usize = 4;

impl Resolver {
    /// Newest first.
    pub async fn find_in(
        &self,
        source: &Source,
        scope: &Scope,
        query: &RunQuery,
        console: &mut Console<'_>,
    ) -> Result<Listing<RunRow>, Problem> {
        let mut found = self.across(scope, async |scope| Box::pin(source.find(scope, query)).await, console).await?;
        if self.readable.initialized() {
            found.items.sort_by_key(|run| Reverse(run.created));
            found.items.truncate(query.limit.filter(|_| !query.copies).unwrap_or(usize::MAX));
        }
        Ok(found)
    }

    /// Asks about the scope. If that is every namespace and is refused, asks about each that may be read, and says so.
    pub(super) async fn across<Row>(
        &self,
        scope: &Scope,
        ask: impl AsyncFn(&Scope) -> Result<Listing<Row>, Problem>,
        console: &mut Console<'_>,
    ) -> Result<Listing<Row>, Problem> {
        let (Source::Operator(operator), None) = (&self.source, &scope.namespace) else { return ask(scope).await };
        if let Some(readable) = self.readable.get() {
            return Ok(ask_each(readable.clone(), scope, &ask).await?.1);
        }
        let refusal = match ask(scope).await {
            Err(problem) if problem.reason == Reason::Forbidden => problem,
            answer => return answer,
        };
        let candidates = operator.namespaces_to_try().await?;
        let (readable, listing) = ask_each(candidates.names, scope, &ask).await?;
        if readable.is_empty() {
            return Err(refusal);
        }
        let why = match candidates.are_all {
            true => "you may not read the others",
            false => "you may not list namespaces, so only those of your kubeconfig's contexts were tried",
        };
        console.notice(format_args!("This covers only namespace {}: {why}.", some_of(readable.iter().map(|it| &**it))));
        self.readable.set(readable).ok();
        Ok(listing)
    }
}

/// Also returns the namespaces that did not refuse.
async fn ask_each<Row>(
    namespaces: Vec<String>,
    scope: &Scope,
    ask: &impl AsyncFn(&Scope) -> Result<Listing<Row>, Problem>,
) -> Result<(Vec<String>, Listing<Row>), Problem> {
    let in_one = async |namespace: String| {
        (ask(&Scope { namespace: Some(namespace.clone()), ..scope.clone() }).await, namespace)
    };
    let mut answers = std::pin::pin!(futures::stream::iter(namespaces).map(in_one).buffered(PARALLEL_NAMESPACES));
    let (mut readable, mut all) = (Vec::new(), Listing::default());
    while let Some((answer, namespace)) = answers.next().await {
        match answer {
            Ok(Listing { items, errors }) => {
                readable.push(namespace);
                all.items.extend(items);
                all.errors.extend(errors);
            }
            Err(problem) if problem.reason == Reason::Forbidden => {}
            Err(problem) => return Err(problem),
        }
    }
    Ok((readable, all))
}

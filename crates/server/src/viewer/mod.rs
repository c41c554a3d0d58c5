//! The viewer: its files, and the answers to what its page asks. `docs/reference/viewer.md` describes it.
//!
//! Only the page's address is public. Its requests are not part of the read API, and may change in any release.

mod comparison;
mod download;
mod files;
mod lines;
mod overview;
mod report;
mod verdict;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use jiff::Timestamp;
use logcollection_api::FailureClass;
use logcollection_query::{Listing, Problem, QueryService, Reason, RunQuery, RunRow, Scope, StreamSelector};
use serde::{Deserialize, Serialize};

use self::comparison::Pair;
pub use self::files::{PAGE_PATH, files};
use self::lines::{MergedLog, Paging};
pub use self::report::report;
use crate::route::{check_names, decode};

/// The plugin's page may ask an operator of another release. Raise the number when they would misunderstand each other.
pub const DATA_ROUTE: &str = "/ui/data/2/{topic}";
const MAX_LISTED_RUNS: usize = 5000;

enum Question {
    Runs(RunQuery),
    /// With the version that the page has.
    Overview(Option<String>),
    Why,
    Comparison(Pair),
    Lines(Paging),
    Count(Paging),
    Download(download::Place),
}

#[derive(Deserialize)]
struct Place {
    namespace: Option<String>,
    #[serde(rename = "namespaceUID")]
    namespace_uid: Option<String>,
    collection: Option<String>,
    #[serde(rename = "knownVersion")]
    known_version: Option<String>,
}

/// A request of the page, parsed and checked.
pub struct ViewerRequest {
    /// All that the answer is drawn from.
    pub scope: Scope,
    /// The path and query that ask an operator the same.
    pub url: String,
    question: Question,
    selector: StreamSelector,
}

/// What an answer rests on.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Basis {
    /// The operator that watches the run.
    Operator,
    /// The store alone, which cannot tell whether anyone still writes to it.
    Store,
}

/// JSON for the page.
pub struct ViewerResponse(pub Bytes);

impl ViewerRequest {
    pub fn parse(topic: &str, query: &str) -> Result<Self, Problem> {
        let url = format!("{}?{query}", DATA_ROUTE.replace("{topic}", topic));
        let Place { namespace, namespace_uid, collection, known_version } = decode(query)?;
        let question = match topic {
            "runs" => {
                let query = decode::<RunQuery>(query)?;
                Question::Runs(RunQuery { limit: query.limit.into_iter().chain([MAX_LISTED_RUNS]).min(), ..query })
            }
            "overview" => Question::Overview(known_version),
            "why" => Question::Why,
            "comparison" => Question::Comparison(decode(query)?),
            "lines" => Question::Lines(decode(query)?),
            "count" => Question::Count(decode(query)?),
            "download" => Question::Download(decode(query)?),
            _ => return Err(Reason::NoSuchRoute.because(format!("the viewer has no topic {topic:.40}"))),
        };
        let mut scope = Scope { namespace, namespace_uid, name: collection };
        check_names(&scope)?;
        if !matches!(question, Question::Runs(_)) && (scope.namespace.is_none() || scope.name.is_none()) {
            return Err(Reason::BadRequest.because("the address must name a namespace and a collection"));
        }
        if let Question::Comparison(pair) = &question {
            scope.name = pair.only_collection();
        }
        Ok(Self { scope, url, question, selector: decode(query)? })
    }

    /// The runs that it asks for, if they are those of every namespace that the asker may read.
    pub fn across_namespaces(&self) -> Option<&RunQuery> {
        match &self.question {
            Question::Runs(query) if self.scope.namespace.is_none() => Some(query),
            _ => None,
        }
    }

    /// Whether the answer waits for the run to change.
    pub fn waits(&self) -> bool {
        matches!(self.question, Question::Overview(Some(_)))
    }

    /// Whether answering runs patterns over lines.
    pub(crate) fn is_costly(&self) -> bool {
        match &self.question {
            Question::Why | Question::Comparison(_) | Question::Count(_) => true,
            Question::Lines(paging) => paging.search.is_some(),
            Question::Runs(_) | Question::Overview(_) | Question::Download(_) => false,
        }
    }

    /// The most bytes of logs that answering holds at once, by estimate.
    pub(crate) fn memory(&self) -> u64 {
        let reads_lines = matches!(self.question, Question::Lines(_) | Question::Count(_) | Question::Download(_));
        if reads_lines { lines::MEMORY } else { 0 }
    }

    /// `tenant` is whose share of the processors a search takes.
    pub async fn answer(self, queries: &QueryService, basis: Basis, tenant: &str) -> Result<ViewerResponse, Problem> {
        let (scope, selector) = (&self.scope, &self.selector);
        let run = async || Ok::<_, Problem>(queries.newest(scope, selector).await?.run);
        let log = |run, paging| MergedLog::new(queries.archive(), run, selector, paging, tenant);
        match self.question {
            Question::Runs(query) => ViewerResponse::of_runs(queries.find(scope, &query).await?, basis),
            Question::Why => ViewerResponse::of(&verdict::why(queries, scope, selector).await?),
            Question::Comparison(pair) => ViewerResponse::of(&pair.compare(queries, scope).await?),
            Question::Overview(known) => ViewerResponse::of(&match known {
                Some(known) => overview::after_change(queries, scope, selector, basis, &known).await?,
                None => overview::current(queries, scope, selector, basis).await?,
            }),
            Question::Lines(ref paging) => ViewerResponse::of(&lines::page(&log(run().await?, paging)?, paging).await?),
            Question::Count(ref paging) => {
                ViewerResponse::of(&lines::count(&log(run().await?, paging)?, paging).await?)
            }
            Question::Download(place) => {
                ViewerResponse::of(&download::part(queries.archive(), &*run().await?, place).await?)
            }
        }
    }
}

impl ViewerResponse {
    fn of(value: &impl Serialize) -> Result<Self, Problem> {
        Ok(Self(serde_json::to_vec(value).map_err(|error| Reason::Unavailable.because(error))?.into()))
    }

    pub fn of_runs(listing: Listing<RunRow>, basis: Basis) -> Result<Self, Problem> {
        #[derive(Serialize)]
        struct Runs {
            #[serde(flatten)]
            listing: Listing<RunRow>,
            basis: Basis,
            now: Timestamp,
            /// What runs can be filtered by.
            classes: &'static [FailureClass],
        }
        Self::of(&Runs { listing, basis, now: Timestamp::now(), classes: &FailureClass::ALL })
    }
}

impl IntoResponse for ViewerResponse {
    fn into_response(self) -> Response {
        (files::headers("application/json"), [(header::CACHE_CONTROL, "no-store")], self.0).into_response()
    }
}

//! The viewer: its files, and the answers to what its page asks. `docs/viewer.md` describes it.
//!
//! Only the page's address is public. Its questions are not part of the read API, and may change in any release.

mod files;
mod lines;
mod overview;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
pub use files::{PAGE_PATH, files};
use serde::{Deserialize, Serialize};

use self::lines::Paging;
use crate::http::{check_names, decode};
use crate::{Choice, Library, Problem, Reason, Scope};

/// The plugin's page may ask an operator of another release. Raise the number when they would misunderstand each other.
pub const QUESTION_ROUTE: &str = "/ui/data/1/{topic}";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Topic {
    Collections,
    Runs,
    /// Which collections hold the run of this UID.
    Holders,
    Overview,
    Why,
    Lines,
}

#[derive(Deserialize)]
struct Place {
    namespace: Option<String>,
    #[serde(rename = "namespaceUID")]
    namespace_uid: Option<String>,
    collection: Option<String>,
}

/// A request of the page, parsed and checked.
pub struct Question {
    /// All that the answer is drawn from.
    pub(crate) scope: Scope,
    /// The path and query that ask an operator the same.
    pub url: String,
    topic: Topic,
    choice: Choice,
    paging: Paging,
}

/// JSON for the page.
pub struct Answer(pub Bytes);

impl Question {
    pub fn parse(topic: &str, query: &str) -> Result<Self, Problem> {
        let url = format!("{}?{query}", QUESTION_ROUTE.replace("{topic}", topic));
        let topic = serde_json::from_value(topic.into()).map_err(|error| Reason::NoSuchRoute.because(error))?;
        let Place { namespace, namespace_uid, collection } = decode(query)?;
        let scope = Scope { namespace, namespace_uid, name: collection };
        check_names(&scope)?;
        if !matches!(topic, Topic::Collections | Topic::Holders) && (scope.namespace.is_none() || scope.name.is_none())
        {
            return Err(Reason::BadRequest.because("the address must name a namespace and a collection"));
        }
        Ok(Self { scope, url, topic, choice: decode(query)?, paging: decode(query)? })
    }

    pub(crate) fn within(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// The most bytes of logs that answering holds at once, by estimate.
    pub(crate) fn memory(&self) -> u64 {
        if self.topic == Topic::Lines { lines::MEMORY } else { 0 }
    }

    pub async fn answer(&self, library: &Library) -> Result<Answer, Problem> {
        let Self { scope, choice, paging, .. } = self;
        match self.topic {
            Topic::Collections => Answer::of(&library.collections(scope).await?),
            Topic::Runs => Answer::of(&library.runs(scope).await?),
            Topic::Holders => Answer::of(&holders(library, scope, choice.run.as_deref().unwrap_or_default()).await?),
            Topic::Why => Answer::of(&library.why(scope, choice).await?),
            Topic::Overview => {
                let (run, errors) = library.newest(scope, choice).await?;
                Answer::of(&overview::Overview::new(&run, errors))
            }
            Topic::Lines => {
                let (run, _) = library.newest(scope, choice).await?;
                Answer::of(&lines::page(&library.archive, &run, choice, paging).await?)
            }
        }
    }
}

#[derive(Serialize)]
struct Holder {
    namespace: String,
    collection: String,
}

async fn holders(library: &Library, scope: &Scope, run_uid: &str) -> Result<Vec<Holder>, Problem> {
    let (mut holders, folder_end) = (Vec::new(), format!("_{run_uid}"));
    for id in library.covered(scope).await? {
        if library.archive.runs(&id).await?.iter().any(|run| run.to_string().ends_with(&folder_end)) {
            holders.push(Holder { namespace: id.namespace, collection: id.name });
        }
    }
    Ok(holders)
}

impl Answer {
    fn of(value: &impl Serialize) -> Result<Self, Problem> {
        Ok(Self(serde_json::to_vec(value).map_err(|error| Reason::Unavailable.because(error))?.into()))
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        (files::headers("application/json"), [(header::CACHE_CONTROL, "no-store")], self.0).into_response()
    }
}

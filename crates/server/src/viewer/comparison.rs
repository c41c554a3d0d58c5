//! What differs between two runs of one namespace.

use logcollection_diagnosis::diff::Difference;
use logcollection_query::{Problem, QueryService, RunRow, Scope, StreamSelector};
use serde::{Deserialize, Serialize};

/// Each run by its UID and the collection that holds it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pair {
    run: String,
    collection: String,
    other: String,
    other_collection: String,
}

#[derive(Serialize)]
pub struct Comparison {
    run: RunRow,
    other: RunRow,
    #[serde(flatten)]
    difference: Difference,
    errors: Vec<String>,
}

impl Pair {
    /// `None` if the runs are in two, so that comparing them takes access to the whole namespace.
    pub fn only_collection(&self) -> Option<String> {
        (self.collection == self.other_collection).then(|| self.collection.clone())
    }

    pub async fn compare(self, queries: &QueryService, scope: &Scope) -> Result<Comparison, Problem> {
        let profile = async |collection: String, run: String| {
            let scope = Scope { name: Some(collection), ..scope.clone() };
            crate::route::check_names(&scope)?;
            queries.profile(&scope, &StreamSelector { run: Some(run), ..StreamSelector::default() }).await
        };
        let (own, other) =
            (profile(self.collection, self.run).await?, profile(self.other_collection, self.other).await?);
        let difference = own.compare(&other);
        Ok(Comparison { run: own.run, other: other.run, difference, errors: [own.errors, other.errors].concat() })
    }
}

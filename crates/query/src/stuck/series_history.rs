//! Remembers the pace of each series' good runs, so that one listing serves all of a collection's live runs.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use logcollection_analysis::{Pace, Series, merge_paces};
use logcollection_api::Outcome;
use logcollection_archive::{Archive, Run, RunFilter};
use tokio::sync::Mutex;

use crate::Problem;

/// Good runs are looked for among the collection's newest, so that it costs the same however many there are.
const MAX_RUNS: usize = 2000;
const GOOD_RUNS: usize = 5;
const LASTS: SignedDuration = SignedDuration::from_mins(10);

/// Of one collection. Its clones share what it has read.
#[derive(Clone, Default)]
pub struct SeriesHistory(Arc<Mutex<Option<Listing>>>);

struct Listing {
    read: Timestamp,
    paces: HashMap<Series, Box<[Pace]>>,
}

impl SeriesHistory {
    pub(super) async fn paces(&self, archive: &Archive, run: &Run, now: Timestamp) -> Result<Box<[Pace]>, Problem> {
        let mut listing = self.0.lock().await;
        // One from before the run may lack the run's predecessor.
        let is_fresh = |it: &Listing| now.duration_since(it.read) <= LASTS && Some(it.read) >= run.info().found;
        if !listing.as_ref().is_some_and(is_fresh) {
            *listing = Some(Listing { read: now, paces: read_paces(archive, run).await? });
        }
        Ok(listing.as_ref().and_then(|it| it.paces.get(&run.info().series())).cloned().unwrap_or_default())
    }
}

async fn read_paces(archive: &Archive, run: &Run) -> Result<HashMap<Series, Box<[Pace]>>, Problem> {
    let newest = RunFilter { newest: Some(MAX_RUNS), ..RunFilter::default() };
    let mut good = archive.list(&run.id().collection, &newest).await?.runs;
    good.retain(|it| it.info.outcome == Outcome::Succeeded && !it.info.paces.is_empty());
    good.sort_by(|one, other| one.info.newest_first(&other.info));
    let mut by_series = HashMap::<_, Vec<_>>::new();
    for run in &good {
        by_series.entry(run.info.series()).or_default().push(&run.info.paces[..]);
    }
    let merge = |runs: Vec<&[Pace]>| merge_paces(runs.into_iter().take(GOOD_RUNS).flat_map(<[Pace]>::to_vec));
    Ok(by_series.into_iter().map(|(series, runs)| (series, merge(runs))).collect())
}

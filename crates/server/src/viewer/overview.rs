//! A run's pods and streams with their times, from which the page draws the timeline.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use jiff::Timestamp;
use logcollection_analysis::{ContainerState, Placement, PodEvent, PodPhase, PodRecord, Sighting};
use logcollection_archive::{Run, Stream};
use serde::Serialize;
use tokio::time::{Instant, sleep, timeout_at};

use super::Basis;
use logcollection_query::{ChosenRun, PROVISIONAL, Problem, QueryService, RunRow, Scope, StreamRow, StreamSelector};
use logcollection_query::{is_folded, short_id};

/// Short enough that a page loses access about when its token does, and that its clock moves on.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// Between two looks at a run that changes in ways that the overview does not show.
const MIN_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Serialize)]
pub struct Overview {
    run: RunRow,
    pods: Vec<PodView>,
    streams: Vec<StreamView>,
    errors: Vec<String>,
    basis: Basis,
    /// The time by our clock, which is nearer the cluster's than a browser's may be.
    now: Timestamp,
    /// A hash of all the rest but `now`.
    version: String,
}

#[derive(Serialize)]
struct PodView {
    name: String,
    uid: String,
    #[serde(flatten)]
    placement: Placement,
    node: Option<String>,
    created: Option<Timestamp>,
    phase: PodPhase,
    /// The pod's own reason, or that for which a container waits.
    reason: Option<String>,
    deleted: bool,
    troubled: bool,
    events: Vec<PodEvent>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StreamView {
    id: String,
    #[serde(flatten)]
    row: StreamRow,
    started: Option<Timestamp>,
    ended: Option<Timestamp>,
    exit_reason: Option<String>,
    /// It is Argo's executor, which is left out unless it is asked for.
    folded: bool,
    /// How many records it has. Unlike `lines`, this shows that an unfinished line has grown.
    records: u64,
    /// Its last line has no newline.
    in_line: bool,
}

pub async fn current(
    queries: &QueryService,
    scope: &Scope,
    selector: &StreamSelector,
    basis: Basis,
) -> Result<Overview, Problem> {
    let ChosenRun { run, errors } = queries.newest(scope, selector).await?;
    Ok(Overview::new(&run, errors, basis))
}

/// Waits a while for the overview to differ from the known version, and then gives it either way.
pub async fn after_change(
    queries: &QueryService,
    scope: &Scope,
    selector: &StreamSelector,
    basis: Basis,
    known_version: &str,
) -> Result<Overview, Problem> {
    let (ChosenRun { run, errors }, mut subscription) = queries.subscribe(scope, selector).await?;
    let (mut overview, deadline) = (Overview::new(&run, errors.clone(), basis), Instant::now() + LONGEST_WAIT);
    drop(run);
    // A run that was removed or has moved is left to the next request.
    while overview.version == known_version
        && Instant::now() < deadline
        && let Ok(Ok(Some(change))) = timeout_at(deadline, subscription.next()).await
    {
        overview = Overview::new(&change.run, errors.clone(), basis);
        if overview.version == known_version {
            sleep(MIN_INTERVAL).await;
        }
    }
    Ok(Overview { now: Timestamp::now(), ..overview })
}

impl Overview {
    fn new(run: &Run, mut errors: Vec<String>, basis: Basis) -> Self {
        errors.extend(run.is_provisional().then(|| PROVISIONAL.to_owned()));
        let pods = run.facts().pod_records().into_iter().map(PodView::new).collect();
        let streams = run.streams().iter().map(|stream| StreamView::new(run, stream)).collect();
        let run = RunRow::new(&run.summary());
        let mut hasher = DefaultHasher::new();
        serde_json::to_vec(&(&run, &pods, &streams, &errors)).unwrap_or_default().hash(&mut hasher);
        Self { run, pods, streams, errors, basis, now: Timestamp::now(), version: format!("{:x}", hasher.finish()) }
    }
}

impl PodView {
    fn new(record: &PodRecord) -> Self {
        let pod = &record.pod;
        let mut waits = pod.containers.iter().filter_map(|container| match &container.state {
            ContainerState::Waiting { reason, .. } => reason.clone(),
            _ => None,
        });
        Self {
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            placement: record.placement.clone(),
            node: pod.node.clone(),
            created: pod.created,
            phase: pod.phase,
            reason: pod.reason.clone().or_else(|| waits.next()),
            deleted: record.sighting != Sighting::Present,
            troubled: record.is_troubled(),
            events: record.events.clone(),
        }
    }
}

impl StreamView {
    fn new(run: &Run, stream: &Stream) -> Self {
        let (facts, exit) = (&stream.facts, stream.facts.exit.as_ref());
        let mut containers = run.facts().pods.get(&facts.pod_uid).into_iter().flat_map(|record| &record.pod.containers);
        let running_since = containers.find_map(|container| match container.state {
            ContainerState::Running { started_at } if container.container_id == facts.container_id => started_at,
            _ => None,
        });
        // A container that could not be started is said to have started in 1970.
        let started = exit.and_then(|exit| exit.started_at).filter(|time| *time > Timestamp::UNIX_EPOCH);
        Self {
            id: short_id(&stream.key),
            row: StreamRow::new(run, stream),
            started: started.or(running_since),
            ended: exit.and_then(|exit| exit.finished_at),
            folded: is_folded(run, stream),
            records: run.records(&stream.key),
            in_line: stream.is_in_line,
            exit_reason: exit.and_then(|exit| exit.reason.clone()),
        }
    }
}

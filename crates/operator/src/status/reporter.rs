//! Sends status and Events from tasks of their own, so that a slow API server holds up no collecting.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType};
use kube::{Client, Resource, ResourceExt};
use logcollection_analysis::Finding;
use logcollection_api::{LogCollection, LogCollectionStatus};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Situation, events};
use crate::alerts::{Alert, Topic};
use crate::metrics::{Counters, Series};
use crate::panics::{Panics, Task};
use crate::patch::StatusPatch;
use crate::retry_delay;
use crate::shard::Shard;
use crate::turns::Turns;

const BETWEEN_WRITES: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_secs(10);
/// A job can have thousands of inconsistent pods. Past this many waiting Events, the rest are in the archive only.
const EVENT_BACKLOG: usize = 100;
const BETWEEN_EVENTS: Duration = Duration::from_millis(100);
/// The API server keeps an Event for an hour, and would take it a second time after that.
const FAILURE_IS_ANNOUNCED_WITHIN: SignedDuration = SignedDuration::from_mins(50);

/// With its identity, if it has one.
type Queued = Box<(Event, Option<String>)>;

pub struct Reporter {
    namespace: Option<String>,
    status: watch::Sender<LogCollectionStatus>,
    /// Boxed, because a channel allocates room for 32 at once, and most collections never have one.
    events: mpsc::Sender<Queued>,
    /// The identities of the present alerts that have had their Event.
    announced: HashSet<String>,
    series: Series,
    shard: Option<String>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

impl Reporter {
    pub fn new(
        client: Client,
        turns: Arc<Turns>,
        collection: Arc<LogCollection>,
        series: Series,
        shard: Option<Arc<Shard>>,
        panics: &Panics,
    ) -> Self {
        let (status, mut statuses) = watch::channel(collection.status.clone().unwrap_or_default());
        let (events, mut queue) = mpsc::channel(EVENT_BACKLOG);
        let (namespace, shard_name) = (collection.namespace(), shard.as_ref().map(|shard| shard.name.clone()));
        let subject = ObjectReference { resource_version: None, ..collection.object_ref(&()) };

        let (mut guard, own_client) = (panics.guard(Task::Status), client.clone());
        let writing = async move {
            while guard
                .catch(write_status(&own_client, &turns, &collection, &mut statuses, shard.as_deref()))
                .await
                .is_none()
            {
                statuses.mark_changed();
                guard.back_off().await;
            }
        };
        let mut guard = panics.guard(Task::Events);
        let publishing = async move {
            while guard.catch(publish_events(&client, &subject, &mut queue)).await.is_none() {
                guard.back_off().await;
            }
        };
        let tasks = [tokio::spawn(writing.in_current_span()), tokio::spawn(publishing.in_current_span())];
        let (announced, _tasks) = (HashSet::new(), tasks.map(AbortOnDropHandle::new));
        Self { namespace, status, events, announced, series, shard: shard_name, _tasks }
    }

    pub fn counters(&self) -> Counters {
        self.series.counters()
    }

    pub fn report(&mut self, situation: &Situation) {
        let now = Timestamp::now();
        self.series.set(&situation.gauges(now));
        // A shard that had not heard yet, or that took ours for absent, has written over what we said.
        let named = situation.collection.status.as_ref().and_then(|status| status.shard.as_ref());
        let overwritten = self.shard.is_some() && named != self.shard.as_ref();
        self.status.send_if_modified(|known| {
            let status = LogCollectionStatus { shard: self.shard.clone(), ..situation.status(known, now) };
            std::mem::replace(known, status) != *known || overwritten
        });
    }

    pub fn announce(&self, run: &str, finding: &Finding) {
        tracing::info!(run, pod = finding.pod, reason = finding.reason.as_str(), "found an inconsistency");
        let pod = finding.pod.as_ref().map(|name| ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Pod".into()),
            namespace: self.namespace.clone(),
            name: Some(name.clone()),
            uid: finding.pod_uid.clone(),
            ..ObjectReference::default()
        });
        let subject = finding.pod.as_ref().map_or_else(|| run.into(), |pod| format!("{run}, pod {pod}"));
        let note = Some(format!("{subject}: {}", finding.message));
        let (reason, action) = (finding.reason.as_str().into(), "Check".into());
        let event = Event { type_: EventType::Warning, reason, note, action, secondary: pod };
        self.events.try_send(Box::new((event, None))).ok();
    }

    /// Gives each of the collection's alerts one Event.
    pub fn announce_alerts(&mut self, alerts: &[Alert], viewer: Option<&url::Url>, now: Timestamp) {
        let is_fresh =
            |it: &&Alert| it.topic == Topic::Stuck || now.duration_since(it.since) < FAILURE_IS_ANNOUNCED_WITHIN;
        let earlier = std::mem::take(&mut self.announced);
        for alert in alerts.iter().filter(is_fresh) {
            let identity = events::identity(alert);
            let queue =
                || self.events.try_send(Box::new((events::of_alert(alert, viewer), Some(identity.clone())))).is_ok();
            if earlier.contains(&identity) || queue() {
                self.announced.insert(identity);
            }
        }
    }
}

async fn write_status(
    client: &Client,
    turns: &Turns,
    collection: &LogCollection,
    statuses: &mut watch::Receiver<LogCollectionStatus>,
    shard: Option<&Shard>,
) {
    while statuses.changed().await.is_ok() {
        for failures in 0.. {
            while shard.is_some_and(|shard| !shard.is_leading()) {
                sleep(BETWEEN_WRITES).await;
            }
            let write = || {
                let status = statuses.borrow_and_update().clone();
                Box::pin(
                    async move { timeout(DEADLINE, StatusPatch::IfSameUid(&status).send(client, collection)).await },
                )
            };
            match turns.take(write).await {
                Ok(Ok(())) => break,
                Ok(Err(error)) if failures == 3 => {
                    tracing::warn!(%error, "cannot write status; still trying")
                }
                _ => {}
            }
            sleep(retry_delay(failures)).await;
        }
        sleep(BETWEEN_WRITES).await;
    }
}

async fn publish_events(client: &Client, subject: &ObjectReference, queue: &mut mpsc::Receiver<Queued>) {
    while let Some(queued) = queue.recv().await {
        events::publish_event(client, subject, &queued.0, queued.1).await;
        sleep(BETWEEN_EVENTS).await;
    }
}

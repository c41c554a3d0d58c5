//! Makes and publishes the Events about a collection.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1 as k8s;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Client;
use kube::api::{Api, ObjectMeta};
use kube::runtime::events::{Event, EventType};
use tokio::time::{sleep, timeout};
use url::Url;

use crate::alerts::Alert;
use crate::patch::MANAGER;
use crate::retry_delay;

const DEADLINE: Duration = Duration::from_secs(10);
const TRIES: u32 = 6;
/// The API's limit for an Event's note.
const MAX_NOTE_BYTES: usize = 1024;
/// Leaves room in an Event's name for what follows the collection's.
const MAX_PREFIX_BYTES: usize = 160;

/// The same for the same news, so that the API server refuses to take it twice.
pub(super) fn identity(alert: &Alert) -> String {
    format!("{}.{}.{:x}", alert.uid, alert.topic.as_str().to_lowercase(), alert.since.as_second().unsigned_abs())
}

pub(super) fn of_alert(alert: &Alert, viewer: Option<&Url>) -> Event {
    let workload = ObjectReference {
        api_version: Some(alert.api_version.clone()),
        kind: Some(alert.kind.clone()),
        namespace: Some(alert.run.collection.namespace.clone()),
        name: Some(alert.name.clone()),
        uid: Some(alert.uid.clone()),
        ..ObjectReference::default()
    };
    let note = format!("{} See: {}", alert.verdict, alert.command());
    // A link that is cut would open something else.
    let linked = viewer.map(|base| format!("{note} or {}", alert.link(base))).filter(|it| it.len() <= MAX_NOTE_BYTES);
    let (reason, note) = (alert.topic.as_str().into(), linked.or(Some(note)));
    Event { type_: EventType::Warning, reason, note, action: "Diagnose".into(), secondary: Some(workload) }
}

/// Events of one `identity` are one. Without it, the Event is new.
pub async fn publish_event(client: &Client, subject: &ObjectReference, event: &Event, identity: Option<String>) {
    let (now, collection) = (Timestamp::now(), subject.name.as_deref().unwrap_or_default());
    let prefix = collection[..collection.floor_char_boundary(MAX_PREFIX_BYTES)].trim_end_matches(['.', '-']);
    let identity = identity.unwrap_or_else(|| format!("{:x}", now.as_nanosecond()));
    let object = k8s::Event {
        metadata: ObjectMeta { name: Some(format!("{prefix}.{identity}")), ..ObjectMeta::default() },
        type_: Some(if event.type_ == EventType::Warning { "Warning" } else { "Normal" }.into()),
        reason: Some(event.reason.clone()),
        note: event.note.as_ref().map(|note| note[..note.floor_char_boundary(MAX_NOTE_BYTES)].into()),
        action: Some(event.action.clone()),
        event_time: Some(MicroTime(now)),
        regarding: Some(subject.clone()),
        related: event.secondary.clone(),
        reporting_controller: Some(MANAGER.into()),
        reporting_instance: Some(MANAGER.into()),
        ..k8s::Event::default()
    };
    let events = Api::namespaced(client.clone(), subject.namespace.as_deref().unwrap_or_default());
    for failures in 0..TRIES {
        match timeout(DEADLINE, Box::pin(events.create(&Default::default(), &object))).await {
            Ok(Ok(_)) => break,
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => break,
            Ok(Err(error)) if failures + 1 == TRIES => tracing::warn!(%error, "cannot publish an Event"),
            _ => sleep(retry_delay(failures)).await,
        }
    }
}

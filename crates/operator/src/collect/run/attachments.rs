//! Stays attached to a run's silent containers, to see whether they draw a progress bar that containerd holds back.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use logcollection_archive::{Stream, StreamFacts, StreamKey};
use logcollection_diagnosis::{Line, ProgressReader};
use logcollection_ingest::Attachment;
use logcollection_query::Attached;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::state::Scope;

/// In the whole operator. Each has a buffer of 128 KiB.
pub const MAX_ATTACHMENTS: usize = 256;
/// Runs that have been reported already leave so many to the others.
const RESERVED: usize = MAX_ATTACHMENTS / 2;
const REATTACH_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Attachments(HashMap<StreamKey, Watcher>);

struct Watcher {
    state: watch::Receiver<Option<Attached>>,
    /// An assessment has been given the redraw that ended this.
    is_spent: bool,
    _task: Option<AbortOnDropHandle<()>>,
}

impl Attachments {
    pub fn states(&mut self) -> HashMap<StreamKey, Attached> {
        let states = self.0.iter_mut().filter_map(|(key, watcher)| {
            // A task that has panicked says nothing more.
            let has_ended = watcher.state.has_changed().is_err();
            let state = match *watcher.state.borrow() {
                Some(Attached::NothingSince(_)) | None if has_ended => Attached::Failed,
                state => state?,
            };
            watcher.is_spent = matches!(state, Attached::Redrawn(_));
            Some((key.clone(), state))
        });
        states.collect()
    }

    /// Attaches to the containers of these streams, and leaves all others.
    pub fn keep(&mut self, streams: Vec<Stream>, is_reported: bool, scope: Scope) {
        let (context, mut known) = (&scope.deps.context, std::mem::take(&mut self.0));
        let slots = &context.attachment_slots;
        for Stream { key, facts, .. } in streams {
            let kept = known.remove(&key).filter(|watcher| !watcher.is_spent);
            if is_reported && slots.available_permits() < RESERVED + usize::from(kept.is_none()) {
                continue;
            }
            let start = || {
                // CRI-O logs each redraw at once, and a virtual kubelet has no runtime to attach to.
                let holds_back = facts.container_id.as_ref().is_some_and(|id| id.starts_with("containerd://"));
                let slot = slots.clone().try_acquire_owned().ok().filter(|_| holds_back);
                let (sender, state) = watch::channel(None);
                let (client, namespace) = (context.client.clone(), scope.deps.namespace.clone());
                let watching = slot.map(|slot| watch(client, namespace, facts, sender, slot).in_current_span());
                Watcher { state, is_spent: false, _task: watching.map(tokio::spawn).map(AbortOnDropHandle::new) }
            };
            self.0.insert(key, kept.unwrap_or_else(start));
        }
    }
}

/// Ends at the first redraw, so that a container which works is not attached to.
async fn watch(
    client: Client,
    namespace: String,
    facts: Arc<StreamFacts>,
    state: watch::Sender<Option<Attached>>,
    _slot: OwnedSemaphorePermit,
) {
    let mut reader = ProgressReader::default();
    loop {
        let mut attachment = match Attachment::open(&client, &namespace, &facts).await {
            Ok(attachment) => attachment,
            Err(error) => {
                return tracing::info!(
                    pod = facts.pod,
                    "cannot look for a progress bar through pods/attach: {error:#}"
                );
            }
        };
        state.send_modify(|state| *state = state.or(Some(Attached::NothingSince(Timestamp::now()))));
        let opened = Instant::now();
        while let Some(text) = attachment.unfinished_line().await {
            let now = Timestamp::now();
            if reader.read(&Line::new(0, now, &text)).is_some() {
                state.send_replace(Some(Attached::Redrawn(now)));
                return;
            }
        }
        if attachment.has_read_enough() {
            drop(attachment);
            tokio::time::sleep(REATTACH_AFTER).await;
        } else if opened.elapsed() < REATTACH_AFTER {
            // One that ends at once would show nothing, however often it was made.
            return;
        }
    }
}

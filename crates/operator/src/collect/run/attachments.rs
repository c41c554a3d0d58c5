//! Stays attached to a run's silent containers, to see whether they draw a progress bar that containerd holds back.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use kube::Client;
use logcollection_analysis::Redraw;
use logcollection_archive::{Stream, StreamFacts, StreamKey};
use logcollection_diagnosis::{Line, ProgressReader};
use logcollection_ingest::Attachment;
use logcollection_query::Attached;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::state::Scope;

/// In the whole operator. Each has a buffer of 128 KiB.
pub const MAX_ATTACHMENTS: usize = 256;
/// Runs that have been reported already leave so many to the others.
const RESERVED: usize = MAX_ATTACHMENTS / 2;
const REATTACH_AFTER: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(3600);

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
            // A task that has panicked, or was never started, says nothing more.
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
                let (sender, state) = watch::channel(None);
                let (client, namespace) = (context.client.clone(), scope.deps.namespace.clone());
                let container = Container { client, namespace, facts, slots: slots.clone(), state: sender };
                let watching = holds_back.then(|| container.watch().in_current_span());
                Watcher { state, is_spent: false, _task: watching.map(tokio::spawn).map(AbortOnDropHandle::new) }
            };
            self.0.insert(key, kept.unwrap_or_else(start));
        }
    }
}

struct Container {
    client: Client,
    namespace: String,
    facts: Arc<StreamFacts>,
    slots: Arc<Semaphore>,
    state: watch::Sender<Option<Attached>>,
}

impl Container {
    /// Ends at the first redraw, so that a container which works is not attached to.
    async fn watch(self) {
        let (mut reader, mut retry) = (ProgressReader::default(), FIRST_RETRY);
        loop {
            match self.attach(&mut reader).await {
                Ok(Outcome::Redrawn(redraw)) => {
                    return self.state.send_modify(|it| *it = Some(Attached::Redrawn(redraw)));
                }
                Ok(Outcome::Flooded) => sleep(REATTACH_AFTER).await,
                Ok(Outcome::Closed) => retry = FIRST_RETRY,
                Err(error) => {
                    self.state.send_replace(Some(Attached::Failed));
                    if retry == FIRST_RETRY {
                        tracing::info!(pod = self.facts.pod, "cannot look for a progress bar by attaching: {error:#}");
                    }
                    sleep(retry).await;
                    retry = (2 * retry).min(LONGEST_RETRY);
                }
            }
        }
    }

    async fn attach(&self, reader: &mut ProgressReader) -> anyhow::Result<Outcome> {
        let _slot = self.slots.try_acquire().ok().context("too many containers are attached to")?;
        let mut attachment = Attachment::open(&self.client, &self.namespace, &self.facts).await?;
        let (opened, began) = (Timestamp::now(), Instant::now());
        self.state.send_modify(|state| {
            *state = state.filter(|it| *it != Attached::Failed).or(Some(Attached::NothingSince(opened)));
        });
        while let Some(text) = attachment.unfinished_line().await {
            let time = Timestamp::now();
            if reader.read(&Line::new(0, time, &text)).is_some() {
                return Ok(Outcome::Redrawn(Redraw { time, waited: time.duration_since(opened) }));
            }
        }
        if attachment.has_read_enough() {
            return Ok(Outcome::Flooded);
        }
        ensure!(began.elapsed() >= REATTACH_AFTER, "the connection was closed");
        Ok(Outcome::Closed)
    }
}

enum Outcome {
    Redrawn(Redraw),
    Flooded,
    /// After a good while, as a proxy or a restart of the kubelet does it.
    Closed,
}

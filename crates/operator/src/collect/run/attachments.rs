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
use crate::panics::Task;

const REATTACH_AFTER: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

/// How many attachments the whole operator may hold. Each has a buffer of 128 KiB.
pub struct AttachmentSlots {
    before_report: Arc<Semaphore>,
    /// Apart, because a run can stay stuck for days.
    after_report: Arc<Semaphore>,
}

impl AttachmentSlots {
    /// Of those before a report, so that one collection leaves room for the others.
    pub(super) const PER_COLLECTION: usize = 64;
}

impl Default for AttachmentSlots {
    fn default() -> Self {
        let [before_report, after_report] = [192, 64].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { before_report, after_report }
    }
}

#[derive(Default)]
pub(super) struct Attachments {
    watchers: HashMap<StreamKey, Watcher>,
    is_reported: bool,
}

struct Watcher {
    state: watch::Receiver<Option<Attached>>,
    /// An assessment has been given the redraw that ended this.
    is_spent: bool,
    _task: Option<AbortOnDropHandle<()>>,
}

impl Attachments {
    pub fn states(&mut self) -> HashMap<StreamKey, Attached> {
        let states = self.watchers.iter_mut().filter_map(|(key, watcher)| {
            let state = (*watcher.state.borrow())?;
            watcher.is_spent = matches!(state, Attached::Redrawn(_));
            Some((key.clone(), state))
        });
        states.collect()
    }

    /// Attaches to the containers of these streams, and leaves all others.
    pub fn keep(&mut self, streams: Vec<Stream>, is_reported: bool, scope: Scope) {
        let mut known = std::mem::take(&mut self.watchers);
        known.retain(|_, watcher| !watcher.is_spent && is_reported == self.is_reported);
        self.is_reported = is_reported;
        for Stream { key, facts, .. } in streams {
            let watcher = known.remove(&key).unwrap_or_else(|| Watcher::start(facts, is_reported, scope));
            self.watchers.insert(key, watcher);
        }
    }
}

impl Watcher {
    fn start(facts: Arc<StreamFacts>, is_reported: bool, scope: Scope) -> Self {
        let known = match facts.container_id.as_ref().and_then(|id| id.split_once("://")) {
            Some(("containerd", _)) => None,
            // It logs each redraw at once, so there has never been anything to see.
            Some(("cri-o", _)) => Some(Attached::NothingSince(Timestamp::UNIX_EPOCH)),
            _ => Some(Attached::FailingSince(Timestamp::UNIX_EPOCH)),
        };
        let (context, (sender, state)) = (&scope.deps.context, watch::channel(known));
        let slots = match is_reported {
            true => vec![context.attachment_slots.after_report.clone()],
            false => vec![scope.analyzers.attachment_slots.clone(), context.attachment_slots.before_report.clone()],
        };
        let (client, namespace) = (context.client.clone(), scope.deps.namespace.clone());
        let container = Container { client, namespace, facts, slots, state: sender };
        let mut guard = scope.analyzers.panics.guard(Task::StuckDetector);
        let watching = async move {
            while guard.catch(container.watch()).await.is_none() {
                guard.back_off().await;
            }
        };
        let task = known.is_none().then(|| tokio::spawn(watching.in_current_span()));
        Self { state, is_spent: false, _task: task.map(AbortOnDropHandle::new) }
    }
}

struct Container {
    client: Client,
    namespace: String,
    facts: Arc<StreamFacts>,
    /// An attachment needs one of each.
    slots: Vec<Arc<Semaphore>>,
    state: watch::Sender<Option<Attached>>,
}

impl Container {
    /// Ends at the first redraw, so that a container which works is not attached to.
    async fn watch(&self) {
        let (mut reader, mut retry, began) = (ProgressReader::default(), FIRST_RETRY, Timestamp::now());
        loop {
            match self.attach(&mut reader).await {
                Ok(Outcome::Redrawn(redraw)) => {
                    return self.state.send_modify(|it| *it = Some(Attached::Redrawn(redraw)));
                }
                Ok(Outcome::Flooded) => sleep(REATTACH_AFTER).await,
                Ok(Outcome::Closed) => retry = FIRST_RETRY,
                Err(error) => {
                    self.state.send_replace(Some(Attached::FailingSince(began)));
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
        let slots = Result::<Vec<_>, _>::from_iter(self.slots.iter().map(|slots| slots.try_acquire()));
        let _slots = slots.ok().context("too many containers are attached to")?;
        let mut attachment = Attachment::open(&self.client, &self.namespace, &self.facts).await?;
        let (opened, began) = (Timestamp::now(), Instant::now());
        self.state.send_modify(|state| {
            *state =
                state.filter(|it| matches!(it, Attached::NothingSince(_))).or(Some(Attached::NothingSince(opened)));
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

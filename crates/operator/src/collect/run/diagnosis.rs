//! Keeps a run's stored first failure in step with its pods. Logs are read only when a failure or its last lines are new.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use logcollection_api::Outcome;
use logcollection_archive::{Archive, Fact, RunWriter};
use logcollection_diagnosis::Rules;
use logcollection_isolation::Share;
use logcollection_query::{DiagnosisInputs, RunAnalyzer, SeriesHistory};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::attachments::AttachmentSlots;
use crate::panics::{Panics, Task};

/// The pause between readings doubles up to this, so that a job whose pods fail one by one is read a few times only.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How often the same state is read, if its logs cannot all be read or the reading panics.
const MAX_READINGS: u32 = 4;

/// What a collection's runs share.
pub struct Analyzers {
    pub(super) archive: Archive,
    rules: Rules,
    slots: Arc<Semaphore>,
    /// For the samples that tell whether runs are stuck.
    pub(super) sample_slots: Arc<Semaphore>,
    pub(super) attachment_slots: Arc<Semaphore>,
    pub(super) history: SeriesHistory,
    pub(super) panics: Panics,
}

impl Analyzers {
    pub fn new(archive: Archive, rules: Rules, panics: Panics) -> Self {
        let [slots, sample_slots, attachment_slots] =
            [2, 8, AttachmentSlots::PER_COLLECTION].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { archive, rules, slots, sample_slots, attachment_slots, history: SeriesHistory::default(), panics }
    }
}

/// The run's count of reviews, and its count of streams: an agent can add streams without a review.
type Revision = (u64, usize);

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    NoFailure,
    /// The failure has not been read for yet, so status would change if it waited.
    Due,
    /// It waits for a failed container's last lines, or to read again.
    Waiting,
    Stored(Revision),
    GaveUp(Revision),
}

#[derive(Default)]
pub struct Diagnoser {
    state: State,
    analyzer: Option<RunAnalyzer>,
    reading: Option<AbortOnDropHandle<Option<RunAnalyzer>>>,
    /// The fingerprint that was last read for, and how often.
    last_read: (u64, u32),
    pause: Duration,
    not_before: Option<Instant>,
}

impl Diagnoser {
    pub fn is_due(&self) -> bool {
        self.state == State::Due
    }

    /// It has more to do, even if nothing happens.
    pub fn is_busy(&self) -> bool {
        matches!(self.state, State::Due | State::Waiting)
    }

    pub fn has_given_up(&self) -> bool {
        matches!(self.state, State::GaveUp(_))
    }

    pub fn tick(&mut self, writer: &RunWriter, analyzers: &Analyzers, reviews: u64) {
        if let Some(reading) = &mut self.reading {
            let Some(ended) = reading.now_or_never() else { return };
            (self.analyzer, self.reading) = (ended.ok().flatten(), None);
        }
        let facts = writer.facts();
        let revision = (reviews, facts.streams.len());
        if matches!(self.state, State::Stored(at) | State::GaveUp(at) if at == revision) {
            return;
        }
        let is_troubled =
            facts.run.outcome == Outcome::Failed || facts.pods.values().any(|record| record.is_troubled());
        if !is_troubled && facts.diagnosis.is_none() {
            self.state = State::NoFailure;
            return;
        }
        let (run, has_ended) = (writer.snapshot(), facts.run.outcome != Outcome::Active);
        let DiagnosisInputs { fingerprint, awaits_lines } = DiagnosisInputs::of(&run);
        let readings = if self.last_read.0 == fingerprint { self.last_read.1 } else { 0 };
        let is_stored = facts.diagnosis.as_ref().is_some_and(|diagnosis| {
            diagnosis.fingerprint == Some(fingerprint) && diagnosis.rules == Some(analyzers.rules.version())
        });
        if is_stored || readings >= MAX_READINGS {
            self.state = match is_stored {
                _ if awaits_lines => State::Waiting,
                true => State::Stored(revision),
                false => State::GaveUp(revision),
            };
            self.analyzer.take_if(|_| has_ended && !awaits_lines);
            return;
        }
        self.state = if readings == 0 { State::Due } else { State::Waiting };
        let is_last = has_ended && !facts.run.awaits_children && readings == 0;
        if !is_last && self.not_before.is_some_and(|time| Instant::now() < time) {
            return;
        }
        self.pause = (self.pause * 2).clamp(Duration::from_secs(1), LONGEST_PAUSE);
        (self.last_read, self.not_before) = ((fingerprint, readings + 1), Some(Instant::now() + self.pause));
        let mut analyzer = self
            .analyzer
            .take()
            .unwrap_or_else(|| RunAnalyzer::new(analyzers.archive.clone()).with_rules(analyzers.rules));
        let (writer, slots, mut guard) =
            (writer.clone(), analyzers.slots.clone(), analyzers.panics.guard(Task::Diagnosis));
        let share = Share::of_tenant(&writer.id().collection.namespace).part("/diagnoses");
        let reading = async move {
            let _slot = slots.acquire().await;
            let diagnosing = share.run(async move { (analyzer.diagnose(&run).await, analyzer) });
            let (diagnosis, analyzer) = guard.catch(diagnosing).await?;
            writer.record(Fact::Diagnosis(Arc::new(diagnosis)));
            Some(analyzer)
        };
        self.reading = Some(AbortOnDropHandle::new(tokio::spawn(reading.in_current_span())));
    }
}

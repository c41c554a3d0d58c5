//! Reads the logs that the diagnosis of a run asks for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use logcollection_api::{StreamState, StuckReason};
use logcollection_archive::{Archive, Diagnosis, Run, Stream, StreamKey};
use logcollection_diagnosis::{
    self as diagnosis, Attempt, Diagnoser, EvidenceByLog, Failure, LogEvidence, Recurrence, Rules, RunFacts, StoredLog,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::excerpt::ExcerptReader;
use crate::history::History;
use crate::{Problem, RunRow, StreamSelector, StuckRow, stuck};

const MAX_LOGS: usize = 2048;
/// The most that one diagnosis reads. Each log gets an equal share, within the limits below.
const READ_BYTES: u64 = 128 << 20;
const READ_LINES: u64 = 200_000;
const MAX_LOG_BYTES: u64 = 2 << 20;
const MIN_LOG_LINES: u64 = 200;
/// So many of the logs that are wanted most are read as far as if there were no others.
const LOGS_READ_FURTHEST: usize = 4;
const PARALLEL_READS: usize = 8;
const STORE_RETRY_DELAY: Duration = Duration::from_secs(2);

/// What failed first in each try of a run.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Why {
    pub run: RunRow,
    /// The verdict on the latest failure.
    pub summary: String,
    /// Steps in the order in which they began, each with its tries in order.
    pub attempts: Vec<Attempt>,
    pub recurring: Vec<Recurrence>,
    /// What the run is stuck on, or was when a deadline or a deletion ended it.
    #[serde(default)]
    pub stuck: Option<StuckRow>,
    /// The workload is held back on purpose, as by Kueue.
    #[serde(default)]
    pub suspended: bool,
    /// What could not be read.
    pub errors: Vec<String>,
    /// The version of the rules that gave this answer.
    #[serde(default)]
    pub rules: String,
}

impl Why {
    /// Applies a site's rules to an answer that was reached without them.
    pub fn reclassify(&mut self, rules: Rules) {
        if !rules.reclassify(&mut self.attempts) {
            return;
        }
        let run = format!("{} {}", self.run.kind, self.run.name);
        (self.summary, self.rules) =
            (diagnosis::summary(&run, self.run.outcome, None, &self.attempts), rules.version());
        self.tell_of_stall();
        let is_of_error = |recurrence: &Recurrence| recurrence.what == diagnosis::Recurring::Error;
        self.recurring.retain(|recurrence| !is_of_error(recurrence));
        self.recurring.extend(diagnosis::recurrences(&self.attempts).into_iter().filter(is_of_error));
    }

    /// Adds to the summary what keeps the run from going on.
    fn tell_of_stall(&mut self) {
        let (run, summary) = (format!("{} {}", self.run.kind, self.run.name), &self.summary);
        let failures = Vec::from_iter(self.attempts.iter().filter_map(|attempt| attempt.first_failure.as_ref()));
        let Some(StuckRow { reason, message, pods, .. }) = &self.stuck else {
            let rest = if failures.is_empty() { String::new() } else { format!(" {summary}") };
            if let Some(finding) = self.run.stale_status() {
                self.summary = format!("{run} has a stale status: {}.{rest}", finding.describe());
            } else if self.suspended {
                self.summary = format!("{run} is suspended, by a person or by a queue such as Kueue's.{rest}");
            }
            return;
        };
        // A container that cannot start is both what the run is stuck on and its failure.
        let is_same =
            |it: &&Failure| *reason == StuckReason::CannotStart && it.exit_code.is_none() && pods.contains(&it.pod);
        self.summary = if self.run.stuck.is_none() {
            let message =
                if failures.iter().any(is_same) { message.split(": ").next().unwrap_or(message) } else { message };
            format!("{summary} It had been stuck: {message}.")
        } else if failures.iter().all(is_same) {
            let advice = failures.first().and_then(|it| it.advice.as_ref()).map(|advice| format!(" {advice}"));
            format!("{run} is stuck: {message}.{}", advice.unwrap_or_default())
        } else {
            format!("{run} is stuck: {message}. {summary}")
        };
    }
}

/// Reads the file of a site's own causes.
pub fn read_rules(path: &str) -> Result<Rules, String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    Rules::parse(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| error.to_string())
}

/// Remembers what it has read, so that asking again about a run reads only the logs that have grown.
pub struct RunAnalyzer {
    archive: Archive,
    rules: Rules,
    /// Read with the first log.
    history: Option<History>,
    /// The evidence in each stream, with the size that the stream had when it was read.
    cache: HashMap<StreamKey, (u64, Arc<LogEvidence>)>,
}

/// What a diagnosis of the run would now rest on.
pub struct DiagnosisInputs {
    pub fingerprint: u64,
    /// A container has ended, but its last lines are not stored yet.
    pub awaits_lines: bool,
}

impl DiagnosisInputs {
    /// Reads no log.
    pub fn of(run: &Run) -> Self {
        let streams = run.streams();
        let facts = run_facts(run, &streams);
        let mut diagnoser = Diagnoser::new(&facts);
        diagnoser.narrow_to_first();
        let is_awaited = |stream: &Stream| {
            let pod = run.facts().pods.get(&stream.facts.pod_uid);
            stream.state == StreamState::Live
                && (stream.facts.exit.is_some() || pod.is_some_and(|pod| pod.is_leaving()))
        };
        let awaits_lines = diagnoser.wanted_logs().into_iter().any(|log| is_awaited(&streams[log]));
        Self { fingerprint: diagnoser.fingerprint(), awaits_lines }
    }
}

impl RunAnalyzer {
    pub fn new(archive: Archive) -> Self {
        Self { archive, rules: Rules::default(), history: None, cache: HashMap::new() }
    }

    pub fn with_rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    pub(crate) async fn why(
        mut self,
        run: &Run,
        selector: &StreamSelector,
        mut errors: Vec<String>,
    ) -> Result<Why, Problem> {
        let (mut attempts, run_summary) = (self.attempts(run, selector, false).await?, run.summary());
        self.history.iter().for_each(|history| history.name_bad_nodes(&run_summary, &mut attempts));
        errors.extend(self.cache.values().filter_map(|(_, evidence)| evidence.damage.clone()));
        errors.sort();
        let info = run.info();
        let summary = diagnosis::summary(
            &format!("{} {}", info.kind, info.name),
            info.outcome,
            info.failure.as_deref(),
            &attempts,
        );
        let stall = stuck::explain(&self.archive, run, run_summary.first_failure.is_some()).await?;
        let now = jiff::Timestamp::now();
        let wait = stuck::waits_for(run, now).filter(|_| stall.is_none() && diagnosis::earliest(&attempts).is_none());
        let mut why = Why {
            run: RunRow::new(&run_summary),
            summary: summary + &wait.map(|wait| format!(" It waits: {wait}.")).unwrap_or_default(),
            stuck: stall.as_ref().map(StuckRow::new),
            suspended: info.suspended && !info.released,
            recurring: diagnosis::recurrences(&attempts),
            attempts,
            errors,
            rules: self.rules.version(),
        };
        why.tell_of_stall();
        Ok(why)
    }

    /// Only the selector's step, attempt and restart are used.
    pub(crate) async fn attempts(
        &mut self,
        run: &Run,
        selector: &StreamSelector,
        only_first: bool,
    ) -> Result<Vec<Attempt>, Problem> {
        let streams = run.streams();
        let facts = run_facts(run, &streams);
        let mut diagnoser = Diagnoser::new(&facts).with_rules(self.rules);
        let placements = run.facts().pods.values().map(|record| &record.placement);
        let placements = placements.chain(streams.iter().map(|stream| &stream.placement));
        let chosen =
            placements.filter(|placement| selector.step.as_deref().is_some_and(|step| placement.is_in_step(step)));
        let steps = std::collections::HashSet::<_>::from_iter(chosen.map(|placement| placement.step.as_deref()));
        diagnoser.retain(|step, attempt, restart| {
            (selector.step.is_none() || steps.contains(&step))
                && selector.attempt.is_none_or(|wanted| wanted == attempt)
                && selector.restart.is_none_or(|wanted| wanted == restart)
        });
        if only_first {
            diagnoser.narrow_to_first();
        }
        let mut attempts = diagnoser.conclude(&self.gather_evidence(run, &streams, diagnoser.wanted_logs()).await?);
        stuck::blame_hangs(&self.archive, run, &mut attempts).await?;
        Ok(attempts)
    }

    /// The run's first failure, for its status. It has no fingerprint if a log is damaged.
    ///
    /// The result is stored, so this waits for a store that is down, however long that takes.
    pub async fn diagnose(&mut self, run: &Run) -> Diagnosis {
        let mut latest = None;
        loop {
            if let Ok(diagnosis) = self.try_diagnose(latest.as_deref().unwrap_or(run)).await {
                return diagnosis;
            }
            tokio::time::sleep(STORE_RETRY_DELAY).await;
            latest = self.archive.snapshot(run.id()).await.ok().flatten().or(latest);
        }
    }

    async fn try_diagnose(&mut self, run: &Run) -> Result<Diagnosis, Problem> {
        self.cache.retain(|_, (_, evidence)| evidence.damage.is_none());
        let streams = run.streams();
        let facts = run_facts(run, &streams);
        let mut diagnoser = Diagnoser::new(&facts).with_rules(self.rules);
        diagnoser.narrow_to_first();
        let by_log = self.gather_evidence(run, &streams, diagnoser.wanted_logs()).await?;
        let is_whole = by_log.values().all(|evidence| evidence.damage.is_none());
        let mut attempts = diagnoser.conclude(&by_log);
        stuck::blame_hangs(&self.archive, run, &mut attempts).await?;
        let first_failure = diagnoser.for_status(&attempts);
        Ok(Diagnosis {
            first_failure,
            fingerprint: is_whole.then(|| diagnoser.fingerprint()),
            rules: Some(self.rules.version()),
        })
    }

    /// Fails if the store does, and then remembers nothing of what it read.
    async fn gather_evidence(
        &mut self,
        run: &Run,
        streams: &[Stream],
        mut wanted: Vec<usize>,
    ) -> Result<EvidenceByLog, Problem> {
        Problem::unless_whole(run)?;
        wanted.truncate(MAX_LOGS);
        if self.history.is_none() && !wanted.is_empty() {
            let wanted = Vec::from_iter(wanted.iter().map(|log| &streams[*log]));
            self.history = Some(History::read(&self.archive, run, &wanted, self.rules).await?);
        }
        let (count, no_history) = (wanted.len() as u64, History::default());
        let (rules, history) = (self.rules, self.history.as_ref().unwrap_or(&no_history));
        let reads = Vec::from_iter(wanted.into_iter().enumerate().map(|(place, log)| {
            let sharers = if place < LOGS_READ_FURTHEST { 1 } else { count };
            let stream = &streams[log];
            let known = self.cache.get(&stream.key).filter(|(bytes, _)| *bytes == stream.bytes).cloned();
            let excerpts = ExcerptReader { archive: &self.archive, run, stream };
            async move {
                match known {
                    Some((_, evidence)) => Ok((log, evidence)),
                    None => read_evidence(excerpts, sharers, rules, history).await.map(|it| (log, Arc::new(it))),
                }
            }
        }));
        let by_log: EvidenceByLog = futures::stream::iter(reads).buffer_unordered(PARALLEL_READS).try_collect().await?;
        let entry = |(log, evidence): (&usize, &Arc<LogEvidence>)| {
            (streams[*log].key.clone(), (streams[*log].bytes, evidence.clone()))
        };
        self.cache = by_log.iter().map(entry).collect();
        Ok(by_log)
    }
}

/// `sharers` is how many logs share what may be read.
async fn read_evidence(
    excerpts: ExcerptReader<'_>,
    sharers: u64,
    rules: Rules,
    history: &History,
) -> Result<LogEvidence, Problem> {
    let lines = (READ_LINES / sharers).clamp(MIN_LOG_LINES, diagnosis::MAX_TAIL_LINES as u64);
    let tail = excerpts.tail(lines, (READ_BYTES / sharers).min(MAX_LOG_BYTES)).await?;
    let (partial, damage) = (tail.from > 0, tail.damage.clone());
    let mut evidence = LogEvidence::read(&tail.lines, rules, &history.usual);
    (evidence.partial, evidence.damage) = (partial, damage);
    if partial {
        evidence.ranks = excerpts.add_first_ranks(evidence.ranks).await?;
    }
    Ok(evidence)
}

fn run_facts<'a>(run: &'a Run, streams: &'a [Stream]) -> RunFacts<'a> {
    let log = |Stream { facts, placement, state, gaps, .. }: &'a Stream| StoredLog {
        pod: &facts.pod,
        pod_uid: &facts.pod_uid,
        container: &facts.container,
        restart: facts.restart,
        placement,
        exit: facts.exit.as_ref(),
        state: *state,
        gaps: gaps.iter().map(|gap| gap.reason).collect(),
    };
    let facts = run.facts();
    RunFacts {
        pods: facts.pod_records(),
        logs: streams.iter().map(log).collect(),
        findings: facts.findings.values().map(Arc::as_ref).collect(),
        not_collected: &facts.run.not_collected,
    }
}

//! How each rank of one container ended, from its status and its log together.

use jiff::{SignedDuration, Timestamp};

use crate::causes::{
    self, ABORTED, Cause, DELETED, EVICTED, HOST_MEMORY, KILLED, NODE_LOST, NOT_EXECUTABLE, PREEMPTED, Role, Rules,
    TERMINATED, UNKNOWN,
};
use crate::death::{self, Death};
use crate::errors::{LoggedError, Quote, Shape};
use crate::evidence::ProcessKey;
use crate::launchers::WorkerExit;
use crate::survival::ProcessOutput;
use crate::tries::{ContainerRun, StatusFailure};
use crate::weight::UnresolvedError;
use crate::{Failure, LogEvidence, ProgressReader};

/// Exits are timed in whole seconds, and nodes' clocks differ.
pub(crate) const TIE: SignedDuration = SignedDuration::from_secs(1);
/// Peers see a process's sockets close before its exit is recorded.
pub(crate) const TEARDOWN: SignedDuration = SignedDuration::from_secs(5);
/// A process that lives this long after an error, while its peers make progress, did not die of it.
const LONGEST_DYING: SignedDuration = SignedDuration::from_secs(60);
/// So many similar lines are a loop, and no answer to a kill.
const LEAST_LOOP: usize = 3;

#[derive(Clone)]
pub(crate) struct Fault<'a> {
    pub unit: &'a ContainerRun<'a>,
    pub cause: Cause,
    pub failure: Failure,
    /// Nothing but the end of the process shows that it failed of its own accord.
    pub is_bare: bool,
    /// Why its cause is only a suspect.
    pub doubt: Option<&'static str>,
    /// Added to the explanation if this fault is the first.
    pub remark: Option<String>,
}

impl<'a> Fault<'a> {
    pub fn time(&self) -> Timestamp {
        self.failure.time.unwrap_or(Timestamp::MAX)
    }

    pub fn recast(self, cause: Cause) -> Self {
        let description = match &self.failure.node {
            Some(node) if cause.is(&NODE_LOST) && cause.role == Role::Root => format!("node {node} was lost"),
            Some(node) if cause == EVICTED => format!("evicted from node {node}"),
            Some(node) if cause == PREEMPTED => format!("preempted on node {node}"),
            _ => cause.description.into(),
        };
        let (name, class, advice) = (cause.name.into(), cause.class, Some(cause.advice().into()));
        let failure = Failure { cause: name, class, description, advice, ..self.failure };
        Self { cause, failure, ..self }
    }

    pub fn quoting<T: Into<Quote>>(mut self, lines: impl IntoIterator<Item = T>) -> Self {
        for Quote { record, text } in lines.into_iter().map(Into::into) {
            self.failure.record.get_or_insert(record);
            if !self.failure.evidence.contains(&text) {
                self.failure.evidence.push(text);
            }
        }
        self
    }
}

/// A container and what its log says, which is nothing if it was not read.
#[derive(Clone, Copy)]
pub(crate) struct ContainerEvidence<'a> {
    pub unit: &'a ContainerRun<'a>,
    pub log: &'a LogEvidence,
    pub was_read: bool,
    pub rules: Rules,
    /// When any container of the try last showed progress.
    pub job_progress: Option<Timestamp>,
}

impl<'a> ContainerEvidence<'a> {
    /// An exit's time is cut to whole seconds, and cannot be before the last line.
    pub fn end(&self) -> Option<Timestamp> {
        let (record, last_line) = (self.unit.record, self.log.last_lines.last().map(|line| line.time));
        let exit = self.unit.exit.and_then(|exit| exit.finished_at);
        let never_ran = record.pod.last_change().is_none() && self.unit.exit.is_none();
        exit.max(last_line).or(record.pod.created.filter(|_| never_ran)).or(record.finished_seen)
    }

    pub fn fault(&self, cause: Cause, time: Option<Timestamp>, rank: Option<u32>) -> Fault<'a> {
        let ContainerRun { record, container, restart, exit, .. } = *self.unit;
        let failure = Failure {
            pod: record.pod.name.clone(),
            pod_uid: record.pod.uid.clone(),
            container: (!container.is_empty()).then(|| container.into()),
            restart,
            node: record.pod.node.clone(),
            rank: rank.or(self.sole_rank()),
            time,
            exit_code: exit.map(|exit| exit.exit_code),
            ..Failure::default()
        };
        Fault { unit: self.unit, cause, failure, is_bare: false, doubt: None, remark: None }.recast(cause)
    }

    fn sole_rank(&self) -> Option<u32> {
        self.log.ranks.sole().filter(|_| self.workers().is_empty())
    }

    fn workers(&self) -> &'a [WorkerExit] {
        &self.log.launcher.failed_workers
    }

    fn of_death(&self, Death { error, doubt }: Death, rank: Option<u32>) -> Fault<'a> {
        let mut fault = self.fault(error.cause, Some(error.time), rank);
        fault.failure.record = error.evidence.first().map(|quote| quote.record);
        fault.failure.evidence = error.evidence.into_iter().map(|quote| quote.text).collect();
        fault.failure.message = Some(error.message);
        let hidden = "Its container exited 0 after this error, so a script may have hidden the exit code.";
        Fault { doubt: doubt.or(self.unit.succeeded().then_some(hidden)), ..fault }
    }

    pub fn faults(&self) -> Vec<Fault<'a>> {
        if let Some(status_failure) = &self.unit.status_failure {
            let earlier = status_failure.cause.is(&causes::DEADLINE).then(|| self.error_before_hang()).flatten();
            return vec![earlier.unwrap_or_else(|| self.of_status(status_failure))];
        }
        let mut faults = Vec::from_iter(self.deaths().into_iter().map(|(rank, death)| self.of_death(death, rank)));
        // In a container of one rank, marked and unmarked lines are one process's.
        faults.sort_by_key(|fault| {
            (fault.failure.rank, fault.cause.is_symptom && fault.cause.role == Role::Root, fault.time())
        });
        faults.dedup_by(|later, earlier| later.failure.rank.is_some() && later.failure.rank == earlier.failure.rank);
        for worker in self.workers() {
            match faults.iter_mut().find(|fault| fault.failure.rank == worker.rank || worker.rank.is_none()) {
                Some(fault) => fault.remark = fault.remark.take().or(self.remark_on_host(worker)),
                None => faults.push(self.of_worker_exit(worker)),
            }
        }
        if faults.is_empty() {
            faults.extend(self.of_exit());
        }
        faults
    }

    /// An error after which the process neither ended nor went on, and that came too early to be its answer to a kill.
    fn error_before_hang(&self) -> Option<Fault<'a>> {
        let end = self.end()?;
        let is_early = |death: &Death| end.duration_since(death.error.time) > LONGEST_DYING;
        let (rank, death) =
            self.deaths().into_iter().find(|(_, it)| it.error.cause.role != Role::Stop && is_early(it))?;
        let doubt = Some("It made no progress after this error, until its deadline ended it.");
        Some(self.of_death(Death { doubt, ..death }, rank))
    }

    /// When it last printed, if a deadline or a deletion stopped it in a loop, even one of warnings or indented lines.
    fn looped_until_stopped(&self) -> Option<Timestamp> {
        let is_late = self.unit.status_failure.as_ref().is_some_and(|it| it.cause.is(&causes::DEADLINE));
        if !is_late && !self.unit.was_deleted() {
            return None;
        }
        let mut reader = ProgressReader::default();
        let marks = Vec::from_iter(self.log.last_lines.iter().filter_map(|line| reader.read(line)));
        let in_loop = marks.iter().rfind(|mark| marks.iter().filter(|it| it.kind == mark.kind).count() >= LEAST_LOOP);
        in_loop.map(|mark| mark.time)
    }

    /// The errors of a process that neither its exit nor the rest of the job shows it to have outlived.
    fn standing(&self, output: &'a ProcessOutput) -> Vec<&'a UnresolvedError> {
        let (exit, working_at) = (self.unit.exit, self.looped_until_stopped());
        let was_survived = |UnresolvedError { error, progress, .. }: &UnresolvedError| {
            let outlived = |time: Timestamp| time.duration_since(error.time) > LONGEST_DYING;
            let job_went_on =
                self.job_progress.is_some_and(outlived) && exit.and_then(|exit| exit.finished_at).is_none_or(outlived);
            // Buffered output is flushed only by an orderly exit, and Python's after an exception is 1.
            let printed_on = *progress > 0 && exit.is_none_or(|exit| exit.exit_code != 1);
            let is_lasting = error.shape == Shape::FailedTest || (error.cause.is(&causes::NAN_LOSS) && !error.is_firm);
            let worked_on = working_at.is_some_and(outlived);
            worked_on
                || (!is_lasting && (job_went_on || printed_on))
                || (self.unit.succeeded() && error.shape != Shape::Traceback)
        };
        output.unresolved.iter().filter(|unresolved| !was_survived(unresolved)).collect()
    }

    /// The processes that printed what they died of, each with its rank.
    fn deaths(&self) -> Vec<(Option<u32>, Death)> {
        let firm =
            |errors: &[&UnresolvedError], ending| death::choose(errors, ending).filter(|death| death.error.is_firm);
        let mut deaths = Vec::new();
        for (process, output) in self.log.outputs.range(..ProcessKey::Unmarked) {
            deaths.extend(firm(&self.standing(output), None).map(|death| (self.rank_of(*process), death)));
        }
        deaths.sort_by_key(|(_, death)| (death.error.cause.role, death.error.time));
        let mut unmarked =
            self.log.outputs.get(&ProcessKey::Unmarked).map(|output| self.standing(output)).unwrap_or_default();
        // Where a worker has said why it died, its parent's lesser errors need not stand in for that.
        if deaths.iter().any(|(_, death)| death.error.cause.role == Role::Root && !death.error.is_vague) {
            unmarked.retain(|unresolved| unresolved.error.is_firm || unresolved.error.cause.is_grave);
        }
        let ending = deaths.first().map(|(_, death)| death.error.clone()).or_else(|| self.signal());
        if let Some(death) = firm(&unmarked, ending.as_ref()) {
            self.place_unmarked(death, &mut deaths);
        }
        // A parent that reports its worker's death adds nothing to the worker's own words.
        if deaths.iter().any(|(_, death)| !death.error.is_vague) {
            let is_relay = |error: &LoggedError| error.is_vague && !error.cause.is_symptom;
            deaths.retain(|(rank, death)| rank.is_some() || !is_relay(&death.error));
        }
        deaths
    }

    /// Native code prints with no mark, so an unmarked error is often the deeper link of a marked one.
    fn place_unmarked(&self, unmarked: Death, deaths: &mut Vec<(Option<u32>, Death)>) {
        let own = &unmarked.error;
        let is_its_sequel = |death: &Death| {
            let (error, lag) = (&death.error, death.error.time.duration_since(own.time));
            let is_same_kind =
                error.cause.role == own.cause.role && (error.is_vague || error.cause.class == own.cause.class);
            is_same_kind && lag >= -TIE && (lag <= TEARDOWN || own.cause.role == Role::Victim)
        };
        let has_marked = !deaths.is_empty();
        let sequel = deaths.iter_mut().map(|(_, death)| death).find(|death| is_its_sequel(death));
        match sequel {
            Some(marked) if !own.is_vague && (marked.error.is_vague || !marked.error.cause.is_specific()) => {
                let mut evidence = [unmarked.error.evidence, std::mem::take(&mut marked.error.evidence)].concat();
                evidence.sort_by_key(|quote| quote.record);
                *marked = Death { error: LoggedError { evidence, ..unmarked.error }, ..unmarked };
            }
            Some(_) => {}
            None if own.is_vague && has_marked && (own.cause.role == Role::Victim || own.cause.is(&ABORTED)) => {}
            None => deaths.push((self.owner_of_unmarked(own, deaths), unmarked)),
        }
    }

    fn rank_of(&self, process: ProcessKey) -> Option<u32> {
        match process {
            ProcessKey::Rank(rank) => Some(rank),
            ProcessKey::Process(local) => self.workers().iter().find(|it| it.local_rank == Some(local))?.rank,
            ProcessKey::Unmarked => None,
        }
    }

    /// The first worker that ended in a way that fits the error, and has none of its own.
    fn owner_of_unmarked(&self, error: &LoggedError, marked: &[(Option<u32>, Death)]) -> Option<u32> {
        let fits = |worker: &&WorkerExit| {
            let cause = causes::of_worker_code(worker.code);
            (worker.code > 0 || cause.is(&error.cause) || cause.class == ABORTED.class)
                && !marked.iter().any(|(rank, _)| *rank == worker.rank)
        };
        self.workers().iter().find(fits)?.rank
    }

    /// The signal that ended its first worker or itself, as an error with no lines.
    fn signal(&self) -> Option<LoggedError> {
        let of_worker = self.workers().first().map(|worker| (causes::of_worker_code(worker.code), worker.time));
        let exit = self.unit.exit.filter(|exit| self.unit.failed && !exit.is_guess());
        let (cause, time) = of_worker.or(exit.map(|exit| causes::of_exit_code(exit.exit_code)).zip(self.end()))?;
        cause.is_symptom.then(|| LoggedError::of_signal(cause, time))
    }

    fn of_status(&self, status_failure: &StatusFailure) -> Fault<'a> {
        let killed = self.workers().iter().find(|worker| causes::of_worker_code(worker.code).is(&KILLED));
        let killed = killed.filter(|_| status_failure.cause.is(&HOST_MEMORY));
        let last_line = self.log.last_lines.last().map(|line| line.time);
        let time = match status_failure.time {
            _ if killed.is_some() => self.log.launcher.reacted,
            Some(time) if status_failure.cause.is(&NODE_LOST) => last_line.max(Some(time)),
            time => time,
        };
        // A runtime's hook fails the start of a container whose GPU is unfit.
        let of_words = self.rules.classify(&status_failure.evidence).filter(|cause| {
            status_failure.cause.is(&causes::START_FAILED) && [causes::GPU_DRIVER, causes::GPU_HARDWARE].contains(cause)
        });
        let cause = of_words.unwrap_or(status_failure.cause);
        let mut fault = self.fault(cause, time.or(self.end()), killed.and_then(|worker| worker.rank));
        if status_failure.on_whole_pod && self.unit.exit.is_none() {
            fault.failure.container = None;
        }
        fault.failure.message = status_failure.evidence.lines().next().map(Into::into);
        fault.failure.evidence = status_failure.evidence.lines().map(Into::into).collect();
        if self.unit.succeeded() && self.unit.record.interruption().is_some_and(|it| it.may_have_finished()) {
            let advice =
                "It ran on for a while, so it may have finished its work: see its last lines before you run it again.";
            fault.failure.advice = Some(advice.into());
        }
        match killed {
            Some(worker) => fault.quoting(worker.lines.clone()),
            None => fault.quoting(&self.log.last_lines),
        }
    }

    fn remark_on_host(&self, worker: &WorkerExit) -> Option<String> {
        let host = worker.host.as_ref().filter(|host| **host != self.unit.record.pod.name)?;
        Some(format!("Its launcher says that the rank ran on {host}."))
    }

    fn of_worker_exit(&self, worker: &WorkerExit) -> Fault<'a> {
        let (cause, time) = (causes::of_worker_code(worker.code), self.log.launcher.reacted.unwrap_or(worker.time));
        if let Some(hint) = self.best_candidate(worker.rank, cause, time) {
            return hint.quoting(worker.lines.clone());
        }
        let output = worker.rank.and_then(|rank| self.log.outputs.get(&ProcessKey::Rank(rank)));
        let mut fault = self.fault(cause, Some(time), worker.rank);
        let has_signal = !cause.is(&UNKNOWN);
        fault.failure.message = worker.lines.last().filter(|_| has_signal).map(|line| line.text.trim().into());
        (fault.is_bare, fault.remark) = (!has_signal, self.remark_on_host(worker));
        let last = output.or(self.log.outputs.get(&ProcessKey::Unmarked)).and_then(|output| output.last.as_ref());
        fault.quoting(last).quoting(worker.lines.clone())
    }

    /// The likeliest of the errors that programs often outlive, for a process whose end `cause` does not explain.
    fn best_candidate(&self, rank: Option<u32>, cause: Cause, ended: Timestamp) -> Option<Fault<'a>> {
        if !cause.is(&UNKNOWN) && !cause.is(&NOT_EXECUTABLE) {
            return None;
        }
        let may_be_its =
            |process: &ProcessKey| !matches!((process, rank), (ProcessKey::Rank(own), Some(rank)) if *own != rank);
        let outputs = self.log.outputs.iter().filter(|(process, _)| may_be_its(process));
        let last_words = self.log.last_words.clone().filter(|words| ended.duration_since(words.time) <= TEARDOWN);
        let last_words = last_words.map(|error| UnresolvedError { error, progress: 0, other_lines: 0 });
        let mut errors = Vec::from_iter(outputs.flat_map(|(_, output)| self.standing(output)).chain(&last_words));
        errors.retain(|unresolved| !unresolved.error.is_firm);
        errors.sort_by_key(|unresolved| unresolved.error.record);
        let ending = LoggedError::of_signal(UNKNOWN, ended);
        let mut death = death::choose(&errors, Some(&ending))?;
        let holds_it =
            |output: &ProcessOutput| output.unresolved.iter().any(|it| it.error.record == death.error.record);
        let marked =
            self.log.outputs.iter().find(|(_, output)| holds_it(output)).and_then(|(key, _)| self.rank_of(*key));
        if cause.is(&NOT_EXECUTABLE) && death.error.cause.class != causes::DEPENDENCY.class {
            death.error.cause = NOT_EXECUTABLE;
        }
        // It is the exit that shows when the process failed, for the error may be none.
        if ended.duration_since(death.error.time) > TEARDOWN && !death.error.cause.is(&causes::NAN_LOSS) {
            death.error.time = ended;
        }
        Some(Fault { is_bare: !death.error.cause.is_specific(), ..self.of_death(death, rank.or(marked)) })
    }

    /// A rank may only warn that it has lost a peer, and then hang until it is stopped.
    fn hung_victim(&self) -> Option<Fault<'a>> {
        let is_last_complaint = |it: &&UnresolvedError| {
            it.error.cause.role == Role::Victim
                && it.progress + it.other_lines == 0
                && self.end().is_some_and(|end| end.duration_since(it.error.time) > LONGEST_DYING)
        };
        self.log.outputs.iter().find_map(|(process, output)| {
            let error = output.unresolved.iter().find(is_last_complaint)?.error.clone();
            Some(self.of_death(Death { error, doubt: None }, self.rank_of(*process)))
        })
    }

    /// For a container whose log shows no error that it must have died of.
    fn of_exit(&self) -> Option<Fault<'a>> {
        let (unit, stopped) = (self.unit, self.log.stopped.as_ref());
        if unit.was_deleted() {
            let time = unit.record.pod.deletion_started.or(stopped.map(|stop| stop.time)).or(self.end());
            return Some(self.fault(DELETED, time, None).quoting(&self.log.last_lines));
        }
        let exit = unit.exit.filter(|_| unit.failed)?;
        if let Some(stop) = stopped {
            return Some(self.of_death(Death { error: stop.clone(), doubt: None }, None).recast(TERMINATED));
        }
        let cause = if exit.is_guess() { UNKNOWN } else { causes::of_exit_code(exit.exit_code) };
        if let Some(victim) = self.hung_victim().filter(|_| cause.is(&KILLED) || cause.is(&TERMINATED)) {
            return Some(victim);
        }
        let survived = self.log.outputs.values().find_map(|output| output.survived.as_ref());
        let remark = survived.map(|error| format!("It carried on after an earlier error: {error:.200}"));
        let candidate = self.end().filter(|_| !exit.is_guess()).and_then(|end| self.best_candidate(None, cause, end));
        let said = exit.message.as_deref().and_then(|message| message.lines().rfind(|line| !line.trim().is_empty()));
        let said = said.filter(|_| !exit.is_guess()).and_then(|said| Some((said, self.rules.classify(said)?)));
        let said = said.filter(|(_, cause)| cause.is_specific());
        if let Some(candidate) = candidate.filter(|candidate| !candidate.is_bare || said.is_none()) {
            return Some(Fault { remark, ..candidate });
        }
        let mut fault = self.fault(said.map_or(cause, |(_, cause)| cause), self.end(), None);
        let reason = exit.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        fault.failure.message = said.map(|(said, _)| said.into());
        fault.failure.evidence.push(format!("Container {}: exit code {}{reason}", unit.container, exit.exit_code));
        fault.failure.evidence.extend(exit.message.iter().flat_map(|message| message.lines()).map(Into::into));
        let is_bare = fault.cause.is(&UNKNOWN) || fault.cause.is(&KILLED);
        Some(Fault { is_bare, remark, ..fault.quoting(&self.log.last_lines) })
    }
}

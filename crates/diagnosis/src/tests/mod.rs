//! Runs told as scripts, in the format of the recordings in `torch/`.

mod causes;
mod chains;
mod files;
mod history;
mod ordering;
mod progress;
mod recorded;
mod rules;
mod survival;
mod tries;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use logcollection_api::{GapReason, StreamState};

use crate::{Attempt, Diagnoser, Failure, Line, LogEvidence, Rules, RunFacts, StoredLog, UsualErrors};
use logcollection_analysis::{
    Container, ContainerState, Placement, Pod, PodEvent, PodPhase, PodRecord, Sighting, Termination,
};

const TIMEOUT: &str = "[E ProcessGroupNCCL.cpp:607] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)";
const RESET: &str = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.7]:4242";
const OOM: &str = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB";

fn at(seconds: i64) -> Timestamp {
    Timestamp::constant(1_700_000_000 + seconds, 0)
}

#[derive(Default)]
struct Story {
    pods: BTreeMap<String, PodRecord>,
    /// By pod and restart.
    logs: BTreeMap<(String, u32), Vec<Line>>,
    gaps: BTreeMap<String, GapReason>,
    rules: Rules,
    usual: UsualErrors,
}

/// Each line is `SECONDS POD` and one of `| TEXT`, `exit CODE [REASON]`, `restart`, `waiting REASON`, `reason REASON`,
/// `event REASON MESSAGE`, `deleted`, `disrupted [REASON]` and `attempt N`. A pod has one container, and a node of its own.
fn story(script: &str) -> Story {
    let mut story = Story::default();
    for line in script.lines().map(str::trim_start).filter(|line| !line.is_empty()) {
        let mut words = line.splitn(4, ' ').chain([""]);
        let [seconds, pod, verb, rest] = std::array::from_fn(|_| words.next().unwrap());
        story.tell(at(0) + SignedDuration::from_secs_f64(seconds.parse().unwrap()), pod, verb, rest);
    }
    story
}

/// One container that printed all of `output` at once, and exited.
fn exited(output: &str, code: i32) -> Story {
    let mut run = Story::default();
    output.lines().for_each(|line| run.tell(at(1), "a", "|", line));
    run.tell(at(2), "a", "exit", &code.to_string());
    run
}

impl Story {
    fn first_failure(&self) -> Failure {
        self.attempts().remove(0).first_failure.unwrap()
    }

    fn tell(&mut self, time: Timestamp, name: &str, verb: &str, rest: &str) {
        let whole_seconds = Some(Timestamp::from_second(time.as_second()).unwrap());
        let running = ContainerState::Running { started_at: whole_seconds };
        let record = self.pods.entry(name.into()).or_insert_with(|| {
            let containers = vec![Container { name: "main".into(), state: running.clone(), ..Container::default() }];
            let (name, uid, node) = (name.into(), name.into(), Some(format!("node-{name}")));
            let pod =
                Pod { name, uid, node, containers, created: whole_seconds, phase: PodPhase::Running, ..Pod::default() };
            PodRecord::new(pod, Placement::default(), time)
        });
        let mut pod = record.pod.clone();
        let main = &mut pod.containers[0];
        let lines = self.logs.entry((name.into(), main.restart_count)).or_default();
        let (word, more) = rest.split_once(' ').map_or((rest, None), |(word, more)| (word, Some(more.to_owned())));
        match verb {
            "|" => lines.push(Line::new(lines.len() as u64, time, rest.as_bytes())),
            "exit" => {
                let started_at =
                    if let ContainerState::Running { started_at } = main.state { started_at } else { None };
                let (exit_code, finished_at) = (word.parse().unwrap(), whole_seconds);
                let end = Termination { exit_code, reason: more, started_at, finished_at, ..Termination::default() };
                main.state = ContainerState::Terminated(end);
                pod.phase = if exit_code == 0 { PodPhase::Succeeded } else { PodPhase::Failed };
            }
            "restart" => {
                (main.state, main.restart_count, pod.phase) = (running, main.restart_count + 1, PodPhase::Running)
            }
            "waiting" => {
                (main.state, pod.phase) =
                    (ContainerState::Waiting { reason: Some(word.into()), message: more }, PodPhase::Pending)
            }
            "reason" => (pod.reason, pod.message, pod.phase) = (Some(word.into()), more, PodPhase::Failed),
            "event" => record.note_event(PodEvent { reason: word.into(), message: more.unwrap(), time: whole_seconds }),
            "deleted" => {
                (pod.deleting, pod.deletion_started, record.sighting) = (true, whole_seconds, Sighting::Deleted)
            }
            "disrupted" => {
                let condition = PodEvent { reason: word.into(), message: String::new(), time: whole_seconds };
                (pod.disrupted, pod.disruption) = (true, (!word.is_empty()).then(|| Box::new(condition)))
            }
            "attempt" => record.placement.attempt = word.parse().unwrap(),
            _ => panic!("{verb}"),
        }
        record.observe(pod, time);
    }

    fn pod(&mut self, name: &str) -> &mut PodRecord {
        self.pods.get_mut(name).unwrap()
    }

    fn facts(&self) -> RunFacts<'_> {
        let logs = self.logs.keys().map(|(name, restart)| {
            let PodRecord { placement, exits, .. } = &self.pods[name];
            let exit = exits.iter().find(|exit| exit.restart == *restart).map(|exit| &exit.termination);
            let state = if exit.is_some() { StreamState::Complete } else { StreamState::Live };
            let gaps = Vec::from_iter(self.gaps.get(name).copied());
            StoredLog { pod: name, pod_uid: name, container: "main", restart: *restart, placement, exit, state, gaps }
        });
        RunFacts { pods: self.pods.values().collect(), logs: logs.collect(), findings: Vec::new(), not_collected: &[] }
    }

    fn attempts(&self) -> Vec<Attempt> {
        let (facts, logs) = (self.facts(), Vec::from_iter(self.logs.values()));
        let diagnoser = Diagnoser::new(&facts);
        let read = |log: usize| (log, Arc::new(LogEvidence::read(logs[log], self.rules, &self.usual)));
        diagnoser.conclude(&diagnoser.wanted_logs().into_iter().map(read).collect())
    }

    /// Each try's first failure, and its certainty.
    fn verdicts(&self) -> String {
        let verdict = |attempt: Attempt| match attempt.first_failure.zip(attempt.certainty) {
            Some((failure, certainty)) => format!("{} {certainty:?}", brief(&failure)),
            None => "none".into(),
        };
        Vec::from_iter(self.attempts().into_iter().map(verdict)).join("; ")
    }
}

/// `POD[/RANK] CAUSE`
fn brief(Failure { pod, rank, cause, .. }: &Failure) -> String {
    format!("{pod}{} {cause}", rank.map(|rank| format!("/{rank}")).unwrap_or_default())
}

fn briefs(failures: &[Failure]) -> Vec<String> {
    failures.iter().map(brief).collect()
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let expand = |script: &str| script.replace("$TIMEOUT", TIMEOUT).replace("$RESET", RESET).replace("$OOM", OOM);
    let wrong = cases.iter().filter_map(|(script, expected)| {
        let found = story(&expand(script).replace("; ", "\n")).verdicts();
        (found != *expected).then(|| format!("{script}\n  gives {found}, not {expected}\n"))
    });
    let wrong = String::from_iter(wrong);
    assert!(wrong.is_empty(), "{wrong}");
}

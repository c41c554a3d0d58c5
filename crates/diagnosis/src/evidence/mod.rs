//! Reduces the end of one log to the errors that it did not recover from, and to each rank's last line.

mod usual;

use std::collections::BTreeMap;

use jiff::Timestamp;

pub use self::usual::UsualErrors;
use crate::causes::{Role, Rules};
use crate::errors::{self, Entry, LoggedError};
use crate::launchers::LauncherReport;
use crate::line::{is_from_launcher, without_time};
use crate::survival::{ProcessOutput, SignOfLife, Speaker};
use crate::{Line, Ranks};

const LAST_LINES: usize = 5;
/// Past so many, further processes count as unmarked. A line must not cost more the more there are.
const MAX_PROCESSES: usize = 4096;

/// One process, as far as prefixes tell them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ProcessKey {
    Rank(u32),
    Process(u32),
    Unmarked,
}

#[derive(Clone, Debug, Default)]
pub struct LogEvidence {
    pub(crate) outputs: BTreeMap<ProcessKey, ProcessOutput>,
    pub(crate) launcher: LauncherReport,
    pub ranks: Ranks,
    /// The line in which it reported being told to stop.
    pub(crate) stopped: Option<LoggedError>,
    /// What it printed last, as an error.
    pub(crate) last_words: Option<LoggedError>,
    pub(crate) last_lines: Vec<Line>,
    pub(crate) last_progress: Option<Timestamp>,
    /// Earlier lines were not read.
    pub partial: bool,
    /// What could not be read.
    pub damage: Option<String>,
}

/// What one line of a log is.
pub(crate) enum Event<'a> {
    Error(Box<LoggedError>),
    Output(&'a Line, &'a str),
}

impl LogEvidence {
    /// By the built-in rules, and with no history.
    pub fn of(lines: &[Line]) -> Self {
        Self::read(lines, Rules::default(), &UsualErrors::default())
    }

    pub fn read(lines: &[Line], rules: Rules, usual: &UsualErrors) -> Self {
        let mut evidence = Self::default();
        let events = evidence.events(lines, rules);
        let (is_alone, is_shared) = (evidence.ranks.sole().is_some(), evidence.ranks.is_shared());
        for (process, event) in events {
            match event {
                Event::Error(error) if error.cause.role == Role::Stop => drop(evidence.stopped.get_or_insert(*error)),
                Event::Error(error) if usual.holds(&error) => {}
                Event::Error(error) => {
                    let output = evidence.outputs.entry(process).or_default();
                    output.add(*error, is_shared && process == ProcessKey::Unmarked)
                }
                Event::Output(line, text) => evidence.carry_on(process, line, text, is_alone),
            }
        }
        evidence.last_words.take_if(|words| usual.holds(words));
        let spoken = lines.iter().rev().filter(|line| !line.text.trim().is_empty());
        evidence.last_lines = spoken.take(LAST_LINES).cloned().collect();
        evidence.last_lines.reverse();
        evidence
    }

    /// Whether any process printed something that it normally dies of, or a launcher saw one die.
    pub(crate) fn shows_death(&self) -> bool {
        let mut errors = self.outputs.values().flat_map(|output| &output.unresolved);
        errors.any(|unresolved| unresolved.error.is_firm) || !self.launcher.failed_workers.is_empty()
    }

    /// Sorts the lines by process, finds each one's errors, and puts those and the other lines back in order.
    pub(crate) fn events<'a>(&mut self, lines: &'a [Line], rules: Rules) -> Vec<(ProcessKey, Event<'a>)> {
        let (mut processes, mut ranks_of_processes) = (BTreeMap::<ProcessKey, Vec<Entry>>::new(), BTreeMap::new());
        for line in lines {
            let parsed = line.parsed();
            self.ranks.observe(&parsed);
            ranks_of_processes.extend(parsed.process.zip(parsed.rank));
            let text = without_time(parsed.body);
            if self.launcher.observe(line, text) || (is_from_launcher(parsed.body) && !text.contains("death signal")) {
                continue;
            }
            let rank = parsed.rank.or_else(|| ranks_of_processes.get(&parsed.process?).copied());
            let process = rank.map(ProcessKey::Rank).or(parsed.process.map(ProcessKey::Process));
            let process = process.filter(|key| processes.len() < MAX_PROCESSES || processes.contains_key(key));
            processes.entry(process.unwrap_or(ProcessKey::Unmarked)).or_default().push(Entry { line, text });
        }
        let mut events = Vec::with_capacity(lines.len());
        for (process, entries) in &processes {
            let output = |entry: &Entry<'a>| (entry.line.record, *process, Event::Output(entry.line, entry.text));
            let mut free = 0;
            for (span, error) in errors::find(entries, rules) {
                events.extend(entries[free..span.start].iter().map(output));
                let record = entries[span.start].line.record;
                events.extend(error.map(|error| (record, *process, Event::Error(Box::new(error)))));
                free = span.end;
            }
            events.extend(entries[free..].iter().map(output));
            let words = lines.last().and_then(|last| errors::last_words(&entries[free..], last.time));
            self.last_words = words.into_iter().chain(self.last_words.take()).max_by_key(|words| words.record);
        }
        events.sort_by_key(|(record, ..)| *record);
        events.into_iter().map(|(_, process, event)| (process, event)).collect()
    }

    fn carry_on(&mut self, process: ProcessKey, line: &Line, text: &str, is_alone: bool) {
        let is_silent = text.trim_start().is_empty() || self.launcher.is_flushing(line);
        let Some(sign) = (!is_silent).then(|| SignOfLife::of(text)).flatten() else { return };
        self.last_progress = self.last_progress.max(sign.is_progress.then_some(line.time));
        let own = self.outputs.entry(process).or_default();
        own.last = Some(line.clone());
        own.carry_on(line, sign, Speaker::SameProcess);
        // A traceback that the program prints itself carries no rank.
        if process != ProcessKey::Unmarked {
            let speaker = if is_alone { Speaker::SameProcess } else { Speaker::Other };
            self.outputs
                .get_mut(&ProcessKey::Unmarked)
                .into_iter()
                .for_each(|other| other.carry_on(line, sign, speaker));
        } else if is_alone || sign.is_progress {
            let speaker = if is_alone { Speaker::Perhaps } else { Speaker::Other };
            let marked = self.outputs.range_mut(..ProcessKey::Unmarked);
            marked.for_each(|(_, other)| other.carry_on(line, sign, speaker));
        }
    }
}

//! Finds the errors in what one process printed.
//!
//! An error is found by its shape, gathered into a block, and only then classified by its deepest link that says
//! something. So a message that no rule knows is still found and quoted.

mod block;
mod chain;
mod ordinary;
mod shape;

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use self::ordinary::{is_alarming, is_usual_output};
pub(crate) use self::ordinary::{is_progress, is_recovery};
pub(crate) use self::shape::{Level, Shape, level};
use crate::Line;
use crate::causes::{
    CHECK_FAILED, Cause, EXCEPTION, NAN_LOSS, PANIC, PROGRAM_ERROR, PYTHON_EXCEPTION, Role, Rules, UNKNOWN,
};

const MAX_TRACEBACK_LINES: usize = 300;
const MAX_OTHER_LINES: usize = 16;
const MAX_EVIDENCE_BYTES: usize = 48 << 10;
/// A longer line that only mentions a failure is prose or data.
const MAX_MENTION_BYTES: usize = 400;
/// How many of the lines before word of a failure may say what it was.
const LAST_WORDS: usize = 6;
const MIN_RULE_BYTES: usize = 40;
const MAX_NOTICE_LINES: usize = 40;
const LAST_WORDS_WITHIN: SignedDuration = SignedDuration::from_secs(5);

/// A line, and its text without the marks of its rank and time.
pub(crate) struct Entry<'a> {
    pub line: &'a Line,
    pub text: &'a str,
}

/// A line of a log that is shown as evidence.
#[derive(Clone, Debug)]
pub(crate) struct Quote {
    pub record: u64,
    pub text: String,
}

impl From<&Line> for Quote {
    fn from(line: &Line) -> Self {
        Self { record: line.record, text: line.text.clone() }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct LoggedError {
    pub shape: Shape,
    pub cause: Cause,
    pub time: Timestamp,
    pub message: String,
    /// The record that holds the message.
    pub record: u64,
    /// It only says that something below it failed.
    pub is_vague: bool,
    /// A process that prints it is normally dying. Any other error counts only if nothing else explains an exit.
    pub is_firm: bool,
    pub has_frames: bool,
    pub evidence: Vec<Quote>,
}

impl LoggedError {
    /// An end that no line reports.
    pub fn of_signal(cause: Cause, time: Timestamp) -> Self {
        let (message, evidence, shape) = (String::new(), Vec::new(), Shape::Fatal);
        Self {
            shape,
            cause,
            time,
            message,
            record: u64::MAX,
            is_vague: true,
            is_firm: true,
            has_frames: false,
            evidence,
        }
    }
}

/// The errors among a process's entries, in order, each with the entries that it takes up.
/// An error that its own words call harmless takes up its entries, and is `None`.
pub(crate) fn find(entries: &[Entry], rules: Rules) -> Vec<(Range<usize>, Option<LoggedError>)> {
    let (mut found, mut at, mut free) = (Vec::new(), 0, 0);
    while let Some(entry) = entries.get(at) {
        let following = entries[at + 1..].iter().map(|entry| entry.text);
        let shape = Some(entry.text).filter(|text| !text.is_empty()).and_then(|text| {
            let of_site = || rules.of_site(text).map(|_| Shape::Error);
            shape::of(text, following)
                .filter(|shape| *shape != Shape::Warning || rules.of_site(text).is_none())
                .or_else(of_site)
        });
        let Some((end, mut error)) = shape.and_then(|shape| read(entries, at, shape, rules)) else {
            at += 1;
            continue;
        };
        if let Some(error) = error.as_mut().filter(|error| error.is_vague && error.cause.role == Role::Root)
            && let Some(words) = last_words(&entries[free..at], entry.line.time)
        {
            // A death is a fact, and what came before it only its context.
            match error.is_firm || error.cause.is_symptom {
                true => drop(error.evidence.splice(..0, words.evidence)),
                false => found.push((at..at, Some(words))),
            }
        }
        found.push((at..end, error));
        (at, free) = (end, end);
    }
    found
}

/// Reads the error that begins at an entry, and says where it ends.
fn read(entries: &[Entry], start: usize, shape: Shape, rules: Rules) -> Option<(usize, Option<LoggedError>)> {
    let Entry { line, text } = entries[start];
    let is_slight = matches!(shape, Shape::Warning | Shape::Mention);
    if is_slight && rules.classify(text.trim_start()).is_none() && (shape == Shape::Warning || is_usual_output(text)) {
        return None;
    }
    if shape != Shape::Warning && !shape.is_death() && shape != Shape::FailedTest && is_recovery(text) {
        return None;
    }
    let block = block::gather(entries, start, shape);
    let is_own = |at: &usize| entries[*at].text.starts_with([' ', '\t']) || block.quoted.contains(at);
    let lines = Vec::from_iter((start..block.end).filter(is_own).map(|at| entries[at].text));
    let cut_off = || chain::Meaning { cause: shape.cause(), message: text.into(), at: start, is_vague: true };
    let chain::Meaning { mut cause, message, at, is_vague } =
        chain::resolve(&block.links, &lines, shape, rules).unwrap_or_else(cut_off);

    let previous = entries[..start].iter().rev().map(|entry| entry.text).find(|text| !text.is_empty());
    let follows = |words: &str| shape == Shape::Traceback && previous.is_some_and(|text| text.starts_with(words));
    let is_of_launcher = block
        .links
        .iter()
        .any(|link| link.text.split(':').next().is_some_and(|name| name.ends_with("ChildFailedError")));
    if ["Exception ignored ", "--- Logging error ---", "Error in atexit"].into_iter().any(follows) || is_of_launcher {
        return Some((block.end, None));
    }
    // Python's exceptions look like the JVM's and V8's, but are not followed by frames.
    if cause.is(&EXCEPTION)
        && !block.has_frames
        && text.split(':').next().is_some_and(|name| name.ends_with("Error") && !name.contains(' '))
    {
        cause = PYTHON_EXCEPTION;
    }
    // Go's `fatal error:` is followed by its goroutines, and another program's is not.
    if cause.is(&PANIC) && !block.has_frames && text.starts_with("fatal error") {
        cause = PROGRAM_ERROR;
    }
    if cause.is(&PROGRAM_ERROR) && shape == Shape::Fatal && shape::is_native_check(text) {
        cause = CHECK_FAILED;
    }
    // V8 prints a plain `Error` as a logger might.
    let shape =
        if shape == Shape::Error && block.has_frames && text.starts_with("Error") { Shape::Exception } else { shape };
    let is_only_logged = cause.is(&NAN_LOSS) && is_slight && !is_alarming(text);
    let is_source = shape == Shape::Mention && text.starts_with("  ");
    let is_grave = cause.is_grave && shape != Shape::Warning && !is_only_logged && !is_source;
    let is_notice =
        shape == Shape::Warning && level(text) == Some(Level::Info) && !cause.is(&NAN_LOSS) && cause.role != Role::Stop;
    if is_notice || (shape == Shape::Mention && !is_grave && text.len() > MAX_MENTION_BYTES) {
        return None;
    }
    let is_firm = (shape.is_death() || is_grave || cause.role == Role::Stop) && !follows("Exception in thread");
    let most = if shape.is_death() { MAX_TRACEBACK_LINES } else { MAX_OTHER_LINES };
    let (record, evidence) = (entries[at].line.record, quote(entries, &block.quoted, most));
    let has_frames = block.has_frames;
    let error = LoggedError { shape, cause, time: line.time, message, record, is_vague, is_firm, has_frames, evidence };
    Some((block.end, Some(error)))
}

/// Past the limits, the middle goes: the last lines say most.
fn quote(entries: &[Entry], quoted: &[usize], most: usize) -> Vec<Quote> {
    let (head, tail) = quoted.split_at(quoted.len().min(10).min(most / 2));
    let mut bytes = 0;
    let fits = |at: &&usize| {
        bytes += entries[**at].line.text.len();
        bytes <= MAX_EVIDENCE_BYTES
    };
    let left_out = tail.len() - tail.iter().rev().take(most - head.len()).take_while(fits).count();
    let of = |at: &usize| Quote::from(entries[*at].line);
    let note = tail.first().filter(|_| left_out > 0).map(of);
    let note = note.map(|first| Quote { text: format!("... {left_out} lines left out ..."), ..first });
    head.iter().map(of).chain(note).chain(tail[left_out..].iter().map(of)).collect()
}

/// The lines between two rules, if the output ends with the second.
fn closing_notice<'a, 'b>(entries: &'a [Entry<'b>]) -> Option<&'a [Entry<'b>]> {
    let is_rule = |entry: &Entry| entry.text.len() >= MIN_RULE_BYTES && entry.text.bytes().all(|byte| byte == b'-');
    let (_, rest) = entries.split_last().filter(|(last, _)| is_rule(last))?;
    let length = rest.iter().rev().take(MAX_NOTICE_LINES).position(is_rule)?;
    Some(&rest[rest.len() - length..])
}

/// Many a program says what is wrong in plain words, and leaves it to its caller to say that it failed.
pub(crate) fn last_words(before: &[Entry], failed: Timestamp) -> Option<LoggedError> {
    let has_words = |entry: &&Entry| {
        let words = entry.text.split_whitespace().filter(|word| word.contains(char::is_alphabetic));
        words.count() > 1 && !shape::is_beside_the_point(entry.text)
    };
    let mut spoken = Vec::from_iter(before.iter().rev().take(2 * LAST_WORDS).filter(has_words).take(LAST_WORDS));
    // A notice between two rules says what is wrong first, and then what to do about it.
    if let Some(notice) = closing_notice(before) {
        spoken = notice.iter().filter(has_words).take(LAST_WORDS).collect();
    }
    let Entry { line, text } = **spoken.first()?;
    if failed.duration_since(line.time) > LAST_WORDS_WITHIN || is_usual_output(text) {
        return None;
    }
    spoken.sort_by_key(|entry| entry.line.record);
    Some(LoggedError {
        shape: Shape::LastWords,
        cause: UNKNOWN,
        time: line.time,
        message: chain::message(text),
        record: line.record,
        is_vague: false,
        is_firm: false,
        has_frames: false,
        evidence: spoken.into_iter().map(|entry| entry.line.into()).collect(),
    })
}

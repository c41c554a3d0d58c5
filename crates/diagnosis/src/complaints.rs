//! Tells a warning, a wait or a retry that only repeats itself from one that has news.

use std::collections::VecDeque;
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use regex::bytes::{Captures, Regex};

use crate::errors::{Level, level};
use crate::{line_kind, pattern};

/// The lines of one warning or traceback come together.
pub(crate) const COMPLAINT_LASTS: SignedDuration = SignedDuration::from_secs(1);
const MAX_SAID: usize = 256;
const MAX_TOPICS: usize = 32;
const WORDS_OF_A_TOPIC: usize = 3;
/// One trouble is often told in two ways, such as a refusal and then a timeout.
const WORDINGS_OF_ONE_TROUBLE: u32 = 2;
const CAPITALS_OF_A_TOKEN: usize = 2;
const DIGITS_OF_A_COUNT: usize = 11;

/// A word that names a figure, as in `, 12 waiting` or `error = 0.3`.
static TALLY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)[,;(] *\d+ (?:waiting|retrying|failed to|could not|timed out|refused|not ready|unreachable|stuck|stalled)",
        r#"|\bretry["']?[ :=]+0(?:$|[ ,;)}])|\berror["']?[ :=]+-?\d+(?:\.\d+|e-\d+)(?:$|[^.\d])"#,
    ))
});
/// `Waiting: 12` is the length of a queue.
static WAITS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)\b(?:retry(?:ing)?|reconnecting)\b|\bwaiting(?:$|[^\w:="']|: \D)"#));
static TROUBLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i:\b(?:timed out|unable to|cannot|can't|could not|failed to|refused",
        r"|not ready|unreachable|stuck|stalled)\b|^\W*(?:warn(?:ing)?|error)\b)|NCCL WARN|^Traceback ",
    ))
});
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\w.]+(?:Error|Exception)\b"));
/// Numbers that change while nothing gets done: times, lengths of time, counts of tries, and who speaks to whom.
static IDLE_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\d{2,4}[-/]\d\d[-/]\d\d|\d+:\d\d(?::\d\d)?(?:[.,]\d+)?|\b1\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b",
        r"|^\[?[IWEF]\d{3,8} [\d:.]+(?: +\d+)?|^\[ *\d+\.\d+\]|^[A-Z]{4}\[\d+\]",
        r"|(?:\d+/)?(?:\d+(?:\.\d+)? ?(?:ns|us|ms|s|m|h|(?i:(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|hours?)))+\b",
        r"|(?i:(?:\b|_)(?:attempts?|try|tries|retry|retries|retrying|elapsed|waited|time|ts|timestamp|timeout|backoff",
        r"|delay|uptime|duration|rank|pid|port|thread)(?:[_ ]?(?:count|number|no|left|ms|s|secs?|seconds))?",
        r"\W{0,4}\d+(?:\.\d+)?(?:(?: */ *| of )\d+)?)",
        r"|(?i:\d+(?:/\d+)?(?:st|nd|rd|th)? (?:more )?(?:attempts?|try|tries|retry|retries|times)\b)",
        r"|\d+(?:\.\d+){3}(?:[:<]\d+)?|\b0x[0-9a-fA-F]+",
    ))
});
/// Each try of a call has an ID of its own, whatever else the line says.
static CALL_ID: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)(?:(?:request|req|trace|span|correlation|invocation|activity|operation|host|conn(?:ection)?)[-_ ]?id",
        r"|x-amz-id-2)\W{1,4}[\w+/=.:-]+",
    ))
});
static TRIES_AGAIN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:attempt|retries|try(?:ing)? again|back(?:ing)?[ -]?off)\b"));
/// A token is as long as this. So is many a path, but that seldom has capitals.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w+/-]{16,}"));
/// A UUID or a hash, or else a long number.
static HEX: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|(?:\b|_)[[:xdigit:]]{7,}\b"));
/// In a wait or an exception, a number that counts nothing by name is taken to count the tries.
static BARE_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[(\[]\d+(?:(?: */ *| of )\d+)?[)\]]|#\d+|(?:\d+(?: */ *| of )|[:,] |\.\. ?)\d+\W*$"));

/// A line that reads as a warning, an error, or word that the program waits or tries again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Complaint {
    Wait,
    Exception,
    Warning,
}

impl Complaint {
    /// `text` is the start of `body`, after its time.
    pub fn of(body: &str, text: &str) -> Option<Self> {
        let words = TALLY.replace_all(text.as_bytes(), b" # ");
        if WAITS.is_match(&words) {
            return Some(Self::Wait);
        } else if EXCEPTION.is_match(&words) {
            return Some(Self::Exception);
        }
        (TROUBLE.is_match(&words) || level(body).is_some_and(|level| level != Level::Info)).then_some(Self::Warning)
    }
}

/// Without the IDs that change while nothing gets done. Outside a retry, a bare ID may name the next piece of work.
fn without_ids(complaint: Complaint, text: &str) -> Vec<u8> {
    let text = CALL_ID.replace_all(text.as_bytes(), b"#");
    if complaint != Complaint::Wait && !TRIES_AGAIN.is_match(&text) {
        return text.into_owned();
    }
    let is_token = |found: &[u8]| found.iter().filter(|byte| byte.is_ascii_uppercase()).count() >= CAPITALS_OF_A_TOKEN;
    let is_hash = |found: &[u8]| found.len() > DIGITS_OF_A_COUNT || found.iter().any(u8::is_ascii_alphabetic);
    mask(&HEX, &mask(&TOKEN, &text, is_token), is_hash)
}

fn mask(regex: &Regex, text: &[u8], is_id: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    regex.replace_all(text, |it: &Captures| if is_id(&it[0]) { b"#".to_vec() } else { it[0].to_vec() }).into_owned()
}

/// Complaints that begin with the same words.
#[derive(Clone, Debug)]
struct Topic {
    words: u32,
    began: Timestamp,
    last_kind: u32,
    wordings: u32,
}

/// What one stream has lately complained of.
#[derive(Clone, Debug, Default)]
pub(crate) struct Complaints {
    said: VecDeque<u32>,
    topics: VecDeque<Topic>,
}

impl Complaints {
    /// Whether it goes on from earlier ones to another row, file or figure. The first of its topic shows nothing yet.
    pub fn has_news(&mut self, complaint: Complaint, text: &str, time: Timestamp) -> bool {
        let gist = without_ids(complaint, text);
        let gist = IDLE_NUMBER.replace_all(&gist, b"#");
        let gist = match complaint {
            Complaint::Warning => crc32fast::hash(&gist),
            Complaint::Wait | Complaint::Exception => crc32fast::hash(&BARE_NUMBER.replace_all(&gist, b"#")),
        };
        if self.said.contains(&gist) {
            return false;
        }
        self.said.push_front(gist);
        self.said.truncate(MAX_SAID);
        let kind = line_kind(text);
        let words = kind.split(|it: char| !it.is_alphabetic()).filter(|word| !word.is_empty()).take(WORDS_OF_A_TOPIC);
        let (words, kind) = (crc32fast::hash(String::from_iter(words).as_bytes()), crc32fast::hash(kind.as_bytes()));
        let Some(topic) = self.topics.iter_mut().find(|topic| topic.words == words) else {
            self.topics.push_front(Topic { words, began: time, last_kind: kind, wordings: 1 });
            self.topics.truncate(MAX_TOPICS);
            return false;
        };
        let is_alike = std::mem::replace(&mut topic.last_kind, kind) == kind;
        topic.wordings = topic.wordings.saturating_add(1);
        (is_alike || topic.wordings > WORDINGS_OF_ONE_TROUBLE) && time.duration_since(topic.began) >= COMPLAINT_LASTS
    }
}

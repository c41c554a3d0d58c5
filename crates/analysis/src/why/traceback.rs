//! Gathers the lines of one error: a Python traceback with all that is chained to it, or a line and its sequel.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use regex::bytes::Regex;

use super::causes::{self, ABORTED, Cause, PYTHON_EXCEPTION, Role};
use super::{Line, pattern};

const MAX_EVIDENCE_LINES: usize = 300;
const MAX_EVIDENCE_BYTES: usize = 48 << 10;
/// Of a message that goes on after its first line, and of other output amid the frames.
const MAX_SEQUEL_LINES: usize = 12;
/// The lines of one message are written at once.
const SAME_WRITE: SignedDuration = SignedDuration::from_millis(50);

static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:(?:\w+\.)+\w+|[A-Z]\w*(?:Error|Exception|Interrupt|Exit)|Exception|(?:[A-Z]+[a-z0-9]+){2,})(?::|$)")
});
static LINK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:During handling of the above exception|The above exception was the direct cause)"));
/// Their peer is a server, not a rank.
static WEB_CLIENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:urllib3?|requests|botocore|aiohttp|httpx?|httpcore|ssl|psycopg2?|google)\."));

pub(super) fn begins(body: &str) -> bool {
    body.ends_with("Traceback (most recent call last):")
}

#[derive(Clone, Debug)]
pub(super) struct Incident {
    pub cause: &'static Cause,
    pub time: Timestamp,
    pub record: u64,
    pub message: String,
    pub evidence: Vec<String>,
    pub is_traceback: bool,
}

#[derive(Debug, PartialEq)]
enum Part {
    Frames,
    Message,
    /// Another traceback has been announced.
    Link,
}

#[derive(Debug)]
pub(super) struct Draft {
    incident: Incident,
    part: Part,
    latest: Timestamp,
    sequel_lines: usize,
    /// Each exception of the chain, the earliest first.
    exceptions: Vec<(&'static Cause, String)>,
    evidence_bytes: usize,
    left_out: usize,
}

impl Draft {
    /// `cause` is that of a line that stands alone, and `None` for the first line of a traceback.
    pub fn new(line: &Line, body: &str, cause: Option<&'static Cause>) -> Self {
        let incident = Incident {
            cause: &PYTHON_EXCEPTION,
            time: line.time,
            record: line.record,
            message: body.into(),
            evidence: vec![line.text.clone()],
            is_traceback: cause.is_none(),
        };
        let part = if cause.is_none() { Part::Frames } else { Part::Message };
        let exceptions = Vec::from_iter(cause.map(|cause| (cause, body.trim().to_owned())));
        Self { incident, part, latest: line.time, sequel_lines: 0, exceptions, evidence_bytes: 0, left_out: 0 }
    }

    /// Returns whether the error goes on. `is_other_output` says that the line looks like the program's usual output.
    pub fn take(&mut self, line: &Line, body: &str, is_other_output: impl Fn() -> bool) -> bool {
        let at_once = line.time.duration_since(self.latest) <= SAME_WRITE;
        let is_wrapped = body.starts_with("Original Traceback") || (at_once && body.starts_with("-- Process "));
        if begins(body) && (self.part != Part::Message || is_wrapped) {
            self.part = Part::Frames;
        } else if LINK.is_match(body.as_bytes()) || is_wrapped {
            self.part = Part::Link;
        } else if self.part == Part::Frames && !body.starts_with(' ') {
            if !EXCEPTION.is_match(body.as_bytes()) {
                // Standard output can cut in.
                self.sequel_lines += 1;
                return self.sequel_lines <= MAX_SEQUEL_LINES;
            }
            self.exceptions.push((causes::of_line(body).unwrap_or(&PYTHON_EXCEPTION), body.into()));
            (self.part, self.sequel_lines) = (Part::Message, 0);
        } else if self.part != Part::Frames
            && !self.extend_message(body, at_once && !begins(body) && !is_other_output())
        {
            return false;
        }
        self.latest = line.time;
        self.quote(line);
        true
    }

    /// Whether it looks whole, and has not been added to since `time`.
    pub fn rests_since(&self, time: Timestamp) -> bool {
        self.part == Part::Message && self.latest <= time
    }

    fn extend_message(&mut self, body: &str, may_belong: bool) -> bool {
        let Some((cause, message)) = self.exceptions.last_mut() else { return false };
        if !may_belong || self.sequel_lines >= MAX_SEQUEL_LINES {
            return false;
        }
        // The first line may only say that something failed, as `NCCL error` and `terminate called` do.
        let is_vague = cause.is(&PYTHON_EXCEPTION) || cause.is(&ABORTED) || cause.name == "CUDAError";
        let found = causes::of_line(body).filter(|_| is_vague && !body.starts_with("  File "));
        if let Some(found) =
            found.filter(|found| !found.is(cause) && !found.is(&PYTHON_EXCEPTION) && !found.is(&ABORTED))
            && found.role != Role::Stop
        {
            (*cause, *message) = (found, body.trim().into());
        }
        self.sequel_lines += 1;
        true
    }

    /// Past the limits, the middle goes: the last frames say most.
    fn quote(&mut self, line: &Line) {
        let evidence = &mut self.incident.evidence;
        evidence.push(line.text.clone());
        self.evidence_bytes += line.text.len();
        while evidence.len() > MAX_EVIDENCE_LINES || (self.evidence_bytes > MAX_EVIDENCE_BYTES && evidence.len() > 12) {
            self.evidence_bytes -= evidence.remove(10).len();
            self.left_out += 1;
        }
    }

    /// `None` for the launcher's own report that a worker failed.
    pub fn finish(mut self) -> Option<Incident> {
        if self.left_out > 0 {
            self.incident.evidence.insert(10, format!("... {} lines left out ...", self.left_out));
        }
        let chain = &self.exceptions;
        let is_relay = |text: &str| text.split(':').next().is_some_and(|name| name.ends_with("ChildFailedError"));
        if chain.iter().any(|(_, text)| is_relay(text)) {
            return None;
        }
        let is_web = chain.iter().any(|(_, text)| WEB_CLIENT.is_match(text.as_bytes()));
        let is_specific = |(cause, _): &&(&Cause, String)| !cause.is(&PYTHON_EXCEPTION);
        // What goes wrong while a victim cleans up is still a consequence.
        let began_as_victim = chain.first().filter(|(cause, _)| cause.role != Role::Root && !is_web);
        let decisive = began_as_victim
            .or(chain.iter().filter(is_specific).find(|(cause, _)| cause.role == Role::Root))
            .or(chain.iter().find(is_specific).filter(|_| !is_web));
        match (decisive, chain.last()) {
            (Some((cause, text)), _) => (self.incident.cause, self.incident.message) = (cause, text.clone()),
            (None, Some((_, text))) => self.incident.message = text.clone(),
            (None, None) => {}
        }
        Some(self.incident)
    }
}

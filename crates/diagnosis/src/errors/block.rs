//! Gathers the lines of one error: its frames, all that is chained to it, and the rest of its message.

use std::sync::LazyLock;

use jiff::SignedDuration;
use regex::bytes::Regex;

use super::Entry;
use super::chain::Link;
use super::ordinary::is_usual_output;
use super::shape::{self, Level, PYTHON_HEADING, Shape};
use crate::causes::is_vague;
use crate::pattern::pattern;

/// Of a message that goes on after its first line, and of other output amid the frames.
const MAX_SEQUEL_LINES: usize = 12;
/// Where the innermost frame comes first, the rest say little.
const QUOTED_FRAMES: usize = 4;
/// The lines of one message are written at once.
const SAME_WRITE: SignedDuration = SignedDuration::from_millis(50);

static PYTHON_EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:(?:\w+\.)+\w+(?:\(\w+\))?|[A-Z]\w*(?:Error|Exception|Interrupt|Exit)|Exception|(?:[A-Z]+[a-z0-9]+){2,})(?::|$)",
    )
});
/// A class may be named by one word, but so may a line of standard output that cuts in.
static MAYBE_EXCEPTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[A-Z]\w*|[\w.]+<locals>[\w.]+)(?:: |$)"));
/// An exception below the one before it: the JVM's, V8's, .NET's, Py4J's, pytest's or C++'s.
static DEEPER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\s*(?:Caused by: +|\[cause\]: |---> |what\(\): +)(\S.*)|^(?:: |E {3}|\s*)((?:[\w$]+(?:\.|::))*[A-Z][\w$]*(?:Error|Exception)(?:: .*|:?))$",
    )
});
static CHAINED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:During handling of the above exception|The above exception was the direct cause| +\+[-+]+ \d+ -+$)")
});
static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^\s+(?:at |from \S+:\d|\.\.\. \d+ |\d+: |# \S+:\d|File .* in )|^frame #\d|^#\d+ |^\t\S+:\d+|^goroutine \d|^created by |^\S+\(.*\)$",
        r"|^(?:Current t|T)hread 0x|^stack (?:backtrace|traceback):|^Driver stacktrace:|^\[\S+\] \[ ?\d+\] ",
    ))
});
/// The left side of the box that Python draws around a group of exceptions.
static BOX: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ {2,}\|(?: |$)"));

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    /// Python's, which end with the exception.
    Frames,
    Message,
    /// Another traceback has been announced.
    Announced,
}

/// The lines of one error, as indexes into its process's entries.
pub(super) struct Block<'a> {
    /// One past its last line.
    pub end: usize,
    pub quoted: Vec<usize>,
    /// The deepest first.
    pub links: Vec<Link<'a>>,
    pub has_frames: bool,
}

struct Gatherer<'a> {
    entries: &'a [Entry<'a>],
    shape: Shape,
    block: Block<'a>,
    part: Part,
    /// The link whose message is being read.
    current: usize,
    /// The next exception lies below the current one. Otherwise it was raised after it.
    goes_deeper: bool,
    was_handling: bool,
    /// Each indented line is a link of its own.
    lists_causes: bool,
    /// What a logger put before the heading, and may put before each line.
    margin: &'a str,
    /// A line that names the exception, unless more frames or a likelier name follow.
    candidate: Option<usize>,
    sequel_lines: usize,
    frames: usize,
}

pub(super) fn gather<'a>(entries: &'a [Entry<'a>], start: usize, shape: Shape) -> Block<'a> {
    let (text, is_python) = (entries[start].text, shape == Shape::Traceback);
    let links = Vec::from_iter((!is_python).then(|| Link::new(text, start)));
    // sbt prints a failed test's details with the tag of its first line.
    let tag = Some("[info] ").filter(|tag| shape == Shape::FailedTest && text.starts_with(tag));
    let mut gatherer = Gatherer {
        entries,
        shape,
        block: Block { end: start + 1, quoted: vec![start], links, has_frames: false },
        part: if is_python { Part::Frames } else { Part::Message },
        current: 0,
        goes_deeper: false,
        was_handling: false,
        lists_causes: false,
        margin: text.strip_suffix(PYTHON_HEADING).or(tag).unwrap_or_default(),
        candidate: None,
        sequel_lines: 0,
        frames: 0,
    };
    (start + 1..entries.len()).all(|at| gatherer.take(at));
    gatherer.accept_candidate();
    gatherer.block
}

impl<'a> Gatherer<'a> {
    /// The line as Python wrote it. A margin's digits, such as those of its time, may differ from line to line.
    fn unframed(&self, at: usize) -> &'a str {
        let text = self.entries[at].text;
        let is_alike = |(a, b): (u8, u8)| a == b || (a.is_ascii_digit() && b.is_ascii_digit());
        let has_margin =
            text.len() >= self.margin.trim_end().len() && self.margin.bytes().zip(text.bytes()).all(is_alike);
        let text = if has_margin { text.get(self.margin.len()..).unwrap_or_default() } else { text };
        let is_boxed = self.shape == Shape::Traceback;
        BOX.find(text.as_bytes()).filter(|_| is_boxed).map_or(text, |side| &text[side.end()..])
    }

    fn add_link(&mut self, text: &'a str, at: usize) {
        let links = &mut self.block.links;
        if let Some(handled) = links.last_mut().filter(|_| std::mem::take(&mut self.was_handling)) {
            handled.was_handled = true;
        }
        self.current = if std::mem::take(&mut self.goes_deeper) { self.current } else { links.len() };
        links.insert(self.current, Link::new(text, at));
        (self.part, self.sequel_lines, self.frames, self.candidate) = (Part::Message, 0, 0, None);
    }

    fn accept_candidate(&mut self) {
        if let Some(at) = self.candidate.take() {
            self.add_link(self.unframed(at), at);
            self.include(at);
        }
    }

    fn include(&mut self, at: usize) {
        self.block.quoted.push(at);
        self.block.end = at + 1;
    }

    /// Returns whether the error may go on.
    fn take(&mut self, at: usize) -> bool {
        let text = self.unframed(at);
        let pause = self.entries[at].line.time.duration_since(self.entries[self.block.end - 1].line.time);
        let (at_once, is_heading) = (pause <= SAME_WRITE, text.ends_with(PYTHON_HEADING));
        let is_chained = CHAINED.is_match(text.as_bytes());
        if text.is_empty() {
            return true;
        } else if text.starts_with("  File ") {
            self.candidate = None;
        } else if !at_once || is_heading || is_chained {
            self.accept_candidate();
        }
        let is_wrapped = self.part == Part::Message && at_once && self.wraps(text, is_heading);
        if is_chained {
            (self.part, self.was_handling) = (Part::Announced, text.starts_with("During"));
        } else if is_wrapped {
            (self.part, self.goes_deeper, self.sequel_lines) = (Part::Frames, true, 0);
        } else if self.part == Part::Message {
            return !is_heading && at_once && self.take_sequel(text, at);
        } else if is_heading || text.starts_with("  File ") {
            self.part = Part::Frames;
        } else if self.part == Part::Announced && !text.starts_with("ray::") {
            return false;
        } else if self.part == Part::Frames && PYTHON_EXCEPTION.is_match(text.as_bytes()) {
            self.add_link(text, at);
        } else if !text.starts_with(' ') {
            if self.candidate.is_none()
                && at_once
                && MAYBE_EXCEPTION.is_match(text.as_bytes())
                && !is_usual_output(text)
            {
                self.candidate = Some(at);
            }
            // Standard output can cut in.
            self.sequel_lines += 1;
            return self.sequel_lines <= MAX_SEQUEL_LINES;
        }
        self.include(at);
        true
    }

    /// Whether the line begins a Python traceback that the current message holds, as that of a worker or a test.
    fn wraps(&self, text: &str, is_heading: bool) -> bool {
        let last = self.entries[self.block.end - 1].text;
        let is_announced = self.shape == Shape::FailedTest
            || last.contains("-- Process ")
            || last.ends_with("\"\"\"")
            || self.block.links.get(self.current).is_some_and(|link| link.text.ends_with("stack trace below."));
        match is_heading {
            true => {
                is_announced || text.starts_with("Original ") || (self.shape.is_death() && text.contains("Exception: "))
            }
            // TensorFlow shows where a node was defined, and then goes on with its message.
            false => {
                let mut details = self.block.links.iter().flat_map(|link| &link.details);
                self.shape == Shape::Traceback
                    && text.starts_with("  File \"")
                    && !details.any(|(text, _)| text.ends_with("defined at (most recent call last):"))
            }
        }
    }

    fn take_sequel(&mut self, text: &'a str, at: usize) -> bool {
        let is_adjacent = at == self.block.end;
        // Rust's programs list an error's causes under a heading, the deepest last.
        if self.shape == Shape::Error && (text == "Caused by:" || (self.lists_causes && text.starts_with("  "))) {
            if std::mem::replace(&mut self.lists_causes, true) {
                self.goes_deeper = true;
                self.add_link(text, at);
            }
            self.include(at);
            return true;
        }
        let is_source = text.starts_with("    ") && self.unframed(at - 1).trim_start().starts_with("File \"");
        if (is_source || FRAME.is_match(text.as_bytes())) && (self.shape.is_death() || text.starts_with([' ', '\t'])) {
            (self.frames, self.block.has_frames, self.block.end) = (self.frames + 1, true, at + 1);
            self.block.quoted.extend((self.frames <= QUOTED_FRAMES).then_some(at));
            return true;
        }
        let Some(link) = self.block.links.get(self.current) else { return false };
        let (is_indented, is_open) = (text.starts_with([' ', '\t']), link.text.ends_with(':') || is_vague(link.text));
        let deeper = DEEPER.captures(text.as_bytes()).and_then(|found| Some(found.get(1).or(found.get(2))?.start()));
        // An exception at the margin after a finished one is another error, unless it says that it is the cause.
        let is_below = |start: &usize| {
            *start > 0
                || self.shape == Shape::FailedTest
                || (is_adjacent && self.frames == 0 && (is_open || !self.shape.is_death()))
        };
        if let Some(start) = deeper.filter(is_below).filter(|_| !matches!(self.shape, Shape::Mention | Shape::Warning))
        {
            self.goes_deeper = true;
            self.add_link(&text[start..], at);
            self.include(at);
            return true;
        }
        let own_shape = shape::of(text, self.entries[at + 1..].iter().map(|entry| entry.text));
        let (first, indent) =
            (self.entries[self.block.quoted[0]].text, |text: &str| text.len() - text.trim_start().len());
        let is_new = match own_shape {
            // A subtest or an expectation is indented under its test.
            Some(Shape::FailedTest) => self.shape != Shape::FailedTest || indent(text) <= indent(first),
            Some(Shape::Diagnostic) => self.shape != Shape::FailedTest,
            Some(Shape::Panic) => self.shape != Shape::FailedTest,
            Some(Shape::Fatal) => self.shape != Shape::FailedTest,
            _ => {
                !is_indented && (shape::level(text).is_some_and(|level| level != Level::Info) || is_usual_output(text))
            }
        };
        let belongs = match self.shape {
            Shape::FailedTest => {
                is_indented || is_adjacent || self.block.quoted.len() == 1 || text.starts_with(['E', '>'])
            }
            Shape::Mention | Shape::Warning | Shape::Remark => is_adjacent && is_indented && own_shape.is_none(),
            _ if is_indented => is_adjacent || is_open || self.shape.is_death(),
            _ if self.shape.is_death() => {
                (is_adjacent && self.frames == 0) || (is_open && self.shape == Shape::Traceback)
            }
            _ => is_adjacent && link.text.ends_with(':') && self.sequel_lines == 0,
        };
        // pytest prints a test's whole source before what went wrong in it.
        let most = if first.starts_with("___") { 200 } else { MAX_SEQUEL_LINES };
        // A traceback that another program relays is indented, and ends where that does.
        let is_outside = self.margin.trim().is_empty() && !self.entries[at].text.starts_with(self.margin);
        if is_new || is_outside || !belongs || shape::is_of_other_test(text) || self.sequel_lines >= most {
            return false;
        }
        self.sequel_lines += 1;
        self.block.links[self.current].details.push((text, at));
        self.include(at);
        true
    }
}

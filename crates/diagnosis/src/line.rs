//! A line of a log, and which rank or process printed it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::bytes::Regex;

use crate::{ansi, pattern};

/// Of a longer line, both ends are kept: an error may follow a progress bar with no newline between them.
const MAX_LINE_BYTES: usize = 2000;

/// What `torchrun --tee`, Ray, and mpirun or horovodrun put before each line. Only the last is a global rank.
static RELAYED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:\[default(\d+)\]:|\((?:[^\s()]+ ){0,2}pid=(\d+)[^)]*\) |\[(?:\d+,)?(\d+)\]<std(?:out|err)>:)")
});
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^\[?(?:\d{2,4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]?:?(?: |$)")
});
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\[rank(\d+)\]: ?|^(?i:\[(?:global[ _])?rank[ :=]{0,2}(\d+)(?:/\d+)?\]:? ?|rank[ =]?(\d+)\b:? ?)")
});
/// A bare `rank=8` is left out, as it is as often LoRA's.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^.{0,100}?(?:(?i:\[(?:global[ _])?rank[ :=]{0,2}(\d+)(?:/\d+)?\])|(?:^| )(?:RANK|(?i:global_rank))[=:] ?(\d+)",
        r"|(?:^|[^l_] )(?i:rank)[ =](\d+)(?: of \d|/\d|,? world.?size| with PID))",
    ))
});

/// Gloo names the rank within a group, which is the global one only if no other group contradicts it.
static GLOO: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\[Gloo\] Rank (\d+) is connected"));

static LAUNCHER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:[IWE]\d{4} \S+ |\[[\d :,-]+\] |[A-Z]+:).{0,200}torch[./]distributed[./](?:elastic|run|launch)")
});

pub(crate) fn is_from_launcher(body: &str) -> bool {
    body.contains("distributed") && LAUNCHER.is_match(body.as_bytes())
}

/// What follows the time that a logger put at the start of a line.
pub(crate) fn without_time(body: &str) -> &str {
    TIME.find(body.as_bytes()).map_or(body, |time| &body[time.end()..])
}

#[derive(Clone, Debug)]
pub struct Line {
    /// The number of its first record.
    pub record: u64,
    pub time: Timestamp,
    pub(crate) text: String,
    /// It was drawn over itself, as a progress bar is.
    pub is_redrawn: bool,
}

impl Line {
    /// Keeps what a terminal would show in the end, without colours.
    pub fn new(record: u64, time: Timestamp, bytes: &[u8]) -> Self {
        let drawn = bytes.rsplit(|byte| *byte == b'\r').find(|part| !part.is_empty()).unwrap_or_default();
        let mut text = String::from_utf8_lossy(&ansi::strip(drawn)).into_owned();
        if text.len() > MAX_LINE_BYTES {
            let cut =
                text.floor_char_boundary(MAX_LINE_BYTES / 2)..text.ceil_char_boundary(text.len() - MAX_LINE_BYTES / 2);
            text.replace_range(cut, " ... ");
        }
        Self { record, time, text, is_redrawn: bytes.trim_ascii_end().contains(&b'\r') }
    }

    pub(crate) fn parsed(&self) -> ParsedLine<'_> {
        let mut parsed = ParsedLine { rank: None, process: None, body: self.text.trim_end() };
        let any_number = |found: &regex::bytes::Captures| found.iter().skip(1).find_map(number);
        if RELAYED.is_match(parsed.body.as_bytes())
            && let Some(found) = RELAYED.captures(parsed.body.as_bytes())
        {
            (parsed.process, parsed.rank) = (number(found.get(1).or(found.get(2))), number(found.get(3)));
            parsed.body = parsed.body.get(found.get_match().end()..).unwrap_or_default();
        }
        // Capturing is slow, and most lines either name no rank or begin with PyTorch's mark.
        if let Some((rank, rest)) = parsed.body.strip_prefix("[rank").and_then(|rest| rest.split_once(']'))
            && let Ok(rank) = rank.parse()
        {
            let rest = rest.strip_prefix(':').unwrap_or(rest);
            (parsed.rank, parsed.body) = (parsed.rank.or(Some(rank)), rest.strip_prefix(' ').unwrap_or(rest));
        } else if !parsed.body.contains("ank") && !parsed.body.contains("ANK") {
            return parsed;
        } else if let Some(found) = PREFIX.captures(parsed.body.as_bytes()) {
            parsed.rank = parsed.rank.or(any_number(&found));
            parsed.body = parsed.body.get(found.get_match().end()..).unwrap_or_default();
        } else if parsed.rank.is_none() && !parsed.body.starts_with(' ') {
            parsed.rank = MENTION.captures(parsed.body.as_bytes()).as_ref().and_then(any_number);
        }
        parsed
    }
}

fn number(digits: Option<regex::bytes::Match>) -> Option<u32> {
    str::from_utf8(digits?.as_bytes()).ok()?.parse().ok()
}

pub(crate) struct ParsedLine<'a> {
    pub rank: Option<u32>,
    /// A local rank or a process ID.
    pub process: Option<u32>,
    /// What follows the prefixes.
    pub body: &'a str,
}

/// The global rank that a line is marked with.
pub fn rank_of(line: &[u8]) -> Option<u32> {
    Line::new(0, Timestamp::UNIX_EPOCH, line).parsed().rank
}

/// Which ranks a container has shown itself to hold.
#[derive(Clone, Debug, Default)]
pub struct Ranks {
    pub(crate) named: BTreeSet<u32>,
    in_groups: BTreeSet<u32>,
    /// A launcher runs in it, so there may be ranks that print nothing.
    launched: bool,
}

impl Ranks {
    pub fn note(&mut self, line: &Line) {
        self.observe(&line.parsed());
    }

    pub(crate) fn observe(&mut self, parsed: &ParsedLine) {
        self.named.extend(parsed.rank);
        // Two are enough to show that there is no sole rank.
        if self.in_groups.len() < 2 && parsed.body.starts_with("[Gloo]") {
            self.in_groups.extend(GLOO.captures(parsed.body.as_bytes()).and_then(|found| number(found.get(1))));
        }
        self.launched = self.launched || parsed.process.is_some() || is_from_launcher(parsed.body);
    }

    /// No further line can give the container a sole rank.
    pub fn is_shared(&self) -> bool {
        self.launched || self.named.len() > 1
    }

    /// The rank that the whole container stands for.
    pub fn sole(&self) -> Option<u32> {
        let ranks = if self.named.is_empty() { &self.in_groups } else { &self.named };
        ranks.first().copied().filter(|_| ranks.len() == 1 && !self.launched)
    }
}

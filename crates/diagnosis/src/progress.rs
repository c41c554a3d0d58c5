//! Tells the lines that show progress from those that a hung job prints too, and finds the rank that stopped first.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use logcollection_analysis::{Mark, name_pods};
use regex::bytes::Regex;

use crate::complaints::{COMPLAINT_LASTS, Complaint, Complaints};
use crate::line::without_time;
use crate::{Line, Ranks, line_kind, name_ranks, pattern};

/// Lines are told apart by this much of their start.
const MAX_TEXT_BYTES: usize = 200;

static STEP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)(?:\b|_)(?:step|iter|iteration|batch)['"]?[ :=#\[]{1,12}(\d{1,18})"#));
static EPOCH: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)\b(?:epoch|round)['"]?[ :=#\[]{1,12}(\d{1,18})"#));
static FRACTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|[ \[(=])(\d{1,18})(?: */ *| of )(\d{1,18})(?:$|[^\d/])"));

fn number(regex: &Regex, text: &str, group: usize) -> Option<u64> {
    str::from_utf8(regex.captures_iter(text.as_bytes()).last()?.get(group)?.as_bytes()).ok()?.parse().ok()
}

/// Reads one stream's lines, in order.
#[derive(Clone, Debug, Default)]
pub struct ProgressReader {
    complaints: Complaints,
    epoch: Option<u64>,
    step: Option<u64>,
    done: Option<u64>,
    /// When the complaint began that indented lines may still belong to.
    complaint: Option<Timestamp>,
}

impl ProgressReader {
    /// `None` for a blank line, or a warning, an error, a wait or a retry that has no news.
    pub fn read(&mut self, line: &Line) -> Option<Mark> {
        let body = line.parsed().body;
        let whole = without_time(body);
        let text = &whole[..whole.floor_char_boundary(MAX_TEXT_BYTES)];
        if text.trim().is_empty() {
            return None;
        }
        let (step, epoch) = (number(&STEP, text, 1), number(&EPOCH, text, 1));
        let (done, total) = (number(&FRACTION, text, 1), number(&FRACTION, text, 2));
        let complaint = Complaint::of(body, text);
        let has_news = complaint.is_some_and(|complaint| self.complaints.has_news(complaint, whole, line.time));
        let rises = |new: Option<u64>, old: Option<u64>| new > old && old.is_some();
        let counts_tries = complaint == Some(Complaint::Wait) || text.contains("ttempt");
        let advances =
            has_news || rises(step, self.step) || rises(epoch, self.epoch) || (rises(done, self.done) && !counts_tries);
        // A count may begin at 0. In `epoch 1/1 step 41` it is not the count that moves.
        let is_complete = done.zip(total).is_some_and(|(done, total)| done + 1 >= total && done <= total)
            && !(done == self.done && rises(step, self.step));
        (self.step, self.epoch, self.done) = (step.or(self.step), epoch.or(self.epoch), done.or(self.done));
        let continued = self.complaint.filter(|began| line.time.duration_since(*began) < COMPLAINT_LASTS);
        self.complaint = match advances {
            false if complaint.is_some() => Some(line.time),
            false if text.starts_with([' ', '\t']) && !text.contains("%|") => continued,
            _ => None,
        };
        self.complaint.is_none().then(|| Mark {
            time: line.time,
            kind: crc32fast::hash(line_kind(text).as_bytes()),
            count: epoch.map(|epoch| epoch.rotate_left(32) ^ step.or(done).unwrap_or(0)).or(step).or(done),
            is_last: is_complete || text.contains("100%"),
            is_bar: line.is_redrawn,
        })
    }
}

/// Who has fallen silent, in words that quote no log.
#[derive(Debug, PartialEq)]
pub struct Silence {
    /// Such as `ranks 0-1`.
    pub who: String,
    /// Such as `rank 1`, and its pod.
    pub first: Option<(String, String)>,
    /// Of the first to stop, or else of all.
    pub last_step: Option<u64>,
}

/// The last lines of each silent stream, taken in one stream at a time.
#[derive(Default)]
pub struct LastWords {
    pods: Vec<String>,
    printers: BTreeMap<(Option<u32>, String), Printer>,
    /// Some stream names no rank.
    has_unranked: bool,
}

/// A rank, or a pod that names none.
#[derive(Default)]
struct Printer {
    last: Option<Timestamp>,
    longest_pause: Option<SignedDuration>,
    step: Option<u64>,
    stride: Option<u64>,
}

impl Printer {
    fn see(&mut self, time: Timestamp, step: Option<u64>) {
        self.longest_pause = self.longest_pause.max(self.last.map(|last| time.duration_since(last)));
        self.stride = self.stride.max(step.zip(self.step).and_then(|(step, known)| step.checked_sub(known)));
        (self.last, self.step) = (Some(time), step.or(self.step));
    }

    /// Whether its next line was due before the other's last. A rank that seldom prints is not behind for that.
    fn is_behind(&self, other: &Self) -> bool {
        match (self.step.zip(self.stride.filter(|stride| *stride > 0)), other.step) {
            (Some((step, stride)), Some(other)) => step.saturating_add(stride) <= other,
            _ => self.longest_pause.zip(self.last.zip(other.last)).is_some_and(|(pause, (own, other))| {
                pause >= SignedDuration::from_millis(100) && other.duration_since(own) > pause
            }),
        }
    }
}

impl LastWords {
    /// `ranks` are those that the stream's earlier lines have named.
    pub fn add(&mut self, pod: &str, lines: &[Line], mut ranks: Ranks) {
        lines.iter().for_each(|line| ranks.note(line));
        self.has_unranked |= ranks.named.is_empty() && ranks.sole().is_none();
        for rank in ranks.named.iter().copied().chain(ranks.sole()) {
            self.printers.entry((Some(rank), pod.into())).or_default();
        }
        if !self.pods.iter().any(|known| known == pod) {
            self.pods.push(pod.into());
        }
        let mut reader = ProgressReader::default();
        for line in lines.iter().filter(|line| reader.read(line).is_some()) {
            let parsed = line.parsed();
            let printer = self.printers.entry((parsed.rank.or(ranks.sole()), pod.into())).or_default();
            printer.see(line.time, number(&STEP, parsed.body, 1));
        }
    }

    pub fn conclude(mut self) -> Silence {
        self.pods.sort();
        let mut ranks = Vec::from_iter(self.printers.keys().filter_map(|(rank, _)| *rank));
        ranks.dedup();
        let who = match ranks[..] {
            _ if self.has_unranked || ranks.is_empty() => name_pods(&self.pods),
            [only] => format!("rank {only}"),
            _ => name_ranks(&ranks),
        };
        let furthest = self.printers.values().max_by_key(|printer| (printer.step, printer.last));
        let mut behind = self.printers.iter().filter(|(_, printer)| furthest.is_some_and(|it| printer.is_behind(it)));
        // If many are behind, it is rather the one ahead that is odd.
        let first = behind.next().filter(|_| behind.next().is_none());
        let name = |(rank, pod): &(Option<u32>, String)| rank.map_or(format!("pod {pod}"), |it| format!("rank {it}"));
        Silence {
            who,
            first: first.map(|(key, _)| (name(key), key.1.clone())),
            last_step: first.map(|(_, printer)| printer).or(furthest).and_then(|printer| printer.step),
        }
    }
}

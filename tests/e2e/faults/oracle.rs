//! The promise: each numbered line is stored once and in order, or is missing where a gap says so.

use jiff::Timestamp;

use super::numbered::Numbered;
use crate::harness::{Operator, Scenario, Status, Stream, cluster};

/// What became of one stream's lines. None was repeated or out of order.
#[derive(Debug)]
pub struct Tally {
    pub lost: u64,
    pub has_first: bool,
    pub has_last: bool,
    pub stream: Stream,
}

impl Tally {
    pub fn gap_reasons(&self) -> Vec<&str> {
        self.stream.gaps.iter().map(|gap| gap.reason.as_str()).collect()
    }

    #[track_caller]
    pub fn assert_whole(&self) {
        assert!(self.lost == 0 && self.stream.gaps.is_empty() && self.stream.state == "Complete", "{self:#?}");
    }
}

/// Waits for the collection of [`Numbered::run`] to complete, and holds it to the promise.
pub async fn audit_job(test: &Scenario, operator: &Operator, lines: &Numbered, written: u64) -> Tally {
    test.wait_phase(&lines.name, "Complete").await;
    assert_totals(test, operator, &lines.name).await;
    let mut streams = operator.streams(&lines.name).await;
    assert_eq!(streams.len(), 1, "{streams:#?}");
    audit(operator, &lines.name, streams.remove(0), lines, written).await
}

/// Status must come to say what the archive holds.
pub async fn assert_totals(test: &Scenario, operator: &Operator, collection: &str) -> Status {
    let streams = operator.streams(collection).await;
    let sum = |of: fn(&Stream) -> u64| streams.iter().map(of).sum::<u64>();
    let stored = [sum(|_| 1), sum(|row| row.lines), sum(|row| row.bytes), sum(|row| row.gaps.len() as u64)];
    let what = format!("the archive's streams, lines, bytes and gaps, {stored:?}");
    test.wait_status(collection, &what, |Status { totals, .. }| {
        [totals.streams, totals.lines, totals.bytes, totals.gaps] == stored
    })
    .await
}

/// Holds a stream that has ended to the promise, given that it printed lines 1 to `written`.
pub async fn audit(operator: &Operator, collection: &str, stream: Stream, lines: &Numbered, written: u64) -> Tally {
    let restart = stream.restart.to_string();
    let choice = ["--pod", &stream.pod_uid, "-c", &stream.container, "--restart", &restart];
    let output = operator.plugin(&[&["logs", collection, "--timestamps"], &choice[..]].concat()).await;
    let tally = judge(&cluster::stdout(output), stream, lines, written);
    eprintln!("{}: {written} written, {} lost, gaps {:?}", lines.name, tally.lost, tally.gap_reasons());
    tally
}

/// `log` is the stream as `logs --timestamps` prints it.
pub fn judge(log: &str, stream: Stream, lines: &Numbered, written: u64) -> Tally {
    let (mut last, mut kept, mut printed, mut has_first) = (0, 0, 0, false);
    // The times of the last whole line and of the fragments since. None is the stream's start or end.
    let mut times = vec![None];
    for row in log.split_terminator('\n') {
        let (time, text) = row.split_once(' ').unwrap();
        times.push(Some(time));
        printed += 1;
        let Some(number) = lines.number_of(text) else {
            // A gap may cut the line before it short, and take the start of the one after it.
            let is_fragment = lines.line(last + 1).starts_with(text) || is_end_of_a_line(text, lines);
            assert!(is_fragment && times.len() <= 3, "after line {last} comes {text:.200}: {stream:#?}");
            continue;
        };
        assert!(last < number && number <= written, "line {number} of {written} follows line {last}: {stream:#?}");
        if number == last + 1 {
            assert!(times.len() == 2, "there is stray text before line {number}: {stream:#?}");
        } else {
            assert!(has_gap(&stream, &times), "no gap between lines {last} and {number}, at {times:?}: {stream:#?}");
        }
        (last, kept, has_first) = (number, kept + 1, has_first || number == 1);
        times.drain(..times.len() - 1);
    }
    times.push(None);
    if last == written {
        assert!(times.len() == 2, "there is stray text after the last line: {stream:#?}");
    } else {
        assert!(has_gap(&stream, &times), "no gap after line {last} of {written}, at {times:?}: {stream:#?}");
    }
    assert_eq!(stream.lines, printed, "{stream:#?}");
    assert_eq!(stream.state, if stream.gaps.is_empty() { "Complete" } else { "Incomplete" }, "{stream:#?}");
    Tally { lost: written - kept, has_first, has_last: last == written, stream }
}

fn is_end_of_a_line(text: &str, lines: &Numbered) -> bool {
    let shape = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "0");
    shape(&lines.line(0)).ends_with(&shape(text))
}

/// Whether some gap's bounds take in all of the time between two neighbours of `times`.
fn has_gap(stream: &Stream, times: &[Option<&str>]) -> bool {
    let parse = |time: Option<&str>| time.map(|time| time.parse::<Timestamp>().unwrap());
    let bound = |time: &Option<serde_json::Value>| parse(time.as_ref().and_then(|time| time.as_str()));
    let in_order = |early: Option<Timestamp>, late: Option<Timestamp>| early.zip(late).is_none_or(|(a, b)| a <= b);
    times.windows(2).any(|pair| {
        let (from, to) = (parse(pair[0]), parse(pair[1]));
        stream.gaps.iter().map(|gap| (bound(&gap.after), bound(&gap.before))).any(|(after, before)| {
            // A gap in the middle of a stream does not speak for its start or its end.
            let reaches_the_end = match (from, to) {
                (Some(from), None) => after.is_none_or(|after| after >= from),
                (None, Some(to)) => before.is_none_or(|before| before <= to),
                _ => true,
            };
            in_order(after, from) && in_order(to, before) && reaches_the_end
        })
    })
}

//! Answers that kubelets have given in the field, replayed by a stand-in.

use std::ops::RangeInclusive;

use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::limits::says_it_polls;
use super::numbered::{Numbered, wait_read};
use super::oracle::{assert_totals, audit_job};
use super::stand_in::{Follow, JOB, Log, StandIn};
use crate::harness::pods::{container_status, exited, running};
use crate::harness::{Operator, Scenario};

const REMOVED: &str = "unable to retrieve container logs for virtual://main";

/// Stamps lines, in milliseconds from the start of the second in which it was made.
struct Clock(Timestamp);

impl Clock {
    fn new() -> Self {
        Self(Timestamp::from_second(Timestamp::now().as_second()).unwrap())
    }

    fn at(&self, millisecond: u64) -> Timestamp {
        self.0 + SignedDuration::from_millis(millisecond.cast_signed())
    }

    fn stamp(&self, lines: &[(u64, &str)]) -> String {
        lines.iter().map(|(millisecond, text)| format!("{:.9} {text}", self.at(*millisecond))).collect()
    }

    /// One a millisecond.
    fn numbered(&self, numbers: RangeInclusive<u64>) -> String {
        numbers.map(|number| format!("{:.9} {}\n", self.at(number), numbered().line(number))).collect()
    }
}

fn numbered() -> Numbered {
    Numbered::new(JOB, 40)
}

async fn assert_stored(test: &Scenario, operator: &Operator, expected: &str) {
    assert_eq!(operator.logs(JOB, &[]).await, expected);
    let status = assert_totals(test, operator, JOB).await;
    assert!(status.is("Lossless", "True"), "{:#?}", operator.streams(JOB).await);
}

#[tokio::test]
async fn a_follow_that_ends_cleanly_resumes_among_twins_backward_times_and_cut_lines() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let clock = Clock::new();
    let in_beijing = clock.at(20).to_zoned(TimeZone::fixed(Offset::constant(8))).strftime("%FT%T%.9f%:z");
    // After each step the follow ends, while the container runs on.
    let steps = [
        clock.stamp(&[(0, "A\n")]),
        clock.stamp(&[(3, "third\n"), (1, "first\n"), (2, "second\n")]),
        clock.stamp(&[(4, "fourth\n"), (10, "before\n"), (11, "twin\n")]),
        clock.stamp(&[(11, "twin\n"), (12, "after\n")]),
        format!("{in_beijing} zoned\n"),
        clock.stamp(&[(21, "crlf\r\n"), (22, "cut in the mi")]),
        format!("ddle\n{}", &clock.stamp(&[(23, "cut in the stamp\n")])[..15]),
        clock.stamp(&[(23, "cut in the stamp\n"), (24, "fatal")])[15..].into(),
    ];
    let kubelet = StandIn::running(&test, Log::default()).await;
    let mut served = String::new();
    for step in steps {
        served += &step;
        kubelet.serve("main", Log::of(&served));
        wait_read(&operator, served.matches('\n').count() as u64).await;
    }
    assert_eq!(operator.streams(JOB).await[0].state, "Live");
    kubelet.finish().await;

    let expected = "A\nthird\nfirst\nsecond\nfourth\nbefore\ntwin\ntwin\nafter\nzoned\ncrlf\r\n\
        cut in the middle\ncut in the stamp\nfatal";
    assert_stored(&test, &operator, expected).await;
}

#[tokio::test]
async fn a_follow_that_falls_silent_is_replaced() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let clock = Clock::new();
    let kubelet = StandIn::running(&test, Log { follow: Follow::Stalls, ..Log::of(clock.numbered(1..=500)) }).await;
    wait_read(&operator, 500).await;
    kubelet.serve("main", Log::of(clock.numbered(1..=600)));
    wait_read(&operator, 600).await;
    kubelet.finish().await;

    audit_job(&test, &operator, &numbered(), 600).await.assert_whole();
}

#[tokio::test]
async fn a_file_that_one_follow_sends_twice_is_stored_once() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let clock = Clock::new();
    let follow = Follow::Sends([1..=1000, 1001..=1700, 1001..=1800].map(|file| clock.numbered(file)).concat());
    let kubelet = StandIn::running(&test, Log { follow, ..Log::of(clock.numbered(1001..=1800)) }).await;
    wait_read(&operator, 1800).await;
    kubelet.finish().await;

    audit_job(&test, &operator, &numbered(), 1800).await.assert_whole();
}

#[tokio::test]
async fn a_line_whose_first_half_was_rotated_away_leaves_a_gap() {
    let test = Scenario::new().await;
    let mut operator = test.start_operator().await;
    let clock = Clock::new();
    let kubelet = StandIn::running(&test, Log::of(clock.numbered(1..=10))).await;
    wait_read(&operator, 10).await;
    operator.terminate().await;
    kubelet.serve("main", Log::of(clock.stamp(&[(11, "xxxx\n")]) + &clock.numbered(12..=20)));
    operator.start().await;
    kubelet.finish().await;

    let tally = audit_job(&test, &operator, &numbered(), 20).await;
    assert_eq!((tally.lost, tally.gap_reasons()), (1, vec!["Rotated"]));
}

#[tokio::test]
async fn timestamps_inside_a_line_are_left_alone() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let clock = Clock::new();
    // Old kubelets stamp each 16 KiB of a long line, and nothing tells that from a program's own text.
    let piece = "x".repeat(16 << 10);
    let long = piece.clone() + &clock.stamp(&[(2, &piece), (3, &piece[..8 << 10])]) + "\n";
    let own = format!("started at {}", clock.stamp(&[(0, "sharp\n")]));
    let kubelet = StandIn::running(&test, Log::of(clock.stamp(&[(1, &long), (4, &own)]))).await;
    kubelet.finish().await;

    assert_stored(&test, &operator, &(long + &own)).await;
}

#[tokio::test]
async fn a_node_that_cannot_watch_files_is_polled() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let clock = Clock::new();
    let follow = Follow::Sends(clock.numbered(1..=2) + "failed to create fsnotify watcher: too many open files");
    let kubelet = StandIn::running(&test, Log { follow: follow.clone(), ..Log::of(clock.numbered(1..=2)) }).await;
    test.wait_status(JOB, "that it polls", says_it_polls).await;
    kubelet.serve("main", Log { follow, ..Log::of(clock.numbered(1..=5)) });
    wait_read(&operator, 5).await;
    kubelet.finish().await;

    audit_job(&test, &operator, &numbered(), 5).await.assert_whole();
}

#[tokio::test]
async fn a_notice_in_place_of_a_log_is_a_gap_and_overwrites_nothing() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let clock = Clock::new();
    let kubelet = StandIn::start(&test, &["unread", "half-read"], "Never").await;
    kubelet.serve("unread", Log::of(REMOVED));
    kubelet.serve("half-read", Log::of(clock.stamp(&[(1, "kept\n")])));
    kubelet.serve("main", Log::of(clock.stamp(&[(2, "intact\n")])));
    let init = |second| json!([container_status("unread", exited(0)), container_status("half-read", second)]);
    kubelet.report(json!({"initContainerStatuses": init(running())})).await;
    wait_read(&operator, 1).await;
    kubelet.serve("half-read", Log::of(REMOVED));
    kubelet.report(json!({"initContainerStatuses": init(exited(0))})).await;
    kubelet.finish().await;

    let streams = operator.streams(JOB).await;
    for (container, log, gaps) in [("unread", "", 1), ("half-read", "kept\n", 1), ("main", "intact\n", 0)] {
        assert_eq!(operator.logs(JOB, &["-c", container]).await, log);
        let stream = streams.iter().find(|stream| stream.container == container).unwrap();
        assert_eq!(stream.gaps.len(), gaps, "{stream:#?}");
    }
    assert!(assert_totals(&test, &operator, JOB).await.is("Lossless", "False"));
}

#[tokio::test]
async fn restarts_that_were_never_seen_are_gaps_and_the_last_of_them_is_fetched() {
    let test = Scenario::new().await;
    let mut operator = test.start_operator().await;
    let clock = Clock::new();
    let kubelet = StandIn::start(&test, &[], "OnFailure").await;
    let pod_in_run = |run: u32, last_state| {
        let mut main = container_status("main", running());
        main["containerID"] = json!(format!("virtual://{run}"));
        (main["restartCount"], main["lastState"]) = (json!(run), last_state);
        json!({"phase": "Running", "containerStatuses": [main]})
    };
    kubelet.serve("main", Log::of(clock.stamp(&[(1, "run 0\n")])));
    kubelet.report(pod_in_run(0, json!({}))).await;
    wait_read(&operator, 1).await;
    operator.terminate().await;

    let mut last_state = exited(1);
    last_state["terminated"]["containerID"] = json!("virtual://2");
    let clock = Clock::new();
    let previous = clock.stamp(&[(2, "run 2\n")]);
    kubelet.serve("main", Log { previous, ..Log::of(clock.stamp(&[(1003, "run 3\n")])) });
    kubelet.report(pod_in_run(3, last_state)).await;
    operator.start().await;

    let expected = [(0, "Incomplete", 1), (1, "Incomplete", 0), (2, "Complete", 1), (3, "Live", 1)];
    operator
        .wait_streams(JOB, "four runs", |all| all.iter().map(|one| (one.restart, &*one.state, one.lines)).eq(expected))
        .await;
    for run in ["0", "2", "3"] {
        assert_eq!(operator.logs(JOB, &["--restart", run]).await, format!("run {run}\n"));
    }
    assert_totals(&test, &operator, JOB).await;
}

//! The kubelet rotates a log that is past 10 MiB, looking every 10 s, and serves only the newest file.

use futures::future::join_all;

use super::node_files::{self, rotations, wait_rotation};
use super::numbered::{DRAIN, Numbered, wait_read};
use super::oracle::audit_job;
use crate::harness::{Operator, Scenario, batch};

const MB: u64 = 1_000_000;
/// Megabytes a second, and megabytes in all at full size.
const FLOODS: [(u64, u64); 3] = [(1, 60), (5, 150), (20, 400)];
/// So many lines of 1,000 bytes get a log rotated.
pub const OVER_THE_LIMIT: u64 = 11_000;
const UNSEEN_WIDTH: u64 = 8000;
pub const UNSEEN_LINES: u64 = 30 * MB / UNSEEN_WIDTH;

/// By default the floods run together, in long lines, and each ends at its first rotation. With
/// `E2E_FULL_SIZE=1` they run one by one, to their full size, in lines of 150 bytes.
#[tokio::test]
async fn floods_of_1_5_and_20_megabytes_a_second() {
    let test = Scenario::exclusive().await;
    let operator = test.start_operator().await;
    let full_size = std::env::var_os("E2E_FULL_SIZE").is_some();
    let floods = FLOODS.map(|(rate, size)| flood(&test, &operator, rate, size, full_size));
    if full_size {
        for flood in floods {
            flood.await;
        }
    } else {
        join_all(floods).await;
    }
    eprintln!("peak memory {} MiB", super::limits::peak_memory(&operator) >> 20);
}

async fn flood(test: &Scenario, operator: &Operator, rate: u64, size: u64, full_size: bool) {
    let (name, width) = (format!("flood-{rate}"), if full_size { 150 } else { 2000 });
    let (lines, last) = (Numbered::new(&name, width as usize), size * MB / width);
    let script = format!("{}; await {name}; {}", lines.burst(1..=1), lines.paced(2..=last, rate * MB / width));
    lines.run(test, &script).await;
    test.wait_status(&name, "that it is followed", |status| status.totals.lines == 1).await;
    test.release(&name);

    wait_rotation(test, &name).await;
    if !full_size {
        lines.stop(test).await;
    }
    let written = lines.wait_written(test, 2).await;
    let tally = audit_job(test, operator, &lines, written).await;
    let rotations = rotations(test, &name);
    eprintln!("{name}: {} MB, {rotations} rotated files", written * width / MB);
    // The open follow holds the first file and a last read gets the last, so only files between them can be missed.
    assert!(tally.has_first && tally.has_last && (rotations > 1 || tally.lost == 0), "{tally:#?}");
}

/// The test writes the line's start itself. containerd does so only once the new file exists, and a follow then misses
/// it about one time in ten, which is a documented loss. The agent's test of this name leaves it to containerd.
#[tokio::test]
async fn a_line_that_a_rotation_cuts_is_rejoined() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let lines = Numbered::new("train", 1000);
    let cut_line = lines.line(OVER_THE_LIMIT + 1);
    let (start, rest) = cut_line.split_at(500);
    lines.run(&test, &format!("{}; await rotated; echo '{rest}'", lines.burst(1..=1))).await;
    wait_read(&operator, 1).await;
    node_files::append(&test, "train", (2..=OVER_THE_LIMIT).map(|number| lines.line(number)), start);
    wait_rotation(&test, "train").await;
    test.release("rotated");

    // A follow that lags at the rotation cannot prove that it missed no file, so there may be a gap as well.
    let tally = audit_job(&test, &operator, &lines, OVER_THE_LIMIT + 1).await;
    assert!(tally.lost == 0 && tally.stream.lines == OVER_THE_LIMIT + 1, "{tally:#?}");
}

#[tokio::test]
async fn lines_that_rotate_away_unread_leave_a_gap() {
    let test = Scenario::new().await;
    let mut operator = test.start_operator().await;
    let [resumed, late] = ["resumed", "late"].map(|name| Numbered::new(name, 1000));
    // A log that was never read shows its rotation only by starting late and fast. Otherwise its start is unconfirmed.
    let last = OVER_THE_LIMIT + 4500;
    let script = |lines: &Numbered| {
        let [first, missed, served] = [1..=10, 11..=OVER_THE_LIMIT, OVER_THE_LIMIT + 1..=last].map(|n| lines.burst(n));
        format!("{first}; await away; {missed}; sleep 5; await rotated; {served}")
    };
    resumed.run(&test, &script(&resumed)).await;
    test.wait_status("resumed", "ten lines", |status| status.totals.lines == 10).await;
    operator.terminate().await;

    late.run(&test, &script(&late)).await;
    test.release("away");
    for lines in [&resumed, &late] {
        wait_rotation(&test, &lines.name).await;
    }
    test.release("rotated");
    for lines in [&resumed, &late] {
        lines.wait_written(&test, last).await;
    }
    operator.start().await;

    for lines in [&resumed, &late] {
        let tally = audit_job(&test, &operator, lines, last).await;
        assert!(tally.lost > 0 && tally.has_last && tally.gap_reasons() == ["Rotated"], "{tally:#?}");
        assert!(tally.stream.gaps.iter().all(|gap| gap.after.is_some() && gap.before.is_some()), "{tally:#?}");
        test.wait_status(&lines.name, "the loss", |status| status.is("Lossless", "False")).await;
        let labels = [("collection", lines.name.as_str()), ("reason", "Rotated")];
        operator.wait_metric("logcollection_gaps", &labels, |gaps| gaps == 1.0).await;
    }
}

/// Three pods print 30 MB each and have it rotated before anything reads them. The first two are collected by an
/// operator that is away meanwhile, and the last by a collection that comes late. The last is also still running.
pub async fn flood_unseen(test: &Scenario, operator: &mut Operator) -> [Numbered; 3] {
    let jobs = ["quiet", "speaks", "late"].map(|name| Numbered::new(name, UNSEEN_WIDTH as usize));
    let job = |lines: &Numbered| {
        let (flood, last) = (lines.burst(1..=UNSEEN_LINES - 1), lines.line(UNSEEN_LINES));
        let end = match lines.name.as_str() {
            "quiet" => format!("echo {last}; await rotated"),
            "speaks" => format!("await rotated; echo {last}"),
            _ => format!("echo {last}; await end"),
        };
        batch::job(&lines.name, test.script(&format!("{flood}; {end}; {DRAIN}")))
    };
    for lines in &jobs[..2] {
        test.collect(&job(lines)).await;
        test.wait_status(&lines.name, "any status", |_| true).await;
    }
    operator.terminate().await;
    join_all(jobs.iter().map(|lines| test.create(job(lines)))).await;
    for lines in &jobs {
        lines.wait_written(test, UNSEEN_LINES - 1).await;
        wait_rotation(test, &lines.name).await;
    }
    test.release("rotated");
    operator.start().await;
    test.collect(&job(&jobs[2])).await;
    jobs
}

#[tokio::test]
async fn a_log_that_was_rotated_before_its_first_read_is_never_called_whole() {
    let test = Scenario::new().await;
    let mut operator = test.start_operator().await;
    let jobs = flood_unseen(&test, &mut operator).await;
    test.wait_status("late", "doubt while it runs", |status| status.totals.gaps > 0).await;
    test.release("end");
    for lines in &jobs {
        let tally = audit_job(&test, &operator, lines, UNSEEN_LINES).await;
        assert!(!tally.has_first, "{tally:#?}");
        assert!(!test.wait_phase(&lines.name, "Complete").await.is("Lossless", "True"));
    }
}

#[tokio::test]
async fn a_job_that_is_collected_from_its_start_is_whole_though_it_is_silent() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let [mute, slow] = ["mute", "slow"].map(|name| Numbered::new(name, 40));
    // Longer than any time in which a late line counts as the first.
    mute.run(&test, "sleep 12").await;
    slow.run(&test, &format!("sleep 12; {}", slow.burst(1..=1))).await;
    for (lines, written) in [(mute, 0), (slow, 1)] {
        audit_job(&test, &operator, &lines, written).await.assert_whole();
        assert!(test.wait_phase(&lines.name, "Complete").await.is("Lossless", "True"));
    }
}

//! What the records hold.

use logcollection_analysis::{Owner, Placement, Pod, PodRecord, Series, Stall};
use logcollection_api::{FailureClass, GapReason, StuckReason};

use super::*;
use crate::line::MAX_LINE_BYTES;

#[tokio::test(start_paused = true)]
async fn a_line_says_where_it_is_from() {
    let test = Test::new();
    let run = test.open("train").await;
    let job = Owner { api_version: "batch/v1".into(), kind: "Job".into(), name: "fit".into(), uid: "j".into() };
    let pod = Pod { uid: "p0".into(), node: Some("gpu-1".into()), owners: vec![job], ..Pod::default() };
    let (workload, step, role) = ("Job/fit".into(), Some("tune".into()), Some("worker".into()));
    let placement = Placement { workload, step, role, index: Some(3), attempt: 2, ..Placement::default() };
    run.record(Fact::Pod(PodRecord { pod, placement, ..PodRecord::default() }.into()));
    print(&run, 7..8).await;
    test.settle().await;

    let [line] = &test.taken(None)[..] else { panic!("{:?}", test.lines()) };
    assert_eq!((&*line.body, line.time), ("line 7", 1_700_000_007_000_000_000));
    let attributes = Vec::from_iter(line.attributes.iter().map(|(key, value)| format!("{key}={value}")));
    let expected = "container.id=c1 k8s.cluster.name=east k8s.container.name=main k8s.container.restart_count=0 \
        k8s.job.name=fit k8s.job.uid=j k8s.namespace.name=ml k8s.node.name=gpu-1 k8s.pod.name=pod-0 k8s.pod.uid=p0 \
        log.iostream=stdout logcollection.attempt=2 logcollection.collection=all logcollection.index=3 \
        logcollection.record=0 logcollection.role=worker logcollection.run.kind=Job logcollection.run.name=train \
        logcollection.run.uid=train-uid logcollection.step=tune logcollection.workload=Job/fit service.name=train";
    assert_eq!(attributes.join(" "), expected);
}

#[tokio::test(start_paused = true)]
async fn a_scheduled_job_is_named_after_its_cron_job() {
    let test = Test::new();
    let run = test.open("nightly-29").await;
    change(&run, |info| info.series = Some(Series::new("CronJob", "nightly")));
    print(&run, 0..1).await;
    test.settle().await;
    assert_eq!(
        ["service.name", "k8s.cronjob.name"].map(|key| test.taken(None)[0].attributes[key].clone()),
        ["nightly"; 2]
    );
}

#[tokio::test(start_paused = true)]
async fn a_rank_is_the_lines_own_or_the_only_one_that_its_stream_has_named_also_after_a_restart() {
    let mut test = Test::new();
    let run = test.open("train").await;
    print_pieces(&run, 0, &[b"starting\n", b"[rank3]: up\n"]).await;
    test.settle().await;
    drop(run);
    test.restart().await;
    print_pieces(&test.open("train").await, 0, &[b"loss 1\n", b"[rank4]: up\n", b"loss 2\n", b"[rank3]: x\n"]).await;
    test.settle().await;
    let lines = test.taken(None);
    let ranks = Vec::from_iter(lines.iter().map(|line| line.get("rank").unwrap_or("-")));
    assert_eq!(ranks, ["-", "3", "3", "4", "-", "3"]);
}

#[tokio::test(start_paused = true)]
async fn pieces_are_joined_and_no_cut_breaks_a_character() {
    let test = Test::new();
    let run = test.open("train").await;
    let long = format!("{}\n", "€".repeat(600_000));
    print_pieces(&run, 0, &Vec::from_iter(long.as_bytes().chunks(64 << 10))).await;
    print_pieces(&run, 0, &[b"a", b"b\n", b"\n", b"bad \xff\xe2\x82\n", b"50% \xf0\x9f"]).await;
    test.settle().await;
    print_pieces(&run, 0, &[b"\x9a\x80 done\n", b"last words\xe2"]).await;
    finish(run).await;
    test.settle().await;

    let records = test.taken(None);
    let text = |record: &Received| format!("{}{}", record.body, record.get("partial").map_or("\n", |_| ""));
    let rest = "ab\n\nbad \u{fffd}\u{fffd}\n50% 🚀 done\nlast words\u{fffd}\n";
    assert!(String::from_iter(records.iter().map(text)) == long + rest);
    assert!(records.iter().all(|record| record.body.len() <= MAX_LINE_BYTES));
    assert_eq!(test.lines()[records.len() - 6..][..5], ["ab", "", "bad \u{fffd}\u{fffd}", "50% ", "🚀 done"]);
}

#[tokio::test(start_paused = true)]
async fn each_gap_and_verdict_is_sent_once() {
    let mut test = Test::new();
    let run = test.open("train").await;
    let gap = |reason| Gap { reason, after: Some(time_of(1)), before: None, record: 0, found: Timestamp::now() };
    print(&run, 0..2).await;
    append(&run, 0, |batch| batch.gaps.push(gap(GapReason::Rotated))).await;
    let unseen = StreamFacts { absence: Some(Absence::Missed(gap(GapReason::PodNotSeen))), ..Default::default() };
    run.record(Fact::Stream { key: StreamKey::of_unseen_pod("1"), value: Some(unseen.into()) });
    let stall = Stall::new(StuckReason::Silent, time_of(1), Vec::new(), "pod-0 silent".into(), "");
    change(&run, |info| info.stuck = Some(stall.into()));
    test.settle().await;

    print(&run, 2..3).await;
    let notice = |class| Some(FailureNotice { time: time_of(3), class, alerted: None }.into());
    change(&run, |info| (info.stuck, info.outcome, info.notice) = (None, Outcome::Failed, notice(None)));
    test.settle().await;
    assert_eq!(test.taken(Some("verdict")).len(), 1, "the class is still being worked out");
    change(&run, |info| info.notice = notice(Some(FailureClass::Hang)));
    test.settle().await;
    drop(run);
    test.restart().await;
    test.settle().await;

    let gaps = test.taken(Some("gap"));
    let gaps = Vec::from_iter(gaps.iter().map(|gap| (gap.get("gap.reason").unwrap(), gap.get("record").unwrap())));
    assert_eq!(gaps, [("Rotated", "2"), ("PodNotSeen", "0")]);
    let verdicts = test.taken(Some("verdict"));
    let words = [
        "Job train is stuck: pod-0 silent since 2023-11-14T22:13:21Z (a slow progress bar without newlines would look the same).",
        "Job train failed (Hang).",
    ];
    assert_eq!(Vec::from_iter(verdicts.iter().map(|verdict| &verdict.body)), words);
    assert_eq!((verdicts[0].get("stuck.reason"), verdicts[1].get("failure.class")), (Some("Silent"), Some("Hang")));
}

#[tokio::test(start_paused = true)]
async fn what_is_redacted_deleted_or_expired_while_the_receiver_is_down_is_never_sent() {
    let test = Test::new();
    test.go_down();
    let mut runs = Vec::new();
    for name in ["redacted", "deleted", "expired"] {
        let run = test.open(name).await;
        change(&run, |info| info.retention_seconds = Some(0));
        print_pieces(&run, 0, &[b"token hunter2\n"]).await;
        finish(run.clone()).await;
        runs.push(run);
    }
    test.settle().await;
    assert_eq!(test.metrics.waiting_runs.get(), 3);
    let find = |line: &[u8]| Vec::from_iter(line.ends_with(b"hunter2").then(|| line.len() - 7..line.len()));
    runs[0].redact(&test.writer.archive(), &find, false).await.unwrap();
    runs[1].delete().await.unwrap();
    test.writer.remove(runs[2].id());
    test.come_back();
    test.settle().await;
    assert_eq!(test.lines(), ["token [REDACTED]"]);
    assert_eq!((test.metrics.expired_runs.get(), test.metrics.waiting_runs.get()), (1, 0));
    assert_eq!(test.taken(Some("verdict")).len(), 1);
}

/// Stores each hundred lines as a chunk of their own.
#[tokio::test(start_paused = true)]
async fn a_run_that_goes_while_it_is_being_sent_gets_no_further_request_and_is_not_called_damaged() {
    for is_deleted in [true, false] {
        let mut test = Test::stopped();
        test.since = Some(Timestamp::UNIX_EPOCH);
        let run = test.open("train").await;
        let (id, line) = (run.snapshot().id().clone(), [&[b'x'; 10_000][..], b"\n"].concat());
        print_pieces(&run, 0, &[&line[..]; 100]).await;
        finish(run).await;
        test.answer(|post| (post.bytes > 100_000).then(|| status(413)));
        test.start();
        until(|| !test.lines().is_empty()).await;
        match is_deleted {
            true => test.open("train").await.delete().await.unwrap(),
            false => test.writer.remove(&id),
        }
        let posts = lock(&test.mock.posts).len();
        test.settle().await;
        assert!(test.lines().len() < 100, "it was sent before it went");
        assert_eq!((test.taken(Some("gap")).len(), test.metrics.damaged.get()), (0, 0));
        assert_eq!(lock(&test.mock.posts).len(), posts);
    }
}

async fn print_chunks(test: &Test, run: &RunWriter, hundreds: Range<u64>) {
    for start in hundreds.map(|hundred| hundred * 100) {
        append(run, 0, |batch| {
            for number in start..start + 100 {
                let noise = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(1000));
                batch.records.push(time_of(number), Output::Stdout, true, noise.as_bytes());
            }
        })
        .await;
        commit(run).await;
        until(|| !test.writer.collection(&collection("ml")).is_busy()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_trim_is_a_gap_only_if_it_took_lines_that_were_still_to_be_sent() {
    let test = Test::new();
    test.writer.collection(&collection("ml")).set_max_size(512 << 10);
    let run = test.open("train").await;
    for hundred in 0..10 {
        print_chunks(&test, &run, hundred..hundred + 1).await;
        until(|| test.metrics.sent.get() == (hundred + 1) * 100).await;
    }
    test.settle().await;
    assert!(run.has_gap(&key(0), GapReason::SizeLimit) && test.taken(Some("gap")).is_empty());

    test.go_down();
    print_chunks(&test, &run, 10..20).await;
    test.come_back();
    test.settle().await;
    let [gap] = &test.taken(Some("gap"))[..] else { panic!("not one gap") };
    let next: u64 = gap.get("record").unwrap().parse().unwrap();
    let records =
        Vec::from_iter(test.taken(None).iter().map(|line| line.get("record").unwrap().parse::<u64>().unwrap()));
    assert_eq!(records, Vec::from_iter((0..1000).chain(next..2000)));
    assert_eq!((gap.get("gap.reason"), test.metrics.trimmed.get()), (Some("SizeLimit"), next - 1000));
}

#[tokio::test(start_paused = true)]
async fn a_damaged_chunk_is_a_gap_and_holds_nothing_up() {
    let test = Test::new();
    test.writer.collection(&collection("ml")).set_max_size(512 << 10);
    test.go_down();
    let run = test.open("train").await;
    print_chunks(&test, &run, 0..3).await;
    let files = walkdir::WalkDir::new(test.folder.path()).into_iter().flatten();
    let [second] =
        &Vec::from_iter(files.filter(|it| it.file_name().to_string_lossy().starts_with("000000000100-")))[..]
    else {
        panic!("not one second chunk")
    };
    std::fs::remove_file(second.path()).unwrap();
    test.come_back();
    test.settle().await;
    assert_eq!((test.lines().len(), test.metrics.damaged.get()), (200, 100));
    let [gap] = &test.taken(Some("gap"))[..] else { panic!("not one gap") };
    assert_eq!((gap.get("gap.reason"), gap.get("record")), (Some("Damaged"), Some("200")));
}

//! Where forwarding begins and resumes, and what that costs.

use super::*;

#[tokio::test(start_paused = true)]
async fn an_hour_without_the_receiver_and_a_restart_lose_and_repeat_nothing() {
    let mut test = Test::new();
    let run = test.open("train").await;
    print(&run, 0..10).await;
    until(|| test.lines().len() == 10).await;
    test.go_down();
    print(&run, 10..20).await;
    sleep(Duration::from_secs(3600)).await;
    assert!(test.metrics.delay.get() > 3500);
    assert!((100..250).contains(&test.metrics.errors.get()), "{} tries", test.metrics.errors.get());
    print(&run, 20..30).await;
    finish(run).await;
    test.restart().await;
    test.come_back();
    test.settle().await;
    assert_eq!(test.lines(), numbered(0..30));
    assert_eq!((test.taken(Some("verdict")).len(), test.metrics.delay.get()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_stop_saves_the_cursor_of_what_was_just_sent() {
    let mut test = Test::new();
    print(&test.open("train").await, 0..10).await;
    until(|| test.lines().len() == 10).await;
    test.restart().await;
    print(&test.open("train").await, 10..20).await;
    test.settle().await;
    assert_eq!(test.lines(), numbered(0..20));
}

#[tokio::test(start_paused = true)]
async fn while_the_store_is_down_new_lines_go_on_and_stored_ones_wait() {
    let test = Test::new();
    let (current, behind) = (test.open("current").await, test.open("behind").await);
    test.go_down();
    print(&behind, 0..10).await;
    commit(&behind).await;
    test.settle().await;
    let marker = test.folder.path().join("v1/.store");
    std::fs::remove_file(&marker).unwrap();
    test.come_back();
    print(&current, 10..20).await;
    test.settle().await;
    assert_eq!((test.lines(), test.metrics.waiting_runs.get()), (numbered(10..20), 1));
    std::fs::write(marker, "").unwrap();
    test.settle().await;
    assert_eq!((test.lines(), test.metrics.damaged.get()), (numbered((10..20).chain(0..10)), 0));
}

/// Lines 0 to 9 are in the store. The next ten were sent, and that is in the store too, but they went with the spool.
async fn after_a_takeover() -> (Test, RunWriter) {
    let mut test = Test::new();
    let run = test.open("train").await;
    print(&run, 0..10).await;
    commit(&run).await;
    print(&run, 10..20).await;
    test.settle().await;
    // Any other fact takes the cursor to the store with it.
    change(&run, |info| info.retention_seconds = Some(1));
    test.settle().await;
    test.take_over().await;
    let run = test.open("train").await;
    assert_eq!((run.position(&key(0)).records, run.facts().forwarded[&key(0)].records), (10, 20));
    test.settle().await;
    (test, run)
}

#[tokio::test(start_paused = true)]
async fn lines_that_are_read_again_after_a_takeover_are_not_sent_again() {
    let (test, run) = after_a_takeover().await;
    print(&run, 10..15).await;
    test.settle().await;
    print(&run, 15..30).await;
    test.settle().await;
    assert_eq!(test.lines(), numbered(0..30));
}

#[tokio::test(start_paused = true)]
async fn other_lines_that_get_the_numbers_of_sent_ones_are_not_skipped() {
    for end in [53, 80] {
        let (test, run) = after_a_takeover().await;
        print(&run, 50..end).await;
        test.settle().await;
        assert_eq!(test.lines(), numbered((0..20).chain(50..end)));
    }
}

#[tokio::test(start_paused = true)]
async fn cursors_cost_no_request_to_the_store_while_lines_wait_in_the_spool() {
    let test = Test::new();
    let run = test.open("train").await;
    test.settle().await;
    let before = test.store_requests.load(Ordering::Relaxed);
    for start in [0, 10, 20] {
        print(&run, start..start + 10).await;
        test.settle().await;
    }
    assert_eq!(run.facts().forwarded[&key(0)].records, 30);
    assert_eq!(test.store_requests.load(Ordering::Relaxed), before);
    assert!(run.snapshot().summary().facts_stored, "status must not wait for a cursor");
}

#[tokio::test(start_paused = true)]
async fn a_start_loads_no_run_that_was_forwarded_or_that_ended_before_forwarding_began() {
    let mut test = Test::stopped();
    for name in ["old", "a", "b"] {
        let run = test.open(name).await;
        print_pieces(&run, 0, &[format!("{name}\n").as_bytes()]).await;
        finish(run).await;
        if name == "old" {
            test.start();
        }
    }
    test.settle().await;
    test.restart().await;
    let before = test.store_requests.load(Ordering::Relaxed);
    test.settle().await;
    assert_eq!(test.store_requests.load(Ordering::Relaxed) - before, 1, "only the time of first enabling is read");
    assert!(test.writer.take_changed().is_empty());
    assert!(test.lines() == ["a", "b"] || test.lines() == ["b", "a"], "{:?}", test.lines());

    test.since = Some(Timestamp::UNIX_EPOCH);
    test.restart().await;
    test.settle().await;
    assert_eq!(test.lines()[2..], ["old"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_under_way_at_first_enabling_is_forwarded_from_then_on() {
    let mut test = Test::stopped();
    let run = test.open("train").await;
    print(&run, 0..10).await;
    test.go_down();
    test.start();
    print_pieces(&run, 0, &[b"new\n"]).await;
    test.settle().await;
    drop(run);
    test.restart().await;
    test.come_back();
    test.settle().await;
    assert_eq!(test.lines(), ["new"]);
}

#[tokio::test(start_paused = true)]
async fn a_backlog_holds_up_no_other_stream_or_namespace_and_another_shards_runs_are_left_alone() {
    let mut test = Test::stopped();
    test.since = Some(Timestamp::UNIX_EPOCH);
    for number in 0..20 {
        let run = test.open_in("busy", &format!("run-{number}")).await;
        print(&run, 0..1).await;
    }
    let run = test.open_in("busy", "flood").await;
    let line = [&[b'x'; 50_000][..], b"\n"].concat();
    for pod in 0..9 {
        declare(&run, pod);
        print_pieces(&run, pod, &vec![&line[..]; if pod < 8 { 6 } else { 1 }]).await;
    }
    print(&test.open_in("foreign", "train").await, 0..1).await;
    lock(&test.mock.next).push_back(Answer::Unavailable { retry_after: Duration::from_secs(30), problem: "".into() });
    test.start();
    until(|| test.metrics.errors.get() == 1).await;
    print(&test.open_in("quiet", "train").await, 0..1).await;
    test.settle().await;

    let lines = test.taken(None);
    let place = |key, value| lines.iter().position(|line| line.get(key) == Some(value));
    let posts = lock(&test.mock.posts);
    // Two went before the pause, and two had their places during it.
    assert!(posts.iter().take(6).any(|post| post.records[0].get("k8s.namespace.name") == Some("quiet")));
    assert!(place("k8s.pod.name", "pod-8") < place("record", "5"));
    assert_eq!((lines.len(), place("k8s.namespace.name", "foreign")), (20 + 49 + 1, None));
}

//! Jobs that stop printing, and how long they may.

use super::*;

#[tokio::test]
async fn a_hung_rank_is_named_survives_a_restart_and_clears_when_it_goes_on() {
    let store = Fixture::new();
    let mut job = Job::new(&store, 2);
    for step in 0..5 {
        job.now += 30;
        job.print("p0", &format!("[rank0] step {step} loss 0.5"));
        (step < 4).then(|| job.print("p1", &format!("[rank1] step {step} loss 0.5")));
        assert_eq!(job.assess().await, None);
    }
    assert_eq!(job.pass(14 * MINUTE).await, Some(10 * MINUTE));
    assert_eq!(job.words(), "ranks 0-1 silent for 14m; rank 1 stopped first, at step 3");

    let why: Value = serde_json::from_slice(&store.directly("why train -o json").await.out).unwrap();
    assert_eq!((&why["stuck"]["reason"], &why["stuck"]["pods"]), (&json!("Silent"), &json!(["p1", "p0"])));
    assert_eq!(why["stuck"]["since"], json!(at(150)));
    let summary = why["summary"].as_str().unwrap();
    assert!(summary.starts_with("Job train is stuck: ranks 0-1 silent for "), "{summary}");
    assert!(summary.ends_with("; rank 1 stopped first, at step 3."), "{summary}");
    assert_eq!(store.through_operator("runs --stuck -o json").await.column("name"), ["train"]);

    let before = job.assess().await;
    job.restart_operator();
    assert_eq!(job.assess().await, before);
    job.train(MINUTE).await;
    assert!(store.through_operator("runs --stuck -o json").await.column("name").is_empty());
    // It came back by itself, so a pause of that length is normal for it.
    job.restart_operator();
    job.train(5 * MINUTE).await;
    assert_eq!(job.pass(HOUR).await, Some(45 * MINUTE));
}

#[tokio::test]
async fn a_first_checkpoint_raises_nothing_and_teaches_the_run_and_its_series() {
    let store = Fixture::new();
    let mut job = Job::new(&store, 1);
    job.train(15 * MINUTE).await;
    job.print("p0", "Saving a checkpoint");
    assert_eq!(job.pass(25 * MINUTE).await, None);
    job.train(5 * MINUTE).await;
    assert_eq!(job.pass(HOUR).await, None);
    job.succeed().await;

    // The last silence of a good run counts too, and this run need not even begin to print.
    let mut next = Job::of(&store, store.run("train", 2), 1);
    assert_eq!(next.pass(4 * HOUR).await, Some(3 * HOUR));
}

#[tokio::test]
async fn a_job_that_reported_for_long_is_stuck_an_hour_after_any_line() {
    let store = Fixture::new();
    let mut job = Job::new(&store, 1);
    job.train(15 * MINUTE).await;
    job.now += 1;
    job.print("p0", "Running the evaluation");
    assert_eq!(job.pass(2 * HOUR).await, Some(HOUR + 30));
}

#[tokio::test]
async fn jobs_that_work_silently_are_never_stuck() {
    let banners = ["", "Starting\nconfig: a=1\n", "Loading shard 1/3\nLoading shard 2/3\nLoading shard 3/3\n"];
    let greetings = String::from_iter((0..8).map(|rank| format!("[rank{rank}] epoch 0 begins\n")));
    for banner in banners.into_iter().chain([greetings.as_str()]) {
        let store = Fixture::new();
        let mut job = Job::new(&store, 1);
        job.now += 1;
        job.print_in("p0", "main", banner);
        assert_eq!(job.pass(3 * HOUR).await, None, "{banner}");
    }
    let store = Fixture::new();
    let mut job = Job::new(&store, 1);
    job.after = StuckAfter::For(Duration::from_secs(60));
    assert_eq!(job.pass(HOUR).await, None);
    job.print("p0", "Starting");
    assert_eq!(job.pass(HOUR).await, Some(90));
    job.after = StuckAfter::For(Duration::from_secs(7200));
    assert_eq!(job.assess().await, None);
}

#[tokio::test]
async fn quiet_ranks_bars_and_steps_that_are_logged_as_warnings_are_progress() {
    let outputs: [fn(i64) -> String; 9] = [
        |now| if now == 30 { "UserWarning: slow\n".into() } else { "  still at it\n".into() },
        |now| format!("UserWarning: slow\n iteration {now:8}/  500000 | lm loss: 0.5\n"),
        |now| format!("INFO throughput: 950.1 tokens/s, Running: 32 reqs, Waiting: {} reqs\n", 9000 - now),
        |now| format!("Processed {now}/5000 files (0 could not be parsed)\n"),
        |now| format!("WARNING:root:processed {now}/5000\n"),
        |_| "tick\n".into(),
        |now| format!("\r{}%|###   | {now}/9999", now / 100),
        |now| format!("WARNING:root:step {now} loss 0.5\n"),
        |now| format!("step {now}\n{}", "UserWarning: slow\n".repeat(500)),
    ];
    for output in outputs {
        let store = Fixture::new();
        let mut job = Job::new(&store, 3);
        job.after = StuckAfter::For(Duration::from_secs(120));
        job.print("p1", "ready");
        assert_eq!(job.pass_with(10 * MINUTE, |job| job.print_in("p0", "main", &output(job.now))).await, None);
        assert!(job.pass(10 * MINUTE).await.is_some());
    }
}

#[tokio::test]
async fn chatter_and_repeated_complaints_are_no_progress() {
    let complaints = [
        "[W101 12:00:00.1 socket.cpp:697] [c10d] The client socket has failed to connect",
        "Retrying (attempt NOW)",
        "ERROR: no answer, attempt NOW/99999",
        "Waiting for peers (NOW/99999)",
        "Waiting for rank 1 at step 40",
        "train.py:12: UserWarning: slow\n  warnings.warn(message)",
        "Traceback (most recent call last):\n  File \"a.py\", line 1\nOSError: NOW\n",
    ];
    for complaint in complaints {
        let store = Fixture::new();
        let mut job = Job::new(&store, 0);
        job.start("p0", rank(0), &["main", "istio-proxy"]);
        job.train(20 * MINUTE).await;
        let chatter = |job: &Job| {
            job.print("p0", &complaint.replace("NOW", &job.now.to_string()));
            job.print_in("p0", "istio-proxy", &format!("step {}\n", job.now));
        };
        assert_eq!(job.pass_with(HOUR, chatter).await, Some(10 * MINUTE), "{complaint}");
        assert_eq!(job.words(), "pod p0 printing only warnings or retries for 1h, at step 40");
        job.restart_operator();
        assert_eq!(job.pass_with(MINUTE, chatter).await, Some(30), "{complaint}");
    }
}

#[tokio::test]
async fn time_without_reading_and_a_slow_clock_raise_nothing() {
    let store = Fixture::new();
    let mut job = Job::new(&store, 1);
    job.train(5 * MINUTE).await;
    job.can_read = false;
    assert_eq!(job.pass(HOUR).await, None);

    let store = Fixture::new();
    let mut job = Job::new(&store, 1);
    job.train(5 * MINUTE).await;
    for _ in 0..20 {
        job.now += 30;
        job.print("p0", &format!("step {}", job.now));
        job.now += HOUR;
        assert_eq!(job.assess().await, None);
        job.now -= HOUR;
    }
}

#[tokio::test]
async fn ranks_that_wait_for_a_dead_one_name_it_unless_they_go_on() {
    let store = Fixture::new();
    let mut job = Job::new(&store, 2);
    job.train(5 * MINUTE).await;
    let dead = |job: &Job| json!({"phase": "Failed", "containerStatuses": [exited(1, job.now)]});
    job.set("p1", rank(1), dead(&job));
    assert_eq!(job.pass(6 * MINUTE).await, Some(5 * MINUTE));
    assert_eq!(job.words(), "pod p0 silent for 6m; pod p1 has failed");
    let stall = job.assess().await.unwrap();
    assert_eq!((stall.reason, stall.pods), (StuckReason::PeerFailed, vec!["p1".into(), "p0".into()]));

    job.train(5 * MINUTE).await;
    job.pass(HOUR).await;
    assert_eq!(job.assess().await.unwrap().reason, StuckReason::Silent);
}

#[tokio::test]
async fn a_hang_after_a_banner_is_reported_only_if_the_series_is_known_to_print() {
    for (prints, expected) in [(true, Some(HOUR)), (false, None)] {
        let store = Fixture::new();
        let mut good = Job::new(&store, 1);
        good.print("p0", "Loading data");
        good.pass_with(2 * MINUTE, |job| {
            if prints {
                job.print("p0", &format!("step {}", job.now));
            }
        })
        .await;
        good.succeed().await;
        let mut next = Job::of(&store, store.run("train", 2), 2);
        ["p0", "p1"].iter().for_each(|pod| next.print(pod, "Loading data"));
        assert_eq!(next.pass(3 * HOUR).await, expected);
    }
}

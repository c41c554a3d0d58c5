//! Healthy runs that resemble stuck ones, and stuck runs whose circumstances change while they stay stuck.

use super::*;

fn unindexed() -> Placement {
    Placement { index: None, ..rank(0) }
}

impl Job<'_> {
    fn fail(&self, pod: &str, placement: Placement, time: i64) {
        self.set(pod, placement, json!({"phase": "Failed", "containerStatuses": [exited(1, time)]}));
    }

    /// A pod that is made now, and has a node.
    fn place(&self, pod: &str, placement: Placement, labels: Value, status: Value) {
        let metadata = json!({"name": pod, "uid": pod, "creationTimestamp": at(self.now), "labels": labels});
        let spec = json!({"nodeName": "node", "containers": [{"name": "main"}]});
        self.set_object(placement, json!({"metadata": metadata, "spec": spec, "status": status}));
    }

    fn refuse(&mut self) {
        let refusal = Refusal { since: at(0), last: Some(at(self.now + 1)), message: "exceeded quota".into() };
        self.refusals = vec![("Job/train".into(), refusal)];
    }
}

#[tokio::test]
async fn a_checkpoint_is_announced_even_if_another_rank_reports_its_step_afterwards() {
    let store = Fixture::new();
    let mut job = Job::new(&store, 1);
    job.train(15 * MINUTE).await;
    job.now += 30;
    job.print("p0", "step 31 loss 0.5\nSaving a checkpoint\nstep 31 loss 0.6");
    assert_eq!(job.pass(2 * HOUR).await, Some(HOUR + 30));
}

#[tokio::test]
async fn a_short_trial_run_leaves_the_next_of_its_series_time_to_load() {
    let store = Fixture::new();
    let mut trial = Job::new(&store, 1);
    trial.train(2 * MINUTE).await;
    trial.succeed().await;
    let mut next = Job::of(&store, store.run("train", 2), 1);
    next.print("p0", "Loading the large model");
    assert_eq!(next.pass(2 * HOUR).await, Some(HOUR));
}

#[tokio::test]
async fn a_job_that_draws_bars_has_an_hour_for_a_slow_one_until_its_series_has_a_good_run() {
    let store = Fixture::new();
    for (number, expected) in [(1, HOUR), (2, 10 * MINUTE)] {
        let mut job = Job::of(&store, store.run("train", number), 1);
        job.print("p0", QUICK_BAR);
        job.train(2 * MINUTE).await;
        assert_eq!(job.pass(HOUR).await, Some(expected));

        let mut good = Job::of(&store, store.run("train", number + 10), 1);
        good.train(2 * MINUTE).await;
        good.succeed().await;
    }
}

#[tokio::test]
async fn a_job_that_a_quota_lets_run_one_pod_at_a_time_is_not_stuck_between_them() {
    let store = Fixture::new();
    let mut job = Job::new(&store, 0);
    job.start("p0", unindexed(), &["main"]);
    assert_eq!(job.pass(HOUR).await, None);
    job.fail("p0", unindexed(), job.now);
    job.refuse();
    assert_eq!(job.pass(2 * MINUTE).await, None);

    job.place("p1", unindexed(), json!({}), waiting("ContainerCreating", ""));
    job.refuse();
    assert_eq!(job.pass(15 * MINUTE).await, None);
    job.fail("p1", unindexed(), job.now);
    let made = job.now;
    job.place("p2", unindexed(), json!({}), json!({"phase": "Failed", "containerStatuses": [exited(1, made)]}));
    job.refuse();
    assert_eq!(job.pass(6 * MINUTE).await, Some(5 * MINUTE));
    assert_eq!(job.assess().await.unwrap().since, at(made));
    // Its controller has backed off as far as it goes.
    job.pass(11 * MINUTE).await;
    assert!(job.assess().await.is_some());
}

#[tokio::test]
async fn time_in_a_queue_is_not_held_against_a_pod_that_cannot_start() {
    let store = Fixture::new();
    let mut job = Job::new(&store, 0);
    job.now = HOUR;
    let mut status = waiting("ErrImagePull", "");
    status["startTime"] = json!(at(HOUR));
    job.set("p0", rank(0), status);
    assert_eq!(job.pass(6 * MINUTE).await, Some(5 * MINUTE));
}

#[tokio::test]
async fn ranks_that_wait_for_a_long_pull_are_not_silent() {
    let store = Fixture::new();
    let mut job = impatient(&store);
    job.start("p0", rank(0), &["main"]);
    job.place("p1", rank(1), json!({}), waiting("ContainerCreating", ""));
    job.print("p0", "Starting");
    assert_eq!(job.pass(20 * MINUTE).await, None);
}

#[tokio::test]
async fn silent_shards_that_take_turns_are_told_from_ranks_that_lack_a_peer() {
    let master = |index| role("PyTorchJob/train", "worker", index);
    let cases: [(&dyn Fn(u32) -> Placement, _, _); 3] =
        [(&master, false, Some(5 * MINUTE)), (&rank, false, Some(HOUR)), (&rank, true, None)];
    for (placement, one_is_done, expected) in cases {
        let store = Fixture::new();
        let mut job = Job::new(&store, 0);
        job.start("p0", placement(0), &["main"]);
        job.set("p1", placement(1), unplaced("Unschedulable", "full"));
        if one_is_done {
            job.set("p2", placement(2), json!({"phase": "Succeeded", "containerStatuses": [exited(0, 0)]}));
        }
        assert_eq!(job.pass(2 * HOUR).await, expected);
    }
}

#[tokio::test]
async fn a_quiet_spark_job_does_without_an_executor_that_died_or_finds_no_node() {
    let executor = |index| role("SparkApplication/train", "executor", index);
    let labels = || json!({"spark-role": "executor"});
    for has_died in [true, false] {
        let store = Fixture::new();
        let mut job = Job::new(&store, 0);
        job.start("p0", role("SparkApplication/train", "driver", 0), &["main"]);
        job.print("p0", "Starting");
        job.start("e1", executor(1), &["main"]);
        job.place("e1", executor(1), labels(), json!({"phase": "Running", "containerStatuses": [running("main", 0)]}));
        let failed = json!({"phase": "Failed", "containerStatuses": [exited(137, 0)]});
        match has_died {
            true => job.place("e2", executor(2), labels(), failed),
            false => job.set("e2", executor(2), unplaced("Unschedulable", "full")),
        }
        assert_eq!(job.pass(50 * MINUTE).await, None);
    }
}

#[tokio::test]
async fn a_silence_is_reworded_for_the_death_that_began_it_and_for_no_later_one() {
    for (delay, reason) in [(1, StuckReason::PeerFailed), (10 * MINUTE, StuckReason::Silent)] {
        let store = Fixture::new();
        let mut job = Job::new(&store, 2);
        job.train(5 * MINUTE).await;
        let since = job.now;
        assert!(job.pass(10 * MINUTE).await.is_some());
        job.fail("p1", rank(1), since + delay);
        job.pass(10 * MINUTE).await;
        assert_eq!(job.assess().await.map(|stall| (stall.reason, stall.since)), Some((reason, at(since))));
    }
}

#[tokio::test]
async fn a_missing_pod_stays_reported_while_its_peer_times_out_and_starts_again() {
    let worker = |index| role("PyTorchJob/train", "worker", index);
    let store = Fixture::new();
    let mut job = Job::new(&store, 0);
    job.start("p0", worker(0), &["main"]);
    job.set("p1", worker(1), unplaced("Unschedulable", "full"));
    job.pass(6 * MINUTE).await;
    let reported = job.assess().await.expect("it is stuck");
    job.start("p0", worker(0), &["main"]);
    job.print("p0", "Starting");
    assert_eq!(job.assess().await, Some(reported));

    job.pass_with(2 * MINUTE, |job| job.print("p0", &format!("step {}", job.now))).await;
    assert_eq!(job.assess().await, None);
}

#[tokio::test]
async fn one_listing_serves_every_run_that_was_there_before_it() {
    let (store, history) = (Fixture::new(), SeriesHistory::default());
    let begin = |number, found| {
        let detector = StuckDetector::new(store.archive_writer.archive(), history.clone());
        let job = Job { detector, now: found, ..Job::of(&store, store.run("train", number), 1) };
        job.run.record(Fact::Run(RunInfo { found: Some(at(found)), ..job.run.facts().run.clone() }));
        job
    };
    let (mut first, mut second) = (begin(1, 0), begin(2, 0));
    (first.now, second.now) = (HOUR, HOUR);
    assert_eq!(first.assess().await, None);

    let mut good = Job::of(&store, store.run("train", 3), 1);
    good.train(2 * MINUTE).await;
    good.succeed().await;
    // Only a new listing shows that the series prints.
    assert_eq!(second.pass(9 * MINUTE).await, None);
    assert!(begin(4, HOUR + 9 * MINUTE).pass(HOUR).await.is_some());
}

#[tokio::test]
async fn a_bar_that_hung_before_a_restart_is_still_known_for_a_loop() {
    let store = Fixture::new();
    let mut job = Job::new(&store, 1);
    job.pass_with(2 * MINUTE, |job| job.print_in("p0", "main", "\r 5%|#  |")).await;
    job.restart_operator();
    assert_eq!(job.pass(HOUR).await, Some(10 * MINUTE + 30));
}

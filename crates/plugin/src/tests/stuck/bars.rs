//! Progress bars, which a runtime holds back.

use super::*;

#[tokio::test]
async fn a_bar_that_the_runtime_holds_back_is_given_the_time_that_its_pieces_take() {
    let store = Fixture::new();
    let mut job = Job::new(&store, 1);
    job.after = StuckAfter::For(Duration::from_secs(60));
    for piece in 1..4 {
        assert_eq!(job.pass(5 * MINUTE).await, None);
        job.print_in("p0", "main", &format!("\r{piece}0%|#  |"));
    }
}

#[tokio::test]
async fn pieces_that_all_have_the_time_of_the_first_are_progress_until_they_stop() {
    for (after, limit) in [(StuckAfter::For(Duration::from_secs(60)), 6 * MINUTE), (StuckAfter::Auto, 10 * MINUTE)] {
        let store = Fixture::new();
        let mut job = Job::new(&store, 1);
        job.after = after;
        let draw = |job: &Job| {
            let mut stream = job.run.stream(&StreamKey::of_container("p0", "main", "main"));
            (job.now % 120 == 0).then(|| append(&mut stream, &[(120, "\r 5%|#  | 5/100\r 6%|")]));
        };
        assert_eq!(job.pass_with(30 * MINUTE, draw).await, None);
        job.restart_operator();
        assert_eq!(job.pass_with(30 * MINUTE, draw).await, None);
        assert_eq!(job.pass(20 * MINUTE).await, Some(limit));
        assert_eq!(job.words(), format!("pod p0 silent for 20m{DOUBT}"));
        job.restart_operator();
        assert_eq!(job.assess().await.unwrap().since, at(HOUR));
        job.pass_with(2 * MINUTE, draw).await;
        assert_eq!(job.assess().await, None);
    }
}

#[tokio::test]
async fn a_job_that_is_known_to_draw_bars_is_given_time_for_one_to_show() {
    let store = Fixture::new();
    let new_run = |number| Job {
        after: StuckAfter::For(Duration::from_secs(60)),
        ..Job::of(&store, store.run("train", number), 1)
    };
    let mut first = new_run(1);
    first.print("p0", "Starting");
    assert_eq!(first.pass(2 * MINUTE).await, Some(MINUTE));
    assert_eq!(first.words(), format!("pod p0 silent for 2m{DOUBT}"));

    let mut second = new_run(2);
    second.print("p0", QUICK_BAR);
    assert_eq!(second.pass(2 * HOUR).await, Some(HOUR));

    let mut third = new_run(3);
    third.print("p0", QUICK_BAR);
    third.train(2 * MINUTE).await;
    assert_eq!(third.pass(2 * MINUTE).await, Some(MINUTE));
    assert_eq!(third.words(), format!("pod p0 silent for 2m, at step 4{DOUBT}"));

    let mut good = new_run(4);
    good.print("p0", QUICK_BAR);
    assert_eq!(good.pass(10 * MINUTE).await, None);
    good.print("p0", "\r 1%|   | 1/99\r100%|###| 99/99");
    assert_eq!(good.assess().await, None);
    good.succeed().await;
    let mut next = new_run(5);
    next.print("p0", "Starting");
    assert_eq!(next.pass(HOUR).await, Some(30 * MINUTE));
}

#[tokio::test]
async fn a_bar_in_an_init_container_that_was_never_seen_running_is_remembered() {
    let store = Fixture::new();
    let mut job = impatient(&store);
    job.start("p0", rank(0), &["main"]);
    let (pod, pod_uid, container) = ("p0".into(), "p0".into(), "pull".into());
    let (key, facts) = (
        StreamKey::of_container("p0", "pull", "pull"),
        StreamFacts { pod, pod_uid, container, ..StreamFacts::default() },
    );
    job.run.record(Fact::Stream { key: key.clone(), value: Some(Arc::new(facts)) });
    write(job.run.stream(&key), &[(0, &format!("{QUICK_BAR}\n"))]);
    let init = json!({"name": "pull", "state": {"terminated": {"exitCode": 0, "finishedAt": at(0)}}});
    let status =
        json!({"phase": "Running", "initContainerStatuses": [init], "containerStatuses": [running("main", 0)]});
    job.set("p0", rank(0), status);
    job.print("p0", "Starting");
    assert_eq!(job.pass(2 * HOUR).await, Some(HOUR));
}

impl Job<'_> {
    fn redraw(&mut self, pod: &str, second: i64) {
        let (key, time) = (StreamKey::of_container(pod, "main", "main"), at(second));
        if let Some(Attached::NothingSince(since)) = self.attached.get(&key) {
            self.attached.insert(key, Attached::Redrawn(Redraw { time, waited: time.duration_since(*since) }));
        }
    }

    /// The pod redraws a bar every so many seconds, which only an attachment shows.
    async fn draw_unlogged(&mut self, pod: &str, every: i64, seconds: i64) -> Option<i64> {
        let start = self.now;
        while self.now < start + seconds {
            if (self.now + 30 - start) % every == 0 {
                self.redraw(pod, self.now + 30);
            }
            if self.pass(30).await.is_some() {
                return Some(self.now - start);
            }
        }
        None
    }
}

#[tokio::test]
async fn a_first_slow_bar_is_seen_by_attaching_and_a_hang_in_it_is_reported_on_time() {
    for every in [30, 2 * MINUTE, 4 * MINUTE] {
        let store = Fixture::new();
        let mut job = Job { can_attach: true, ..Job::new(&store, 2) };
        job.train(5 * MINUTE).await;
        assert!(job.attached.is_empty());
        assert_eq!(job.draw_unlogged("p0", every, 3 * HOUR).await, None, "every {every} s");
        let (hung, reported) = (at(job.now), job.pass(20 * MINUTE).await.unwrap());
        assert!((10 * MINUTE..=14 * MINUTE).contains(&reported), "{reported}");
        assert!(job.assess().await.unwrap().since >= hung);
        assert!(!job.words().contains(DOUBT), "{}", job.words());

        job.now += 30;
        job.redraw("p0", job.now);
        assert_eq!(job.assess().await, None);
    }
}

#[tokio::test]
async fn the_pause_of_a_very_slow_bar_is_learned_once() {
    let store = Fixture::new();
    let mut job = Job { can_attach: true, ..Job::new(&store, 1) };
    job.train(5 * MINUTE).await;
    assert_eq!(job.pass(12 * MINUTE).await, Some(10 * MINUTE));
    job.redraw("p0", job.now);
    assert_eq!(job.draw_unlogged("p0", 12 * MINUTE, 6 * HOUR).await, None);
    assert!(job.pass(40 * MINUTE).await.is_some());
}

#[tokio::test]
async fn after_a_restart_a_long_silence_is_reported_only_once_a_bar_has_had_time_to_show() {
    let store = Fixture::new();
    let mut job = Job { can_attach: true, ..Job::new(&store, 1) };
    job.train(5 * MINUTE).await;
    assert_eq!(job.draw_unlogged("p0", 30, HOUR).await, None);
    job.restart_operator();
    job.can_attach = false;
    assert_eq!(job.pass(2 * MINUTE).await, None);
    job.can_attach = true;
    assert_eq!(job.draw_unlogged("p0", 4 * MINUTE, HOUR).await, None);
    job.restart_operator();
    // Half of the limit that a pause of four minutes has taught it.
    assert_eq!(job.pass(HOUR).await, Some(6 * MINUTE + 30));
}

#[tokio::test]
async fn of_many_ranks_only_some_are_attached_to_and_so_a_doubt_remains() {
    let store = Fixture::new();
    let mut job = Job { can_attach: true, ..Job::new(&store, 20) };
    job.train(5 * MINUTE).await;
    assert_eq!(job.pass(HOUR).await, Some(10 * MINUTE));
    assert!(job.attached.len() == 16 && job.attached.contains_key(&StreamKey::of_container("p0", "main", "main")));
    assert!(job.words().ends_with(DOUBT), "{}", job.words());
}

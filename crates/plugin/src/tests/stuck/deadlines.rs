//! Runs that a deadline ended.

use super::*;

#[tokio::test]
async fn why_tells_of_the_silence_before_a_deadline() {
    let cases = [
        (50 * MINUTE, true, "Got SIGTERM", true),
        (20, true, "Got SIGTERM", false),
        (50 * MINUTE, false, "Got SIGTERM", false),
        (50 * MINUTE, true, "\r 1%|   |\r 9%|#  |Got SIGTERM", false),
        (50 * MINUTE, true, "........Got SIGTERM", false),
    ];
    for (silence, reports, last_words, expected) in cases {
        let store = Fixture::new();
        let mut job = Job::new(&store, 1);
        job.after = StuckAfter::Never;
        match reports {
            true => job.train(2 * MINUTE).await,
            false => job.print("p0", "Starting"),
        }
        job.now += silence + 2;
        job.print("p0", last_words);
        let statuses = [exited(143, job.now)];
        job.set("p0", rank(0), json!({"phase": "Failed", "reason": "DeadlineExceeded", "containerStatuses": statuses}));
        fail(&job.run);
        let why: Value = serde_json::from_slice(&store.plugin("why train -o json").await.out).unwrap();
        let says = why["summary"].as_str().unwrap().ends_with("It had been stuck: pod p0 silent for 50m, at step 4.");
        assert_eq!((says, why["stuck"]["reason"] == "Silent"), (expected, expected), "{why:#}");
    }
}

#[tokio::test]
async fn what_comes_out_at_the_kill_takes_back_a_reported_silence() {
    for (last_words, stands) in [("Got SIGTERM\n", true), ("\r 1%|   |\r 9%|#  |\n", false), ("ooooo", false)] {
        let store = Fixture::new();
        let mut job = impatient(&store);
        job.start("p0", rank(0), &["main"]);
        job.train(2 * MINUTE).await;
        assert!(job.pass(5 * MINUTE).await.is_some());
        job.print_in("p0", "main", last_words);
        let statuses = [exited(143, job.now)];
        job.set("p0", rank(0), json!({"phase": "Failed", "reason": "DeadlineExceeded", "containerStatuses": statuses}));
        job.assess().await;
        job.run.record(Fact::Run(RunInfo { outcome: Outcome::Failed, ..job.run.facts().run.clone() }));
        assert_eq!(store.through_operator("why train").await.text().contains("had been stuck"), stands, "{last_words}");
        let circumstances = Circumstances { after: job.after, now: at(job.now), blockages: Vec::new(), can_read: true };
        assert_eq!(job.detector.assess(&job.run.snapshot(), circumstances).await.unwrap().was_mistaken, !stands);
    }
}

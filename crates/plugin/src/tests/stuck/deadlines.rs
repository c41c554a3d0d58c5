//! Runs that a deadline ended.

use logcollection_query::RunAnalyzer;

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
        let circumstances = Circumstances {
            after: job.after,
            now: at(job.now),
            blockages: Vec::new(),
            can_read: true,
            can_copy: true,
            attached: HashMap::new(),
        };
        assert_eq!(job.detector.assess(&job.run.snapshot(), circumstances).await.unwrap().was_mistaken, !stands);
    }
}

impl Job<'_> {
    /// Fails the run with these words in its status, and stores its diagnosis.
    async fn end_as(&mut self, failure: &str) {
        self.assess().await;
        let (outcome, ended, failure) = (Outcome::Failed, Some(at(self.now)), Some(failure.into()));
        self.run.record(Fact::Run(RunInfo { outcome, ended, failure, ..self.run.facts().run.clone() }));
        let diagnosis = RunAnalyzer::new(self.store.archive_writer.archive()).diagnose(&self.run.snapshot()).await;
        self.run.record(Fact::Diagnosis(Arc::new(diagnosis)));
    }

    /// Its class, once every command has given the same. Then `why`'s answer.
    async fn class(&self) -> (String, Value) {
        let why: Value = serde_json::from_slice(&self.store.plugin("why train -o json").await.out).unwrap();
        let class = why["run"]["class"].as_str().unwrap().to_owned();
        let first = &why["attempts"][0]["firstFailure"];
        assert!(first.is_null() || first["class"] == class, "{why:#}");
        assert_eq!(self.store.plugin(&format!("runs --class {class} -o json")).await.column("class"), [class.as_str()]);
        assert!(self.store.plugin("runs").await.text().contains(&class));
        (class, why)
    }
}

/// A step's status after the kubelet's deadline, Argo's executor's, its controller's, and a Tekton step's timeout.
fn killed(time: i64) -> [Value; 4] {
    let saying = |name: &str, code, message: &str| {
        let mut status = exited(code, time);
        (status["name"], status["containerID"]) = (json!(name), json!(name));
        status["state"]["terminated"]["message"] = json!(message);
        status
    };
    let failed = |statuses: Value| json!({"phase": "Failed", "containerStatuses": statuses});
    [
        json!({"phase": "Failed", "reason": "DeadlineExceeded", "containerStatuses": [exited(143, time)]}),
        failed(json!([saying("wait", 0, "Step exceeded its deadline"), exited(1, time)])),
        failed(json!([exited(143, time)])),
        failed(json!([saying("main", 1, r#"[{"key":"Reason","value":"TimeoutExceeded","type":3}]"#)])),
    ]
}

#[tokio::test]
async fn a_step_that_a_deadline_kills_is_a_hang_only_if_it_was_stuck_then() {
    let cases = [(15, 0, "Hang"), (1, 0, "Infrastructure"), (15, 2 * MINUTE, "Infrastructure")];
    for (way, (minutes, resumed_for, expected)) in (0..4).flat_map(|way| cases.map(|case| (way, case))) {
        let store = Fixture::new();
        let mut job = Job::new(&store, 0);
        job.start("p0", step("fit"), &["main"]);
        job.train(2 * MINUTE).await;
        job.pass(minutes * MINUTE).await;
        job.train(resumed_for).await;
        // Its answer to the kill is seen before its status is.
        job.now += 1;
        job.print("p0", "Shutting down");
        job.assess().await;
        job.set("p0", step("fit"), killed(job.now)[way].clone());
        // The exit handler's progress ends the run's report.
        job.start("handler", step("notify"), &["main"]);
        job.pass(30).await;
        job.set("handler", step("notify"), json!({"phase": "Succeeded", "containerStatuses": [exited(0, job.now)]}));
        job.end_as("child 'fit' failed: Step exceeded its deadline").await;
        let (class, why) = job.class().await;
        assert_eq!((class.as_str(), why["stuck"].is_null()), (expected, expected != "Hang"), "{way}: {why:#}");
    }
}

#[tokio::test]
async fn steps_that_hang_together_are_all_hangs_unless_a_bar_comes_out() {
    let store = Fixture::new();
    let (mut job, steps) = (Job::new(&store, 0), ["a", "b", "c"]);
    steps.iter().for_each(|name| job.start(name, step(name), &["main"]));
    for (name, _) in steps.iter().cycle().zip(0..12) {
        job.pass_with(30, |job| job.print(name, &format!("step {}", job.now))).await;
    }
    job.pass(15 * MINUTE).await;
    job.print("c", "\r 1%|   |\r 9%|#  |");
    steps.iter().for_each(|name| job.set(name, step(name), killed(job.now)[0].clone()));
    job.end_as("").await;
    let (_, why) = job.class().await;
    let classes = [0, 1, 2].map(|index| why["attempts"][index]["firstFailure"]["class"].as_str().unwrap());
    assert_eq!(classes, ["Hang", "Hang", "Infrastructure"]);
}

#[tokio::test]
async fn an_error_long_before_the_deadline_is_the_cause_and_one_at_the_kill_is_not() {
    for (seconds, expected) in [(15 * MINUTE, "Application"), (30, "Infrastructure")] {
        let store = Fixture::new();
        let mut job = Job::new(&store, 0);
        job.start("p0", step("fit"), &["main"]);
        job.train(2 * MINUTE).await;
        job.print("p0", "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'label'");
        job.pass(seconds).await;
        job.set("p0", step("fit"), killed(job.now)[0].clone());
        job.end_as("").await;
        assert_eq!(job.class().await.0, expected);
    }
}

#[tokio::test]
async fn an_error_that_the_job_worked_on_after_is_not_why_its_time_ran_out() {
    let cases = [("WARNING processed # rows", true), ("  copied file #", true), ("WARNING: no heartbeat", false)];
    for (is_deleted, (line, works_on)) in [false, true].into_iter().flat_map(|it| cases.map(|case| (it, case))) {
        let store = Fixture::new();
        let mut job = Job::new(&store, 1);
        job.print("p0", "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'label'");
        job.pass_with(5 * MINUTE, |job| job.print("p0", &line.replace('#', &job.now.to_string()))).await;
        let metadata = json!({"name": "p0", "uid": "p0", "deletionTimestamp": is_deleted.then(|| at(job.now))});
        let status = &killed(job.now + 1)[if is_deleted { 2 } else { 0 }];
        job.set_object(rank(0), json!({"metadata": metadata, "status": status}));
        job.end_as("DeadlineExceeded: Job was active longer than specified deadline").await;
        let (class, why) = job.class().await;
        assert_eq!(class, if works_on { "Infrastructure" } else { "Application" }, "{line}: {why:#}");
    }
}

#[tokio::test]
async fn a_silent_step_that_succeeds_is_not_why_its_run_fails_later() {
    for (reason, expected) in [(None, "Infrastructure"), (Some("DeadlineExceeded"), "Hang")] {
        let store = Fixture::new();
        let mut job = Job::new(&store, 0);
        job.start("p0", step("fit"), &["main"]);
        job.train(2 * MINUTE).await;
        assert!(job.pass(15 * MINUTE).await.is_some());
        let status = json!({"phase": "Succeeded", "reason": reason, "containerStatuses": [exited(0, job.now)]});
        job.set("p0", step("fit"), status);
        job.pass(MINUTE).await;
        job.end_as("child 'approve' failed: Step exceeded its deadline").await;
        let (class, why) = job.class().await;
        assert_eq!((class.as_str(), why["stuck"].is_null()), (expected, expected != "Hang"), "{why:#}");
    }
}

#[tokio::test]
async fn a_bar_that_comes_out_of_one_rank_among_many_is_no_hang() {
    for (last_words, expected) in [("\r 1%|   |\r 9%|#  |", "Infrastructure"), ("Got SIGTERM", "Hang")] {
        let store = Fixture::new();
        let mut job = Job::new(&store, 70);
        job.pass_with(2 * MINUTE, |job| job.print("p9", &format!("step {}", job.now))).await;
        assert!(job.pass(11 * MINUTE).await.is_some());
        for (index, pod) in (0..70).map(|index| (index, format!("p{index}"))) {
            job.print(&pod, if index == 9 { last_words } else { "Got SIGTERM" });
            job.set(&pod, rank(index), killed(job.now)[0].clone());
        }
        job.end_as("").await;
        assert_eq!(job.class().await.0, expected);
    }
}

#[tokio::test]
async fn a_run_in_which_no_container_failed_has_one_class_everywhere() {
    let job_set = "FailedJobs: jobset failed due to one or more job failures";
    let cases = [
        (15, "DeadlineExceeded: Job was active longer than specified deadline", "Hang"),
        (15, job_set, "Hang"),
        (0, "TaskRunTimeout: TaskRun \"a\" failed to finish within \"1h0m0s\"", "Infrastructure"),
        (0, "pods \"fit\" is forbidden: no such service account", "Infrastructure"),
        (0, job_set, "Unknown"),
    ];
    for (minutes, failure, expected) in cases {
        let store = Fixture::new();
        let mut job = Job::new(&store, 1);
        job.train(2 * MINUTE).await;
        job.pass(minutes * MINUTE).await;
        let metadata = json!({"name": "p0", "uid": "p0", "deletionTimestamp": at(job.now)});
        let status = json!({"phase": "Failed", "containerStatuses": [exited(143, job.now + 1)]});
        job.set_object(rank(0), json!({"metadata": metadata, "status": status}));
        job.end_as(failure).await;
        let (class, why) = job.class().await;
        assert_eq!((class.as_str(), why["stuck"].is_null()), (expected, expected != "Hang"), "{why:#}");
        assert!(why["run"]["firstFailure"].is_null(), "{why:#}");
    }
    let store = Fixture::new();
    Job::new(&store, 0).end_as("Stopped with strategy 'Stop'").await;
    assert_eq!(store.plugin("runs -o json").await.column("class"), [Value::Null]);
}

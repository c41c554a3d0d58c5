//! Stuck runs, in simulated time: the detector over a real archive, and what the commands then say.

use logcollection_analysis::{PodEvent, Refusal, Stall, Warning, blockages};
use logcollection_api::{StuckAfter, StuckReason};
use logcollection_query::{Circumstances, SeriesHistory, StuckDetector};
use serde_json::json;

use super::*;

mod look_alikes;

const MINUTE: i64 = 60;
const HOUR: i64 = 3600;

/// A run that is assessed every 30 simulated seconds.
struct Job<'a> {
    store: &'a Fixture,
    run: RunWriter,
    detector: StuckDetector,
    after: StuckAfter,
    now: i64,
    can_read: bool,
    warnings: Vec<Warning>,
    refusals: Vec<(String, Refusal)>,
}

fn running(name: &str, since: i64) -> Value {
    json!({"name": name, "containerID": name, "state": {"running": {"startedAt": at(since)}}})
}

fn exited(code: i32, time: i64) -> Value {
    let end = json!({"exitCode": code, "startedAt": at(0), "finishedAt": at(time)});
    json!({"name": "main", "containerID": "main", "state": {"terminated": end}})
}

fn waiting(reason: &str, message: &str) -> Value {
    let state = json!({"waiting": {"reason": reason, "message": message}});
    json!({"phase": "Pending", "containerStatuses": [{"name": "main", "state": state}]})
}

fn unplaced(reason: &str, message: &str) -> Value {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message});
    json!({"phase": "Pending", "conditions": [condition]})
}

fn rank(index: u32) -> Placement {
    Placement { workload: "Job/train".into(), index: Some(index), ..Placement::default() }
}

fn step(name: &str) -> Placement {
    let (step, main_container) = (Some(name.into()), Some("main".into()));
    Placement { workload: "Workflow/train".into(), step, main_container, ..Placement::default() }
}

impl<'a> Job<'a> {
    /// With so many pods, `p0` and so on, that have just started.
    fn new(store: &'a Fixture, ranks: u32) -> Self {
        Self::of(store, store.run("train", 1), ranks)
    }

    fn of(store: &'a Fixture, run: RunWriter, ranks: u32) -> Self {
        let detector = StuckDetector::new(store.archive_writer.archive(), SeriesHistory::default());
        let (warnings, refusals) = Default::default();
        let job = Self { store, run, detector, after: StuckAfter::Auto, now: 0, can_read: true, warnings, refusals };
        (0..ranks).for_each(|index| job.start(&format!("p{index}"), rank(index), &["main"]));
        job
    }

    fn start(&self, pod: &str, placement: Placement, containers: &[&str]) {
        let statuses = Vec::from_iter(containers.iter().map(|name| running(name, self.now)));
        self.set(pod, placement, json!({"phase": "Running", "containerStatuses": statuses}));
        for container in containers {
            let (key, name) = (StreamKey::of_container(pod, container, container), container.to_string());
            let (pod, pod_uid, container_id) = (pod.into(), pod.into(), Some(name.clone()));
            let facts = StreamFacts { pod, pod_uid, container: name, container_id, ..StreamFacts::default() };
            self.run.record(Fact::Stream { key, value: Some(Arc::new(facts)) });
        }
    }

    fn set(&self, pod: &str, placement: Placement, status: Value) {
        let object = json!({"metadata": {"name": pod, "uid": pod, "creationTimestamp": at(0)}, "status": status});
        self.set_object(placement, object);
    }

    fn set_object(&self, placement: Placement, object: Value) {
        let pod = Pod::from(&serde_json::from_value::<k8s_openapi::api::core::v1::Pod>(object).unwrap());
        self.run.record(Fact::Pod(Arc::new(PodRecord::new(pod, placement, at(self.now)))));
    }

    fn print(&self, pod: &str, text: &str) {
        self.print_in(pod, "main", &format!("{text}\n"));
    }

    fn print_in(&self, pod: &str, container: &str, text: &str) {
        let pieces = Vec::from_iter(text.split_inclusive('\n').map(|line| (self.now, line)));
        append(&mut self.run.stream(&StreamKey::of_container(pod, container, container)), &pieces);
    }

    async fn assess(&mut self) -> Option<Stall> {
        while self.run.snapshot().is_provisional() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let (run, now) = (self.run.snapshot(), at(self.now));
        let blockages = blockages(&run.facts().pod_records(), |_| self.warnings.clone(), &self.refusals, now);
        let circumstances = Circumstances { after: self.after, now, blockages, can_read: self.can_read };
        let found = self.detector.assess(&run, circumstances).await.unwrap();
        let (stuck, paces) = (found.stall.map(Box::new), found.paces);
        self.run.record(Fact::Run(RunInfo { stuck, paces, ..run.info().clone() }));
        self.run.facts().run.stall().cloned()
    }

    /// Lets so many seconds pass, with `act` before each assessment. Returns after how many it was first stuck.
    async fn pass_with(&mut self, seconds: i64, act: impl Fn(&Self)) -> Option<i64> {
        let (start, mut first) = (self.now, None);
        while self.now < start + seconds {
            self.now += 30;
            act(self);
            first = first.or(self.assess().await.map(|_| self.now - start));
        }
        first
    }

    async fn pass(&mut self, seconds: i64) -> Option<i64> {
        self.pass_with(seconds, |_| ()).await
    }

    /// Rank 0 reports a step every 30 s.
    async fn train(&mut self, seconds: i64) {
        let report = |job: &Self| job.print("p0", &format!("step {} loss 0.5", job.now / 30));
        assert_eq!(self.pass_with(seconds, report).await, None);
    }

    async fn succeed(mut self) {
        self.set("p0", rank(0), json!({"phase": "Succeeded", "containerStatuses": [exited(0, self.now)]}));
        self.assess().await;
        self.run.record(Fact::Run(RunInfo { outcome: Outcome::Succeeded, ..self.run.facts().run.clone() }));
    }

    fn restart_operator(&mut self) {
        self.detector = StuckDetector::new(self.store.archive_writer.archive(), SeriesHistory::default());
    }

    fn words(&self) -> String {
        self.run.facts().run.stall().expect("it is stuck").describe(at(self.now))
    }
}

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
async fn a_bar_that_the_runtime_holds_back_is_given_the_time_that_its_pieces_take() {
    let store = Fixture::new();
    let mut job = Job::new(&store, 1);
    job.after = StuckAfter::For(Duration::from_secs(60));
    for piece in 1..4 {
        assert_eq!(job.pass(5 * MINUTE).await, None);
        job.print_in("p0", "main", &format!("\r{piece}0%|#  |"));
    }
}

const QUICK_BAR: &str = "\rLoading:  0%|   | 0/3\rLoading: 100%|###| 3/3";
const DOUBT: &str = " (a slow progress bar without newlines would look the same)";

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
async fn a_step_is_stuck_beside_its_executor_and_other_steps_but_a_service_never_is() {
    let ray = Placement { workload: "RayJob/train".into(), runs_ray: true, ..Placement::default() };
    let serving = Placement { workload: "LeaderWorkerSet/llm".into(), ..Placement::default() };
    let daemon = Placement { daemon: true, ..step("db") };
    let idle_ray = Placement { workload: "RayCluster/lab".into(), ..Placement::default() };
    let worker = |kind: &str| Placement {
        workload: format!("{kind}/fit"),
        role: Some("worker".into()),
        main_container: Some("main".into()),
        ..Placement::default()
    };
    let working = [step("fit"), worker("TFJob")].map(|placement| (placement, Some(10 * MINUTE)));
    let services = [ray, idle_ray, serving, daemon, worker("MPIJob")].map(|placement| (placement, None));
    for (placement, expected) in working.into_iter().chain(services) {
        let store = Fixture::new();
        let mut job = Job::new(&store, 0);
        job.start("p0", placement, &["main", "wait"]);
        job.start("other", step("other"), &["main"]);
        job.train(5 * MINUTE).await;
        let others = |job: &Job| {
            job.print("other", &format!("step {}", job.now));
            expected.iter().for_each(|_| job.print_in("p0", "wait", &format!("step {}\n", job.now)));
        };
        assert_eq!(job.pass_with(HOUR, others).await, expected);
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
async fn a_pod_that_cannot_be_placed_or_started_is_stuck() {
    let full = "0/9 nodes are available: 8 Insufficient nvidia.com/gpu, 1 node(s) were unschedulable. preemption: no.";
    let cases = [
        (unplaced("Unschedulable", full), "pod p0 Pending 9m: Insufficient nvidia.com/gpu, node(s) were unschedulable"),
        (
            unplaced("Unschedulable", "0/9 nodes are available: persistentvolumeclaim \"data\" not found. preemption"),
            "pod p0 unable to start for 9m: persistentvolumeclaim \"data\" not found",
        ),
        (
            waiting("CreateContainerConfigError", "configmap \"env\" not found"),
            "pod p0 unable to start for 9m: CreateContainerConfigError: configmap \"env\" not found",
        ),
        (
            unplaced(
                "Unschedulable",
                "0/2 nodes are available: 2 node(s) had untolerated taint {queue: a}. preemption",
            ),
            "pod p0 Pending 9m: node(s) had untolerated taint {queue: a}",
        ),
        // Volcano's and YuniKorn's words for a pod whose turn has come.
        (
            unplaced("Unschedulable", "0/3 nodes are unavailable: 3 Insufficient cpu."),
            "pod p0 Pending 9m: Insufficient cpu",
        ),
        (
            unplaced("Unschedulable", "request is waiting for cluster resources become available"),
            "pod p0 Pending 9m: request is waiting for cluster resources become available",
        ),
        (waiting("ContainerCreating", ""), ""),
    ];
    for (status, expected) in cases {
        let store = Fixture::new();
        let mut job = Job::new(&store, 0);
        job.set("p0", rank(0), status);
        let (waits, why) = (!expected.is_empty(), store.directly("why train").await);
        assert!(why.text().contains(expected.rsplit(": ").next().unwrap()), "{}", why.text());
        assert_eq!(job.pass(9 * MINUTE).await, waits.then_some(5 * MINUTE));
        assert_eq!(if waits { job.words() } else { String::new() }, expected);
        job.start("p0", rank(0), &["main"]);
        assert_eq!(job.assess().await, None);
    }
}

#[tokio::test]
async fn a_pod_in_a_queue_is_not_stuck_and_nor_are_the_ranks_that_wait_for_it() {
    let of_volcano = [
        "pod group is not ready, 2 Pending, 2 minAvailable; Pending: 2 Unschedulable",
        "Pod ml/p1 can possibly be assigned to gpu-1, once resource is released and minAvailable is satisfied",
        "all nodes are unavailable",
        "queue resource quota insufficient",
    ];
    let mut nominated = unplaced("Unschedulable", "0/1 nodes are available: 1 Insufficient cpu.");
    nominated["nominatedNodeName"] = json!("gpu-1");
    let others = [
        nominated,
        unplaced("Schedulable", "Pod ml/p1 can possibly be assigned to gpu-1, once minAvailable is satisfied"),
        unplaced("SchedulingGated", "Scheduling is blocked due to non-empty scheduling gates"),
        unplaced("SchedulingSkipped", ""),
        json!({"phase": "Pending"}),
    ];
    for status in of_volcano.map(|message| unplaced("Unschedulable", message)).into_iter().chain(others) {
        let store = Fixture::new();
        let mut job = Job::new(&store, 1);
        job.after = StuckAfter::For(Duration::from_secs(60));
        job.set("p1", rank(1), status.clone());
        job.print("p0", "Starting");
        assert_eq!(job.pass(10 * MINUTE).await, None, "{status}");
        assert!(
            store.directly("why train").await.text().contains("It waits: pod p1 not scheduled yet, as in a queue.")
        );
    }
}

#[tokio::test]
async fn why_says_once_what_is_missing_and_that_a_run_is_suspended() {
    let store = Fixture::new();
    let mut job = Job::new(&store, 0);
    job.run.record(Fact::Run(RunInfo { suspended: true, ..job.run.facts().run.clone() }));
    let why = store.plugin("why train").await;
    assert_eq!(why.text(), "Job train is suspended, by a person or by a queue such as Kueue's.\n");

    job.run.record(Fact::Run(RunInfo { suspended: false, ..job.run.facts().run.clone() }));
    job.set("p0", rank(0), waiting("CreateContainerConfigError", "configmap \"env\" not found"));
    job.pass(6 * MINUTE).await;
    let why: Value = serde_json::from_slice(&store.directly("why train -o json").await.out).unwrap();
    let summary = why["summary"].as_str().unwrap();
    assert!(summary.matches("not found").count() == 1 && summary.contains("Create the ConfigMap"), "{summary}");
    assert_eq!(why["attempts"][0]["firstFailure"]["class"], "Infrastructure");
}

#[tokio::test]
async fn a_pod_that_waits_for_the_room_of_others_is_not_stuck() {
    let store = Fixture::new();
    let mut job = Job::new(&store, 1);
    job.set("p1", rank(1), unplaced("Unschedulable", "full"));
    job.train(HOUR).await;
    job.pass(HOUR).await;
    assert_eq!(job.assess().await.unwrap().reason, StuckReason::Unschedulable);

    let store = Fixture::new();
    let mut job = Job::new(&store, 0);
    job.start("p0", step("shard"), &["main"]);
    job.set("p1", step("shard"), unplaced("Unschedulable", "full"));
    assert_eq!(job.pass(HOUR).await, None);
}

#[tokio::test]
async fn a_warning_counts_only_while_it_goes_on() {
    let warning = |reason: &str, last| Warning {
        event: PodEvent { reason: reason.into(), message: "no such thing".into(), time: Some(at(0)) },
        last: Some(at(last)),
    };
    let store = Fixture::new();
    let mut job = Job::new(&store, 0);
    job.set("p0", rank(0), waiting("ContainerCreating", ""));
    job.warnings = vec![warning("FailedMount", 5)];
    assert_eq!(job.pass(10 * MINUTE).await, None);
    job.warnings = vec![warning("FailedMount", job.now)];
    assert_eq!(job.assess().await.unwrap().reason, StuckReason::CannotStart);

    let store = Fixture::new();
    let mut job = Job::new(&store, 0);
    job.refusals = vec![("Job/train".into(), warning("FailedCreate", 0).refusal().unwrap())];
    assert_eq!(job.pass(6 * MINUTE).await, Some(5 * MINUTE));
    assert_eq!(job.words(), "no pod made for 6m: no such thing");
    job.set("p0", rank(0), waiting("ContainerCreating", ""));
    assert_eq!(job.assess().await, None);
}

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

fn impatient(store: &Fixture) -> Job<'_> {
    Job { after: StuckAfter::For(Duration::from_secs(60)), ..Job::new(store, 0) }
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

#[tokio::test]
async fn a_word_in_its_name_does_not_make_the_working_container_a_helper() {
    for containers in [["chess-agent", "postgres"], ["cache", "chess-agent"], ["envoy", "chess-agent"]] {
        let store = Fixture::new();
        let mut job = impatient(&store);
        job.start("p0", rank(0), &containers);
        containers.iter().for_each(|container| job.print_in("p0", container, "ready\n"));
        let play = |job: &Job| job.print_in("p0", "chess-agent", &format!("won game {}\n", job.now));
        assert_eq!(job.pass_with(5 * MINUTE, play).await, None, "{containers:?}");
        assert_eq!(job.pass(5 * MINUTE).await, Some(MINUTE), "{containers:?}");
    }
    let store = Fixture::new();
    let mut job = impatient(&store);
    job.start("p0", rank(0), &["main", "gpu-monitor"]);
    job.train(2 * MINUTE).await;
    assert_eq!(job.pass_with(5 * MINUTE, |job| job.print_in("p0", "gpu-monitor", "scraped\n")).await, Some(MINUTE));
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

#[tokio::test]
async fn a_sidecar_that_outlives_the_main_container_is_named() {
    let cases = [(rank(0), "envoy", Some(10 * MINUTE)), (rank(0), "uploader", None), (step("fit"), "envoy", None)];
    for (placement, other, expected) in cases {
        let store = Fixture::new();
        let mut job = Job::new(&store, 0);
        job.start("p0", placement.clone(), &["main", other]);
        let object = json!({
            "metadata": {"name": "p0", "uid": "p0"},
            "spec": {"restartPolicy": "Never", "containers": [{"name": "main"}, {"name": other}]},
            "status": {"phase": "Running", "containerStatuses": [exited(0, 30), running(other, 0)]},
        });
        job.now = 30;
        job.set_object(placement, object);
        assert_eq!(job.pass_with(12 * MINUTE, |job| job.print_in("p0", other, "busy\n")).await, expected, "{other}");
        if expected.is_some() {
            assert_eq!(job.words(), "pod p0 kept running by the sidecar envoy for 12m; the main container has ended");
        }
    }
}

//! RayJobs, whose pods only serve, and whose output is elsewhere.

use super::*;

#[tokio::test]
async fn a_ray_job_is_judged_by_the_submitter_in_its_head() {
    let (main_container, runs_ray) = (Some("main".into()), true);
    let head = Placement { main_container, runs_ray, ..role("RayJob/train", "head", 0) };
    let store = Fixture::new();
    let mut job = Job::new(&store, 0);
    job.start("p0", head, &["main", "ray-job-submitter"]);
    let report = |job: &Job| job.print_in("p0", "ray-job-submitter", &format!("step {}\n", job.now));
    assert_eq!(job.pass_with(20 * MINUTE, report).await, None);
    assert_eq!(job.pass(20 * MINUTE).await, Some(10 * MINUTE));
}

const DRIVER_LOG: &str = "session_1/logs/job-driver-train-x7k2p.log";

/// A RayJob with no submitter, whose head has printed a banner in a loop.
async fn submitted_by_http(store: &Fixture) -> Job<'_> {
    let (main_container, ray_job) = (Some("main".into()), Some("train-x7k2p".into()));
    let mut job = Job::new(store, 0);
    job.start(
        "p0",
        Placement { main_container, runs_ray: true, ray_job, ..role("RayJob/train", "head", 0) },
        &["main"],
    );
    job.train(2 * MINUTE).await;
    job
}

impl Job<'_> {
    fn write_to(&self, path: &str) {
        let (key, file) = (StreamKey::of_file("p0", "main", path), Some(path.into()));
        let (pod, pod_uid, container) = ("p0".into(), "p0".into(), "main".into());
        let facts = StreamFacts { pod, pod_uid, container, file, ..StreamFacts::default() };
        self.run.record(Fact::Stream { key: key.clone(), value: Some(Arc::new(facts)) });
        append(&mut self.run.stream(&key), &[(self.now, &format!("step {}\n", self.now / 30))]);
    }
}

#[tokio::test]
async fn a_ray_job_without_a_submitter_is_judged_by_its_drivers_file_and_no_other() {
    let store = Fixture::new();
    let mut job = submitted_by_http(&store).await;
    assert_eq!(job.pass_with(20 * MINUTE, |job| job.write_to(DRIVER_LOG)).await, None);
    let chatter = |job: &Job| job.write_to("session_1/logs/raylet.out");
    assert_eq!(job.pass_with(12 * MINUTE, chatter).await, Some(10 * MINUTE));
    assert_eq!(job.words(), format!("pod p0 silent for 12m, at step 44{DOUBT}"));
    job.pass_with(30, |job| job.write_to(DRIVER_LOG)).await;
    assert_eq!(job.assess().await, None);
}

#[tokio::test]
async fn a_ray_job_is_not_judged_while_its_drivers_file_is_not_copied() {
    let store = Fixture::new();
    let mut job = submitted_by_http(&store).await;
    job.write_to("session_1/logs/job-driver-another.log");
    assert_eq!(job.pass(HOUR).await, None);

    let store = Fixture::new();
    let mut job = submitted_by_http(&store).await;
    job.pass_with(2 * MINUTE, |job| job.write_to(DRIVER_LOG)).await;
    job.can_copy = false;
    assert_eq!(job.pass(HOUR).await, None);
    job.can_copy = true;
    assert!(job.pass(10 * MINUTE).await.is_some());
}

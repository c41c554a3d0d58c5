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

//! Whose output is a job's progress.

use super::*;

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
async fn a_sidecar_that_outlives_the_main_container_is_named() {
    let cases = [
        (rank(0), "envoy", Some(10 * MINUTE)),
        (rank(0), "uploader", None),
        (step("fit"), "envoy", Some(10 * MINUTE)),
        (step("fit"), "wait", None),
        (Placement { daemon: true, ..step("db") }, "envoy", None),
        (Placement { workload: "PipelineRun/train".into(), ..step("fit") }, "envoy", None),
    ];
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

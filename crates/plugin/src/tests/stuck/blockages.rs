//! Pods that cannot be made, placed or started.

use super::*;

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

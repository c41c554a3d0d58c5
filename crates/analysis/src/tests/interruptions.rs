//! Work that was stopped and exited 0, and phases that changed after the end.

use logcollection_api::InconsistencyReason::{self, *};
use logcollection_api::Severity;
use serde_json::{Value, json};

use super::fixtures::*;

const DRAIN: &str = "EvictionByEvictionAPI";
const KUBELET: &str = "TerminationByKubelet";

fn marked(pod: TestPod, reason: &str, seconds: i64) -> TestPod {
    let condition =
        json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": at(seconds)});
    pod.with(json!({"status": {"conditions": [condition]}}))
}

fn done() -> TestPod {
    pod("Succeeded", "main=0")
}

fn event(reason: &str, message: &str, seconds: i64) -> Value {
    json!({
        "kind": "Event", "metadata": {"namespace": "ml"}, "involvedObject": {"kind": "Pod", "name": "p"},
        "reason": reason, "message": message, "firstTimestamp": at(seconds),
    })
}

fn reasons(objects: &[Value]) -> Vec<InconsistencyReason> {
    check(objects, at(LATE)).unwrap().iter().map(|checked| checked.finding.reason).collect()
}

#[test]
fn work_that_was_stopped_is_no_success() {
    let cases = [
        (vec![marked(done(), DRAIN, 10).deleted_at(10).0], "evicted"),
        (vec![marked(done(), DRAIN, 5).deleted_at(12).0], "evicted"),
        (vec![marked(done(), "DeletionByTaintManager", 5).0], "evicted"),
        (vec![marked(done().ended("main", 500), DRAIN, 5).deleted_at(5).0], "evicted"),
        (vec![done().disrupted().deleted_at(5).0], "evicted"),
        (vec![marked(done(), "PreemptionByScheduler", 9).deleted_at(9).0], "preempted"),
        (vec![marked(done(), KUBELET, 11).0], "stopped by the kubelet"),
        (vec![done().reason("Terminated").0], "stopped by the kubelet"),
        (vec![done().0, event("Evict", "", 9)], "evicted"),
        (vec![done().0, event("Preempted", "", 9)], "preempted"),
        (vec![done().0, event("Killing", "Container main failed liveness probe", 9)], "stopped by the kubelet"),
    ];
    for (objects, how) in cases {
        assert_eq!(reasons(&objects), [SucceededAfterEviction], "{objects:?}");
        let message = check(&objects, at(LATE)).unwrap().remove(0).finding.message;
        assert!(message.contains(&format!("it was {how} while")), "{message}");
    }
}

#[test]
fn the_finding_claims_no_more_than_the_times_show() {
    let unknown = "Its status cannot show whether it finished its work or stopped early.";
    let by_kueue = json!({"type": "TerminationTarget", "status": "True", "reason": "WorkloadEvictedDueToPreempted", "lastTransitionTime": at(9)});
    let cases = [
        (
            marked(done(), DRAIN, 9).deleted_at(9),
            Severity::Error,
            "exited at once, so its work is probably unfinished.".into(),
        ),
        (marked(done().ended("main", 40), DRAIN, 5).deleted_at(39), Severity::Error, "probably unfinished.".into()),
        (
            done().with(json!({"status": {"conditions": [by_kueue]}})).deleted_at(9),
            Severity::Error,
            "preempted while it ran, and exited at once".into(),
        ),
        (
            marked(done().ended("main", 25), DRAIN, 5).deleted_at(5),
            Severity::Warning,
            format!("exited 20s later. {unknown}"),
        ),
        (done().reason("Terminated"), Severity::Error, "while it ran, so its work may be unfinished.".into()),
    ];
    for (pod, severity, words) in cases {
        let finding = check(&[pod.0], at(LATE)).unwrap().remove(0).finding;
        assert!(finding.severity == severity && finding.message.contains(&words), "{finding:?}");
    }
}

#[test]
fn a_pod_that_had_finished_first_or_only_served_is_not_reported() {
    let drained = |pod| marked(pod, DRAIN, 9).deleted_at(9);
    let labelled = |key: &str, value| drained(done()).with(json!({"metadata": {"labels": {key: value}}})).0;
    let saving = drained(pod("Succeeded", "wait=0 main=0").ended("main", 5)).in_workflow("wf");
    let cases = [
        ("drained later", vec![marked(done(), DRAIN, 11).deleted_at(11).0]),
        ("seen finished in the same second", vec![done().0, marked(done(), DRAIN, 10).deleted_at(10).0]),
        ("its node shut down later", vec![marked(done(), KUBELET, 60).reason("Terminated").0]),
        ("an Event came later", vec![done().0, event("Evicted", "", 60)]),
        ("the eviction was given up", vec![marked(done().ended("main", 100), DRAIN, 5).0]),
        ("and it was cleaned up later", vec![marked(done().ended("main", 100), DRAIN, 5).deleted_at(200).0]),
        ("deleted on purpose", vec![done().deleted_at(9).0, event("Killing", "Stopping container main", 9)]),
        ("a helper's probe", vec![done().0, event("Killing", "Container proxy failed liveness probe", 9)]),
        ("only the executor still ran", vec![saving.0, workflow(&[])]),
        ("only a proxy still ran", vec![drained(pod("Succeeded", "main=0 istio-proxy=0").ended("main", 5)).0]),
        ("a server", vec![drained(done()).policy("Always").0]),
        ("a Ray worker", vec![labelled("ray.io/node-type", "worker")]),
        ("a Spark executor", vec![labelled("spark-role", "executor")]),
        ("a parameter server", vec![labelled("training.kubeflow.org/replica-type", "ps")]),
        ("an MPI worker", vec![labelled("training.kubeflow.org/job-role", "worker")]),
    ];
    for (case, objects) in cases {
        assert_eq!(reasons(&objects), NONE, "{case}");
    }
}

#[test]
fn work_that_is_run_again_was_not_counted_as_a_success() {
    let drained = marked(done(), DRAIN, 10).deleted_at(10).in_job("a", Some(0));
    let mut run = Run::of(&job(None, json!({"completions": 2}), json!({})), [drained]);
    assert!(run.records[0].exits[0].by_deletion);
    run.see(pod("Running", "main=running").in_job("b", Some(1)));
    assert_eq!(run.reasons(10), [SucceededAfterEviction]);
    run.see(pod("Running", "main=running").in_job("c", Some(0)).created(11));
    run.assert_clean("its index runs again");
}

#[test]
fn a_final_phase_that_changes_is_reported_until_it_is_restored() {
    let rejected = pod("Failed", "main=0").reason("NodeAffinity");
    for (first, later) in [(done(), rejected), (pod("Failed", "main=1"), pod("Pending", "main=waiting"))] {
        let mut run = Run::of_pod([first.clone(), later.clone(), later]);
        assert_eq!(run.reasons(10), [PhaseRewritten]);
        assert_eq!(run.findings[0].severity, Severity::Warning);
        run.see(first);
        run.assert_clean("restored");
    }
}

#[test]
fn saved_namesakes_without_uids_are_not_one_pod() {
    let pods = [pod("Failed", "main=1"), pod("Running", "main=running").created(20)];
    assert_eq!(reasons(&pods.map(|pod| pod.with(json!({"metadata": {"uid": null}})).0)), NONE);
}

use serde_json::json;

use super::fixtures::*;
use crate::first_failure;

fn first(run: Run) -> Option<String> {
    let failure = first_failure(&run.known())?;
    let parts = [Some(failure.pod), failure.container, failure.exit_code.map(|code| code.to_string()), failure.reason];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

fn failed(name: &str, state: &str, seconds: i64) -> TestPod {
    pod("Failed", &format!("main={state}")).named(name, name).ended("main", seconds)
}

#[test]
fn the_earliest_exit_comes_first_whenever_it_was_seen() {
    assert_eq!(first(Run::of_pod([failed("a", "1", 9), failed("b", "2", 5)])).unwrap(), "b main 2");
}

#[test]
fn a_tie_goes_to_the_likelier_cause() {
    assert_eq!(first(Run::of_pod([failed("a", "143", 5), failed("b", "1", 5)])).unwrap(), "b main 1");
    assert_eq!(
        first(Run::of_pod([failed("a", "1", 5), failed("b", "137/OOMKilled", 5)])).unwrap(),
        "b main 137 OOMKilled"
    );
    let evicted = failed("b", "137/Error", 5).reason("Evicted");
    assert_eq!(first(Run::of_pod([failed("a", "1", 5), evicted])).unwrap(), "b main 137 Evicted");
}

#[test]
fn a_failure_is_remembered_when_the_status_forgets_it() {
    let restarted = pod("Running", "main=running").restarted("main", "3");
    assert_eq!(first(Run::of_pod([restarted, pod("Running", "main=running")])).unwrap(), "p main 3");
}

#[test]
fn a_pod_can_fail_as_a_whole() {
    assert_eq!(first(Run::of_pod([founding_pod()])).unwrap(), "p");
    let rejected = pod("Failed", "main=missing").reason("OutOfcpu");
    assert_eq!(first(Run::of_pod([failed("a", "1", 5), rejected])).unwrap(), "p OutOfcpu");
}

#[test]
fn a_deletion_hides_only_the_exits_that_it_caused() {
    assert_eq!(first(Run::of_pod([failed("a", "1", 9).deleted_at(5)])), None);
    assert_eq!(first(Run::of_pod([failed("a", "143", 5).deleted_at(5)])), None);
    assert_eq!(first(Run::of_pod([failed("a", "1", 5).deleted_at(5)])).unwrap(), "a main 1");
    assert_eq!(first(Run::of_pod([failed("a", "143", 9).deleted_at(5).disrupted()])).unwrap(), "a main 143");
}

#[test]
fn stopping_sidecars_and_daemons_is_no_failure() {
    assert_eq!(first(Run::of_pod([pod("Succeeded", "sidecar:s=1 main=0 ephemeral:e=1")])), None);
    let steps = workflow(&[("wf.a", "Succeeded")]);
    assert_eq!(first(Run::of(&steps, [pod("Failed", "wait=0 main=0 proxy=137").in_workflow("wf.a")])), None);
    let killed = pod("Failed", "wait=0 main=143").in_workflow("wf.a");
    assert_eq!(first(Run::of(&steps, [killed.clone()])).unwrap(), "p main 143");
    let daemon = merged(steps, json!({"spec": {"templates": [{"name": "work", "daemon": true}]}}));
    assert_eq!(first(Run::of(&daemon, [killed])), None);
}

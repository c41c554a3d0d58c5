//! Batch Jobs.

use super::*;

#[test]
fn a_batch_job() {
    let active = |spec| job(None, spec, json!({"active": 1}));
    let pod = |uid, index, state| pod_in("main", state).in_job(uid, index);
    let two = active(json!({"completions": 2, "parallelism": 2, "backoffLimit": 1}));
    stale(&active(json!({})), &[pod("a", None, "1"), pod("b", None, "0")]);
    stale(&two, &[pod("a", Some(0), "0"), pod("b", Some(1), "0")]);
    stale(&two, &[pod("a", None, "1"), pod("b", None, "1"), pod("c", None, "running")]);
    stale(&status(&two, json!({"succeeded": 2})), &[]);
    sound(&two, &[pod("a", Some(0), "0")]);
    sound(&two, &[pod("a", Some(0), "0"), pod("b", Some(0), "0"), pod("c", Some(2), "0")]);
    sound(&two, &[pod("a", None, "1"), pod("c", None, "running")]);
    sound(&active(json!({"parallelism": 2})), &[pod("a", None, "0")]);
    sound(&active(json!({"parallelism": 0})), &[]);
    sound(&job(None, json!({}), json!({})), &[pod("a", None, "0")]);

    let decided = job(Some("SuccessCriteriaMet"), json!({}), json!({}));
    stale(&decided, &[pod("a", None, "0")]);
    sound(&decided, &[pod("a", None, "0"), pod("b", None, "running").deleted_at(20)]);
}

fn indexed(extra: Value) -> Value {
    job(
        None,
        merged(json!({"completionMode": "Indexed", "completions": 3, "parallelism": 3}), extra),
        json!({"active": 3}),
    )
}

/// The pods of the first indexes, after so many failures of each.
fn indexes(states: &[&str], failures: u32) -> Vec<TestPod> {
    let count =
        json!({"metadata": {"annotations": {"batch.kubernetes.io/job-index-failure-count": failures.to_string()}}});
    let pod = |(index, state): (u32, &&str)| {
        pod_in("main", state).in_job(&index.to_string(), Some(index)).with(count.clone())
    };
    (0..).zip(states).map(pod).collect()
}

#[test]
fn a_batch_job_with_a_success_policy() {
    let with = |rule: Value| indexed(json!({"successPolicy": {"rules": [rule]}}));
    let (leader, two) = (with(json!({"succeededIndexes": "0"})), with(json!({"succeededCount": 2})));
    let one_of = with(json!({"succeededIndexes": "1-2", "succeededCount": 1}));
    stale(&leader, &indexes(&["0", "running", "running"], 0));
    stale(&status(&two, json!({"completedIndexes": "2"})), &indexes(&["0", "running"], 0));
    stale(&status(&with(json!({"succeededIndexes": "0,2"})), json!({"completedIndexes": "0-2"})), &[]);
    stale(&one_of, &indexes(&["running", "running", "0"], 0));
    sound(&leader, &indexes(&["running", "0", "0"], 0));
    sound(&status(&two, json!({"completedIndexes": "0"})), &indexes(&["0", "running"], 0));
    sound(&one_of, &indexes(&["0", "running", "running"], 0));
    for unreadable in ["x", "2-1", "7", "4294967295", "-"] {
        sound(&with(json!({"succeededIndexes": unreadable})), &indexes(&["0", "0", "running"], 0));
    }
}

#[test]
fn a_batch_job_with_a_limit_for_each_index() {
    let job = indexed(json!({"backoffLimit": i32::MAX, "backoffLimitPerIndex": 1}));
    let strict = spec(&job, json!({"maxFailedIndexes": 1}));
    stale(&job, &indexes(&["0", "1", "0"], 1));
    stale(&status(&job, json!({"completedIndexes": "0,2", "failedIndexes": "1"})), &[]);
    stale(&strict, &indexes(&["1", "1", "running"], 1));
    assert_eq!(reasons(&job, &indexes(&["1", "1", "1"], 1), LATE), [WorkloadActiveButPodsFailed]);
    sound(&job, &indexes(&["0", "1", "0"], 0));
    sound(&job, &indexes(&["1", "1"], 1));
    sound(&status(&strict, json!({"failedIndexes": "0"})), &indexes(&["1", "running", "running"], 1));
    sound(&status(&strict, json!({"completedIndexes": "0"})), &indexes(&["1", "1", "running"], 1));

    let on_3 = |action| json!({"podFailurePolicy": {"rules": [on_exit(action, "In", 3)]}});
    stale(&spec(&job, on_3("FailIndex")), &indexes(&["0", "3", "0"], 0));
    sound(&spec(&job, on_3("FailIndex")), &indexes(&["0", "1", "0"], 0));
    sound(&spec(&job, on_3("Ignore")), &indexes(&["0", "3", "0"], 1));
}

fn on_exit(action: &str, operator: &str, code: i32) -> Value {
    json!({"action": action, "onExitCodes": {"operator": operator, "values": [code]}})
}

#[test]
fn a_batch_job_with_a_failure_policy() {
    let with = |limit: u32, rules: Value| indexed(json!({"backoffLimit": limit, "podFailurePolicy": {"rules": rules}}));
    let ignore_on =
        |condition: &str| json!({"action": "Ignore", "onPodConditions": [{"type": condition, "status": "True"}]});
    let (fatal, drain) = (on_exit("FailJob", "NotIn", 75), ignore_on("DisruptionTarget"));
    let failed = |state| indexes(&[state, "running"], 0);
    let drained = Vec::from_iter(failed("137").into_iter().map(TestPod::disrupted));
    stale(&with(6, json!([drain, fatal])), &failed("1"));
    stale(&with(6, json!([fatal, drain])), &drained);
    stale(&with(0, json!([drain])), &failed("1"));
    sound(&with(6, json!([fatal])), &failed("75"));
    sound(&with(0, json!([drain, fatal])), &drained);
    sound(&with(6, json!([on_exit("Count", "In", 1), fatal])), &failed("1"));
    sound(&with(0, json!([ignore_on("ConfigIssue"), fatal])), &failed("1"));
    sound(&with(6, json!([fatal])), &failed("137/ContainerStatusUnknown"));
    sound(&with(6, json!([merged(fatal, json!({"onExitCodes": {"containerName": "other"}}))])), &failed("1"));
}

#[test]
fn a_batch_job_counts_restarts_in_place_but_no_success_that_was_rewritten() {
    let job = |limit: u32, policy: &str| {
        indexed(json!({"backoffLimit": limit, "template": {"spec": {"restartPolicy": policy}}}))
    };
    let looping = [pod("Running", "main=waiting/CrashLoopBackOff")
        .policy("OnFailure")
        .restarted("main", "1")
        .in_job("a", Some(0))];
    stale(&job(1, "OnFailure"), &looping);
    sound(&job(2, "OnFailure"), &looping);
    sound(&job(1, "Never"), &looping);
    sound(&job(0, "OnFailure"), &indexes(&["running"], 0));

    let mut pods = indexes(&["0", "running"], 0);
    pods[0] = pods[0].clone().with(json!({"status": {"phase": "Failed", "reason": "NodeAffinity"}}));
    sound(&job(0, "Never"), &pods);
}

#[test]
fn a_work_queue_that_was_scaled_down_waits_for_its_last_pod() {
    let queue = job(None, json!({"parallelism": 2}), json!({"active": 1, "succeeded": 2}));
    let done = ["a", "b", "c"].map(|uid| pod_in("main", "0").in_job(uid, None));
    sound(&queue, &[]);
    sound(&queue, &done[..2]);
    stale(&queue, &done);
}

#[test]
fn restarts_in_place_count_though_the_last_exit_is_forgotten() {
    let job = indexed(json!({"backoffLimit": 1, "template": {"spec": {"restartPolicy": "OnFailure"}}}));
    let mut pods = indexes(&["running"], 0);
    pods[0].0["status"]["containerStatuses"][0]["restartCount"] = json!(2);
    assert_eq!(reasons(&job, &pods, LATE), [WorkloadActiveButFinished]);
}

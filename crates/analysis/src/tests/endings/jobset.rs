//! JobSets, and the TrainJobs that run as one.

use super::*;

fn member(role: &str, index: u32, state: &str) -> TestPod {
    let labels = json!({
        "jobset.sigs.k8s.io/jobset-name": "set", "jobset.sigs.k8s.io/replicatedjob-name": role,
        "jobset.sigs.k8s.io/job-index": "0", "jobset.sigs.k8s.io/restart-attempt": "0",
    });
    pod_in("main", state).in_job(&format!("{role}{index}"), Some(index)).with(json!({"metadata": {"labels": labels}}))
}

#[test]
fn a_job_set() {
    let set = job_set();
    let pods = |leader, node| [member("leader", 0, leader), member("node", 0, node), member("node", 1, node)];
    let counts =
        json!({"replicatedJobsStatus": [{"name": "leader", "succeeded": 1}, {"name": "node", "succeeded": 1}]});
    let restarting = spec(&set, json!({"failurePolicy": {"maxRestarts": 1}}));
    stale(&set, &pods("0", "0"));
    stale(&set, &pods("1", "running"));
    stale(&status(&set, counts), &[]);
    stale(&spec(&set, json!({"successPolicy": {"targetReplicatedJobs": ["leader"]}})), &pods("0", "running"));
    stale(&spec(&set, json!({"successPolicy": {"operator": "Any"}})), &pods("running", "0"));
    sound(&set, &pods("0", "running"));
    sound(&set, &pods("running", "1"));
    sound(&set, &pods("0", "0")[..2]);
    sound(&set, &pods("0", "0").map(|pod| pod.deleted_at(9)));
    sound(&restarting, &pods("1", "running"));
    sound(&status(&restarting, json!({"restarts": 1})), &pods("1", "0"));
}

#[test]
fn a_job_set_is_judged_by_its_pods_also_when_its_job_was_saved_first() {
    let set = spec(&job_set(), json!({"successPolicy": {"operator": "Any"}}));
    let inner =
        status(&child_of(&set, "batch/v1", "Job", "job"), job(Some("Complete"), json!({}), json!({}))["status"].take());
    let found = check(&[inner, set, member("leader", 0, "0").0], at(LATE)).unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.run.as_deref())), [Some("set")]);
}

#[test]
fn a_train_job() {
    let jobs = |jobs: Value| {
        let spec = json!({"trainer": {"numNodes": 2}});
        object("trainer.kubeflow.org/v1alpha1", "TrainJob", "set", spec, json!({"jobsStatus": jobs}))
    };
    let done = [member("node", 0, "0"), member("node", 1, "0")];
    stale(&jobs(json!([{"name": "node", "active": 1}])), &done);
    stale(&jobs(json!([{"name": "node", "succeeded": 1}])), &[]);
    sound(&jobs(json!([{"name": "node", "active": 1}])), &done[..1]);
    sound(&jobs(json!([{"name": "node", "succeeded": 1}, {"name": "export"}])), &done);
    let second_job = json!({"metadata": {"labels": {"jobset.sigs.k8s.io/job-index": "1"}}});
    let backing_off = [done[0].clone(), done[1].clone(), member("node", 2, "1").with(second_job)];
    sound(&jobs(json!([{"name": "node", "succeeded": 1}])), &backing_off);

    let (failed, counted) = (member("node", 0, "1"), jobs(json!([{"name": "node", "failed": 1}])));
    stale(&counted, std::slice::from_ref(&failed));
    sound(&counted, &[failed.clone().deleted_at(11)]);
    sound(&jobs(json!([{"name": "node", "active": 1}])), &[failed]);
}

#[test]
fn a_job_set_is_judged_by_its_jobs_once_their_pods_are_gone() {
    let is_stale = |set: &Value, jobs: &[(&str, &str)]| {
        let jobs = jobs.iter().map(|(name, condition)| {
            let end = json!({"conditions": [{"type": condition, "status": "True", "lastTransitionTime": at(10)}]});
            let job = status(&child_of(set, "batch/v1", "Job", name), end);
            merged(job, json!({"metadata": {"uid": name}}))
        });
        !check(&Vec::from_iter(jobs.chain([set.clone()])), at(LATE)).unwrap().is_empty()
    };
    let (set, failed) = (job_set(), [("set-node-0", "Failed")]);
    let done = [("set-leader-0", "Complete"), ("set-node-0", "Complete")];
    let restarting = spec(&set, json!({"failurePolicy": {"maxRestarts": 1}}));
    assert!(is_stale(&set, &done) && is_stale(&set, &failed));
    assert!(is_stale(&spec(&set, json!({"successPolicy": {"operator": "Any"}})), &done[..1]));
    assert!(!is_stale(&set, &done[..1]) && !is_stale(&restarting, &failed));
    assert!(!is_stale(&status(&restarting, json!({"restarts": 1})), &failed));
}

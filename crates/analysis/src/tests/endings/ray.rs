//! RayJobs.

use super::*;

#[test]
fn a_ray_job() {
    let job = |deployment: &str, work: &str| {
        object("ray.io/v1", "RayJob", "ray", json!({}), json!({"jobDeploymentStatus": deployment, "jobStatus": work}))
    };
    let labels = json!({"metadata": {"labels": {"ray.io/originated-from-cr-name": "ray"}}});
    let submitter = |state| [pod_in("main", state).in_job("a", None).with(labels.clone())];
    let custom = json!({"submitterPodTemplate": {"spec": {"containers": [{"command": ["submit"]}]}}});
    stale(&job("Running", "SUCCEEDED"), &submitter("running"));
    assert_eq!(reasons(&job("Running", "FAILED"), &[], GRACE + 298), NONE);
    stale(&job("Running", "RUNNING"), &submitter("0"));
    sound(&job("Running", "RUNNING"), &submitter("1"));
    sound(&spec(&job("Running", "RUNNING"), custom), &submitter("0"));
    sound(&status(&job("Running", "RUNNING"), json!({"startTime": at(50)})), &submitter("0"));
    stale(&job("Initializing", ""), &submitter("0"));
    stale(&job("Initializing", "SUCCEEDED"), &[]);
    sound(&job("Initializing", ""), &[]);
    sound(&job("Waiting", ""), &[]);
    for deployment in ["Retrying", "Suspending", "Suspended"] {
        sound(&job(deployment, "FAILED"), &submitter("0"));
    }
}

#[test]
fn a_ray_job_ends_with_its_submitter_wherever_that_runs() {
    let running = json!({"jobDeploymentStatus": "Running", "jobStatus": "RUNNING"});
    let job = object("ray.io/v1", "RayJob", "ray", json!({}), running);
    let failed = json!({"conditions": [{"type": "Failed", "status": "True", "lastTransitionTime": at(10)}]});
    let submitter = status(&child_of(&job, "batch/v1", "Job", "submit"), failed);
    assert_eq!(reasons_with(&job, submitter.clone()), [WorkloadActiveButFinished]);
    assert_eq!(reasons_with(&status(&job, json!({"startTime": at(50)})), submitter.clone()), NONE);
    assert_eq!(reasons_with(&status(&job, json!({"jobDeploymentStatus": "Retrying"})), submitter), NONE);

    let cluster = child_of(&job, "ray.io/v1", "RayCluster", "lab");
    for (state, expected) in [("1", 1), ("0", 1), ("running", 0)] {
        let head = pod("Running", &format!("ray=running ray-job-submitter={state}"))
            .under(&cluster, json!({"ray.io/cluster": "lab", "ray.io/node-type": "head"}));
        let found = |job: &Value| check(&[job.clone(), cluster.clone(), head.0.clone()], at(LATE)).unwrap().len();
        assert_eq!(found(&job), expected, "{state}");
        assert_eq!(found(&status(&job, json!({"jobDeploymentStatus": "Initializing"}))), 0, "{state}");
    }
}

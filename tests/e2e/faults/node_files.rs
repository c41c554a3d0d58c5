//! The node's own log files, which show when the kubelet has rotated one. The API shows no trace of that.

use anyhow::ensure;

use crate::harness::{Scenario, cluster, eventually};

const LIVE_FILE: &str = "0.log";

/// Of the container `main` in each pod whose name starts like this.
pub fn files(test: &Scenario, job: &str) -> Vec<String> {
    let prefixes = ['-', '_'].map(|next| format!("{}_{job}{next}", test.namespace));
    let pods = std::fs::read_dir(cluster::state().join("root/var/log/pods")).unwrap().flatten();
    pods.filter(|pod| prefixes.iter().any(|prefix| pod.file_name().to_string_lossy().starts_with(prefix)))
        .flat_map(|pod| std::fs::read_dir(pod.path().join("main")).into_iter().flatten().flatten())
        .map(|file| file.file_name().to_string_lossy().into_owned())
        .collect()
}

/// How many rotated files the node still holds for a job's pod.
pub fn rotations(test: &Scenario, job: &str) -> usize {
    files(test, job).iter().filter(|name| *name != LIVE_FILE).count()
}

pub async fn wait_rotation(test: &Scenario, job: &str) {
    eventually(&format!("the log of {job} to be rotated"), async || {
        let files = files(test, job);
        ensure!(files.len() > 1 && files.iter().any(|name| name == LIVE_FILE), "its files are {files:?}");
        Ok(())
    })
    .await;
}

pub async fn wait_removed(test: &Scenario, job: &str) {
    eventually(&format!("the logs of {job} to be removed"), async || {
        ensure!(files(test, job).is_empty(), "they are still there");
        Ok(())
    })
    .await;
}

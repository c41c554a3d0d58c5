//! The node's own log files, which show when the kubelet has rotated one. The API shows no trace of that.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use jiff::Timestamp;

use crate::harness::{Scenario, cluster, eventually};

const LIVE_FILE: &str = "0.log";

/// Of the container `main` in each pod whose name starts like this.
fn folders(test: &Scenario, job: &str) -> Vec<PathBuf> {
    let prefixes = ['-', '_'].map(|next| format!("{}_{job}{next}", test.namespace));
    let pods = std::fs::read_dir(cluster::state().join("root/var/log/pods")).unwrap().flatten();
    pods.filter(|pod| prefixes.iter().any(|prefix| pod.file_name().to_string_lossy().starts_with(prefix)))
        .map(|pod| pod.path().join("main"))
        .collect()
}

pub fn files(test: &Scenario, job: &str) -> Vec<String> {
    let files = folders(test, job).into_iter().flat_map(|folder| std::fs::read_dir(folder).into_iter().flatten());
    files.flatten().map(|file| file.file_name().to_string_lossy().into_owned()).collect()
}

/// Adds whole lines and the start of another to the log of a job's only pod, in one write, as the runtime would.
pub fn append(test: &Scenario, job: &str, lines: impl Iterator<Item = String>, unfinished: &str) {
    let record = |tag: char, text: &str| format!("{:.9} stdout {tag} {text}\n", Timestamp::now());
    let records = String::from_iter(lines.map(|line| record('F', &line))) + &record('P', unfinished);
    let mut file = File::options().append(true).open(folders(test, job)[0].join(LIVE_FILE)).unwrap();
    file.write_all(records.as_bytes()).unwrap();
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

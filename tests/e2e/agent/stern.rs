//! stern, following the same pods, for the comparison in `docs/verification.md`. It runs only at full size.

use std::collections::HashSet;
use std::fs::{self, File};
use std::time::Duration;

use tokio::process::{Child, Command};

use crate::harness::{Scenario, cluster};

/// It never ends by itself, so it is taken to be done after this much silence.
const DONE_AFTER: Duration = Duration::from_secs(10);

pub struct Stern<'a> {
    test: &'a Scenario,
    process: Option<Child>,
}

impl<'a> Stern<'a> {
    pub fn new(test: &'a Scenario) -> Self {
        let mut stern = Self { test, process: None };
        stern.start();
        stern
    }

    pub fn start(&mut self) {
        self.process = super::is_full_size().then(|| {
            let output = File::options().create(true).append(true).open(self.test.path("stern.out")).unwrap();
            Command::new("stern")
                .args([".", "--output=raw", "--only-log-lines", "--max-log-requests=500", "-n", &self.test.namespace])
                .env("KUBECONFIG", cluster::state().join("kubeconfig"))
                .stdout(output)
                .kill_on_drop(true)
                .spawn()
                .unwrap()
        });
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// `written` counts lines that all differ.
    pub async fn report(self, written: u64) {
        let (Some(_running), path) = (self.process, self.test.path("stern.out")) else { return };
        while fs::metadata(&path).unwrap().modified().unwrap().elapsed().unwrap_or_default() < DONE_AFTER {
            tokio::time::sleep(DONE_AFTER / 10).await;
        }
        let output = fs::read_to_string(path).unwrap();
        let (all, distinct) = (output.lines().count() as u64, HashSet::<&str>::from_iter(output.lines()).len() as u64);
        eprintln!("stern: {written} written, {} lost, {} repeated", written.saturating_sub(distinct), all - distinct);
    }
}

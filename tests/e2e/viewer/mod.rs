//! The viewer, in Chromium.

mod argo;
mod guards;
mod tour;

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::access::front::User;
use crate::harness::{Operator, Scenario};

const LINES: &str = ".line .text";
const MARKED: &str = ".marked .text";

/// A running `kubectl logcollection ui`.
struct Ui {
    process: Child,
    /// As printed, with the key.
    url: String,
}

impl Ui {
    async fn start(mut command: Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next_line().await.unwrap();
        Self { process, url: url.expect("`ui` prints its address") }
    }

    async fn on_store(test: &Scenario, operator: &Operator, args: &str) -> Self {
        Self::start(User::admin(test).command(&format!("ui {args} --store {}", operator.store))).await
    }

    fn origin(&self) -> &str {
        self.url.split_once("/ui/").unwrap().0
    }
}

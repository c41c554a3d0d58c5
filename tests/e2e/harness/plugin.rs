//! Reading an operator's store with `kubectl-logcollection`, whether or not the operator is running.

use std::process::Output;

use anyhow::ensure;
use serde::Deserialize;
use tokio::process::Command;

use super::{Operator, cluster, eventually};

/// A row of `streams -o json`.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stream {
    pub run: String,
    pub workload: String,
    pub step: Option<String>,
    pub role: Option<String>,
    pub index: Option<u32>,
    pub attempt: u32,
    pub pod: String,
    #[serde(rename = "podUID")]
    pub pod_uid: String,
    pub container: String,
    pub restart: u32,
    pub state: String,
    pub exit_code: Option<i32>,
    pub lines: u64,
    pub bytes: u64,
    pub gaps: Vec<Gap>,
    pub source: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Gap {
    pub reason: String,
    pub after: Option<serde_json::Value>,
    pub before: Option<serde_json::Value>,
}

impl Operator {
    /// Runs the plugin on the store and the namespace. It has no kubeconfig.
    pub async fn plugin(&self, args: &[&str]) -> Output {
        let mut plugin = Command::new(cluster::program("kubectl-logcollection"));
        plugin.args(args).args(["--store", &self.store, "-n", &self.namespace]);
        plugin.env_clear().envs(self.env.clone()).env("HOME", "/nonexistent").kill_on_drop(true);
        plugin.output().await.unwrap()
    }

    /// The stored bytes of the streams that `choice` picks, such as `["--pod", "a", "-c", "main"]`.
    pub async fn raw_logs(&self, collection: &str, choice: &[&str]) -> Vec<u8> {
        self.try_plugin(&[&["logs", collection, "--raw"], choice].concat()).await.unwrap()
    }

    /// As [`Self::raw_logs`], for output that is text.
    pub async fn logs(&self, collection: &str, choice: &[&str]) -> String {
        String::from_utf8(self.raw_logs(collection, choice).await).unwrap()
    }

    pub async fn streams(&self, collection: &str) -> Vec<Stream> {
        self.try_streams(collection).await.unwrap()
    }

    pub async fn wait_streams(&self, collection: &str, what: &str, test: impl Fn(&[Stream]) -> bool) -> Vec<Stream> {
        eventually(&format!("the streams of {collection} to show {what}"), async || {
            let streams = self.try_streams(collection).await?;
            ensure!(test(&streams), "they are {streams:#?}");
            Ok(streams)
        })
        .await
    }

    /// Waits until there are `count` streams, and none of them is live.
    pub async fn wait_ended(&self, collection: &str, count: usize) -> Vec<Stream> {
        let ended = |streams: &[Stream]| streams.len() == count && streams.iter().all(|stream| stream.state != "Live");
        self.wait_streams(collection, &format!("{count} that have ended"), ended).await
    }

    async fn try_streams(&self, collection: &str) -> anyhow::Result<Vec<Stream>> {
        Ok(serde_json::from_slice(&self.try_plugin(&["streams", collection, "-o", "json"]).await?)?)
    }

    async fn try_plugin(&self, args: &[&str]) -> anyhow::Result<Vec<u8>> {
        let output = self.plugin(args).await;
        ensure!(output.status.success(), "{args:?}: {}: {}", output.status, String::from_utf8_lossy(&output.stderr));
        Ok(output.stdout)
    }
}

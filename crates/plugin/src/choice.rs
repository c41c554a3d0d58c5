//! The flags that choose runs and streams.

use anyhow::anyhow;
use logcollection_archive::{RunInfo, Stream};

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing streams")]
pub struct Choice {
    /// The workload object, by name or UID
    #[arg(long, value_name = "NAME|UID")]
    run: Option<String>,
    /// The retry of the job or the Argo step, from 0
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    /// The Argo step, as `streams` shows it
    #[arg(long)]
    step: Option<String>,
    /// The pod's role in its job, such as master or worker, in any case
    #[arg(long)]
    role: Option<String>,
    /// The pod's index within its role, from 0
    #[arg(long, value_name = "N")]
    index: Option<u32>,
    /// The pod, by name or UID
    #[arg(long, value_name = "NAME|UID")]
    pod: Option<String>,
    /// The container
    #[arg(short, long)]
    container: Option<String>,
    /// The container's restart within its pod, from 0
    #[arg(long, value_name = "N")]
    restart: Option<u32>,
}

impl Choice {
    pub fn takes_run(&self, info: &RunInfo) -> bool {
        self.run.as_ref().is_none_or(|run| *run == info.name || *run == info.uid)
    }

    pub fn takes(&self, Stream { facts, placement, .. }: &Stream) -> bool {
        let has_role = |role: &str| placement.role.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(role));
        self.attempt.is_none_or(|attempt| attempt == placement.attempt)
            && (self.step.is_none() || self.step == placement.step)
            && self.role.as_deref().is_none_or(has_role)
            && (self.index.is_none() || self.index == placement.index)
            && self.pod.as_ref().is_none_or(|pod| *pod == facts.pod || *pod == facts.pod_uid)
            && self.container.as_ref().is_none_or(|container| *container == facts.container)
            && self.restart.is_none_or(|restart| restart == facts.restart)
    }

    pub fn no_such_run(&self, collection: &str) -> anyhow::Error {
        match &self.run {
            Some(run) => anyhow!("collection {collection} has no run {run}; `list {collection}` shows its runs"),
            None => anyhow!("collection {collection} has no stored run"),
        }
    }
}

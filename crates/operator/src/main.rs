//! `logcollection-operator`. `ARCHITECTURE.md` shows how the modules fit together.

mod access;
mod alerts;
mod cli;
mod cluster;
mod cluster_id;
mod collect;
mod controller;
mod editor;
mod flag_values;
mod forwarding;
mod janitor;
mod metrics;
mod neighbours;
mod oidc;
mod panics;
mod patch;
mod probes;
mod run;
mod selection;
mod shard;
mod status;
mod supervisor;
#[cfg(test)]
mod testing;
mod tls;
mod turns;
mod unserved;
mod watch;

use std::process::ExitCode;

use clap::Parser;
use logcollection_runtime::{lock, process, retry_delay};
use tokio::runtime::Builder;
use tracing_subscriber::EnvFilter;

use cli::{Cli, Command, LogFormat};

fn main() -> ExitCode {
    let Cli { command, log_format } = Cli::parse();
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info,kube=off,object_store=warn"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match log_format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    process::cryptography().install_default().ok();
    process::tune_heap();
    let mut runtime = match command {
        Command::Run(_) => Builder::new_multi_thread(),
        // One thread serves more than a node can print, and it wakes no other.
        Command::Agent(_) => Builder::new_current_thread(),
    };
    let result = runtime.enable_all().build().map_err(anyhow::Error::from).and_then(|runtime| {
        let result = match command {
            Command::Run(options) => runtime.block_on(run::run(*options)),
            Command::Agent(options) => runtime.block_on(logcollection_agent::run((*options).into())),
        };
        // A write to a hung disk must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    result.inspect_err(|error| tracing::error!("{error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

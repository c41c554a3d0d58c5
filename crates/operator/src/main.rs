//! `logcollection-operator`. `ARCHITECTURE.md` shows how the modules fit together.

mod access;
mod agent;
mod cli;
mod collect;
mod controller;
mod follow;
mod janitor;
mod metrics;
mod node_logs;
mod probes;
mod process;
mod ray_files;
mod run;
mod shard;
mod status;
mod supervisor;
#[cfg(test)]
mod testing;
mod watch;

use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};

use clap::Parser;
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
    let result = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let result = match command {
            Command::Run(options) => runtime.block_on(run::run(options)),
            Command::Agent(options) => runtime.block_on(agent::run(options)),
        };
        // A write to a hung disk must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    result.inspect_err(|error| tracing::error!("{error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// One task's panic must not take every other collection down with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The pause after `failures` failed requests in a row to the API server.
fn retry_delay(failures: u32) -> std::time::Duration {
    std::time::Duration::from_millis(200 << failures.min(4)).mul_f32(1.0 + fastrand::f32() / 2.0)
}

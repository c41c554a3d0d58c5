//! `kubectl logcollection`: reads what the LogCollection operator stored.

mod check;
mod cli;
mod collect;
mod complete;
mod console;
mod credentials;
mod diff;
mod edit;
mod export;
mod export_folder;
mod grep;
mod kubeconfig;
mod list;
mod location;
mod logs;
mod manifests;
mod operator;
mod output;
mod resolver;
mod resuming;
mod retry;
mod runs;
mod selector;
mod source;
mod streams;
mod suggest;
mod target;
mod terminal;
#[cfg(test)]
mod tests;
mod ui;
mod wait;
mod why;

use std::io::{self, BufWriter, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::cli::{Cli, Command};
use crate::console::{Console, ExitStatus};
use crate::resolver::Resolver;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    #[cfg(unix)]
    allow_many_open_files();
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout());
    let mut err = io::stderr();
    let console = Console::new(&mut out, &mut err, io::stdout().is_terminal());
    let status = match complete::requested_words() {
        Some(words) => complete::run(&words, console).await,
        None => {
            let cli = Cli::parse();
            // Each thread that reads a file would get a heap. Only a search has threads that are busy enough to need one.
            #[cfg(target_os = "linux")]
            if !matches!(cli.command, Command::Grep(_) | Command::Ui(_)) {
                logcollection_runtime::process::tune_heap();
            }
            run(cli, console).await
        }
    };
    ExitCode::from(status as u8)
}

/// Merging keeps a file open for each live stream, and a large job has more of them than the usual soft limit.
#[cfg(unix)]
fn allow_many_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    // If this is refused, an error will name each file that cannot be opened.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

async fn run(cli: Cli, mut console: Console<'_>) -> ExitStatus {
    let result = Box::pin(dispatch(cli, &mut console)).await;
    console.finish(result)
}

async fn dispatch(Cli { location, command }: Cli, console: &mut Console<'_>) -> Result<()> {
    match command {
        Command::Collect(args) => collect::run(&location, args, console).await,
        Command::List(args) => list::run(&Resolver::open(location, console).await?, args, console).await,
        Command::Runs(args) => runs::run(&Resolver::open(location, console).await?, args, console).await,
        Command::Grep(args) => grep::run(&Resolver::open(location, console).await?, args, console).await,
        Command::Diff(args) => diff::run(&Resolver::open(location, console).await?, args, console).await,
        Command::Streams(args) => streams::run(&Resolver::open(location, console).await?, args, console).await,
        Command::Logs(args) => logs::run(&Resolver::open(location, console).await?, args, console).await,
        Command::Why(args) => why::run(location, args, console).await,
        Command::Wait(args) => wait::run(location, args, console).await,
        Command::Ui(args) => ui::run(&Resolver::open(location, console).await?, args, console).await,
        Command::Export(args) => export::run(&Resolver::open(location, console).await?, args, console).await,
        Command::Keep(args) => edit::keep(&Resolver::open(location, console).await?, args, console).await,
        Command::Delete(args) => edit::delete(&Resolver::open(location, console).await?, args, console).await,
        Command::Redact(args) => edit::redact(&Resolver::open(location, console).await?, args, console).await,
        Command::Check(args) => check::run(args, console),
    }
}

//! The command line. Each command's own flags are beside its code.

use clap::{Parser, Subcommand};

use crate::location::Location;
use crate::{check, collect, diff, edit, export, grep, list, logs, runs, streams, ui, wait, why};

/// Reads the logs that the LogCollection operator stored, also after the pods are gone.
#[derive(Parser)]
#[command(name = "kubectl-logcollection", bin_name = "kubectl logcollection", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub location: Location,
}

#[derive(Subcommand)]
pub enum Command {
    /// Create a collection for a workload, or for all that match a selector
    Collect(collect::Args),
    /// List collections, deleted ones too; with a name, its runs
    List(list::Args),
    /// List runs across collections, newest first
    Runs(runs::Args),
    /// List the streams of a run or a collection: one row for each start of each container
    Streams(streams::Args),
    /// Print the logs of a run, merged by time
    Logs(logs::Args),
    /// Say what failed first in each attempt of a run, and why; or with -f, in log files
    Why(why::Args),
    /// Wait until a run has ended and is stored; exits 0 if it succeeded, 1 with the reason if it failed, else 2
    Wait(wait::Args),
    /// Search the logs of every chosen run; exits 0 on a match, 1 on none, 2 on an error
    Grep(grep::Args),
    /// Say what differs between a run and the last good one of its series, or another
    Diff(diff::Args),
    /// Open the viewer in a browser: a run's timeline, verdict and logs
    Ui(ui::Args),
    /// Write the logs of a run to files, a folder for each pod
    Export(export::Args),
    /// Keep a run past its retention
    Keep(edit::KeepArgs),
    /// Delete the stored logs of a run that has ended
    Delete(edit::DeleteArgs),
    /// Mask a leaked secret in all that is stored of a run
    Redact(edit::RedactArgs),
    /// Look for inconsistencies in saved pods and workloads; exits 0 if clean, 1 on findings, 2 on an error
    Check(check::Args),
}

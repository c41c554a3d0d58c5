//! The command line. Each command's own flags are beside its code.

use anyhow::{Result, anyhow};
use clap::{Args, Parser, Subcommand};

use crate::kubeconfig::Cluster;
use crate::operator::{Address, object_name};
use crate::{check, collect, export, list, logs, streams, ui, why};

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
    /// List a collection's streams: one row for each run of each container
    Streams(streams::Args),
    /// Print the logs of a collection's newest run, merged by time
    Logs(logs::Args),
    /// Say what failed first in each attempt of a collection's newest run, and why
    Why(why::Args),
    /// Open the viewer in a browser: a run's timeline, verdict and logs
    Ui(ui::Args),
    /// Write the logs of a collection's newest run to files, a folder for each pod
    Export(export::Args),
    /// Look for inconsistencies in saved pods and workloads; exits 0 if clean, 1 on findings, 2 on an error
    Check(check::Args),
}

#[derive(Args)]
#[command(next_help_heading = "Where to read")]
pub struct Location {
    /// Read the operator's store directly, with no cluster: a folder, or an s3://, gs:// or az:// URL
    #[arg(long, global = true, env = "LOGCOLLECTION_STORE", hide_env_values = true, value_name = "DIR|URL")]
    pub store: Option<String>,
    /// The namespace [default: that of the kubeconfig's context, else "default"]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, global = true)]
    pub all_namespaces: bool,
    /// Only the namespace with this UID, where one was deleted and made again
    #[arg(long, global = true, value_name = "UID")]
    pub namespace_uid: Option<String>,
    #[command(flatten)]
    pub cluster: Cluster,
    #[command(flatten)]
    pub operator: Address,
}

impl Location {
    /// `None` is every namespace.
    pub fn chosen_namespace(&self) -> Result<Option<String>> {
        let name = match self.namespace.clone().filter(|namespace| !namespace.is_empty()) {
            _ if self.all_namespaces => return Ok(None),
            Some(namespace) => namespace,
            None => self.cluster.default_namespace()?,
        };
        object_name(&name).map(Some).map_err(|rule| anyhow!("\"{name}\" cannot name a namespace: {rule}"))
    }
}

//! The flags that say where to read.

use anyhow::{Result, anyhow};
use clap::Args;

use crate::kubeconfig::Cluster;
use crate::operator::{Address, object_name};

pub const STORE_VARIABLE: &str = "LOGCOLLECTION_STORE";

#[derive(Args)]
#[command(next_help_heading = "Where to read")]
pub struct Location {
    /// Read the operator's store directly, with no cluster: a folder, an s3://, gs:// or az:// URL, or an export
    #[arg(long, global = true, env = STORE_VARIABLE, hide_env_values = true, value_name = "DIR|URL")]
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
    /// A YAML file of your site's own causes of failure, for `why`
    #[arg(long, global = true, env = "LOGCOLLECTION_CAUSE_RULES", value_name = "FILE")]
    #[arg(value_parser = logcollection_query::read_rules)]
    pub cause_rules: Option<logcollection_diagnosis::Rules>,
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

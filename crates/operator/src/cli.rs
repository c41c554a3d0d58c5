use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use logcollection_agent::HoldLimits;
use url::Url;

use crate::flag_values::{WebAddress, duration, namespace, shard, size};
use crate::oidc::OidcOptions;

/// Keeps every log of the batch workloads that LogCollections name.
#[derive(Parser)]
#[command(name = "logcollection-operator", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The format of the operator's own log. RUST_LOG sets its level
    #[arg(long, global = true, env = "LOGCOLLECTION_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the operator, in a pod or against the current kubeconfig
    Run(Box<RunOptions>),
    /// Serve this node's log files to the operator
    Agent(Box<AgentOptions>),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct RunOptions {
    /// Where logs are kept: a folder, or an s3://, gs:// or az:// URL
    #[arg(long, env = "LOGCOLLECTION_STORE", value_name = "DIR|URL", default_value = "logcollection-store")]
    pub store: String,
    /// This cluster's identity, which the store remembers. Give the former one to move a store to a rebuilt cluster
    /// [default: the UID of the namespace kube-system]
    #[arg(long, env = "LOGCOLLECTION_CLUSTER_ID", value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub cluster_id: Option<String>,
    /// Where lines wait for the store [default: STORE/spool for a folder, else ./spool]
    #[arg(long, env = "LOGCOLLECTION_SPOOL", value_name = "DIR")]
    pub spool: Option<PathBuf>,
    /// The most that the spool holds, before compression. One collection gets at most half
    #[arg(long, env = "LOGCOLLECTION_SPOOL_SIZE", value_name = "SIZE", default_value = "1Gi", value_parser = size)]
    pub spool_size: u64,
    /// How long a quiet stream's lines stay in the spool before they are uploaded
    #[arg(long, env = "LOGCOLLECTION_ROLL_AFTER", value_name = "DURATION", default_value = "5m", value_parser = duration)]
    pub roll_after: Duration,
    /// The address of the read API, which takes both TLS and plain HTTP
    #[arg(long, env = "LOGCOLLECTION_LISTEN", value_name = "ADDR", default_value = "[::]:8081")]
    #[arg(overrides_with = "listen")]
    pub listen: SocketAddr,
    /// Refuse plain HTTP on the read API, except from loopback
    #[arg(long, env = "LOGCOLLECTION_REQUIRE_TLS")]
    pub require_tls: bool,
    /// The most memory that readers' logs take together
    #[arg(long, env = "LOGCOLLECTION_READ_MEMORY", value_name = "SIZE", default_value = "256Mi", value_parser = size)]
    pub read_memory: u64,
    /// The address of /metrics, /healthz and /readyz
    #[arg(long, env = "LOGCOLLECTION_METRICS_LISTEN", value_name = "ADDR", default_value = "[::]:8080")]
    pub metrics_listen: SocketAddr,
    /// Serve only this namespace. Repeat it, or separate names with commas [default: all]
    #[arg(long = "namespace", env = "LOGCOLLECTION_NAMESPACE", value_name = "NS", value_delimiter = ',', value_parser = namespace)]
    pub namespaces: Vec<String>,
    /// Cap every collection's retention, such as 90d
    #[arg(long, env = "LOGCOLLECTION_MAX_RETENTION", value_name = "DURATION", value_parser = duration)]
    pub max_retention: Option<Duration>,
    /// Cap the bytes that one namespace stores, such as 100Gi
    #[arg(long, env = "LOGCOLLECTION_NAMESPACE_QUOTA", value_name = "SIZE", value_parser = size)]
    pub namespace_quota: Option<u64>,
    /// The bytes to keep free on a folder store's volume, by trimming growing runs [default: a tenth of it, at most 2Gi]
    #[arg(long, env = "LOGCOLLECTION_STORE_RESERVE", value_name = "SIZE", value_parser = size)]
    pub store_reserve: Option<u64>,
    /// A YAML file of this site's own causes of failure, which go before the built-in ones
    #[arg(long, env = "LOGCOLLECTION_CAUSE_RULES", value_name = "FILE", value_parser = logcollection_query::read_rules)]
    pub cause_rules: Option<logcollection_diagnosis::Rules>,
    /// Post an alert for each failed or stuck run to this Alertmanager. Repeat it, or use commas, for each replica
    #[arg(long = "alertmanager", env = "LOGCOLLECTION_ALERTMANAGER", hide_env_values = true, value_name = "URL")]
    #[arg(value_delimiter = ',', value_parser = WebAddress)]
    pub alertmanagers: Vec<Url>,
    /// Add the error's line to each such alert. That is log text, which everyone who gets the alert can then read
    #[arg(long, env = "LOGCOLLECTION_ALERT_EVIDENCE")]
    pub alert_evidence: bool,
    /// Where people reach the viewer, for links and for sign-in. It may have a path
    #[arg(long, env = "LOGCOLLECTION_EXTERNAL_URL", value_name = "URL", value_parser = WebAddress)]
    pub external_url: Option<Url>,
    #[command(flatten)]
    pub forwarding: crate::forwarding::ForwardingOptions,
    /// Logs held open on one node; the rest are polled. Each takes an inotify instance there
    #[arg(long, env = "LOGCOLLECTION_MAX_FOLLOWS_PER_NODE", value_name = "N", default_value = "100")]
    pub max_follows_per_node: u16,
    /// Read from the node agents that run in this namespace [default: use only pods/log]
    #[arg(long, env = "LOGCOLLECTION_AGENT_NAMESPACE", value_name = "NS", value_parser = namespace)]
    pub agent_namespace: Option<String>,
    /// Collect only what is labelled logcollection.dev/shard=NAME, once this replica holds the shard's Lease. The shard
    /// "default" also takes what has no such label [default: collect everything, as the only operator]
    #[arg(long, env = "LOGCOLLECTION_SHARD", value_name = "NAME", value_parser = shard, requires = "pod_ip")]
    pub shard: Option<String>,
    /// Where other replicas can reach this one's read API
    #[arg(long, env = "LOGCOLLECTION_POD_IP", value_name = "IP")]
    pub pod_ip: Option<IpAddr>,
    /// This operator's pod. The read API's certificate is published in a Lease of that name [default: it is not]
    #[arg(long, env = "LOGCOLLECTION_POD_NAME", value_name = "NAME", requires = "pod_uid")]
    pub pod_name: Option<String>,
    /// That pod's UID
    #[arg(long, env = "LOGCOLLECTION_POD_UID", value_name = "UID", requires = "pod_name")]
    pub pod_uid: Option<String>,
    #[command(flatten)]
    pub oidc: OidcOptions,
}

#[derive(Args)]
pub struct AgentOptions {
    /// The kubelet's podLogsDir
    #[arg(long, env = "LOGCOLLECTION_LOG_DIR", value_name = "DIR", default_value = "/var/log/pods")]
    pub log_dir: PathBuf,
    /// The address that the operator reads from, over TLS
    #[arg(long, env = "LOGCOLLECTION_LISTEN", value_name = "ADDR", default_value = "[::]:8082")]
    pub listen: SocketAddr,
    /// The address of /metrics, /healthz and /readyz
    #[arg(long, env = "LOGCOLLECTION_METRICS_LISTEN", value_name = "ADDR", default_value = "[::]:8080")]
    pub metrics_listen: SocketAddr,
    /// The name of this node
    #[arg(long, env = "LOGCOLLECTION_NODE", value_name = "NAME")]
    pub node: String,
    /// Where the operator can reach this agent
    #[arg(long, env = "LOGCOLLECTION_POD_IP", value_name = "IP")]
    pub pod_ip: IpAddr,
    /// This agent's pod, with which its Lease is deleted
    #[arg(long, env = "LOGCOLLECTION_POD_NAME", value_name = "NAME", requires = "pod_uid")]
    pub pod_name: Option<String>,
    /// That pod's UID
    #[arg(long, env = "LOGCOLLECTION_POD_UID", value_name = "UID", requires = "pod_name")]
    pub pod_uid: Option<String>,
    /// Whoever can write Leases in this namespace may read from the agent
    #[arg(long, env = "LOGCOLLECTION_OPERATOR_NAMESPACE", value_name = "NS", value_parser = namespace)]
    #[arg(default_value = "logcollection-system")]
    pub operator_namespace: String,
    /// The most disk that is kept in use by files that the kubelet has removed
    #[arg(long, env = "LOGCOLLECTION_MAX_HELD", value_name = "SIZE", default_value = "1Gi", value_parser = size)]
    pub max_held: u64,
    /// The longest that such a file is kept
    #[arg(long, env = "LOGCOLLECTION_MAX_HOLD_TIME", value_name = "DURATION", default_value = "30m", value_parser = duration)]
    pub max_hold_time: Duration,
    /// The kubelet's containerLogMaxFiles. It decides only whether a start that is in doubt raises an alert
    #[arg(long, env = "LOGCOLLECTION_MAX_FILES", value_name = "N", default_value = "5")]
    pub max_files: usize,
}

impl From<AgentOptions> for logcollection_agent::Config {
    fn from(options: AgentOptions) -> Self {
        Self {
            log_dir: options.log_dir,
            listen: options.listen,
            metrics_listen: options.metrics_listen,
            node: options.node,
            pod_ip: options.pod_ip,
            pod_name: options.pod_name,
            pod_uid: options.pod_uid,
            operator_namespace: options.operator_namespace,
            limits: HoldLimits { bytes: options.max_held, time: options.max_hold_time, max_files: options.max_files },
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_flag_has_a_variable_of_its_name() {
        let cli = Cli::command();
        for flag in cli.get_arguments().chain(cli.get_subcommands().flat_map(|command| command.get_arguments())) {
            let name = flag.get_long().unwrap().replace('-', "_").to_uppercase();
            assert_eq!(flag.get_env().unwrap(), format!("LOGCOLLECTION_{name}").as_str());
        }
    }

    #[test]
    fn values_that_would_lose_logs_are_refused() {
        for flag in ["--max-retention=0s", "--namespace-quota=0", "--spool-size=0", "--namespace=../x"] {
            assert!(Cli::try_parse_from(["operator", "run", flag]).is_err(), "{flag}");
        }
    }
}

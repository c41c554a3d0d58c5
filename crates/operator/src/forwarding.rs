//! The flags for forwarding over OTLP, and its task.

use std::num::NonZeroU8;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context as _;
use clap::Args;
use jiff::Timestamp;
use logcollection_isolation::Share;
use logcollection_otlp::{Client, Endpoint, Forwarder, Metrics, Settings, parse_pairs};
use tokio::task::JoinHandle;
use url::Url;

use crate::alerts::describe_failure;
use crate::flag_values::WebAddress;
use crate::panics::Task;
use crate::supervisor::Supervisor;

#[derive(Args)]
pub struct ForwardingOptions {
    /// Forward stored lines, gaps and verdicts to this OTLP/HTTP receiver. /v1/logs is added to its path
    #[arg(long, env = "LOGCOLLECTION_OTLP_ENDPOINT", hide_env_values = true, value_name = "URL")]
    #[arg(value_parser = WebAddress)]
    otlp_endpoint: Option<Url>,
    /// Headers for that receiver, with percent-encoded values. Set the variable to keep them out of the process list
    #[arg(long, env = "LOGCOLLECTION_OTLP_HEADERS", hide_env_values = true, value_name = "NAME=VALUE,...")]
    #[arg(requires = "otlp_endpoint")]
    otlp_headers: Option<String>,
    /// More headers, one `Name: value` on each line. The file is read for each request
    #[arg(long, env = "LOGCOLLECTION_OTLP_HEADERS_FILE", value_name = "FILE", requires = "otlp_endpoint")]
    otlp_headers_file: Option<PathBuf>,
    /// The PEM certificates to trust for that receiver [default: the system's]
    #[arg(long, env = "LOGCOLLECTION_OTLP_CA_FILE", value_name = "FILE", requires = "otlp_endpoint")]
    otlp_ca_file: Option<PathBuf>,
    /// Resource attributes for all that is forwarded, such as k8s.cluster.name=east
    #[arg(long, env = "LOGCOLLECTION_OTLP_ATTRIBUTES", value_name = "KEY=VALUE,...", requires = "otlp_endpoint")]
    otlp_attributes: Option<String>,
    /// Also forward the runs that ended since this time, such as 2026-01-02T00:00:00Z [default: when forwarding was
    /// first turned on]
    #[arg(long, env = "LOGCOLLECTION_OTLP_SINCE", value_name = "TIME", requires = "otlp_endpoint")]
    otlp_since: Option<Timestamp>,
    /// How many requests to that receiver may be under way
    #[arg(long, env = "LOGCOLLECTION_OTLP_CONCURRENCY", value_name = "N", default_value = "4")]
    otlp_concurrency: NonZeroU8,
}

/// `None` without an endpoint. The task ends soon after the supervisor is stopped.
pub async fn start(options: ForwardingOptions, supervisor: &Arc<Supervisor>) -> anyhow::Result<Option<JoinHandle<()>>> {
    let Some(url) = options.otlp_endpoint else { return Ok(None) };
    let (headers, headers_file, ca_file) = (options.otlp_headers, options.otlp_headers_file, options.otlp_ca_file);
    let client = Client::new(Endpoint { url, headers, headers_file, ca_file }).await?;
    let (supervisor, context) = (supervisor.clone(), supervisor.context.clone());
    let panics = context.metrics.panics.clone();
    let settings = Settings {
        since: options.otlp_since,
        concurrency: options.otlp_concurrency.get().into(),
        attributes: parse_pairs(&options.otlp_attributes.unwrap_or_default())
            .context("cannot use --otlp-attributes")?,
        describe_failure,
        is_ours: Box::new(move |id| {
            let registry = supervisor.registry();
            registry.serves(&id.namespace) && !registry.is_foreign(id)
        }),
        panic_guard: Box::new(move || panics.guard(Task::Forwarding)),
    };
    let metrics = Metrics::register(&context.metrics.registry)?;
    let forwarder = Forwarder::new(context.archive_writer.clone(), Box::new(client), settings, metrics);
    Ok(Some(tokio::spawn(async move {
        // A standby gets no further.
        if context.shutdown.run_until_cancelled(context.resumed.cancelled()).await.is_some() {
            // One thread at most, and none of those that collect. No namespace has this name.
            Share::of_tenant("/forwarding").run(forwarder.run(context.shutdown.clone())).await;
        }
    })))
}

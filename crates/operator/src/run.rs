//! Starts the operator's parts, and stops them in order.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use kube::Client;
use logcollection_archive::{Depot, Limits, Store};
use tokio_util::sync::CancellationToken;

use crate::cli::RunOptions;
use crate::collect::Context;
use crate::follow::{FollowSlots, Pace};
use crate::metrics::{Metrics, signed};
use crate::node_logs::Agents;
use crate::supervisor::Supervisor;
use crate::watch::{self, Feeds};
use crate::{access, controller, janitor, probes, process};

/// Kubernetes allows 30 s by default; we promise 10.
const SHUTDOWN: Duration = Duration::from_secs(8);
const OPENS_PER_SECOND: u32 = 200;

pub async fn run(options: RunOptions) -> anyhow::Result<()> {
    let stop = process::stop_signal()?;
    process::allow_more_files();

    let mut config = process::cluster().await?;
    let client = Client::try_from(config.clone()).context("cannot use the cluster's configuration")?;
    // Logs may be silent for hours, but a watch that is has lost its connection.
    config.read_timeout = Some(watch::SILENCE_LIMIT);
    let watch_client = Client::try_from(config.clone())?;

    let metrics = Arc::new(Metrics::new()?);
    metrics.spool_capacity.set(signed(options.spool_size));
    let observer = metrics.clone();
    let store = Store::create(&options.store)?.observed_by(move |request| observer.observe_store(request));
    metrics.watch_volumes(store.folder(), options.spool.as_deref());
    let RunOptions { spool_size: spool_bytes, roll_after, max_retention, namespace_quota, .. } = options;
    let limits = Limits { spool_bytes, roll_after, max_retention, namespace_quota };
    let depot = Depot::open(store, options.spool.as_deref(), limits)?;

    let agents = match &options.agent_namespace {
        Some(namespace) => {
            Some(Arc::new(Agents::start(&watch_client, namespace, metrics.unreachable_agents.clone()).await?))
        }
        None => None,
    };

    let context = Arc::new(Context {
        client,
        feeds: Feeds::new(watch_client.clone()),
        depot: depot.clone(),
        metrics,
        opens: Arc::new(Pace::new(OPENS_PER_SECOND)),
        follow_slots: Arc::new(FollowSlots::new(options.max_follows_per_node)),
        agents,
        shutdown: CancellationToken::new(),
    });
    let supervisor = Arc::new(Supervisor::new(context.clone(), options.namespaces));
    let listener = process::listen(options.metrics_listen, "--metrics-listen").await?;
    tracing::info!(address = %listener.local_addr()?, "serving metrics");
    let readers = access::start(options.listen, config, depot.archive(), options.read_memory)?;
    tracing::info!(store = options.store, version = env!("CARGO_PKG_VERSION"), "collecting");

    tokio::select! {
        result = probes::serve(listener, supervisor.clone()) => result.context("cannot serve metrics")?,
        () = controller::run(watch_client, supervisor.clone()) => anyhow::bail!("the watch of LogCollections ended"),
        error = readers => return Err(error),
        () = janitor::run(supervisor.clone()) => {}
        () = stop => {}
    }
    tracing::info!("stopping");
    let flush = async {
        supervisor.stop().await;
        depot.flush().await;
    };
    if tokio::time::timeout(SHUTDOWN, flush).await.is_err() {
        tracing::warn!(
            bytes = depot.spooled_bytes(),
            "the store did not take everything; the next start carries on from the spool"
        );
    }
    Ok(())
}

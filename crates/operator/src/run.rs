//! Starts the operator's parts, and stops them in order.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use futures::future::OptionFuture;
use kube::{Api, Client};
use logcollection_archive::{ArchiveWriter, Limits, Store};
use logcollection_ingest::{Agents, NodeSlots, RateLimiter, log_client};
use logcollection_query::QueryService;
use logcollection_runtime::listen;
use logcollection_server::Tls;
use tokio_util::sync::CancellationToken;

use crate::alerts::Sender;
use crate::cli::RunOptions;
use crate::collect::{AttachmentSlots, Context};
use crate::editor::RunEditor;
use crate::metrics::{Metrics, signed};
use crate::panics::Task;
use crate::shard::{Election, Shard};
use crate::supervisor::Supervisor;
use crate::watch::{self, Feeds};
use crate::{access, cluster, cluster_id, controller, janitor, probes, process, tls, unserved};

/// Kubernetes allows 30 s by default; we promise 10.
const SHUTDOWN: Duration = Duration::from_secs(8);
/// A stream takes up to three requests to attach, so this is about a hundred streams.
const OPENS_PER_SECOND: u32 = 320;

pub async fn run(options: RunOptions) -> anyhow::Result<()> {
    let sign_in = options.oidc.settings(options.external_url.as_ref())?;
    let stop = process::stop_signal()?;
    process::allow_more_files();

    let mut cluster = process::cluster().await?;
    let client = cluster.client().context("cannot use the cluster's configuration")?;
    let log_client = log_client(&cluster)?;
    // Logs may be silent for hours, but a watch that is has lost its connection.
    cluster.config.read_timeout = Some(watch::SILENCE_LIMIT);
    // The client's own retries last for minutes, and would hide a kind that answers only 429 or 503.
    cluster.config.default_retry = false;
    let watch_client = cluster.client()?;

    let (metrics, shard) = (Arc::new(Metrics::new()?), options.shard.clone().map(Shard::new).map(Arc::new));
    let (archive_writer, resumed) = (claim_archive(&options, &metrics, shard.clone())?, CancellationToken::new());
    if shard.is_none() {
        archive_writer.resume(|_| true)?;
        resumed.cancel();
    }
    let agents = options.agent_namespace.as_deref();
    let unreachable = metrics.unreachable_agents.clone();
    let agents = agents
        .map(|namespace| Agents::start(&watch_client, namespace, Arc::new(move |change| unreachable.add(change))));
    let agents = OptionFuture::from(agents).await.transpose()?.map(Arc::new);
    let context = Arc::new(Context {
        client: client.clone(),
        turns: Arc::default(),
        log_client,
        feeds: Feeds::new(watch_client.clone(), metrics.panics.clone(), options.namespaces.is_empty()),
        neighbourhoods: Default::default(),
        archive_writer: archive_writer.clone(),
        metrics,
        opens: Arc::new(RateLimiter::new(OPENS_PER_SECOND)),
        node_slots: Arc::new(NodeSlots::new(options.max_follows_per_node)),
        attachment_slots: AttachmentSlots::default(),
        agents,
        alerts: (!options.alertmanagers.is_empty()).then(Arc::default),
        external_url: options.external_url.clone(),
        cause_rules: options.cause_rules.unwrap_or_default(),
        shard: shard.clone(),
        resumed,
        catalogs_loaded: CancellationToken::new(),
        shutdown: CancellationToken::new(),
    });
    let supervisor = Arc::new(Supervisor::new(context, options.namespaces));
    let forwarding = crate::forwarding::start(options.forwarding, &supervisor).await?;
    let listener = listen(options.metrics_listen, "--metrics-listen")?;
    tracing::info!(address = %listener.local_addr()?, "serving metrics");
    let reads = listen(options.listen, "--listen")?.into_std()?;
    let tls::Identity { certificate, acceptor } = tls::Identity::generate(&cluster.config.default_namespace)?;
    if let Some((pod, uid)) = options.pod_name.zip(options.pod_uid) {
        tokio::spawn(tls::publish(Api::default_namespaced(client.clone()), certificate.clone(), pod, uid));
    }
    let (mut election, mut replica) = (None, None);
    if let Some((shard, ip)) = shard.zip(options.pod_ip) {
        let host = std::env::var("HOSTNAME").unwrap_or_default();
        let identity = replica.insert(format!("{host}_{}", archive_writer.spool_id()?)).clone();
        let address = SocketAddr::new(ip, reads.local_addr()?.port());
        election = Some(Election::new(Api::default_namespaced(client), shard, identity, address, certificate));
    }
    let tls = Tls { acceptor, is_required: options.require_tls };
    let queries = QueryService::new(archive_writer.archive()).with_rules(options.cause_rules.unwrap_or_default());
    if let Some(alerts) = supervisor.context.alerts.clone() {
        let (metrics, evidence) = (&supervisor.context.metrics, options.alert_evidence.then(|| queries.clone()));
        let RunOptions { alertmanagers, external_url, .. } = options;
        let sender = Sender { alerts, alertmanagers, external_url, evidence, errors: metrics.alert_errors.clone() };
        sender.spawn(metrics.panics.guard(Task::Alerts)).context("cannot make a client for Alertmanager")?;
    }
    let editor = RunEditor::new(supervisor.clone());
    let readers = access::start((reads, tls), sign_in, cluster, queries, editor, options.read_memory, replica)?;
    tracing::info!(store = options.store, version = env!("CARGO_PKG_VERSION"), "collecting");

    tokio::select! {
        result = probes::serve(listener, supervisor.clone()) => result.context("cannot serve metrics")?,
        Err(error) = verify_store(archive_writer.store(), &supervisor.context.client, options.cluster_id) => return Err(error),
        Err(error) = lead(&supervisor, election.as_mut(), watch_client) => return Err(error),
        error = readers => return Err(error),
        () = stop => {}
    }
    tracing::info!("stopping");
    let flush = async {
        // A collection that is busy with a slow pattern must not keep the others' lines in the spool.
        let stopped = async { tokio::join!(supervisor.stop(), OptionFuture::from(forwarding)) };
        tokio::time::timeout(SHUTDOWN / 2, stopped).await.ok();
        archive_writer.flush().await;
    };
    let flushed = tokio::select! {
        biased;
        result = tokio::time::timeout(SHUTDOWN, flush) => result.is_ok(),
        Some(_) = OptionFuture::from(election.as_mut().map(Election::hold)) => false,
    };
    if !flushed {
        tracing::warn!(
            bytes = archive_writer.spooled_bytes(),
            "the store did not take everything; the next start carries on from the spool"
        );
    }
    OptionFuture::from(election.as_mut().map(Election::resign)).await;
    Ok(())
}

fn claim_archive(
    options: &RunOptions,
    metrics: &Arc<Metrics>,
    shard: Option<Arc<Shard>>,
) -> anyhow::Result<ArchiveWriter> {
    let store = match shard {
        Some(shard) => Store::open_shared(&options.store)?.writable_while(move || shard.is_leading()),
        None => Store::create(&options.store)?,
    };
    metrics.spool_capacity.set(signed(options.spool_size));
    metrics.watch_volumes(store.folder(), options.spool.as_deref());
    let observer = metrics.clone();
    let store = store.checked().observed_by(move |request| observer.observe_store(request));
    let RunOptions { spool_size: spool_bytes, roll_after, max_retention, namespace_quota, store_reserve, .. } =
        *options;
    let limits = Limits { spool_bytes, roll_after, max_retention, namespace_quota, store_reserve, ..Limits::default() };
    Ok(ArchiveWriter::claim(store, options.spool.as_deref(), limits)?)
}

/// Until this is done, lines wait in the spool.
async fn verify_store(store: &Store, client: &Client, given_id: Option<String>) -> anyhow::Result<()> {
    let cluster_id = match given_id {
        Some(given) => Some(given),
        None => cluster_id::find(client).await,
    };
    cluster_id.iter().for_each(|id| tracing::info!(cluster_id = id, "identified the cluster"));
    Ok(store.verify(cluster_id).await?)
}

/// Collects, as soon as and as long as it is this process's turn.
async fn lead(
    supervisor: &Arc<Supervisor>,
    mut election: Option<&mut Election>,
    client: Client,
) -> anyhow::Result<Infallible> {
    let Context { archive_writer, agents, shard, resumed, .. } = &*supervisor.context;
    if let Some(election) = &mut election {
        // The store has moved on since anything in the spool was written.
        tokio::select! {
            won = election.win(|| archive_writer.resume(|_| false)) => won?,
            never = controller::stand_by(supervisor) => match never {},
        }
    }
    if let Some(agents) = agents {
        agents.publish_key(&client, shard.as_ref().map(|shard| shard.name.as_str()));
    }
    let tidy = async {
        if shard.is_some() {
            // Collections may have moved to other shards while the spool lay unused.
            while !supervisor.registry().has_listed_collections() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            archive_writer.resume(|id| !supervisor.registry().is_foreign(id))?;
            resumed.cancel();
        }
        let unserved = OptionFuture::from(shard.as_ref().map(|_| unserved::run(supervisor)));
        let is_default = shard.as_ref().is_none_or(|shard| shard.is_default());
        let cluster_collections = OptionFuture::from(is_default.then(|| cluster::run(supervisor, &client)));
        tokio::join!(janitor::run(supervisor), unserved, cluster_collections);
        bail!("the janitor ended")
    };
    tokio::select! {
        () = controller::run(supervisor.clone()) => bail!("the watch of LogCollections ended"),
        error = tidy => error,
        Some(leader) = OptionFuture::from(election.map(Election::hold)) => {
            bail!("{leader} has taken the shard over; exiting, to start again as a standby")
        }
    }
}

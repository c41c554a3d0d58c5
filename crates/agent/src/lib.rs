//! The node agent: holds the runtime's log files open, and serves their bytes to the operator, which does all the
//! parsing. `docs/reference/agent.md` describes it, and the `ingest` crate is the other end.

mod container_files;
mod first_files;
mod folder;
mod holds;
pub mod leases;
mod log_file;
mod reader;
mod serve;
#[cfg(test)]
mod tests;
pub mod tls;
pub mod wire;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::routing::get;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Api;
use logcollection_runtime::{listen, process, tune_log_stream};
use prometheus::{Registry, TextEncoder};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use self::folder::LogFolder;
use self::holds::Holds;
pub use self::holds::{HoldLimits, RENEW};
use self::leases::{Peer, Peers, Role};
pub use self::serve::HEARTBEAT;
use self::tls::Identity;

/// The kubelet takes over a second to notice a container's exit and remove its file. Polling needs no inotify
/// instance, of which busy nodes run out.
const SCAN: Duration = Duration::from_millis(250);
/// Sending costs as much as a hundred lines do, so readers are woken all at once, and only after so many scans.
const SCANS_BETWEEN_SENDS: usize = 2;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);

/// The flags of `logcollection-operator agent`, whose help describes them.
pub struct Config {
    pub log_dir: PathBuf,
    pub listen: SocketAddr,
    pub metrics_listen: SocketAddr,
    pub node: String,
    pub pod_ip: IpAddr,
    pub pod_name: Option<String>,
    pub pod_uid: Option<String>,
    pub operator_namespace: String,
    pub limits: HoldLimits,
}

/// Serves until the process is told to stop.
pub async fn run(options: Config) -> anyhow::Result<()> {
    let stop = process::stop_signal()?;
    process::allow_more_files();
    let log_dir = options.log_dir.clone();
    let root = tokio::task::spawn_blocking(move || LogFolder::open(&log_dir)).await?;
    let root = root.with_context(|| format!("cannot open {}; set --log-dir", options.log_dir.display()))?;
    let registry = Registry::new_custom(Some("logcollection_agent".into()), None)?;
    let holds = Arc::new(Holds::new(root, options.limits, &registry)?);

    let mut cluster = process::cluster().await?;
    cluster.config.read_timeout = Some(logcollection_runtime::SILENCE_LIMIT);
    let client = cluster.client().context("cannot use the cluster's configuration")?;
    let (identity, operators) = (Identity::generate()?, watch::Sender::<Peers>::default());
    let known = operators.subscribe();
    let acceptor = identity.acceptor(move |key| known.borrow().iter().flatten().any(|(_, peer)| peer.key.0 == key))?;

    let listener = listen(options.listen, "--listen")?;
    let address = SocketAddr::new(options.pod_ip, listener.local_addr()?.port());
    let probes = listen(options.metrics_listen, "--metrics-listen")?;
    tracing::info!(address = %probes.local_addr()?, "serving metrics");
    tracing::info!(%address, node = options.node, version = env!("CARGO_PKG_VERSION"), "serving log files");

    // The Lease then goes with the pod, and so with its node.
    let owner = options.pod_name.zip(options.pod_uid).map(|(name, uid)| OwnerReference {
        api_version: "v1".into(),
        kind: "Pod".into(),
        name,
        uid,
        ..Default::default()
    });
    let (own, mut listed) = (Api::default_namespaced(client.clone()), operators.subscribe());
    let publish = async {
        listed.wait_for(Option::is_some).await.ok();
        leases::publish(own, Role::Agent, options.node, Peer { key: identity.public, address: Some(address) }, owner)
            .await
    };
    let scanned = holds.clone();
    // The scan has a thread of its own, so that no number of readers makes it late.
    let scanner = tokio::task::spawn_blocking(move || {
        let mut next_survey = Instant::now();
        loop {
            for _ in 0..SCANS_BETWEEN_SENDS {
                if Instant::now() >= next_survey {
                    next_survey = Instant::now() + first_files::SURVEY;
                    scanned.survey(Instant::now());
                }
                std::thread::sleep(SCAN);
                scanned.scan();
            }
            let news = scanned.take_news();
            if !news.is_empty() {
                // From the readers' own thread, which then wakes once for all of them.
                tokio::spawn(async move { news.iter().for_each(|changed| changed.send_replace(())) });
            }
        }
    });
    tokio::select! {
        result = serve_probes(probes, registry, operators.subscribe()) => result.context("cannot serve metrics"),
        never = leases::follow(Api::namespaced(client, &options.operator_namespace), Role::Operator, None, operators.clone()) => match never {},
        never = publish => match never {},
        () = accept(listener, acceptor, holds) => Ok(()),
        result = scanner => result.context("the scan of the log folder ended"),
        () = stop => Ok(()),
    }
}

async fn accept(mut listener: TcpListener, acceptor: TlsAcceptor, holds: Arc<Holds>) {
    loop {
        // Unlike tokio's, this waits out errors such as a lack of descriptors.
        let (stream, peer) = axum::serve::Listener::accept(&mut listener).await;
        tune_log_stream(&stream).ok();
        let (handshake, holds) = (timeout(HANDSHAKE_DEADLINE, acceptor.accept(stream)), holds.clone());
        tokio::spawn(async move {
            if let Err(error) = async { serve::answer(holds, handshake.await??).await }.await {
                tracing::debug!(%peer, %error, "a connection ended");
            }
        });
    }
}

async fn serve_probes(
    listener: TcpListener,
    registry: Registry,
    operators: watch::Receiver<Peers>,
) -> std::io::Result<()> {
    let metrics = async move || {
        let text = TextEncoder::new().encode_to_string(&registry.gather()).unwrap_or_default();
        ([(http::header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
    };
    let ready = async move || match operators.borrow().is_some() {
        true => (http::StatusCode::OK, "ok\n"),
        false => {
            (http::StatusCode::SERVICE_UNAVAILABLE, "the operator's Leases have not been listed yet; see the log\n")
        }
    };
    let routes =
        axum::Router::new().route("/metrics", get(metrics)).route("/healthz", get("ok\n")).route("/readyz", get(ready));
    axum::serve(listener, routes).await
}

//! Serves the read API, behind Kubernetes' own authentication and RBAC.

mod gate;
mod reviews;

use std::net::SocketAddr;

use anyhow::{Context, Result};
use kube::{Client, Config};
use logcollection_archive::Archive;
use logcollection_reader::{Library, http};
use tokio::sync::oneshot;

use self::gate::RbacGate;

/// Readers get one thread of their own, so that however much they ask for, no follower waits behind them.
/// The future ends only if that thread fails.
pub fn start(
    address: SocketAddr,
    mut cluster: Config,
    archive: Archive,
    memory: u64,
) -> Result<impl Future<Output = anyhow::Error>> {
    let listener = std::net::TcpListener::bind(address);
    let listener = listener.with_context(|| format!("cannot listen on {address}; set --listen"))?;
    listener.set_nonblocking(true)?;
    tracing::info!(address = %listener.local_addr()?, "serving the read API");
    // A reader should hear at once that access cannot be checked.
    cluster.default_retry = false;
    let serve = async move {
        let (listener, gate) = (listener.try_into()?, RbacGate::new(Client::try_from(cluster)?));
        match http::serve(listener, Library::new(archive), gate, memory).await {}
    };
    let (report, failure) = oneshot::channel::<Result<()>>();
    std::thread::Builder::new().name("readers".into()).spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(4).build();
        report.send(runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(serve))).ok();
    })?;
    Ok(async {
        let error = failure.await.ok().and_then(Result::err).unwrap_or_else(|| anyhow::anyhow!("its thread ended"));
        error.context("cannot serve the read API")
    })
}

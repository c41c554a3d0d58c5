//! Serves the read API, behind Kubernetes' own authentication and RBAC.

use std::sync::Arc;

use anyhow::Result;
use logcollection_client::Cluster;
use logcollection_isolation::{MAX_THREADS, search_threads};
use logcollection_query::QueryService;
use logcollection_server::{Listener, Peers, RbacAuthorizer, SignIn, SignInSettings, Tls};
use tokio::sync::oneshot;

use crate::editor::RunEditor;
use crate::shard::Forwarder;

/// Readers get one thread of their own, so that however much they ask for, no follower waits behind them.
/// The future ends only if that thread fails. `replica` is this process's name in a shard's Lease.
pub fn start(
    (listener, tls): (std::net::TcpListener, Tls),
    sign_in: Option<SignInSettings>,
    mut cluster: Cluster,
    queries: QueryService,
    editor: RunEditor,
    memory: u64,
    replica: Option<String>,
) -> Result<impl Future<Output = anyhow::Error>> {
    tracing::info!(address = %listener.local_addr()?, "serving the read API");
    // A reader should hear at once that access cannot be checked.
    cluster.config.default_retry = false;
    let serve = async move {
        let (listener, client) = (Listener { tcp: listener.try_into()?, tls: Some(tls) }, cluster.client()?);
        let peers = replica.map(|identity| Box::new(Forwarder::new(client.clone(), identity)) as Box<dyn Peers>);
        let sign_in = sign_in.map(|settings| SignIn::new(settings, client.clone())).transpose()?.map(Arc::new);
        sign_in.iter().for_each(|sign_in| sign_in.report_on_provider());
        let (authorizer, editor) = (RbacAuthorizer::new(client, sign_in.clone()), Some(Box::new(editor) as _));
        match logcollection_server::serve(listener, queries, authorizer, sign_in, peers, editor, memory).await {}
    };
    let (report, failure) = oneshot::channel::<Result<()>>();
    std::thread::Builder::new().name("readers".into()).spawn(move || {
        let threads = 4 + MAX_THREADS + search_threads();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(threads).build();
        report.send(runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(serve))).ok();
    })?;
    Ok(async {
        let error = failure.await.ok().and_then(Result::err).unwrap_or_else(|| anyhow::anyhow!("its thread ended"));
        error.context("cannot serve the read API")
    })
}

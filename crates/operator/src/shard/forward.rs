//! Passes a reader's request to the leader of the collection's shard, whose spool has the newest lines.

use std::net::SocketAddr;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderValue, Request, Uri};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client, ResourceExt};
use logcollection_api::LogCollection;
use logcollection_reader::Scope;
use logcollection_reader::http::Peers;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::election::{ADDRESS, RENEW, holder};
use super::{lease_name, shard_of};

/// Two replicas that disagree on who leads must not pass a request back and forth.
const FORWARDED: &str = "x-logcollection-forwarded";
const LOOKUP_DEADLINE: Duration = Duration::from_secs(5);

pub struct Forwarder {
    pub client: Client,
    /// This replica's, as a Lease would name it.
    pub identity: String,
}

impl Forwarder {
    async fn lease(&self, name: &str) -> Option<Lease> {
        let leases = Api::<Lease>::default_namespaced(self.client.clone());
        timeout(LOOKUP_DEADLINE, leases.get(name)).await.ok()?.ok()
    }

    async fn ask_leader(&self, scope: &Scope, uri: &Uri, headers: &HeaderMap) -> Option<Response> {
        let collections = Api::<LogCollection>::namespaced(self.client.clone(), scope.namespace.as_ref()?);
        let collection = timeout(LOOKUP_DEADLINE, collections.get_metadata(scope.name.as_ref()?)).await.ok()?.ok()?;
        let lease = self.lease(&lease_name(shard_of(&collection.metadata))).await?;
        holder(&lease).filter(|leader| *leader != self.identity)?;
        tokio::select! {
            answer = send(lease.annotations().get(ADDRESS)?.parse().ok()?, uri, headers) => answer,
            () = self.stops_renewing(lease.clone()) => None,
        }
    }

    /// A frozen leader still accepts connections, and a working one may take long to answer.
    async fn stops_renewing(&self, mut known: Lease) {
        loop {
            sleep(2 * RENEW).await;
            match self.lease(&known.name_any()).await {
                Some(lease) if lease != known && holder(&lease) == holder(&known) => known = lease,
                _ => return,
            }
        }
    }
}

async fn send(address: SocketAddr, uri: &Uri, headers: &HeaderMap) -> Option<Response> {
    let socket = TcpStream::connect(address).await.ok()?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await.ok()?;
    tokio::spawn(connection);
    let mut request = Request::get(uri.path_and_query()?.as_str()).body(Body::empty()).ok()?;
    *request.headers_mut() = headers.clone();
    request.headers_mut().insert(FORWARDED, HeaderValue::from_static("1"));
    Some(sender.send_request(request).await.ok()?.map(Body::new))
}

impl Peers for Forwarder {
    fn ask<'a>(&'a self, scope: &'a Scope, uri: &'a Uri, headers: &'a HeaderMap) -> BoxFuture<'a, Option<Response>> {
        Box::pin(async move {
            if headers.contains_key(FORWARDED) { None } else { self.ask_leader(scope, uri, headers).await }
        })
    }
}

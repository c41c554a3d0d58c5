//! Which nodes have an agent, and whether it answers.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::{Api, Client};
use logcollection_agent::leases::{self, Peer, Peers, Role};
use logcollection_agent::tls::Identity;
use logcollection_agent::wire::{Connection, Operation, PodRef, Reply, Request};
use logcollection_archive::RunWriter;
use logcollection_runtime::{lock, retry_delay, tune_log_stream};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::sync::CancellationToken;

use crate::read_ahead::ReadAhead;

const LEASE: &str = "logcollection-operator";
const WAIT_FOR_LEASES: Duration = Duration::from_secs(10);
const CALL_DEADLINE: Duration = Duration::from_secs(5);
/// An agent that has only just gone down is likely to come back, with lines that `pods/log` lacks.
pub const AGENT_GRACE: Duration = Duration::from_secs(30);

/// The name in which a run's files are held.
pub(super) fn holder(run: &RunWriter) -> String {
    run.id().to_string()
}

pub type Call = Connection<TlsStream<ReadAhead<TcpStream>>>;

/// Adds to the number of agents that do not answer.
pub type GaugeDelta = Arc<dyn Fn(i64) + Send + Sync>;

pub struct Agents {
    identity: Identity,
    peers: watch::Receiver<Peers>,
    endpoints: Mutex<HashMap<String, Arc<Endpoint>>>,
    unreachable: GaugeDelta,
}

impl Agents {
    /// Waits briefly to learn of the agents, or the first streams would be read as if there were none.
    pub async fn start(client: &Client, namespace: &str, unreachable: GaugeDelta) -> anyhow::Result<Self> {
        let (identity, (sender, mut peers)) = (Identity::generate()?, watch::channel(None));
        tokio::spawn(leases::follow(Api::namespaced(client.clone(), namespace), Role::Agent, None, sender));
        timeout(WAIT_FOR_LEASES, peers.wait_for(Option::is_some)).await.ok();
        Ok(Self { identity, peers, endpoints: Mutex::default(), unreachable })
    }

    /// Each shard has a key of its own, which only its leader may publish.
    pub fn publish_key(&self, client: &Client, shard: Option<&str>) {
        let name = shard.map_or_else(|| LEASE.into(), |shard| format!("{LEASE}-{shard}"));
        let own = Peer { key: self.identity.public.clone(), address: None };
        tokio::spawn(leases::publish(Api::default_namespaced(client.clone()), Role::Operator, name, own, None));
    }

    fn peer(&self, node: &str) -> Option<Peer> {
        self.peers.borrow().as_ref()?.get(node).cloned()
    }

    pub fn serves(&self, node: &str) -> bool {
        self.peer(node).is_some()
    }

    /// The endpoint is a new one each time that the agent starts.
    pub(crate) fn endpoint(&self, node: &str) -> Option<Arc<Endpoint>> {
        let (peer, mut endpoints) = (self.peer(node), lock(&self.endpoints));
        if endpoints.get(node).and_then(|endpoint| endpoint.peer()) != peer.as_ref() {
            endpoints.retain(|node, endpoint| self.peer(node).is_some_and(|peer| endpoint.peer() == Some(&peer)));
            let peer = peer?;
            let (address, connector) = (peer.address?, self.identity.connector(peer.key.clone()).ok()?);
            let (node, peers, unreachable) = (node.to_owned(), self.peers.clone(), self.unreachable.clone());
            let (down_since, retired) = Default::default();
            endpoints.insert(
                node.clone(),
                Arc::new(Endpoint { node, peer, peers, address, connector, down_since, retired, unreachable }),
            );
        }
        endpoints.get(node).cloned()
    }

    /// Ends when the node has another agent than `known`, or none.
    pub(crate) async fn replaced(&self, node: &str, known: Option<&Endpoint>) {
        replaced(self.peers.clone(), node, known.map(|endpoint| &endpoint.peer)).await
    }
}

async fn replaced(mut peers: watch::Receiver<Peers>, node: &str, known: Option<&Peer>) {
    let differs =
        |peers: &Peers| peers.as_ref().and_then(|peers| peers.get(node)).filter(|peer| peer.address.is_some()) != known;
    if peers.wait_for(differs).await.is_err() {
        std::future::pending().await
    }
}

pub struct Endpoint {
    node: String,
    peer: Peer,
    peers: watch::Receiver<Peers>,
    address: SocketAddr,
    connector: TlsConnector,
    down_since: watch::Sender<Option<Instant>>,
    /// Cancelled when the agent's Lease has gone or changed. A Lease that comes back unchanged gets a new endpoint.
    retired: CancellationToken,
    unreachable: GaugeDelta,
}

impl Endpoint {
    fn peer(&self) -> Option<&Peer> {
        (!self.retired.is_cancelled()).then_some(&self.peer)
    }

    /// Returns the first reply, and the connection with any others.
    pub async fn call(&self, request: &Request) -> io::Result<(Reply, Call)> {
        let call = async {
            let stream = TcpStream::connect(self.address).await?;
            tune_log_stream(&stream)?;
            let mut call =
                Connection::new(self.connector.connect(self.address.ip().into(), ReadAhead::new(stream)).await?);
            call.ask(request).await?;
            io::Result::Ok((call.reply().await?, call))
        };
        let answer = timeout(CALL_DEADLINE, call).await??;
        if self.down_since.send_if_modified(|since| since.take().is_some()) {
            tracing::info!(node = self.node, "the agent answers again");
        }
        Ok(answer)
    }

    pub fn down_since(&self) -> Option<Instant> {
        *self.down_since.borrow()
    }

    pub fn mark_down(self: &Arc<Self>, error: &io::Error) {
        let now = Instant::now();
        if self.down_since.send_if_modified(|since| since.is_none() && since.replace(now).is_none()) {
            tracing::warn!(node = self.node, address = %self.address, %error, "cannot reach the agent; using pods/log");
            tokio::spawn(self.clone().probe(now));
        }
    }

    /// Waits until the agent answers, or this endpoint is retired.
    pub async fn until_up(&self) {
        self.retired.run_until_cancelled(self.down_since.subscribe().wait_for(Option::is_none)).await;
    }

    /// Counts the agent as unreachable until it answers or is gone, whether or not a stream is left to care.
    async fn probe(self: Arc<Self>, since: Instant) {
        let nothing = Request { holder: String::new(), pod: PodRef::default(), ask: Operation::Hold(Vec::new()) };
        let calls = async {
            let mut failures = 0;
            while self.down_since() == Some(since) && self.call(&nothing).await.is_err() {
                tokio::time::sleep(retry_delay(failures)).await;
                failures = failures.saturating_add(1);
            }
        };
        (self.unreachable)(1);
        tokio::select! {
            () = calls => {}
            () = replaced(self.peers.clone(), &self.node, Some(&self.peer)) => self.retired.cancel(),
        }
        (self.unreachable)(-1);
    }
}

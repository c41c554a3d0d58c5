//! Which nodes have an agent, and whether it answers.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::{Api, Client};
use prometheus::IntGauge;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::sync::CancellationToken;

use crate::agent::leases::{self, Card, Cards, Role};
use crate::agent::tls::Identity;
use crate::agent::wire::{Ask, Connection, PodRef, Reply, Request};
use crate::{lock, retry_delay};

const LEASE: &str = "logcollection-operator";
const WAIT_FOR_LEASES: Duration = Duration::from_secs(10);
const CALL_DEADLINE: Duration = Duration::from_secs(5);

pub type Call = Connection<TlsStream<TcpStream>>;

pub struct Agents {
    identity: Identity,
    cards: watch::Receiver<Cards>,
    endpoints: Mutex<HashMap<String, Arc<Endpoint>>>,
    unreachable: IntGauge,
}

impl Agents {
    /// Waits briefly to learn of the agents, or the first streams would be read as if there were none.
    pub async fn start(client: &Client, namespace: &str, unreachable: IntGauge) -> anyhow::Result<Self> {
        let (identity, (sender, mut cards)) = (Identity::generate()?, watch::channel(None));
        tokio::spawn(leases::follow(Api::namespaced(client.clone(), namespace), Role::Agent, None, sender));
        timeout(WAIT_FOR_LEASES, cards.wait_for(Option::is_some)).await.ok();
        Ok(Self { identity, cards, endpoints: Mutex::default(), unreachable })
    }

    /// Each shard has a key of its own, which only its leader may publish.
    pub fn publish_key(&self, client: &Client, shard: Option<&str>) {
        let name = shard.map_or_else(|| LEASE.into(), |shard| format!("{LEASE}-{shard}"));
        let own = Card { key: self.identity.public.clone(), address: None };
        tokio::spawn(leases::publish(Api::default_namespaced(client.clone()), Role::Operator, name, own, None));
    }

    fn card(&self, node: &str) -> Option<Card> {
        self.cards.borrow().as_ref()?.get(node).cloned()
    }

    pub fn serves(&self, node: &str) -> bool {
        self.card(node).is_some()
    }

    /// A new one each time that the agent starts.
    pub(super) fn endpoint(&self, node: &str) -> Option<Arc<Endpoint>> {
        let (card, mut endpoints) = (self.card(node), lock(&self.endpoints));
        if endpoints.get(node).and_then(|endpoint| endpoint.card()) != card.as_ref() {
            endpoints.retain(|node, endpoint| self.card(node).is_some_and(|card| endpoint.card() == Some(&card)));
            let card = card?;
            let (address, connector) = (card.address?, self.identity.connector(card.key.clone()).ok()?);
            let (node, cards, unreachable) = (node.to_owned(), self.cards.clone(), self.unreachable.clone());
            let (down_since, retired) = Default::default();
            endpoints.insert(
                node.clone(),
                Arc::new(Endpoint { node, card, cards, address, connector, down_since, retired, unreachable }),
            );
        }
        endpoints.get(node).cloned()
    }

    /// Ends when the node has another agent than `known`, or none.
    pub(super) async fn replaced(&self, node: &str, known: Option<&Endpoint>) {
        replaced(self.cards.clone(), node, known.map(|endpoint| &endpoint.card)).await
    }
}

async fn replaced(mut cards: watch::Receiver<Cards>, node: &str, known: Option<&Card>) {
    let differs =
        |cards: &Cards| cards.as_ref().and_then(|cards| cards.get(node)).filter(|card| card.address.is_some()) != known;
    if cards.wait_for(differs).await.is_err() {
        std::future::pending().await
    }
}

pub struct Endpoint {
    node: String,
    card: Card,
    cards: watch::Receiver<Cards>,
    address: SocketAddr,
    connector: TlsConnector,
    down_since: watch::Sender<Option<Instant>>,
    /// Nothing probes it any more. If its Lease comes back unchanged, it takes a new one.
    retired: CancellationToken,
    unreachable: IntGauge,
}

impl Endpoint {
    fn card(&self) -> Option<&Card> {
        (!self.retired.is_cancelled()).then_some(&self.card)
    }

    /// Returns the first reply, and the connection with any others.
    pub async fn call(&self, request: &Request) -> io::Result<(Reply, Call)> {
        let call = async {
            let stream = TcpStream::connect(self.address).await?;
            stream.set_nodelay(true)?;
            let mut call = Connection::new(self.connector.connect(self.address.ip().into(), stream).await?);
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

    /// Or until it is retired.
    pub async fn until_up(&self) {
        self.retired.run_until_cancelled(self.down_since.subscribe().wait_for(Option::is_none)).await;
    }

    /// Counts it as unreachable until it answers or is gone, whether or not a stream is left to care.
    async fn probe(self: Arc<Self>, since: Instant) {
        let nothing = Request { holder: String::new(), pod: PodRef::default(), ask: Ask::Hold(Vec::new()) };
        let calls = async {
            let mut failures = 0;
            while self.down_since() == Some(since) && self.call(&nothing).await.is_err() {
                tokio::time::sleep(retry_delay(failures)).await;
                failures = failures.saturating_add(1);
            }
        };
        self.unreachable.inc();
        tokio::select! {
            () = calls => {}
            () = replaced(self.cards.clone(), &self.node, Some(&self.card)) => self.retired.cancel(),
        }
        self.unreachable.dec();
    }
}

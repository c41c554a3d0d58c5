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
        if endpoints.get(node).map(|endpoint| &endpoint.card) != card.as_ref() {
            endpoints.retain(|node, endpoint| self.card(node).as_ref() == Some(&endpoint.card));
            let card = card?;
            let (address, connector) = (card.address?, self.identity.connector(card.key.clone()).ok()?);
            let (node, unreachable, (down_since, probing)) =
                (node.to_owned(), self.unreachable.clone(), Default::default());
            endpoints.insert(
                node.clone(),
                Arc::new(Endpoint { node, card, address, connector, down_since, probing, unreachable }),
            );
        }
        endpoints.get(node).cloned()
    }

    /// Ends when the node has another agent than `known`, or none.
    pub(super) async fn replaced(&self, node: &str, known: Option<&Endpoint>) {
        let known = known.map(|endpoint| &endpoint.card);
        let differs = |cards: &Cards| {
            cards.as_ref().and_then(|cards| cards.get(node)).filter(|card| card.address.is_some()) != known
        };
        if self.cards.clone().wait_for(differs).await.is_err() {
            std::future::pending().await
        }
    }
}

pub struct Endpoint {
    node: String,
    card: Card,
    address: SocketAddr,
    connector: TlsConnector,
    down_since: Mutex<Option<Instant>>,
    probing: tokio::sync::Mutex<()>,
    unreachable: IntGauge,
}

impl Endpoint {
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
        if lock(&self.down_since).take().is_some() {
            tracing::info!(node = self.node, "the agent answers again");
            self.unreachable.dec();
        }
        Ok(answer)
    }

    pub fn down_since(&self) -> Option<Instant> {
        *lock(&self.down_since)
    }

    pub fn mark_down(&self, error: &io::Error) {
        lock(&self.down_since).get_or_insert_with(|| {
            tracing::warn!(node = self.node, address = %self.address, %error, "cannot reach the agent; using pods/log");
            self.unreachable.inc();
            Instant::now()
        });
    }

    /// However many wait, one at a time asks.
    pub async fn until_up(&self) {
        let _turn = self.probing.lock().await;
        let nothing = Request { holder: String::new(), pod: PodRef::default(), ask: Ask::Hold(Vec::new()) };
        let mut failures = 0;
        while self.down_since().is_some() && self.call(&nothing).await.is_err() {
            tokio::time::sleep(retry_delay(failures)).await;
            failures = failures.saturating_add(1);
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.unreachable.sub(self.down_since().is_some().into());
    }
}

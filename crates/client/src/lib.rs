//! Finds a cluster, logs in and connects as kubectl does. Every program's clients come from here.
//!
//! kube's own client runs an `exec` login three times for each client, forgets a renewed OIDC token, and refuses X.509
//! version 1 certificates. Its proxies also depend on cargo features, which differ between a workspace's build and one
//! program's. So this crate puts kube's layers over a connection of its own.

mod connection;
mod entries;
mod identity;
mod kubeconfig;
mod login;
mod proxy;

use anyhow::{Context, Result};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::{Client, Config};

pub use self::connection::Connector;
use self::identity::Identity;
pub use self::kubeconfig::Kubeconfig;
use self::login::Login;
pub use self::proxy::is_loopback;

pub type PoolBuilder = hyper_util::client::legacy::Builder;

/// A server, and the way to it. Clones, and all clients made from them, share one login.
#[derive(Clone)]
pub struct Cluster {
    /// Timeouts, retries and impersonation can be changed before a client is made.
    pub config: Config,
    proxy: Option<Intercept>,
    /// An `https` proxy is verified as the server is, which is kubectl's way. Otherwise the system's authorities do it.
    proxy_shares_authority: bool,
    identity: Option<Identity>,
    login: Option<Login>,
}

impl Cluster {
    /// The kubeconfig's context, or with none the cluster that this pod is in. `None` if there is neither.
    pub async fn find(kubeconfig: &Kubeconfig) -> Result<Option<Self>> {
        if !kubeconfig.names_context() {
            return Ok(Config::incluster().ok().map(Self::direct));
        }
        kubeconfig.log_in().await.context("cannot use the kubeconfig").map(Some)
    }

    /// Any other server, with no login, through the proxy that the environment names for it.
    pub fn without_login(config: Config) -> Result<Self> {
        let proxy = proxy::choose(&config.cluster_url, None, |name| std::env::var(name).ok())?;
        Ok(Self { proxy, proxy_shares_authority: false, ..Self::direct(config) })
    }

    fn direct(config: Config) -> Self {
        Self { config, proxy: None, proxy_shares_authority: true, identity: None, login: None }
    }

    pub fn client(&self) -> Result<Client> {
        let (tcp, pool) = (Self::tcp(), Self::pool());
        let Some(proxy) = &self.proxy else { return self.client_over(tcp, pool) };
        let address = proxy.uri().clone();
        if matches!(address.scheme_str(), Some("http" | "https")) {
            let mut plain = self.config.clone();
            plain.tls_server_name = None;
            plain.root_cert.take_if(|_| !self.proxy_shares_authority && address.scheme_str() == Some("https"));
            let tunnel = Tunnel::new(address, plain.rustls_https_connector_with_connector(tcp)?);
            self.client_over(proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth), pool)
        } else {
            let log_in =
                |socks: SocksV5<_>, (user, password): (&str, &str)| socks.with_auth(user.into(), password.into());
            self.client_over(proxy.raw_auth().into_iter().fold(SocksV5::new(address, tcp), log_in), pool)
        }
    }

    /// If so, a client made with [`Self::client_over`] would miss the proxy.
    pub fn has_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    /// What [`Self::client`] connects with.
    pub fn tcp() -> HttpConnector {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp
    }

    /// What [`Self::client`] keeps its connections in.
    pub fn pool() -> PoolBuilder {
        let mut pool = PoolBuilder::new(TokioExecutor::new());
        pool.pool_timer(TokioTimer::new());
        pool
    }
}

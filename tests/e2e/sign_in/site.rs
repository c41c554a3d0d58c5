//! A viewer's public address, with npm's oidc-provider beside it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};
use tokio_util::task::AbortOnDropHandle;

use super::visitor::Visitor;
use crate::harness::{Operator, Scenario, cluster, eventually, metrics};

/// With characters that basic authentication has to escape.
const CLIENT_SECRET: &str = "a+b/c:d";

pub struct Site {
    /// `--external-url`. It has a path, which reaches the operator as it does through an Ingress.
    pub url: String,
    pub issuer: String,
    flags: Vec<String>,
    backend: Arc<Mutex<String>>,
    _ingress: AbortOnDropHandle<()>,
    _provider: Child,
}

pub enum Provider {
    /// Plain HTTP, which a browser takes with no CA. It puts every claim in the ID token.
    Plain,
    /// Under the cluster's CA. It gives the claims only at its UserInfo endpoint.
    Tls,
    /// As `Plain`, for a client that has no secret.
    PublicClient,
}

impl Site {
    /// `accounts` holds each login's claims.
    pub async fn start(test: &Scenario, kind: Provider, accounts: Value) -> Self {
        let shipped = fs::read_to_string(cluster::repository("config/sign-in/sessions.yaml")).unwrap();
        fs::write(test.path("sessions.yaml"), shipped.replace("\n  namespace: logcollection-system", "")).unwrap();
        test.kubectl(&["apply", "--filename", test.path("sessions.yaml").to_str().unwrap()]);

        let (listener, backend) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::default());
        let url = format!("http://{}/logs", listener.local_addr().unwrap());
        let _ingress = AbortOnDropHandle::new(tokio::spawn(relay(listener, Arc::clone(&backend))));

        let client = json!({"client_id": "viewer", "redirect_uris": [format!("{url}/ui/callback")]});
        let mut settings = json!({"client": client, "accounts": accounts, "claimsInToken": true});
        let mut flags = Vec::new();
        if let Provider::PublicClient = kind {
            settings["client"]["token_endpoint_auth_method"] = json!("none");
        } else {
            settings["client"]["client_secret"] = json!(CLIENT_SECRET);
            fs::write(test.path("client-secret"), format!("{CLIENT_SECRET}\n")).unwrap();
            flags.push(format!("--oidc-client-secret-file={}", test.path("client-secret").display()));
        }
        if let Provider::Tls = kind {
            let pki = cluster::state().join("pki");
            (settings["tls"], settings["claimsInToken"]) = (json!(pki.join("serving")), json!(false));
            flags.push(format!("--oidc-ca-file={}", pki.join("ca.crt").display()));
        }
        let (_provider, issuer) = start_provider(test, &settings).await;
        flags.extend([format!("--external-url={url}"), format!("--oidc-issuer={issuer}")]);
        let claims = ["client-id=viewer", "username-claim=email", "groups-claim=groups", "extra-scope=groups"];
        flags.extend(claims.map(|flag| format!("--oidc-{flag}")));
        Self { url, issuer, flags, backend, _ingress, _provider }
    }

    /// Starts the operator with sign-in, and sends visitors to it.
    pub async fn serve(&self, operator: &mut Operator) {
        operator.args.extend(self.flags.clone());
        self.restart(operator).await;
    }

    pub async fn restart(&self, operator: &mut Operator) {
        operator.start().await;
        self.route_to(operator);
    }

    pub fn route_to(&self, operator: &Operator) {
        *self.backend.lock().unwrap() = read_address(operator);
    }

    pub fn at(&self, path: &str) -> String {
        format!("{}/ui/{path}", self.url)
    }

    /// Calls one of the `controls` of `provider.mjs`.
    pub async fn control(&self, control: &str, value: &str) {
        assert_eq!(Visitor::new().get(&format!("{}/control/{control}?value={value}", self.issuer)).await.status, 200);
    }

    pub async fn wait_name(&self, visitor: &mut Visitor, name: Option<&str>) {
        eventually("the session to change", async || {
            let session = visitor.fetch(&self.at("session")).await.json();
            ensure!(session["name"] == json!(name), "it is {session}");
            Ok(())
        })
        .await;
    }
}

/// Of its latest start.
pub fn read_address(operator: &Operator) -> String {
    let log = operator.log();
    let line = log.lines().rfind(|line| line.contains("serving the read API")).unwrap();
    metrics::logged_address(&format!("{line}\n"), "serving the read API").unwrap()
}

async fn start_provider(test: &Scenario, settings: &Value) -> (Child, String) {
    let root = PathBuf::from(std::env::var("CLUSTER_TOOLS").unwrap()).join("oidc-provider");
    // Node.js looks for packages beside the script.
    std::os::unix::fs::symlink(root.join("npm/node_modules"), test.path("node_modules")).unwrap();
    fs::copy(cluster::repository("tests/e2e/sign_in/provider/provider.mjs"), test.path("provider.mjs")).unwrap();
    let (mut node, log) = (Command::new(root.join("bin/node")), File::create(test.path("provider.log")).unwrap());
    node.arg(test.path("provider.mjs")).arg(settings.to_string()).env_clear().kill_on_drop(true);
    let node = node.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
    let issuer = eventually("the provider to listen", async || {
        let log = fs::read_to_string(test.path("provider.log"))?;
        Ok(log.lines().find_map(|line| line.strip_prefix("issuer ")).context(log.clone())?.to_owned())
    });
    (node, issuer.await)
}

async fn relay(listener: TcpListener, backend: Arc<Mutex<String>>) {
    while let Ok((mut socket, _)) = listener.accept().await {
        let backend = backend.lock().unwrap().clone();
        tokio::spawn(async move {
            tokio::io::copy_bidirectional(&mut socket, &mut TcpStream::connect(backend).await?).await
        });
    }
}

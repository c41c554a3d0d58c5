//! The way to the read API: encrypted, verified where the client can, and quick to say when it is blocked.

use std::fs;
use std::process::Command;

use anyhow::ensure;
use serde_json::json;
use tokio::net::{TcpSocket, TcpStream};

use super::front::{self, User};
use super::reader_token;
use crate::harness::{Scenario, batch, cluster, eventually};
use crate::kubeconfigs::proxies::Proxy;

#[tokio::test]
async fn tls_reaches_only_an_operator_that_has_published_its_certificate() {
    let test = Scenario::new().await;
    let mut operator = front::operator_with_certificate(&test).await;
    operator.start().await;
    // This reads through the API server, from an operator that refuses plain HTTP.
    front::publish(&test, &operator).await;
    let (admin, address) = (User::admin(&test), front::read_address(&operator).await);
    admin.assert_refused(&format!("list -A --operator-url http://{address}"), "requires TLS").await;

    test.collect(&test.create(batch::job("train", test.script("echo one; await on; echo two"))).await).await;
    let logs = format!("logs train -n {} --raw --operator-url https://{address}", test.namespace);
    let out = test.path("follow.out");
    eventually("a verified read", async || admin.read(&logs).await).await;
    let mut follow = admin.command(&format!("{logs} -f")).stdout(fs::File::create(&out).unwrap()).spawn().unwrap();
    let printed = async |expected: &str| {
        eventually("the follow to print", async || {
            ensure!(fs::read_to_string(&out)? == expected, "not yet");
            Ok(())
        })
        .await
    };
    printed("one\n").await;

    // The next start has another key, which the follow has to learn.
    operator.kill().await;
    operator.args.push(format!("--listen={address}"));
    operator.start().await;
    test.release("on");
    printed("one\ntwo\n").await;
    assert!(follow.wait().await.unwrap().success());

    // Only the proxy knows this name.
    let proxy = Proxy::leading_to("http", &address).await;
    let mut proxied = admin.command(&logs.replace(&address, "operator.invalid"));
    proxied.envs([("HTTPS_PROXY", &*proxy.url), ("NO_PROXY", "127.0.0.1")]);
    assert_eq!(cluster::stdout(proxied.output().await.unwrap()), "one\ntwo\n");

    test.kubectl(&["delete", "lease/replica"]);
    test.kubectl(&["wait", "--for=create", "lease/replica", "--timeout=60s"]);
    assert_openssl_verifies(&test, &address);

    operator.kill().await;
    let mut unpublished = test.operator().await;
    unpublished.start().await;
    fs::write(test.path("token"), reader_token(&test.namespace, "logcollection")).unwrap();
    let elsewhere = front::read_address(&unpublished).await;
    let list = |scheme| format!("list -A --token-file token --operator-url {scheme}://{elsewhere}");
    admin.read(&list("http")).await.unwrap();
    admin.assert_refused(&list("https"), "has published that certificate").await;
}

/// With the command of `docs/reference/access.md`, which curl's users need.
fn assert_openssl_verifies(test: &Scenario, address: &str) {
    let page = fs::read_to_string(cluster::repository("docs/reference/access.md")).unwrap();
    let (_, command) = page.split_once("```sh\nkubectl get leases").unwrap();
    let command = format!("kubectl get leases{}", command.split_once("```").unwrap().0);
    let name = format!("logcollection-operator.{}", test.namespace);
    let verify = format!(
        "openssl s_client -connect {address} -CAfile operator.pem -verify_hostname {name} -verify_return_error"
    );
    let script = format!("{}{verify} </dev/null", command.replace("logcollection-system", &test.namespace));
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script]).current_dir(test.path("")).env("KUBECONFIG", cluster::state().join("kubeconfig"));
    assert!(cluster::stdout(shell.output().unwrap()).contains("Verification: OK"));
}

#[tokio::test]
async fn a_port_that_drops_the_api_servers_packets_is_named_as_the_cause() {
    let test = Scenario::new().await;
    let mut operator = test.operator().await;
    operator.args = front::LISTEN.map(Into::into).into();
    operator.start().await;
    front::publish(&test, &operator).await;

    // Like a firewall, a listener whose queue is full drops what comes.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(front::LISTEN[1].parse().unwrap()).unwrap();
    let full = socket.listen(0).unwrap();
    let address = full.local_addr().unwrap();
    let _queued = TcpStream::connect(address).await.unwrap();
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "logcollection-operator"}});
    let ports = json!({"spec": {"ports": [{"name": "read", "port": 8081, "targetPort": address.port()}]}});
    test.patch(&service, ports).await;

    let admin = User::admin(&test);
    eventually("the plugin to give up", async || {
        let error = admin.read("list -A").await.err().map(|error| error.to_string()).unwrap_or_default();
        ensure!(error.contains("no answer in 9 s; a firewall"), "it says {error:?}");
        Ok(())
    })
    .await;
}

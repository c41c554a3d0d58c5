//! How long a session lasts, and where it holds.

use std::time::Duration;

use super::*;
use crate::harness::browser::http_client;
use crate::stores::store::Store;

const NAME: Option<&str> = Some("member@example.com");

fn leases(test: &Scenario) -> Vec<Value> {
    let listed = test.kubectl(&["get", "leases", "--selector=logcollection.dev/session-of", "--output=json"]);
    serde_json::from_value(serde_json::from_str::<Value>(&listed).unwrap()["items"].take()).unwrap()
}

#[tokio::test]
async fn a_session_outlasts_a_restart_but_not_sign_out_its_length_or_ten_newer_ones() {
    let test = Scenario::new().await;
    let site = Site::start(&test, Provider::Plain, json!({"member": account("member", &["vision"])})).await;
    let (mut operator, mut visitor) = (test.operator().await, Visitor::new());
    site.serve(&mut operator).await;
    visitor.sign_in(&site.at(""), "member").await;
    let secret = &visitor.cookies.iter().find(|(name, _)| name == "logcollection-session").unwrap().1;
    let public = Value::from(leases(&test)).to_string();
    assert!(!public.contains(secret) && !public.contains("member") && !operator.log().contains(secret), "{public}");
    // A second tab that finishes signing in leaves the first one's session alone.
    let mut first_tab = visitor.clone();
    assert_eq!(visitor.sign_in(&site.at("sign-in"), "member").await.status, 303);
    assert_eq!((first_tab.fetch(&site.at("main.js")).await.status, leases(&test).len()), (200, 1));
    operator.kill().await;
    site.restart(&mut operator).await;
    assert_eq!(visitor.get(&site.at("")).await.status, 200);

    for foreign in [("sec-fetch-site", "same-site"), ("origin", site.issuer.as_str())] {
        assert_eq!(visitor.send(Method::POST, &site.at("sign-out"), &[foreign]).await.status, 403);
    }
    assert_eq!(visitor.get(&site.at("signed-out")).await.location().unwrap().as_str(), site.at(""));
    let mut copy = visitor.clone();
    assert_eq!(visitor.send(Method::POST, &site.at("sign-out"), &[]).await.status, 204);
    assert_eq!(copy.fetch(&site.at("main.js")).await.status, 401);
    assert_eq!(leases(&test).len(), 0);

    let mut browsers = vec![Visitor::new(); 11];
    for browser in &mut browsers {
        browser.sign_in(&site.at(""), "member").await;
    }
    assert_eq!(leases(&test).len(), 10);
    site.wait_name(&mut browsers[0], None).await;
    site.wait_name(&mut browsers[1], NAME).await;

    operator.kill().await;
    operator.args.push("--oidc-session-length=2s".into());
    site.restart(&mut operator).await;
    assert_eq!(browsers[1].fetch(&site.at("session")).await.json()["name"], Value::Null);
    assert_eq!(visitor.sign_in(&site.at(""), "member").await.status, 303);
    wait_answer(&mut visitor, &site.at("main.js"), 401, "your session has ended").await;
    assert_eq!(visitor.get(&site.at("?run=a")).await.location().unwrap().as_str(), site.at("sign-in?run=a"));
    let before = leases(&test);
    Visitor::new().sign_in(&site.at(""), "member").await;
    assert_eq!(leases(&test).iter().filter(|lease| before.contains(lease)).count(), before.len() - 1);
}

#[tokio::test]
async fn every_replica_knows_a_session_and_its_end() {
    let test = Scenario::new().await;
    let site = Site::start(&test, Provider::Plain, json!({"member": account("member", &["vision"])})).await;
    let shipped = fs::read_to_string(cluster::repository("config/shards/shard-rbac.yaml")).unwrap();
    fs::write(test.path("rbac.yaml"), shipped.replace("\n  namespace: logcollection-system", "")).unwrap();
    test.kubectl(&["apply", "--filename", test.path("rbac.yaml").to_str().unwrap()]);
    test.kubectl(&["create", "rolebinding", "team", "--clusterrole=view", "--group=vision"]);
    let (store, mut replicas) = (Store::minio(&test).await, Vec::new());
    for shard in ["default", "other"] {
        let mut replica = store.operator(&test, &[]).await;
        let spool = format!("--spool={}", test.path(shard).display());
        let flags = [&spool, "--shard", shard, "--pod-ip=10.96.0.1", "--roll-after=1h"];
        replica.args = flags.into_iter().chain(front::LISTEN).map(Into::into).collect();
        site.serve(&mut replica).await;
        replicas.push(replica);
    }
    start_job(&test, &test.namespace, "echo only in the spool; await end");

    // One replica begins the sign-in, and the other finishes it.
    let mut visitor = Visitor::new();
    let callback = visitor.go_until(&site.at(""), "member", "/ui/callback").await;
    site.route_to(&replicas[0]);
    assert_eq!(visitor.get(callback.as_str()).await.status, 303);
    let through_other = logs(&format!("http://{}", site::read_address(&replicas[1])), &test.namespace);
    wait_answer(&mut visitor, &through_other, 200, "only in the spool").await;

    let (name, secret) = visitor.cookies.iter().find(|(name, _)| name == "logcollection-session").unwrap();
    let follow = http_client().get(format!("{through_other}?follow=true"));
    let follow = follow.header("cookie", format!("{name}={secret}")).send().await.unwrap();
    let mut copy = visitor.clone();
    assert_eq!(visitor.send(Method::POST, &site.at("sign-out"), &[]).await.status, 204);
    let followed = tokio::time::timeout(Duration::from_secs(120), follow.text()).await.expect("the follow ends");
    assert!(followed.unwrap().contains("only in the spool"));
    site.route_to(&replicas[1]);
    site.wait_name(&mut copy, None).await;
}

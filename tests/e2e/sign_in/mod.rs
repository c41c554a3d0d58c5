//! Sign-in to the served viewer, against a real provider and the API server's RBAC.

mod failures;
mod sessions;
mod site;
mod visitor;

use std::fs;

use anyhow::ensure;
use reqwest::Method;
use serde_json::{Value, json};

use self::site::{Provider, Site};
use self::visitor::Visitor;
use crate::access::front;
use crate::harness::browser::ENTER;
use crate::harness::{Scenario, batch, cluster, eventually};

fn account(login: &str, groups: &[&str]) -> Value {
    json!({"email": format!("{login}@example.com"), "email_verified": true, "groups": groups})
}

fn kubectl(command: &str) -> String {
    cluster::stdout(cluster::kubectl(&Vec::from_iter(command.split(' '))))
}

/// A Job, and its collection `train`.
fn start_job(test: &Scenario, namespace: &str, script: &str) {
    let mut job = batch::job("train", test.script(script));
    job["spec"]["backoffLimit"] = json!(0);
    let collection = Scenario::collection("train", json!({"workload": {"kind": "Job", "name": "train"}}));
    let file = test.path("job.json");
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": [job, collection]}).to_string()).unwrap();
    kubectl(&format!("create -n {namespace} -f {}", file.display()));
}

fn logs(origin: &str, namespace: &str) -> String {
    format!("{origin}/v1/namespaces/{namespace}/collections/train/logs")
}

async fn wait_answer(visitor: &mut Visitor, url: &str, status: u16, text: &str) {
    eventually(url, async || {
        let answer = visitor.fetch(url).await;
        ensure!(answer.status == status && answer.body.contains(text), "{answer:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_link_opens_for_a_colleague_and_not_for_another_team() {
    let test = Scenario::new().await;
    let (vision, speech) = (test.namespace.clone(), format!("{}-speech", test.namespace));
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": speech}});
    test.create(front::owned_by_scenario(&test, namespace).await).await;
    let many = Vec::from_iter((0..800).map(|number| format!("{number:036}")));
    let many = Vec::from_iter(many.iter().map(String::as_str).chain(["vision"]));
    let accounts = json!({"first": account("first", &many), "second": account("second", &["speech"])});
    let (site, mut operator) = (Site::start(&test, Provider::Plain, accounts).await, test.operator().await);
    operator.args = vec![format!("--namespace={speech}"), "--oidc-groups-prefix=oidc:".into()];
    site.serve(&mut operator).await;
    kubectl(&format!("create rolebinding team -n {vision} --clusterrole view --group oidc:vision"));
    kubectl(&format!("create rolebinding team -n {speech} --clusterrole admin --user second@example.com"));
    // Without its prefix, a provider's group is another group.
    kubectl(&format!("create rolebinding other -n {vision} --clusterrole view --group speech"));
    start_job(&test, &vision, "echo seen by vision; exit 1");
    start_job(&test, &speech, "echo heard by speech");

    // The link is the one in the run's Event.
    let browser = test.browser().await;
    let link = eventually("the Event of the failure", async || {
        let note = test.kubectl(&["get", "events", "--field-selector=reason=RunFailed", "-o=jsonpath={..message}"]);
        ensure!(note.contains(&site.at("?")), "it says {note:?}");
        Ok(format!("{}&search=seen+by", note.rsplit(' ').next().unwrap()))
    })
    .await;
    let log_in = async |login: &str| {
        browser.open(&link).await;
        browser.click("[name=login]").await;
        browser.press(&format!("{login}{ENTER}")).await;
    };
    log_in("first").await;
    browser.mentions("main", "seen by vision").await;
    assert_eq!(browser.value("performance.getEntriesByType('navigation')[0].name").await, link);
    browser.mentions("header", "first@example.com").await;
    assert_eq!(browser.value("document.cookie").await, "");
    browser.open(&site.at(&format!("?namespace={speech}&collection=train"))).await;
    browser.mentions("main", &format!("first@example.com may not read logs in namespace {speech}")).await;
    browser.mentions("main", "the role view").await;

    // The front page has only their team's runs. When the session ends under it, it signs them in again by itself.
    let shows_own_runs = async || {
        browser.mentions("main", &vision).await;
        browser.mentions("header", "first@example.com").await;
        assert!(!browser.text("main").await.contains(&speech));
    };
    browser.open(&site.url).await;
    shows_own_runs().await;
    assert!(!operator.log().contains("in every namespace"), "{}", operator.log());
    browser.value("window.isStale = true").await;
    test.kubectl(&["delete", "leases", "--selector=logcollection.dev/session-of"]);
    browser.wait_value("window.isStale", Value::is_null).await;
    shows_own_runs().await;

    browser.click("#person button").await;
    browser.shows("h1", "You have signed out").await;
    assert_eq!(test.kubectl(&["get", "leases", "--selector=logcollection.dev/session-of", "--output=name"]), "");
    assert_eq!(browser.errors().await, [""; 0]);
    // The provider still knows them, but no open tab or link signs them in again unasked.
    browser.open(&site.url).await;
    browser.has("[name=login]", 1).await;
    // The provider then forgets who has logged in.
    site.control("rotate", "").await;
    log_in("second").await;
    browser.mentions("main", &format!("second@example.com may not read logs in namespace {vision}")).await;
    browser.open(&site.at(&format!("?namespace={speech}&collection=train"))).await;
    browser.mentions("main", "heard by speech").await;

    // From here on, as behind a proxy that takes its prefix off.
    let (mut second, direct) = (Visitor::new(), format!("http://{}", site::read_address(&operator)));
    second.sign_in(&format!("{direct}/ui/"), "second").await;
    let namespaces = format!("{direct}/v1/namespaces");
    wait_answer(&mut second, &namespaces, 200, &format!(r#""items":["{speech}"]"#)).await;
    for edit in ["keep", "delete", "redact"] {
        let url = format!("{direct}/v1/namespaces/{speech}/collections/train/{edit}");
        let answer = second.send(Method::POST, &url, &[]).await;
        assert!(answer.status == 403 && answer.body.contains("only lets you read"), "{answer:?}");
    }

    // A token goes before the session, valid or not.
    test.kubectl(&["apply", "--filename=config/team/reader.yaml"]);
    let token = test.kubectl(&["create", "token", "logcollection-reader", "--audience=logcollection"]);
    let read = second.send(Method::GET, &logs(&direct, &vision), &[("x-logcollection-token", token.trim())]).await;
    assert!(read.body.contains("seen by vision"), "{read:?}");
    let headers = [("x-logcollection-token", "nonsense"), ("accept", "text/html")];
    second.send(Method::GET, &site.at(""), &headers).await.assert_page(401, "the token was refused");

    kubectl(&format!("delete rolebinding team -n {speech}"));
    wait_answer(&mut second, &namespaces, 403, "in any namespace").await;
    assert_eq!(second.fetch(&logs(&direct, &speech)).await.status, 403);
}

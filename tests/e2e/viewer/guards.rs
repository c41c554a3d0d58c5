//! Who gets to see logs in the viewer, from the plugin and from the operator.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::ensure;
use axum::Router;
use axum::http::Uri;
use axum::response::Html;
use ring::hmac;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::net::TcpListener;

use super::{LINES, Ui};
use crate::access::front::{self, User};
use crate::harness::browser::{Browser, http_client};
use crate::harness::{Operator, Scenario, batch, eventually};

async fn serve(routes: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, routes).await });
    origin
}

#[tokio::test]
async fn logs_take_the_plugins_key_or_a_token() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    test.collect(&test.create(batch::job("train", test.script("echo private"))).await).await;
    let (browser, _) = tokio::join!(test.browser(), test.wait_phase("train", "Complete"));
    from_the_plugin(&test, &operator, &browser).await;
    from_the_operator(&test, &operator, &browser).await;
}

async fn from_the_plugin(test: &Scenario, operator: &Operator, browser: &Browser) {
    let (admin, place) = (User::admin(test), format!("-n {} --store {}", test.namespace, operator.store));
    admin.assert_refused(&format!("ui trian {place}"), "train").await;
    admin.assert_refused(&format!("ui train --run absent {place}"), "absent").await;

    // In place of a browser, this notes what one would be given.
    let (opener, opened) = (test.path("opener"), test.path("opened"));
    fs::write(&opener, format!("#!/bin/sh\nprintf %s \"$*\" >{}", opened.display())).unwrap();
    fs::set_permissions(&opener, fs::Permissions::from_mode(0o700)).unwrap();
    let mut command = admin.command(&format!("ui train {place}"));
    command.env("BROWSER", &opener);
    let mut ui = Ui::start(test, command).await;
    let (page, key) = ui.url.split_once("#key=").unwrap();
    let port = ui.origin().strip_prefix("http://127.0.0.1:").unwrap();
    let sockets = std::process::Command::new("ss").args(["-Hltn", &format!("sport = {port}")]).output().unwrap();
    let sockets = String::from_utf8(sockets.stdout).unwrap();
    assert_eq!(
        Vec::from_iter(sockets.lines().flat_map(|line| line.split_whitespace().nth(3))),
        [format!("127.0.0.1:{port}")]
    );
    admin.assert_refused(&format!("ui {place} --port {port}"), "choose another with --port").await;

    browser.open(page).await;
    browser.mentions(".problem", "lacks the key").await;
    let file = eventually("a browser to be opened", async || {
        let file = fs::read_to_string(&opened)?;
        ensure!(fs::metadata(&file)?.permissions().mode() & 0o077 == 0, "others can read the key");
        Ok(file)
    })
    .await;
    browser.open(&format!("file://{file}")).await;
    browser.shows(LINES, "private").await;

    let data = format!("{}/ui/data/2/runs", ui.origin());
    let refusal = http_client().get(&data).send().await.unwrap();
    let signer = hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes());
    let proof = hmac::sign(&signer, refusal.headers()["X-LogCollection-Challenge"].as_bytes());
    let proof = &*String::from_iter(proof.as_ref().iter().map(|byte| format!("{byte:02x}")));
    for (host, proof, expected) in [("localhost:1", proof, 200), ("localhost", key, 401), ("rebound.test", proof, 403)]
    {
        let response =
            http_client().get(&data).header("Host", host).header("X-LogCollection-Proof", proof).send().await;
        assert_eq!(response.unwrap().status(), expected, "{host}");
    }

    // Another site's page can neither ask, even with the key, nor frame the viewer.
    browser.open(&serve(Router::new().fallback(async || Html("another site"))).await).await;
    let ask = format!(
        "fetch('{data}', {{headers: {{'X-LogCollection-Proof': '{proof}'}}}}).then(() => 'read', () => 'refused')"
    );
    assert_eq!(browser.value(&ask).await, "refused");
    let frame = "document.body.appendChild(document.createElement('iframe'))";
    browser
        .value(&format!("new Promise((onload) => Object.assign({frame}, {{onload, src: '{page}'}})).then(() => 0)"))
        .await;
    let errors = browser.errors().await;
    assert!(errors.iter().any(|error| error.contains("frame-ancestors")), "{errors:?}");

    kill_process(Pid::from_raw(ui.process.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();
    assert!(ui.process.wait().await.unwrap().success());
    assert!(!fs::exists(file).unwrap());
}

async fn from_the_operator(test: &Scenario, operator: &Operator, browser: &Browser) {
    let (origin, namespace) = (format!("http://{}", front::read_address(operator).await), &test.namespace);
    browser.open(&format!("{origin}/ui/?namespace={namespace}&collection=train")).await;
    browser.mentions("body", "the request has no token").await;
    let data = format!("{origin}/ui/data/2/lines?namespace={namespace}&collection=train&before=1");
    assert_eq!(http_client().get(&data).send().await.unwrap().status(), 401);
    assert_eq!(http_client().get(&data).bearer_auth("nonsense").send().await.unwrap().status(), 401);

    // A team's proxy, which has checked who the person is, and serves the viewer under a path of its own.
    test.kubectl(&["apply", "--filename=config/team/reader.yaml"]);
    let token = test.kubectl(&["create", "token", "logcollection-reader", "--audience=logcollection"]);
    let client = http_client();
    let forward = async move |uri: Uri| {
        let response = client.get(format!("{origin}{uri}")).bearer_auth(token.trim()).send().await.unwrap();
        (response.status(), response.headers().clone(), response.bytes().await.unwrap())
    };
    let proxy = serve(Router::new().nest("/logs", Router::new().fallback(forward))).await;
    // A key in a link must not displace the proxy's token.
    browser.open(&format!("{proxy}/logs/ui/#key=0")).await;
    browser.mentions("td small", namespace).await;
    browser.click("td .name").await;
    browser.shows(LINES, "private").await;
    assert_eq!(browser.value("location.pathname").await, json!("/logs/ui/"));
    browser.open(&format!("{proxy}/logs/ui/?namespace=default&collection=train")).await;
    browser.mentions(".problem", "logcollections/log").await;
}

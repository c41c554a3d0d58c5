//! Sign-ins that must not succeed, and what the person is told.

use url::Url;

use super::*;

const CODE_REFUSED: &str = "did not take the code (invalid_grant";
const NOT_BEGUN: &str = "did not begin this sign-in";

fn parameter(url: &Url, name: &str) -> String {
    url.query_pairs().find(|(found, _)| found == name).unwrap().1.into()
}

fn with(url: &Url, name: &str, value: &str) -> String {
    url.as_str().replace(&format!("{name}={}", parameter(url, name)), &format!("{name}={value}"))
}

#[tokio::test]
async fn only_a_fresh_code_for_this_browser_signs_in_and_it_leads_only_to_the_viewer() {
    let test = Scenario::new().await;
    let accounts = json!({
        "member": account("member", &[]),
        "unverified": {"email": "member@example.com", "email_verified": false},
        "system": {"email": "system:kube-controller-manager"},
        "master": account("master", &["system:masters"]),
    });
    let (site, mut operator) = (Site::start(&test, Provider::Tls, accounts).await, test.operator().await);
    site.serve(&mut operator).await;
    let link = site.at("?namespace=ml&search=a+b%26c");
    let begun = async || {
        let mut visitor = Visitor::new();
        let callback = visitor.go_until(&link, "member", "/ui/callback").await;
        (visitor, callback)
    };
    let assert_fails = async |mut visitor: Visitor, url: &str, status, cause: &str| {
        let answer = visitor.get(url).await;
        answer.assert_page(status, cause);
        assert_eq!(visitor.fetch(&site.at("session")).await.json()["name"], Value::Null);
        answer
    };

    let ((mut visitor, callback), (other, others_callback)) = (begun().await, begun().await);
    let page = assert_fails(visitor.clone(), &with(&callback, "code", "wrong"), 400, CODE_REFUSED).await;
    assert!(page.body.contains(&format!(r#"href="{}""#, link.replace('&', "&amp;"))), "{page:?}");
    assert_fails(visitor.clone(), &with(&callback, "state", "wrong"), 400, NOT_BEGUN).await;
    assert_fails(visitor.clone(), others_callback.as_str(), 400, NOT_BEGUN).await;
    assert_fails(visitor.clone(), &site.at("callback"), 400, NOT_BEGUN).await;
    // A stolen code, with the thief's own state.
    assert_fails(other, &with(&others_callback, "code", &parameter(&callback, "code")), 400, CODE_REFUSED).await;

    let copy = visitor.clone();
    let answer = visitor.get(callback.as_str()).await;
    assert_eq!(answer.location().unwrap().as_str(), link);
    let cookie = answer.headers.get_all("set-cookie").iter().next_back().unwrap().to_str().unwrap();
    assert!(cookie.ends_with("; Max-Age=28800; Path=/logs/; HttpOnly; SameSite=Lax"), "{cookie}");
    assert_fails(copy, callback.as_str(), 400, CODE_REFUSED).await;

    let (visitor, callback) = begun().await;
    site.control("expire", &parameter(&callback, "code")).await;
    assert_fails(visitor, callback.as_str(), 400, CODE_REFUSED).await;

    let mut visitor = Visitor::new();
    let authorization = visitor.go_until(&link, "", "/auth").await;
    let callback = visitor.go_until(&with(&authorization, "nonce", "wrong"), "member", "/ui/callback").await;
    assert_fails(visitor, callback.as_str(), 400, "nonce mismatch").await;

    for (login, cause) in [
        ("unverified", "has not verified"),
        ("system", "reserved for Kubernetes"),
        ("<b>", "access_denied no account &lt;b&gt;"),
    ] {
        Visitor::new().sign_in(&link, login).await.assert_page(403, cause);
    }
    let mut master = Visitor::new();
    master.sign_in(&link, "master").await;
    assert_eq!(master.fetch(&logs(&format!("http://{}", site::read_address(&operator)), "default")).await.status, 403);

    for forged in ["//other.test", "https://other.test/", "/../../x", "next=https://other.test", "%0d%0aLocation:%20x"]
    {
        let back = Visitor::new().sign_in(&site.at(&format!("sign-in?{forged}")), "member").await.location().unwrap();
        assert_eq!(back.as_str(), site.at(&format!("?{forged}")));
    }
    let headers = [("accept", "text/html"), ("host", "other.test"), ("x-forwarded-host", "other.test")];
    let sent = Visitor::new().send(Method::GET, &site.at(""), &headers).await.location().unwrap();
    assert_eq!(sent.as_str(), site.at("sign-in"));

    // Tabs that are opened together each come back to their own link, and abandoned ones do not pile up.
    let mut visitor = Visitor::new();
    for _ in 0..20 {
        visitor.get(&site.at(&format!("sign-in?search={}", "x".repeat(500)))).await;
    }
    assert!(visitor.cookies.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() < 5000);
    let tabs = [site.at("?run=1"), site.at("?run=2")];
    let waiting = [visitor.go_until(&tabs[0], "", "/auth").await, visitor.go_until(&tabs[1], "", "/auth").await];
    for (tab, authorization) in tabs.iter().zip(waiting) {
        assert_eq!(visitor.sign_in(authorization.as_str(), "member").await.location().unwrap().as_str(), tab);
    }

    site.control("rotate", "").await;
    assert_eq!(Visitor::new().sign_in(&link, "member").await.status, 303);
    let (visitor, callback) = begun().await;
    site.control("fault", "other-key").await;
    assert_fails(visitor, callback.as_str(), 400, "Signature verification failed").await;
}

#[tokio::test]
async fn a_provider_that_is_down_stops_only_new_sign_ins() {
    let test = Scenario::new().await;
    let site = Site::start(&test, Provider::PublicClient, json!({"member": account("member", &[])})).await;
    site.control("fault", "down").await;
    let (mut operator, mut visitor) = (test.operator().await, Visitor::new());
    site.serve(&mut operator).await;
    start_job(&test, &test.namespace, "echo collected");
    test.wait_phase("train", "Complete").await;
    assert_eq!(operator.logs("train", &[]).await, "collected\n");
    visitor.get(&site.at("sign-in")).await.assert_page(503, "cannot use the provider");
    assert!(operator.log().contains("nobody can sign in yet"), "{}", operator.log());

    site.control("fault", "none").await;
    wait_answer(&mut visitor, &site.at("sign-in"), 303, "").await;
    visitor.sign_in(&site.url, "member").await;
    site.control("fault", "down").await;
    visitor.get(&site.at("")).await.assert_page(200, "<script");
}

//! The server's own refusals. The plugin's tests cover its answers.

use std::net::SocketAddr;

use logcollection_archive::{Archive, Store};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use futures::future::BoxFuture;
use logcollection_query::{Problem, QueryService, Reason, Scope};

/// Admits the token `team`, to the namespace of UID 2.
struct TeamAuthorizer;

impl Authorizer for TeamAuthorizer {
    fn admit<'a>(&'a self, credential: &'a Credential, _: &'a Scope) -> BoxFuture<'a, Result<Grant, Problem>> {
        let (Credential::Token(token) | Credential::Session(token)) = credential;
        let grant = Grant { reader: token.into(), only_namespace_uid: Some("2".into()) };
        Box::pin(async move { (token == "team").then_some(grant).ok_or(Reason::Forbidden.because("no")) })
    }

    fn admit_edit<'a>(&'a self, _: &'a str, _: &'a Scope, _: Action) -> BoxFuture<'a, Result<Grant, Problem>> {
        Box::pin(async { Err(Reason::Forbidden.because("no")) })
    }
}

async fn start() -> (SocketAddr, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(folder.path().join("v1/ml_1/earlier/run_1")).unwrap();
    let queries = QueryService::new(Archive::new(Store::open(folder.path().to_str().unwrap()).unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(serve(listener, queries, TeamAuthorizer, None, None, None, 64 << 20));
    (address, folder)
}

async fn get(server: SocketAddr, path: &str, header: &str) -> (u16, String) {
    request(server, "GET", path, header).await
}

async fn request(server: SocketAddr, method: &str, path: &str, header: &str) -> (u16, String) {
    let mut socket = TcpStream::connect(server).await.unwrap();
    socket.write_all(format!("{method} {path} HTTP/1.1\r\nHost: test\r\n{header}\r\n\r\n").as_bytes()).await.unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).await.unwrap();
    (response[9..12].parse().unwrap(), response)
}

#[tokio::test]
async fn every_route_is_behind_the_gate() {
    let (server, _store) = start().await;
    for route in Route::ALL {
        let path = route.template().replace("{namespace}", "ml").replace("{name}", "absent");
        if let Route::Edit(_) = route {
            let status = async |method, header| request(server, method, &path, header).await.0;
            let reader = "X-LogCollection-Token: team";
            assert_eq!(
                [status("POST", "A: b").await, status("POST", reader).await, status("GET", reader).await],
                [401, 403, 405]
            );
            continue;
        }
        assert_eq!(get(server, &path, "X-Remote-User: admin").await.0, 401, "{path}");
        assert_eq!(get(server, &path, "X-LogCollection-Token: other").await.0, 403, "{path}");
        let expected = if route.template().contains("{name}") { 404 } else { 200 };
        for header in ["X-LogCollection-Token: team", "Authorization: bearer team"] {
            assert_eq!(get(server, &path, header).await.0, expected, "{path}");
        }
    }
}

#[tokio::test]
async fn the_viewer_is_behind_the_gate_too() {
    let (server, _store) = start().await;
    let status = async |path: &str, token: &str| get(server, path, &format!("Authorization: Bearer {token}")).await.0;
    for file in ["/ui/", "/ui/main.js"] {
        assert_eq!([status(file, "").await, status(file, "other").await], [401, 200], "{file}");
    }
    for topic in ["runs", "overview", "why", "comparison", "lines", "count", "download"] {
        let path =
            format!("/ui/data/2/{topic}?namespace=ml&collection=earlier&run=1&other=1&otherCollection=b&stream=0");
        assert_eq!([status(&path, "").await, status(&path, "other").await], [401, 403], "{topic}");
        assert_eq!(status(&format!("{path}&namespaceUID=1"), "team").await, 403, "{topic}");
        let (status, text) = get(server, &path, "Authorization: Bearer team").await;
        assert!(status == 404 || text.contains(r#""items":[]"#), "{topic}: {text}");
    }
    for query in ["lines?namespace=ml", "lines?namespace=..&collection=a", "lines?namespace=ml&collection=a&key=x"] {
        assert_eq!(status(&format!("/ui/data/2/{query}"), "team").await, 400, "{query}");
    }
    assert_eq!(status("/ui/data/2/..%2F..%2F..%2Fmetrics", "team").await, 404);
}

#[tokio::test]
async fn without_sign_in_a_person_is_told_what_to_do_and_a_cookie_opens_nothing() {
    let (server, _store) = start().await;
    for path in ["/", "/ui", "/ui/?namespace=ml", "/ui/sign-in", "/ui/callback?code=a"] {
        let (status, text) = get(server, path, "Accept: text/html,*/*\r\nCookie: logcollection-session=team").await;
        assert!(status == 401 && text.contains("text/html") && text.contains("logcollection ui"), "{path}: {text}");
    }
    for (path, accepted) in
        [(viewer::DATA_ROUTE.replace("{topic}", "runs").as_str(), "*/*"), ("/v1/collections", "text/html")]
    {
        let (status, text) = get(server, path, &format!("Accept: {accepted}")).await;
        assert!(status == 401 && text.contains("application/json"), "{path}: {text}");
    }
    assert!(get(server, "/ui/session", "Authorization: Bearer team").await.1.contains(r#""name":null"#));
}

#[tokio::test]
async fn a_bad_request_is_told_its_fault() {
    let (server, _store) = start().await;
    for (path, status, cause) in [
        ("ml/collections/../runs", 400, "cannot name a collection"),
        ("ml/collections/..%2F..%2Fweb_1%2Fx/runs", 400, "cannot name a collection"),
        ("%2E%2E/collections", 400, "cannot name a namespace"),
        ("/collections", 400, "cannot name a namespace"),
        ("ml/collections?name=..", 400, "cannot name a collection"),
        ("ml/collections/%FF/runs", 400, "UTF-8"),
        ("ml/collections/a/logs?atempt=1", 400, "unknown parameter"),
        ("ml/collections/a/runs?name=b", 400, "unknown parameter"),
        ("ml/collections/a/logs?pod=p&attempt=x", 400, "attempt=x: invalid digit"),
        ("ml/collections/earlier/runs", 404, "nothing is stored"),
        ("ml/collections/earlier/runs?namespaceUID=1", 403, "ClusterRoleBinding"),
        ("ml/secrets", 404, "no such route"),
    ] {
        let (found, text) = get(server, &format!("/v1/namespaces/{path}"), "Authorization: Bearer team").await;
        assert!(found == status && text.contains(cause), "{path}: {text}");
    }
}

#[tokio::test]
async fn another_method_is_refused_as_any_bad_request_is() {
    let (server, _store) = start().await;
    for path in ["/v1/namespaces/ml/collections", "/ui/", "/ui/data/2/runs"] {
        let (status, text) = request(server, "POST", path, "Authorization: Bearer team").await;
        let problem: Problem = serde_json::from_str(text.split_once("\r\n\r\n").unwrap().1).unwrap();
        assert_eq!((status, problem.reason), (405, Reason::BadRequest), "{path}");
        assert!(text.contains("allow: GET,HEAD"), "{text}");
    }
}

#[test]
fn lines_survive_any_split_of_a_compressed_body() {
    let body = [&b"one\n"[..], b"\n", b"two\nthree\ncut"].map(|batch| zstd::bulk::compress(batch, 1).unwrap()).concat();
    for size in 1..=body.len() {
        let (mut decoder, mut lines) = (LineDecoder::new(true).unwrap(), Vec::new());
        for piece in body.chunks(size) {
            decoder.push(piece).unwrap();
            lines.extend(std::iter::from_fn(|| decoder.line()));
        }
        assert_eq!(lines, ["one\n", "two\n", "three\n"], "{size}");
    }
}

//! The client, against a server on loopback.

use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::*;
use crate::{Client, Endpoint};

fn endpoint(url: &str) -> Endpoint {
    logcollection_runtime::process::cryptography().install_default().ok();
    Endpoint { url: url.parse().unwrap(), headers: None, headers_file: None, ca_file: None }
}

/// A certificate for localhost, with its PEM file.
fn identity(path: std::path::PathBuf) -> (TlsAcceptor, std::path::PathBuf) {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let encoded = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, identity.cert.der());
    std::fs::write(&path, format!("-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n")).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let config = rustls::ServerConfig::builder_with_provider(logcollection_runtime::process::cryptography().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    (Arc::new(config.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap()).into(), path)
}

/// Returns the request that it answered, or `None` if the handshake failed.
async fn serve_one(listener: &TcpListener, acceptor: &TlsAcceptor, head: &str) -> Option<String> {
    let mut connection = acceptor.accept(listener.accept().await.unwrap().0).await.ok()?;
    let mut request = Vec::new();
    while !request.ends_with(b"\r\n\r\nbody") {
        request.push(connection.read_u8().await.unwrap());
    }
    let response = format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
    connection.write_all(response.as_bytes()).await.unwrap();
    connection.shutdown().await.ok();
    String::from_utf8(request).ok()
}

async fn post(client: &Client) -> Answer {
    client.post(&client.headers().await.unwrap(), b"body".into()).await
}

#[tokio::test]
async fn it_posts_with_the_present_headers_to_a_trusted_receiver_only_and_follows_no_redirect() {
    let (folder, listener) = (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let ((acceptor, ca_file), file) = (identity(folder.path().join("ca")), folder.path().join("headers"));
    for (path, token) in [("/otlp/", "one"), ("/otlp/v1/logs", "two")] {
        std::fs::write(&file, "Authorization: stale").unwrap();
        let client = Client::new(Endpoint {
            headers: Some("X-Scope-OrgID=ml%2Cteam, Authorization=overridden".into()),
            headers_file: Some(file.clone()),
            ca_file: Some(ca_file.clone()),
            ..endpoint(&format!("https://localhost:{}{path}?key=hunter2", listener.local_addr().unwrap().port()))
        });
        let client = client.await.unwrap();
        std::fs::write(&file, format!("# Rotated.\nAuthorization: Bearer {token}\n\n")).unwrap();

        let (request, answer) = tokio::join!(serve_one(&listener, &acceptor, "200 OK"), post(&client));
        let request = request.unwrap();
        assert!(request.starts_with("POST /otlp/v1/logs?key=hunter2 ") && !request.contains("overridden"), "{request}");
        let authorization = format!("authorization: Bearer {token}");
        for line in
            ["content-type: application/x-protobuf", "content-encoding: gzip", "x-scope-orgid: ml,team", &authorization]
        {
            assert!(request.lines().any(|sent| sent == line), "{line} is not in {request}");
        }
        assert!(matches!(answer, Answer::Taken { .. }));

        let (_, answer) = tokio::join!(serve_one(&listener, &acceptor, "302 Found\r\nlocation: /login"), post(&client));
        assert!(matches!(answer, Answer::Refused { status: StatusCode::FOUND, .. }));

        let (stranger, _) = identity(folder.path().join("other"));
        let (request, answer) = tokio::join!(serve_one(&listener, &stranger, "200 OK"), post(&client));
        let (None, Answer::Unavailable { problem, .. }) = (request, answer) else { panic!("a stranger was trusted") };
        assert!(problem.contains("certificate") && !problem.contains("hunter2"), "{problem}");
    }
}

#[tokio::test]
async fn a_bad_setting_is_named_without_its_value() {
    let folder = TempDir::new().unwrap();
    let file = Some(folder.path().join("file"));
    std::fs::write(folder.path().join("file"), "\nBearer hunter2\n").unwrap();
    let secure = || endpoint("https://localhost:1");
    for (endpoint, words) in [
        (Endpoint { headers: Some("a=b,hunter2".into()), ..secure() }, "--otlp-headers: item 2 is not `key=value`"),
        (Endpoint { headers: Some("a: hunter2=".into()), ..secure() }, "header 1 has an invalid name"),
        (Endpoint { headers: Some("a=hunter2%0A".into()), ..secure() }, "a has an invalid value"),
        (Endpoint { headers_file: file.clone(), ..secure() }, "line 2 is not `Name: value`"),
        (Endpoint { headers_file: Some(folder.path().join("none")), ..secure() }, "No such file"),
        (Endpoint { ca_file: file.clone(), ..secure() }, "no PEM certificate"),
        (Endpoint { ca_file: file.clone(), ..endpoint("http://localhost:1") }, "https://"),
    ] {
        let error = format!("{:#}", Client::new(endpoint).await.err().unwrap());
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}

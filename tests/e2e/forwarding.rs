//! Forwarding over OTLP, to a receiver that goes down.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use anyhow::ensure;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use prost::encoding::{WireType, decode_key, decode_varint};
use tokio::net::TcpSocket;
use tokio_util::sync::CancellationToken;

use crate::faults::numbered::DRAIN;
use crate::harness::{Scenario, batch, eventually};

/// A record's attributes with those of its resource, and its `body`.
type Record = BTreeMap<String, String>;

/// The contents of a message's fields of one number, with an integer in decimal. It knows no schema, so it shares no
/// mistake with the operator's.
fn fields(mut message: &[u8], number: u32) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    while !message.is_empty() {
        let (tag, kind) = decode_key(&mut message).unwrap();
        let first = if kind == WireType::SixtyFourBit { 8 } else { decode_varint(&mut message).unwrap() };
        let content = match kind {
            WireType::Varint => first.to_string().into_bytes(),
            _ => message.split_off(..first as usize).unwrap().to_vec(),
        };
        found.extend((tag == number).then_some(content));
    }
    found
}

fn decode(request: &[u8]) -> Vec<Record> {
    let text = |bytes: Vec<Vec<u8>>| String::from_utf8(bytes.concat()).unwrap();
    let value = |any: Vec<Vec<u8>>| text([1, 3].map(|kind| fields(&any[0], kind)).concat());
    let pair = |pair: Vec<u8>| (text(fields(&pair, 1)), value(fields(&pair, 2)));
    let mut records = Vec::new();
    for logs in fields(request, 1) {
        let resource = fields(&fields(&logs, 1)[0], 1);
        for record in fields(&logs, 2).iter().flat_map(|scope| fields(scope, 2)) {
            let attributes = resource.iter().cloned().chain(fields(&record, 6)).map(pair);
            records.push(attributes.chain([("body".into(), value(fields(&record, 5)))]).collect());
        }
    }
    records
}

struct Receiver {
    /// It keeps the port while nothing listens there.
    port: TcpSocket,
    records: Arc<Mutex<Vec<Record>>>,
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).and_then(|()| socket.bind(address)).unwrap();
    socket
}

impl Receiver {
    /// It listens for as long as `work` takes.
    async fn during(&self, work: impl Future<Output = ()>) {
        let (records, stop) = (self.records.clone(), CancellationToken::new());
        let take = async move |headers: HeaderMap, body: Bytes| {
            if headers.get("authorization").is_none_or(|value| value != "Bearer s3cret") {
                return StatusCode::UNAUTHORIZED;
            }
            let mut request = Vec::new();
            std::io::copy(&mut flate2::read::GzDecoder::new(&body[..]), &mut request).unwrap();
            records.lock().unwrap().extend(decode(&request));
            StatusCode::OK
        };
        let listener = bind(self.port.local_addr().unwrap()).listen(16).unwrap();
        let routes = axum::Router::new().route("/v1/logs", axum::routing::post(take));
        let serving = axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
        let (served, ()) = tokio::join!(serving.into_future(), async {
            work.await;
            stop.cancel();
        });
        served.unwrap();
    }

    fn events(&self, kind: Option<&str>) -> Vec<Record> {
        let mut records = self.records.lock().unwrap().clone();
        records.retain(|record| record.get("logcollection.event").map(String::as_str) == kind);
        records
    }
}

#[tokio::test]
async fn every_line_arrives_once_through_an_outage_of_the_receiver_and_restarts_of_the_operator() {
    let test = Scenario::new().await;
    let receiver = Receiver { port: bind(([127, 0, 0, 1], 0).into()), records: Arc::default() };
    let mut operator = test.operator().await;
    operator.args = vec![format!("--otlp-endpoint=http://{}", receiver.port.local_addr().unwrap())];
    operator.env.push(("LOGCOLLECTION_OTLP_HEADERS".into(), "Authorization=Bearer%20s3cret".into()));
    operator.start().await;
    let script = format!(
        "echo '[rank2]: postgres://app:hunter2@db'; seq 99; await down; seq 100 200; await restarted; seq 201 300; \
         echo 'torch.OutOfMemoryError: CUDA out of memory.'; {DRAIN}; exit 1"
    );
    let job = test.create(batch::job("train", test.script(&script))).await;
    test.collect(&job).await;
    receiver.during(operator.wait_metric("logcollection_forwarding_records_total", &[], |sent| sent >= 100.0)).await;

    test.release("down");
    operator.wait_metric("logcollection_forwarding_errors_total", &[], |errors| errors > 0.0).await;
    operator.wait_metric("logcollection_forwarding_delay_seconds", &[], |delay| delay > 0.0).await;
    assert!(operator.terminate().await.success());
    test.release("restarted");
    operator.start().await;
    test.wait_phase("train", "Complete").await;
    operator.kill().await;
    let has_verdict = async || {
        ensure!(!receiver.events(Some("verdict")).is_empty(), "none has come");
        Ok(())
    };
    let resumed = async {
        operator.start().await;
        eventually("the verdict", has_verdict).await;
    };
    receiver.during(resumed).await;

    let (lines, stored) = (receiver.events(None), operator.logs("train", &[]).await);
    assert_eq!(String::from_iter(lines.iter().map(|line| format!("{}\n", line["body"]))), stored);
    assert!(lines.len() == 302 && stored.contains("app:[REDACTED]@db"), "{stored}");
    let told = ["k8s.namespace.name", "k8s.job.name", "k8s.container.name", "logcollection.rank"];
    assert_eq!(told.map(|key| &lines[301][key]), [&test.namespace, "train", "main", "2"]);
    assert_eq!(lines[0]["logcollection.run.uid"], job["metadata"]["uid"]);
    let [verdict] = &receiver.events(Some("verdict"))[..] else { panic!("not one verdict") };
    assert_eq!(verdict["logcollection.failure.class"], "GPUMemory");
    let metrics = operator.scrape().await;
    for name in ["dropped_records_total{reason=\"Rejected\"} 0", "expired_runs_total 0"] {
        assert!(metrics.contains(&format!("logcollection_forwarding_{name}")), "{name}");
    }
}

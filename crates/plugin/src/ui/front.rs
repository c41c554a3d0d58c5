//! What the browser talks to. Other users of the machine can reach it too, and so can any page that the user has open.
//!
//! So data takes a proof of the key, in a header. A cookie would not do: browsers send it to every port of the host.

use axum::Router;
use axum::extract::{Path, RawQuery, Request, State};
use axum::http::header;
use axum::http::uri::Authority;
use axum::middleware::{map_request, map_request_with_state};
use axum::routing::get;
use futures::Stream;
use logcollection_query::{Problem, Reason};
use logcollection_server::ErrorResponse;
use logcollection_server::viewer::{self, ViewerRequest, ViewerResponse};
use tokio::sync::{mpsc, oneshot};

use super::key::Key;

const CHALLENGE_HEADER: &str = "X-LogCollection-Challenge";
const PROOF_HEADER: &str = "X-LogCollection-Proof";

pub struct PendingRequest {
    pub request: ViewerRequest,
    /// It closes if the page stops waiting.
    pub reply: oneshot::Sender<Result<ViewerResponse, Problem>>,
}

/// The routes, and the questions that get past them.
pub fn routes(key: Key) -> (Router, impl Stream<Item = PendingRequest>) {
    let (pending, mut received) = mpsc::channel(1);
    let ask = async move |Path(topic): Path<String>, RawQuery(query): RawQuery| {
        let (request, (reply, answer)) =
            (ViewerRequest::parse(&topic, &query.unwrap_or_default())?, oneshot::channel());
        pending.send(PendingRequest { request, reply }).await.ok();
        answer
            .await
            .unwrap_or_else(|_| Err(Reason::Unavailable.because("the viewer is stopping")))
            .map_err(ErrorResponse)
    };
    let ask = get(ask).route_layer(map_request_with_state(key, only_with_key));
    let routes = viewer::files().route(viewer::DATA_ROUTE, ask).layer(map_request(only_for_loopback));
    (routes, futures::stream::poll_fn(move |context| received.poll_recv(context)))
}

type Challenge = ([(&'static str, String); 1], ErrorResponse);

async fn only_with_key(State(key): State<Key>, request: Request) -> Result<Request, Challenge> {
    if request.headers().get(PROOF_HEADER).is_some_and(|proof| key.is_proved_by(proof.as_bytes())) {
        return Ok(request);
    }
    let advice = "open the address that `ui` printed, or give this link to `kubectl logcollection ui`";
    let problem = Reason::Unauthenticated.because(format!("this page lacks the key; {advice}"));
    Err(([(CHALLENGE_HEADER, key.challenge)], problem.into()))
}

/// Any site can point its own name at 127.0.0.1. Any port will do, because `ssh -L` may change it.
async fn only_for_loopback(request: Request) -> Result<Request, ErrorResponse> {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    match host.as_ref().map(Authority::host) {
        Some("127.0.0.1" | "localhost" | "[::1]") => Ok(request),
        _ => Err(Reason::Forbidden.because("the viewer answers only to 127.0.0.1 and localhost").into()),
    }
}

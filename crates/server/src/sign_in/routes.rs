//! The routes of sign-in, and what a person's browser gets in place of a refusal in JSON.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use logcollection_query::{Problem, Reason};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::address::is_viewers;
use super::attempt::Attempt;
use super::{SESSION_COOKIE, SignIn, pages};
use crate::ErrorResponse;
use crate::access::token;
use crate::response::json;
use crate::route::decode;

type Enabled = State<Option<Arc<SignIn>>>;

/// What the provider sends the browser back with.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Callback {
    state: String,
    code: String,
    error: Option<String>,
    error_description: String,
}

pub fn around(others: Router, sign_in: Option<Arc<SignIn>>) -> Router {
    let routes = Router::new()
        .route("/ui/sign-in", get(begin))
        .route("/ui/callback", get(finish))
        .route("/ui/session", get(session))
        .route("/ui/sign-out", post(sign_out))
        .route("/ui/signed-out", get(signed_out))
        .fallback_service(others)
        .with_state(sign_in.clone());
    // A router of its own, because a path can be changed only before it is routed.
    Router::new().fallback_service(routes).layer(middleware::from_fn_with_state(sign_in, receive))
}

async fn receive(State(sign_in): Enabled, mut request: Request, next: Next) -> Response {
    let uri = request.uri().clone();
    let query = uri.query().unwrap_or_default();
    if let Some(SignIn { address, .. }) = sign_in.as_deref() {
        if uri.path() == address.prefix() {
            return redirect(&address.of("", query), []);
        }
        *request.uri_mut() = address.without_prefix(&uri).unwrap_or(uri.clone());
    }
    let wants_page = request.headers().get(header::ACCEPT).and_then(|types| types.to_str().ok());
    let is_person = request.method() == Method::GET
        && is_viewers(request.uri().path())
        && wants_page.is_some_and(|types| types.contains("text/html"));
    // A token goes before a session, so signing in would only lead back to the same refusal.
    let has_token = token(request.headers()).is_ok();
    let mut response = next.run(request).await;
    match (response.extensions_mut().remove::<Problem>().filter(|_| is_person), sign_in) {
        (None, _) => response,
        (Some(problem), _) if has_token || problem.reason != Reason::Unauthenticated => pages::refused(problem),
        (Some(problem), None) => pages::no_sign_in(problem),
        // By way of the external address, which the cookies have to be set for.
        (Some(_), Some(sign_in)) => redirect(&sign_in.address.of("sign-in", query), []),
    }
}

/// Its query is that of the page to come back to. Nothing else of the return address can be chosen.
async fn begin(State(sign_in): Enabled, uri: Uri, headers: HeaderMap) -> Result<Response, ErrorResponse> {
    let sign_in = required(sign_in)?;
    let again = sign_in.address.of("sign-in", uri.query().unwrap_or_default());
    let attempt = Attempt::begin(again.query().unwrap_or_default())?;
    Ok(match sign_in.provider.authorization_url(&attempt).await {
        Ok(url) => redirect(&url, attempt.keep(&sign_in.cookies, &headers)),
        Err(problem) => pages::failed(problem, &again),
    })
}

async fn finish(State(sign_in): Enabled, uri: Uri, headers: HeaderMap) -> Result<Response, ErrorResponse> {
    let sign_in = required(sign_in)?;
    let SignIn { address, cookies, sessions, .. } = &*sign_in;
    let callback: Callback = decode(uri.query().unwrap_or_default()).unwrap_or_default();
    let Some(attempt) = Attempt::find(cookies, &headers, &callback.state) else {
        let cause = "this browser did not begin this sign-in, has finished it, took too long, or keeps no cookies";
        return Ok(pages::failed(Reason::BadRequest.because(cause), &address.of("", "")));
    };
    let (page, spent) = (address.of("", &attempt.query), attempt.forget(cookies));
    Ok(match begin_session(&sign_in, &attempt, callback).await {
        Ok(secret) => {
            // The browser is about to lose the means to sign out of this one.
            if let Some(earlier) = cookies.get(&headers, SESSION_COOKIE) {
                sessions.end(earlier).await.ok();
            }
            redirect(&page, [spent, cookies.set(SESSION_COOKIE, &secret, sessions.length)])
        }
        Err(problem) => ([(header::SET_COOKIE, spent)], pages::failed(problem, &page)).into_response(),
    })
}

async fn begin_session(sign_in: &SignIn, attempt: &Attempt, callback: Callback) -> Result<String, Problem> {
    if let Some(error) = callback.error {
        let said = format!("{error:.100} {:.300}", callback.error_description);
        return Err(Reason::Forbidden.because(format!("the provider did not sign you in ({})", said.trim())));
    }
    let claims = sign_in.provider.claims(attempt, callback.code, &sign_in.claims).await;
    let person = claims.and_then(|claims| sign_in.claims.person(&claims));
    let person = person.inspect_err(|problem| tracing::info!(cause = problem.message, "refused a sign-in"))?;
    let (user, groups) = (person.username.clone(), person.groups.len());
    tracing::debug!(user, groups = ?person.groups, "the provider named a person");
    sign_in.sessions.begin(person).await.inspect(|_| tracing::info!(user, groups, "signed in"))
}

async fn session(State(sign_in): Enabled, headers: HeaderMap) -> Result<Response, ErrorResponse> {
    let mut person = None;
    if let Some(sign_in) = sign_in.filter(|_| token(&headers).is_err())
        && let Some(secret) = sign_in.cookies.get(&headers, SESSION_COOKIE)
    {
        person = sign_in.sessions.find(secret).await?;
    }
    Ok(json(&json!({"name": person.as_ref().map(|person| &person.name)})))
}

async fn sign_out(State(sign_in): Enabled, headers: HeaderMap) -> Result<Response, ErrorResponse> {
    let Some(sign_in) = sign_in else { return Ok(StatusCode::NO_CONTENT.into_response()) };
    // SameSite lets a sibling host's page send the cookie. Browsers send the first header only over https.
    let is_own = match headers.get("sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => headers.get(header::ORIGIN).is_none_or(|origin| *origin == sign_in.address.origin()),
    };
    if !is_own {
        return Err(Reason::Forbidden.because("only the viewer's own page can sign you out").into());
    }
    if let Some(secret) = sign_in.cookies.get(&headers, SESSION_COOKIE) {
        sign_in.sessions.end(secret).await?;
    }
    Ok((StatusCode::NO_CONTENT, [(header::SET_COOKIE, sign_in.cookies.remove(SESSION_COOKIE))]).into_response())
}

/// It never tells someone who is still signed in that they are not.
async fn signed_out(State(sign_in): Enabled, headers: HeaderMap) -> Result<Response, ErrorResponse> {
    let sign_in = required(sign_in)?;
    let page = sign_in.address.of("", "");
    Ok(match sign_in.cookies.get(&headers, SESSION_COOKIE) {
        Some(secret) if sign_in.sessions.find(secret).await?.is_some() => redirect(&page, []),
        _ => pages::signed_out(&page),
    })
}

fn required(sign_in: Option<Arc<SignIn>>) -> Result<Arc<SignIn>, Problem> {
    sign_in.ok_or_else(|| Reason::Unauthenticated.because("this operator has no sign-in"))
}

fn redirect(to: &Url, cookies: impl IntoIterator<Item = HeaderValue>) -> Response {
    let guards = [(header::CACHE_CONTROL, "no-store"), (header::REFERRER_POLICY, "no-referrer")];
    let mut response = (guards, Redirect::to(to.as_str())).into_response();
    response.headers_mut().extend(cookies.into_iter().map(|cookie| (header::SET_COOKIE, cookie)));
    response
}

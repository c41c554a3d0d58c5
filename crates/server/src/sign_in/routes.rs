//! The routes of sign-in, and what a person's browser gets in place of a refusal in JSON.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use logcollection_query::{Problem, Reason};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::address::is_viewers;
use super::attempt::Attempt;
use super::claims::Person;
use super::{SESSION_COOKIE, SignIn, pages};
use crate::ErrorResponse;
use crate::access::token;
use crate::response::json;
use crate::route::decode;

/// Set by signing out. The provider may still know the person, and would let any open tab, or Back, sign them in again.
const SIGNED_OUT_COOKIE: &str = "signed-out";
const SIGNED_OUT_FOR: Duration = Duration::from_hours(90 * 24);
/// So many of a person's groups are shown to them.
const SHOWN_GROUPS: usize = 50;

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
    let must_log_in = sign_in.cookies.get(&headers, SIGNED_OUT_COOKIE).is_some();
    Ok(match sign_in.provider.authorization_url(&attempt, must_log_in).await {
        Ok(url) => redirect(&url, attempt.keep(&sign_in.cookies, &headers)),
        Err(problem) => pages::failed(problem, &again),
    })
}

async fn finish(State(sign_in): Enabled, uri: Uri, headers: HeaderMap) -> Result<Response, ErrorResponse> {
    let sign_in = required(sign_in)?;
    let SignIn { address, cookies, .. } = &*sign_in;
    let callback: Callback = decode(uri.query().unwrap_or_default()).unwrap_or_default();
    let Some(attempt) = Attempt::find(cookies, &headers, &callback.state) else {
        let cause = "this browser did not begin this sign-in, has finished it, took too long, or keeps no cookies";
        return Ok(pages::failed(Reason::BadRequest.because(cause), &address.of("", "")));
    };
    let (page, spent) = (address.of("", &attempt.query), attempt.forget(cookies));
    let session = async { begin_session(&sign_in, identify(&sign_in, &attempt, callback).await?, &headers).await };
    Ok(match session.await {
        Ok(changes) => redirect(&page, [spent].into_iter().chain(changes)),
        Err(problem) => ([(header::SET_COOKIE, spent)], pages::failed(problem, &page)).into_response(),
    })
}

async fn identify(sign_in: &SignIn, attempt: &Attempt, callback: Callback) -> Result<Person, Problem> {
    if let Some(error) = callback.error {
        let said = format!("{error:.100} {:.300}", callback.error_description);
        return Err(Reason::Forbidden.because(format!("the provider did not sign you in ({})", said.trim())));
    }
    let claims = sign_in.provider.claims(attempt, callback.code, &sign_in.claims).await;
    let person = claims.and_then(|claims| sign_in.claims.person(&claims));
    person.inspect_err(|problem| tracing::info!(cause = problem.message, "refused a sign-in"))
}

/// Returns the changes to the cookies.
async fn begin_session(sign_in: &SignIn, person: Person, headers: &HeaderMap) -> Result<Vec<HeaderValue>, Problem> {
    let (SignIn { cookies, sessions, .. }, user, groups) = (sign_in, person.username.clone(), person.groups.len());
    tracing::debug!(user, groups = ?person.groups, "the provider named a person");
    if let Some(earlier) = cookies.get(headers, SESSION_COOKIE) {
        // Another tab has signed in meanwhile, and may still be loading with that session.
        if sessions.find(earlier).await?.is_some_and(|known| *known == person) {
            return Ok(Vec::new());
        }
        // The browser is about to lose the means to sign out of it.
        sessions.end(earlier).await?;
    }
    let secret = sessions.begin(person).await?;
    tracing::info!(user, groups, "signed in");
    let signed_out = cookies.get(headers, SIGNED_OUT_COOKIE).map(|_| cookies.remove(SIGNED_OUT_COOKIE));
    Ok([cookies.set(SESSION_COOKIE, &secret, sessions.length)].into_iter().chain(signed_out).collect())
}

async fn session(State(sign_in): Enabled, headers: HeaderMap) -> Result<Response, ErrorResponse> {
    let mut person = None;
    if let Some(sign_in) = sign_in.filter(|_| token(&headers).is_err())
        && let Some(secret) = sign_in.cookies.get(&headers, SESSION_COOKIE)
    {
        person = sign_in.sessions.find(secret).await?;
    }
    let groups = Vec::from_iter(person.iter().flat_map(|person| &person.groups).take(SHOWN_GROUPS));
    Ok(json(&json!({"name": person.as_ref().map(|person| &person.name), "groups": groups})))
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
    let changes = [sign_in.cookies.remove(SESSION_COOKIE), sign_in.cookies.set(SIGNED_OUT_COOKIE, "1", SIGNED_OUT_FOR)];
    Ok((StatusCode::NO_CONTENT, AppendHeaders(changes.map(|cookie| (header::SET_COOKIE, cookie)))).into_response())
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

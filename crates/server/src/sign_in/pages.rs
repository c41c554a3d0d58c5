//! The small pages that a person gets in place of the viewer. They load nothing, since the viewer's files take a session.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use logcollection_query::{Problem, Reason};
use url::Url;

use crate::ErrorResponse;
use crate::response::{described, escape};

const FRAME: &str = include_str!("page.html");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; \
    form-action 'none'; frame-ancestors 'none'";

pub fn signed_out(again: &Url) -> Response {
    let text = "You may still be signed in at your organisation's provider. On a shared computer, sign out there too.";
    page(StatusCode::OK, "You have signed out", &format!("<p>{text}</p>{}", link(again, "Sign in again")))
}

pub fn failed(problem: Problem, again: &Url) -> Response {
    let advice = match problem.reason {
        Reason::Unavailable | Reason::Busy => {
            "Try again in a minute. If it lasts, show this to whoever runs the cluster."
        }
        Reason::Forbidden | Reason::TooLarge => {
            "Change your account at the provider, or show this to whoever runs the cluster."
        }
        _ => "Try again. If it happens each time, show this to whoever runs the cluster.",
    };
    explained(problem, "Signing in did not work", &format!("<p>{advice}</p>{}", link(again, "Try again")))
}

pub fn no_sign_in(problem: Problem) -> Response {
    let advice = "<p>To see the logs with your own access to the cluster, run <code>kubectl logcollection ui -A</code>.</p>\
        <p>Whoever runs the cluster can let people sign in here, with the operator's <code>--oidc-issuer</code>.</p>";
    explained(problem, "This viewer has no sign-in", advice)
}

pub fn refused(problem: Problem) -> Response {
    let advice = "<p>Check the address, and reload the page. If it lasts, show this to whoever runs the cluster.</p>";
    explained(problem, "The viewer cannot be opened", advice)
}

fn explained(problem: Problem, title: &str, advice: &str) -> Response {
    let cause = escape(&problem.message);
    page(
        ErrorResponse(problem).into_response().status(),
        title,
        &format!("{advice}<p class=\"cause\">Cause: {cause}</p>"),
    )
}

fn page(status: StatusCode, title: &str, markup: &str) -> Response {
    let guards = [(header::CONTENT_SECURITY_POLICY, POLICY), (header::REFERRER_POLICY, "no-referrer")];
    let html = FRAME.replace("<main>", &format!("<main><h1>{title}</h1>{markup}"));
    (status, described("text/html; charset=utf-8"), guards, html).into_response()
}

fn link(url: &Url, text: &str) -> String {
    format!("<p><a href=\"{}\">{text}</a></p>", escape(url.as_str()))
}

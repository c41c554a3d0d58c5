//! The page's own files, which are built into the program and hold no data.

use axum::Router;
use axum::extract::RawQuery;
use axum::http::{HeaderName, header};
use axum::response::Redirect;
use axum::routing::get;

pub const PAGE_PATH: &str = "/ui/";

/// Nothing from elsewhere, nothing inline, and no way for a string to become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! assets {
    ($($name:literal),+ $(,)?) => { [$(($name, include_str!(concat!("assets/", $name)))),+] };
}

const PAGE: &str = include_str!("assets/index.html");
/// The style sheets are in the order in which they apply.
pub(super) const ASSETS: &[(&str, &str)] = &assets![
    "base.css",
    "list.css",
    "run.css",
    "log.css",
    "address.js",
    "api.js",
    "bars.js",
    "buffer.js",
    "choice.js",
    "dom.js",
    "download.js",
    "failures.js",
    "feed.js",
    "filters.js",
    "format.js",
    "gaps.js",
    "grep.js",
    "icon.svg",
    "lanes.js",
    "list.js",
    "main.js",
    "pane.js",
    "rail.js",
    "readout.js",
    "report.js",
    "row.js",
    "run.js",
    "selection.js",
    "series.js",
    "session.js",
    "state.js",
    "table.js",
    "tally.js",
    "timeline.js",
    "toolbar.js",
    "unfinished.js",
    "verdict.js",
    "viewport.js",
];

pub fn files<State: Clone + Send + Sync + 'static>() -> Router<State> {
    let file = |name: &str, text: &'static str| {
        let content_type = content_type(name);
        get(async move || (headers(content_type), [(header::CACHE_CONTROL, "no-cache")], text))
    };
    // Relative, so that it also holds under a proxy's prefix.
    let to_page = get(async |RawQuery(query): RawQuery| {
        Redirect::temporary(&query.map_or("ui/".to_owned(), |query| format!("ui/?{query}")))
    });
    let router = Router::new().route("/", to_page.clone()).route("/ui", to_page).route(PAGE_PATH, file("", PAGE));
    ASSETS.iter().fold(router, |router, (name, text)| router.route(&format!("{PAGE_PATH}{name}"), file(name, text)))
}

pub(super) fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    }
}

pub(super) fn headers(content_type: &'static str) -> [(HeaderName, &'static str); 5] {
    [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ]
}

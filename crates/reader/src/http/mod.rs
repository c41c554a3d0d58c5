//! The read API over HTTP: the server, and what a client needs in order to call it.

mod body;
mod lines;
#[cfg(test)]
mod openapi;
mod route;
mod server;
mod slots;
#[cfg(test)]
mod tests;

use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use futures::future::BoxFuture;
pub use lines::{Frame, LineDecoder};
pub use route::Route;
pub(crate) use route::{check_names, decode};
pub use server::{listen, serve};

use crate::{Problem, Scope};

/// The audience of the tokens that the API accepts. They open nothing else.
pub const AUDIENCE: &str = "logcollection";
/// Carries the token through the API server's proxy, which drops `Authorization`.
pub const TOKEN_HEADER: &str = "x-logcollection-token";

/// Decides who may read what. No request is answered without it.
pub trait Gate: Send + Sync + 'static {
    /// `Ok` lets the token's holder read all that `scope` covers, within the grant's limit.
    fn admit<'a>(&'a self, token: &'a str, scope: &'a Scope) -> BoxFuture<'a, Result<Grant, Problem>>;
}

/// The other replicas, where there are any.
pub trait Peers: Send + Sync + 'static {
    /// The answer of the one that has the collection's newest lines, if that is another and it answers.
    fn ask<'a>(&'a self, scope: &'a Scope, uri: &'a Uri, headers: &'a HeaderMap) -> BoxFuture<'a, Option<Response>>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub reader: String,
    /// Set if the permission was given within a namespace, and so does not reach earlier ones of that name.
    pub only_namespace_uid: Option<String>,
}

/// The RBAC rule that reading takes.
pub fn log_rule(collection: Option<&str>) -> String {
    let names = collection.map(|name| format!(" resourceNames: [{name}],")).unwrap_or_default();
    format!("{{apiGroups: [logcollection.dev], resources: [logcollections/log],{names} verbs: [get]}}")
}

//! What the server asks of an access check.

use axum::http::HeaderMap;
use futures::future::BoxFuture;
use logcollection_query::{Problem, Reason, Scope};

use crate::Action;

/// The audience of the tokens that the API accepts. They open nothing else.
pub const AUDIENCE: &str = "logcollection";
/// Carries the token through the API server's proxy, which drops `Authorization`.
pub const TOKEN_HEADER: &str = "x-logcollection-token";

/// What a request offers as proof of who sent it. It has not been checked, and is secret.
#[derive(Clone, PartialEq, Eq)]
pub enum Credential {
    Token(String),
    /// The cookie of a person who has signed in.
    Session(String),
}

/// Decides who may read what. No request is answered without it.
pub trait Authorizer: Send + Sync + 'static {
    /// `Ok` lets the credential's holder read all that `scope` covers, within the grant's limit.
    fn admit<'a>(&'a self, credential: &'a Credential, scope: &'a Scope) -> BoxFuture<'a, Result<Grant, Problem>>;

    /// The same for changing a run, which takes a token.
    fn admit_edit<'a>(&'a self, token: &'a str, scope: &'a Scope, _: Action) -> BoxFuture<'a, Result<Grant, Problem>>;

    /// Whether the credential is valid, whatever its holder may read.
    fn authenticate<'a>(&'a self, credential: &'a Credential) -> BoxFuture<'a, Result<(), Problem>> {
        Box::pin(async { self.reads_everywhere(credential).await.map(drop) })
    }

    /// For a list that is asked for again and again, where a no is neither news nor an error.
    fn reads_everywhere<'a>(&'a self, credential: &'a Credential) -> BoxFuture<'a, Result<bool, Problem>> {
        Box::pin(async { is_allowed(self.admit(credential, &Scope::default()).await) })
    }

    /// Those of `namespaces` that the holder may read, in order. It refuses a holder who may read none.
    fn readable<'a>(
        &'a self,
        credential: &'a Credential,
        namespaces: &'a [String],
    ) -> BoxFuture<'a, Result<Vec<String>, Problem>> {
        Box::pin(async { self.admit(credential, &Scope::default()).await.map(|_| namespaces.to_vec()) })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub reader: String,
    /// Set if the permission was given within a namespace, and so does not reach earlier ones of that name.
    pub only_namespace_uid: Option<String>,
}

/// Tells a refusal by RBAC from a check that could not be made.
pub(super) fn is_allowed(decision: Result<Grant, Problem>) -> Result<bool, Problem> {
    match decision {
        Ok(_) => Ok(true),
        Err(problem) if problem.reason == Reason::Forbidden => Ok(false),
        Err(problem) => Err(problem),
    }
}

pub(crate) fn token(headers: &HeaderMap) -> Result<&str, Problem> {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let bearer = || text("authorization")?.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let token = text(TOKEN_HEADER).or_else(|| Some(bearer()?.1)).map(str::trim);
    token.filter(|token| !token.is_empty()).ok_or_else(|| {
        let how = format!("send one for the audience {AUDIENCE} in {TOKEN_HEADER}, or as a bearer token");
        Reason::Unauthenticated.because(format!("the request has no token; {how}"))
    })
}

/// The RBAC rule that reading or changing logs takes.
pub fn log_rule(verb: &str, collection: Option<&str>) -> String {
    let names = collection.map(|name| format!(" resourceNames: [{name}],")).unwrap_or_default();
    format!("{{apiGroups: [logcollection.dev], resources: [logcollections/log],{names} verbs: [{verb}]}}")
}

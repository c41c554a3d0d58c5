//! The read API over HTTP, its access checks and the viewer, and what a client needs in order to call them.
//! `docs/reference/read-api.md` describes the API.
//!
//! Internal to LogCollection's programs; this crate's items may change in any release.

mod access;
mod body;
mod certificates;
mod edit;
mod handlers;
mod limits;
mod lines;
mod listener;
#[cfg(test)]
mod openapi;
mod peers;
mod response;
mod route;
mod search;
pub mod secret;
mod sign_in;
#[cfg(test)]
mod tests;
pub mod viewer;

pub use access::{AUDIENCE, Authorizer, Credential, Grant, RbacAuthorizer, TOKEN_HEADER};
pub use certificates::{Certificate, SERVER_NAME};
pub use edit::{Action, EditAnswer, EditForm, Edited, Editor};
pub use handlers::serve;
pub use lines::{Frame, LineDecoder};
pub use listener::{Listener, Tls, listen};
pub use peers::{Forwarded, Peers};
pub use response::ErrorResponse;
pub use route::{Parameters, Route};
pub use sign_in::{ClaimRules, SignIn, SignInSettings, viewer_page};

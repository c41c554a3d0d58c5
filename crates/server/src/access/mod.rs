//! Who may read what. `docs/reference/access.md` describes it.

mod authorizer;
mod memo;
mod rbac;
mod reviews;
#[cfg(test)]
mod tests;
mod throttle;

pub(crate) use self::authorizer::token;
pub use self::authorizer::{AUDIENCE, Authorizer, Credential, Grant, TOKEN_HEADER, log_rule};
pub(crate) use self::memo::Memo;
pub use self::rbac::RbacAuthorizer;
pub(crate) use self::reviews::unchecked;
pub(crate) use self::throttle::Throttle;

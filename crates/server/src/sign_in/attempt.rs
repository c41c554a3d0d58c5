//! A sign-in that has begun. The browser holds all of it, so a stranger costs us no memory, and any replica can finish it.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use logcollection_query::Problem;

use super::cookies::Cookies;
use crate::secret::{derive_text, random};

/// Each attempt has a cookie of its own, so that several tabs can sign in at once.
const COOKIE: &str = "sign-in-";
const LIFETIME: Duration = Duration::from_mins(30);
/// Proxies refuse a request with 8 KiB of cookies.
const MAX_COOKIE_BYTES: usize = 4096;

pub struct Attempt {
    secret: String,
    /// The query of the link to come back to.
    pub query: String,
}

impl Attempt {
    pub fn begin(query: &str) -> Result<Self, Problem> {
        Ok(Self { secret: random()?, query: query.into() })
    }

    /// The one that this browser began with this state.
    pub fn find(cookies: &Cookies, headers: &HeaderMap, state: &str) -> Option<Self> {
        let (secret, query) = cookies.get(headers, &format!("{COOKIE}{state}"))?.split_once('.')?;
        let query = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(query).ok()?).ok()?;
        Some(Self { secret: secret.into(), query }).filter(|attempt| attempt.state() == state)
    }

    pub fn state(&self) -> String {
        derive_text(&self.secret, "state")
    }

    pub fn nonce(&self) -> String {
        derive_text(&self.secret, "nonce")
    }

    pub fn verifier(&self) -> String {
        derive_text(&self.secret, "verifier")
    }

    /// Sets its cookie, and removes those of the oldest abandoned attempts if there are too many.
    pub fn keep(&self, cookies: &Cookies, headers: &HeaderMap) -> Vec<HeaderValue> {
        let value = format!("{}.{}", self.secret, BASE64_URL_SAFE_NO_PAD.encode(&self.query));
        let mut changes = vec![cookies.set(&self.cookie(), &value, LIFETIME)];
        let mut bytes = self.cookie().len() + value.len();
        // Browsers send the oldest first.
        for (name, value) in cookies.all(headers).into_iter().rev().filter(|(name, _)| name.starts_with(COOKIE)) {
            bytes += name.len() + value.len();
            changes.extend((bytes > MAX_COOKIE_BYTES).then(|| cookies.remove(name)));
        }
        changes
    }

    pub fn forget(&self, cookies: &Cookies) -> HeaderValue {
        cookies.remove(&self.cookie())
    }

    fn cookie(&self) -> String {
        format!("{COOKIE}{}", self.state())
    }
}

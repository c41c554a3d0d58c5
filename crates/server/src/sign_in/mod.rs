//! Sign-in to the viewer by OpenID Connect. `docs/sign-in.md` describes it.

mod address;
mod attempt;
mod claims;
mod cookies;
mod pages;
mod provider;
mod routes;
mod sessions;

use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use kube::{Api, Client};
use logcollection_query::{Problem, Reason};
use url::Url;

use self::address::Address;
pub use self::address::viewer_page;
pub use self::claims::ClaimRules;
use self::claims::Person;
use self::cookies::Cookies;
use self::provider::Provider;
pub(crate) use self::routes::around;
use self::sessions::Sessions;
use crate::Credential;

const SESSION_COOKIE: &str = "session";

pub struct SignInSettings {
    /// Where people reach the viewer.
    pub external_url: Url,
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// In PEM. They take the place of the system's.
    pub authorities: Option<String>,
    pub extra_scopes: Vec<String>,
    pub session_length: Duration,
    pub claims: ClaimRules,
}

pub struct SignIn {
    address: Address,
    cookies: Cookies,
    provider: Provider,
    claims: ClaimRules,
    sessions: Sessions,
}

impl SignIn {
    /// It asks the provider nothing, so one that is down holds nothing up.
    pub fn new(settings: SignInSettings, client: Client) -> anyhow::Result<Self> {
        let SignInSettings { issuer, client_id, client_secret, claims, session_length, .. } = &settings;
        let terms = serde_json::to_vec(&(issuer, client_id, client_secret, claims, session_length))?;
        let address = Address::new(&settings.external_url)?;
        Ok(Self {
            cookies: Cookies::new(&address),
            provider: Provider::new(&settings, address.of("callback", ""))?,
            sessions: Sessions::new(Api::default_namespaced(client), &terms, *session_length),
            claims: settings.claims,
            address,
        })
    }

    /// Logs, in the background, whether the provider answers, so that a mistake shows before anyone tries.
    pub fn report_on_provider(self: &Arc<Self>) {
        let this = self.clone();
        tokio::spawn(async move {
            let redirect_uri = this.address.of("callback", "").to_string();
            if this.provider.metadata().await.is_ok() {
                tracing::info!(redirect_uri, "people can sign in");
            }
        });
    }

    pub(crate) fn credential(&self, headers: &HeaderMap) -> Result<Credential, Problem> {
        let secret = self.cookies.get(headers, SESSION_COOKIE).ok_or_else(|| {
            let page = self.address.of("", "");
            Reason::Unauthenticated.because(format!("the request has no token and no session; sign in at {page}"))
        })?;
        Ok(Credential::Session(secret.into()))
    }

    pub(crate) async fn person(&self, secret: &str) -> Result<Arc<Person>, Problem> {
        let person = self.sessions.find(secret).await?;
        person.ok_or_else(|| Reason::Unauthenticated.because("your session has ended; sign in again"))
    }
}

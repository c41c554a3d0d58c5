//! Talks to the OpenID provider: the authorization code flow, with PKCE and a nonce.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::http::{Request, Response, StatusCode, header};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::future::BoxFuture;
use logcollection_query::{Problem, Reason};
use openidconnect::core::{
    CoreAuthPrompt, CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreJsonWebKeySet, CoreProviderMetadata,
    CoreTokenResponse,
};
use openidconnect::{
    AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, RequestTokenError, Scope, TokenResponse,
};
use url::Url;

use super::SignInSettings;
use super::attempt::Attempt;
use super::claims::{ClaimRules, Claims};
use crate::access::{Memo, Throttle};

const REQUEST_DEADLINE: Duration = Duration::from_secs(10);
/// For all the requests of one sign-in, and the wait for their turn.
const DEADLINE: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// A failure is remembered too, so that strangers cannot flood a provider that is in trouble.
const METADATA_REMEMBERED_FOR: Duration = Duration::from_secs(5);
const EXCHANGES_PER_SECOND: usize = 10;

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;

pub struct Provider {
    http: Http,
    issuer: IssuerUrl,
    client_id: ClientId,
    client_secret: Option<ClientSecret>,
    callback: RedirectUrl,
    scopes: Vec<String>,
    metadata: Memo<(), Result<Arc<CoreProviderMetadata>, Problem>>,
    exchanges: Throttle,
}

impl Provider {
    pub fn new(settings: &SignInSettings, callback: Url) -> anyhow::Result<Self> {
        let issuer = IssuerUrl::new(settings.issuer.clone())?;
        let mut http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .https_only(issuer.url().scheme() == "https")
            // Sign-ins are rare, and the provider may close an idle connection just as one begins.
            .pool_max_idle_per_host(0)
            .timeout(REQUEST_DEADLINE);
        if let Some(pem) = &settings.authorities {
            let authorities = reqwest::Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|all| !all.is_empty());
            http = http.tls_certs_only(authorities.context("--oidc-ca-file holds no certificates in PEM")?);
        }
        let mut scopes = vec!["email".to_owned(), "profile".to_owned()];
        for scope in settings.extra_scopes.iter().flat_map(|scopes| scopes.split_whitespace()) {
            if scope != "openid" && !scopes.iter().any(|known| known == scope) {
                scopes.push(scope.into());
            }
        }
        Ok(Self {
            http: Http(http.build().context("cannot make a client for the OpenID provider")?),
            issuer,
            client_id: ClientId::new(settings.client_id.clone()),
            client_secret: settings.client_secret.clone().map(ClientSecret::new),
            callback: RedirectUrl::from_url(callback),
            scopes,
            metadata: Memo::new(METADATA_REMEMBERED_FOR),
            exchanges: Throttle::per_second(EXCHANGES_PER_SECOND),
        })
    }

    pub async fn metadata(&self) -> Result<Arc<CoreProviderMetadata>, Problem> {
        let discover = async {
            let found = CoreProviderMetadata::discover_async(self.issuer.clone(), &self.http).await;
            let found = found.map(Arc::new).map_err(|error| self.unusable(error));
            Ok::<_, Problem>(
                found.inspect_err(|problem| tracing::warn!(cause = problem.message, "nobody can sign in yet")),
            )
        };
        self.metadata.get((), discover).await?
    }

    /// Where the person is sent to sign in.
    pub async fn authorization_url(&self, attempt: &Attempt, must_log_in: bool) -> Result<Url, Problem> {
        let client = self.client(Arc::unwrap_or_clone(self.metadata().await?));
        let (state, nonce) = (CsrfToken::new(attempt.state()), Nonce::new(attempt.nonce()));
        let challenge = PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(attempt.verifier()));
        let mut request = client.authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, || nonce);
        if must_log_in {
            request = request.add_prompt(CoreAuthPrompt::Login);
        }
        Ok(request.add_scopes(self.scopes.iter().cloned().map(Scope::new)).set_pkce_challenge(challenge).url().0)
    }

    /// Redeems the code, and returns what the provider says of the person.
    pub async fn claims(&self, attempt: &Attempt, code: String, rules: &ClaimRules) -> Result<Claims, Problem> {
        let work = async {
            let metadata = self.metadata().await?;
            let tokens = self.redeem(&metadata, attempt, code).await?;
            let mut claims = self.verify(&metadata, attempt, &tokens).await?;
            if let Some(endpoint) = metadata.userinfo_endpoint().filter(|_| rules.want_more_than(&claims)) {
                let more = self.user_info(endpoint, &tokens, &claims).await.map_err(|error| self.unusable(error))?;
                claims = more.into_iter().chain(claims).collect();
            }
            Ok(claims)
        };
        let work = tokio::time::timeout(DEADLINE, self.exchanges.run(Box::pin(work)));
        work.await.map_err(|late| self.unusable(late))?
    }

    async fn redeem(
        &self,
        metadata: &CoreProviderMetadata,
        attempt: &Attempt,
        code: String,
    ) -> Result<CoreTokenResponse, Problem> {
        let client = self.client(metadata.clone());
        let request = client.exchange_code(AuthorizationCode::new(code)).map_err(|error| self.unusable(error))?;
        let answer = request.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier())).request_async(&self.http);
        answer.await.map_err(|error| match error {
            RequestTokenError::ServerResponse(refusal) => {
                Reason::BadRequest.because(format!("the provider did not take the code ({:.300})", refusal.to_string()))
            }
            error => self.unusable(error),
        })
    }

    /// The keys are fetched after the token was issued, so a new one is known, and a withdrawn one is not.
    async fn verify(
        &self,
        metadata: &CoreProviderMetadata,
        attempt: &Attempt,
        tokens: &CoreTokenResponse,
    ) -> Result<Claims, Problem> {
        let keys = CoreJsonWebKeySet::fetch_async(metadata.jwks_uri(), &self.http).await;
        let client = self.client(metadata.clone().set_jwks(keys.map_err(|error| self.unusable(error))?));
        // As for the API server, the token must be for us, and may be for others too.
        let verifier = client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
        let verified = || {
            let token = tokens.id_token().context("there is none")?;
            token.claims(&verifier, &Nonce::new(attempt.nonce()))?;
            // The library's types hold only the claims that they know.
            let payload = BASE64_URL_SAFE_NO_PAD.decode(token.to_string().split('.').nth(1).unwrap_or_default())?;
            anyhow::Ok(serde_json::from_slice(&payload)?)
        };
        verified().map_err(|error| Reason::BadRequest.because(format!("the provider's ID token is refused: {error:#}")))
    }

    async fn user_info(&self, endpoint: &str, tokens: &CoreTokenResponse, known: &Claims) -> anyhow::Result<Claims> {
        let bearer = format!("Bearer {}", tokens.access_token().secret());
        let request = Request::get(endpoint).header(header::AUTHORIZATION, bearer).body(Vec::new())?;
        let answer = self.http.call(request).await?;
        // Many providers leave the groups' claim out for someone in no group, and some keep this endpoint from us.
        if matches!(answer.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) {
            tracing::warn!(status = %answer.status(), "the provider gives no more claims");
            return Ok(Claims::new());
        }
        ensure!(answer.status().is_success(), "{endpoint} answers {}", answer.status());
        let claims: Claims = serde_json::from_slice(answer.body())?;
        ensure!(claims.get("sub") == known.get("sub"), "{endpoint} speaks of someone else");
        Ok(claims)
    }

    fn client(&self, metadata: CoreProviderMetadata) -> Client {
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic = methods.is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        CoreClient::from_provider_metadata(metadata, self.client_id.clone(), self.client_secret.clone())
            .set_redirect_uri(self.callback.clone())
            .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
    }

    fn unusable(&self, error: impl Into<anyhow::Error>) -> Problem {
        let cause = format!("{:#}", error.into());
        Reason::Unavailable.because(format!("the operator cannot use the provider {}: {cause:.500}", *self.issuer))
    }
}

/// The library's own client would bring a second reqwest, and takes answers of any size.
struct Http(reqwest::Client);

impl<'a> AsyncHttpClient<'a> for Http {
    type Error = std::io::Error;
    type Future = BoxFuture<'a, std::io::Result<HttpResponse>>;

    fn call(&'a self, request: HttpRequest) -> Self::Future {
        let exchange = async {
            let mut answer = self.0.execute(request.try_into()?).await?;
            let mut response = Response::new(Vec::new());
            (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
            while let Some(chunk) = answer.chunk().await? {
                ensure!(response.body().len() + chunk.len() <= MAX_ANSWER_BYTES, "its answer is over 1 MiB");
                response.body_mut().extend(chunk);
            }
            Ok(response)
        };
        Box::pin(async { exchange.await.map_err(|error| std::io::Error::other(format!("{error:#}"))) })
    }
}

//! Renews the ID token of a kubeconfig's `oidc` provider. Like kubectl it writes the new tokens back, because many
//! providers accept a refresh token only once.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Request, Uri};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use kube::config::{Cluster, Kubeconfig};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Credential;

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1 << 20;

type Settings = HashMap<String, String>;

pub struct Oidc {
    settings: Settings,
    /// The settings as they were last seen in the kubeconfig, which is behind if it cannot be written.
    on_file: Settings,
    user: String,
    files: Vec<PathBuf>,
    /// The ID token that was given out last. It has expired or was refused, or we would not be asked again.
    spent: Option<String>,
}

#[derive(Deserialize)]
struct Discovery {
    token_endpoint: String,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    refresh_token: Option<String>,
}

impl Oidc {
    pub fn new(settings: Settings, user: &str, files: &[PathBuf]) -> Self {
        Self { on_file: settings.clone(), settings, user: user.into(), files: files.into(), spent: None }
    }

    pub async fn credential(&mut self) -> Result<Credential> {
        // kubectl may have renewed the tokens meanwhile.
        let stored = self.files.iter().find_map(|file| Some((file.clone(), settings_in(file, &self.user)?)));
        if let Some((_, settings)) = stored.as_ref().filter(|(_, settings)| *settings != self.on_file) {
            (self.settings, self.on_file) = (settings.clone(), settings.clone());
        }
        let known = self.setting(ID_TOKEN).filter(|token| Some(*token) != self.spent.as_deref()).map(credential);
        let usable = match known {
            Some(Ok(known)) if known.is_usable() => known,
            _ => {
                let renewed = tokio::time::timeout(TIMEOUT, self.renew()).await.context("the provider does not answer");
                let Tokens { id_token, refresh_token } = renewed.flatten().context("cannot renew the OIDC token")?;
                let usable = credential(&id_token)?;
                self.settings.insert(ID_TOKEN.into(), id_token);
                self.settings
                    .extend(refresh_token.filter(|token| !token.is_empty()).map(|token| (REFRESH_TOKEN.into(), token)));
                // A kubeconfig that is mounted read-only still serves this process.
                if let Some((file, _)) = &stored
                    && self.write_back(file).is_ok()
                {
                    self.on_file = settings_in(file, &self.user).unwrap_or_default();
                }
                usable
            }
        };
        self.spent = self.setting(ID_TOKEN).map(Into::into);
        Ok(usable)
    }

    async fn renew(&self) -> Result<Tokens> {
        let needed = |name| self.setting(name).with_context(|| format!("the kubeconfig has no {name}; log in again"));
        let (refresh_token, issuer, client) = (needed(REFRESH_TOKEN)?, needed("idp-issuer-url")?, needed("client-id")?);
        let discovery = Request::get(format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')));
        let Discovery { token_endpoint } = self.ask(discovery.body(Vec::new())?).await?;
        let request = || Request::post(&token_endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut form = vec![("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        // Providers take a client's secret in a header or in the form, and do not all say which.
        if let Some(secret) = self.setting("client-secret") {
            let pair = serde_urlencoded::to_string([(client, secret)])?.replace('=', ":");
            let request = request().header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(pair)));
            if let Ok(tokens) = self.ask(request.body(serde_urlencoded::to_string(&form)?.into())?).await {
                return Ok(tokens);
            }
            form.push(("client_secret", secret));
        }
        form.push(("client_id", client));
        self.ask(request().body(serde_urlencoded::to_string(&form)?.into())?).await
    }

    async fn ask<T: DeserializeOwned>(&self, mut request: Request<Vec<u8>>) -> Result<T> {
        let url = request.uri().clone();
        let origin = url.scheme().zip(url.authority()).map(|(scheme, authority)| format!("{scheme}://{authority}"));
        let mut provider = crate::entries::server(&Cluster {
            server: Some(origin.with_context(|| format!("{url} is not a URL"))?),
            certificate_authority: self.setting("idp-certificate-authority").map(Into::into),
            certificate_authority_data: self.setting("idp-certificate-authority-data").map(Into::into),
            ..Cluster::default()
        })?;
        provider.config.default_retry = false;
        *request.uri_mut() = url.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        request.headers_mut().insert(ACCEPT, "application/json".try_into()?);
        let response = provider.client()?.send(request.map(Into::into)).await;
        let (head, body) = response.with_context(|| format!("cannot reach {url}"))?.into_parts();
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes();
        if !head.status.is_success() {
            let answer: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
            let code = answer["error"].as_str().map(|code| format!(", {code:.100?}")).unwrap_or_default();
            bail!("{url} answers {}{code}; log in again", head.status);
        }
        serde_json::from_slice(&body).ok().with_context(|| format!("{url} does not answer as an OIDC provider does"))
    }

    /// Only the tokens' text is replaced, so comments and layout stay.
    fn write_back(&self, file: &Path) -> Result<()> {
        let file = fs::canonicalize(file)?;
        let mut text = fs::read_to_string(&file)?;
        for name in [ID_TOKEN, REFRESH_TOKEN] {
            if let Some((old, new)) = self.on_file.get(name).zip(self.settings.get(name)) {
                text = with_value(&text, name, old, new).unwrap_or(text);
            }
        }
        let mut replacement = tempfile::NamedTempFile::new_in(file.parent().context("it is in no folder")?)?;
        replacement.as_file().set_permissions(fs::metadata(&file)?.permissions())?;
        replacement.write_all(text.as_bytes())?;
        replacement.as_file().sync_all()?;
        replacement.persist(file)?;
        Ok(())
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

fn settings_in(file: &Path, user: &str) -> Option<Settings> {
    let user = Kubeconfig::read_from(file).ok()?.auth_infos.into_iter().find(|named| named.name == user)?;
    Some(user.auth_info?.auth_provider?.config)
}

/// Only the server checks the signature. A token whose expiry cannot be read is used until it is refused.
fn credential(id_token: &str) -> Result<Credential> {
    let expires = id_token.split('.').nth(1).and_then(|claims| {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(claims.trim_end_matches('=')).ok()?;
        Timestamp::from_second(serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_f64()? as i64).ok()
    });
    Credential::new(Some(id_token), None, expires)
}

/// Replaces the value of a key in YAML or JSON. `None` if the key does not have the old value.
fn with_value(text: &str, key: &str, old: &str, new: &str) -> Option<String> {
    let between = |character: char| character.is_ascii_whitespace() || "\"':".contains(character);
    let mut places = text.match_indices(old).map(|(start, _)| (&text[..start], &text[start + old.len()..]));
    let is_value = |before: &str| {
        let before = before.trim_end_matches(between).trim_end_matches(['>', '|', '-']);
        before.trim_end_matches(between).ends_with(key)
    };
    let (before, after) = places.find(|(before, after)| {
        !old.is_empty()
            && is_value(before)
            && after.chars().next().is_none_or(|next| between(next) || ",}".contains(next))
    })?;
    let is_plain = new.chars().all(|character| character.is_ascii_alphanumeric() || "-._~+/=".contains(character));
    match before.chars().last()? {
        _ if is_plain => Some(format!("{before}{new}{after}")),
        quote @ ('"' | '\'') => {
            Some(format!("{}{}{}", before.strip_suffix(quote)?, serde_json::json!(new), after.strip_prefix(quote)?))
        }
        _ => before.trim_end().ends_with(':').then(|| format!("{before}{}{after}", serde_json::json!(new))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_keys_own_value_is_replaced() {
        for form in
            ["# old\nrefresh-token: {} # old", r#"{"old":"old","refresh-token":"{}"}"#, "refresh-token: >-\r\n  {}"]
        {
            let text = format!("refresh-token: older\n{form}");
            let replaced = with_value(&text.replace("{}", "old"), REFRESH_TOKEN, "old", "1//new");
            assert_eq!(replaced, Some(text.replace("{}", "1//new")));
        }
        for text in ["refresh-token: old", "refresh-token: 'old'"] {
            assert_eq!(with_value(text, REFRESH_TOKEN, "old", "*a: b").unwrap(), r#"refresh-token: "*a: b""#);
        }
        assert_eq!(with_value("id-token: old", REFRESH_TOKEN, "old", "new"), None);
    }
}

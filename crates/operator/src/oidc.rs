//! The flags of sign-in, which have the names and the defaults of the API server's own.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use logcollection_runtime::is_loopback;
use logcollection_server::{ClaimRules, SignInSettings};
use url::Url;

use crate::flag_values::duration;

#[derive(Args)]
#[command(next_help_heading = "Sign-in to the viewer")]
pub struct OidcOptions {
    /// The OpenID provider's issuer, exactly as its tokens name it [default: nobody can sign in]
    #[arg(long, env = "LOGCOLLECTION_OIDC_ISSUER", value_name = "URL", value_parser = issuer)]
    #[arg(requires_all = ["oidc_client_id", "external_url"])]
    oidc_issuer: Option<String>,
    /// The viewer's client at the provider. Its redirect URI is EXTERNAL_URL/ui/callback
    #[arg(long, env = "LOGCOLLECTION_OIDC_CLIENT_ID", value_name = "ID", value_parser = NonEmpty::new())]
    #[arg(requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// That client's secret. Use the variable, since others can see a flag [default: a public client]
    #[arg(long, env = "LOGCOLLECTION_OIDC_CLIENT_SECRET", hide_env_values = true, value_name = "SECRET")]
    oidc_client_secret: Option<String>,
    /// A file that holds that secret
    #[arg(long, env = "LOGCOLLECTION_OIDC_CLIENT_SECRET_FILE", value_name = "FILE")]
    #[arg(conflicts_with = "oidc_client_secret")]
    oidc_client_secret_file: Option<PathBuf>,
    /// The CAs that vouch for the provider, in PEM [default: the system's]
    #[arg(long, env = "LOGCOLLECTION_OIDC_CA_FILE", value_name = "FILE")]
    oidc_ca_file: Option<PathBuf>,
    /// The claim that names a person to RBAC
    #[arg(long, env = "LOGCOLLECTION_OIDC_USERNAME_CLAIM", value_name = "CLAIM", value_parser = NonEmpty::new())]
    #[arg(default_value = "sub")]
    oidc_username_claim: String,
    /// Goes before that name; "-" for nothing [default: nothing for the claim email, else ISSUER#]
    #[arg(long, env = "LOGCOLLECTION_OIDC_USERNAME_PREFIX", value_name = "PREFIX", value_parser = prefix)]
    oidc_username_prefix: Option<String>,
    /// The claim that lists a person's groups [default: people have none]
    #[arg(long, env = "LOGCOLLECTION_OIDC_GROUPS_CLAIM", value_name = "CLAIM", value_parser = NonEmpty::new())]
    oidc_groups_claim: Option<String>,
    /// Goes before each group
    #[arg(long, env = "LOGCOLLECTION_OIDC_GROUPS_PREFIX", value_name = "PREFIX", value_parser = prefix)]
    oidc_groups_prefix: Option<String>,
    /// Let in only those with this claim, such as hd=example.com. Repeat it, or use commas
    #[arg(long, env = "LOGCOLLECTION_OIDC_REQUIRED_CLAIM", value_name = "CLAIM=VALUE", value_delimiter = ',')]
    #[arg(value_parser = claim)]
    oidc_required_claim: Vec<(String, String)>,
    /// A scope to ask for besides openid, email and profile, such as groups. Repeat it, or use commas
    #[arg(long, env = "LOGCOLLECTION_OIDC_EXTRA_SCOPE", value_name = "SCOPE", value_delimiter = ',')]
    oidc_extra_scope: Vec<String>,
    /// How long a sign-in lasts, and so how long a person keeps a group that the provider has taken away
    #[arg(long, env = "LOGCOLLECTION_OIDC_SESSION_LENGTH", value_name = "DURATION", value_parser = session_length)]
    #[arg(default_value = "8h")]
    oidc_session_length: Duration,
}

impl OidcOptions {
    /// Reads the files, and asks the provider nothing.
    pub fn settings(&self, external_url: Option<&Url>) -> Result<Option<SignInSettings>> {
        let (Some(issuer), Some(client_id), Some(url)) = (&self.oidc_issuer, &self.oidc_client_id, external_url) else {
            return Ok(None);
        };
        ensure!(is_private(url), "for sign-in, --external-url starts with https://, unless it is on loopback");
        let read = |path: &Option<PathBuf>, flag: &str| {
            let read = |path| fs::read(path).with_context(|| format!("cannot read {flag} {path:?}"));
            let bytes = path.as_ref().map(read).transpose()?;
            anyhow::Ok(bytes.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
        };
        let secret = read(&self.oidc_client_secret_file, "--oidc-client-secret-file")?;
        let client_secret = secret.or(self.oidc_client_secret.clone()).map(|secret| secret.trim().to_owned());
        ensure!(client_secret.as_deref() != Some(""), "the OIDC client's secret is empty; a public client has none");
        let username_prefix = match self.oidc_username_prefix.as_deref().unwrap_or_default() {
            "" if self.oidc_username_claim != "email" => format!("{issuer}#"),
            "-" => String::new(),
            prefix => prefix.into(),
        };
        Ok(Some(SignInSettings {
            external_url: url.clone(),
            issuer: issuer.clone(),
            client_id: client_id.clone(),
            client_secret,
            authorities: read(&self.oidc_ca_file, "--oidc-ca-file")?,
            extra_scopes: self.oidc_extra_scope.clone(),
            session_length: self.oidc_session_length,
            claims: ClaimRules {
                username_claim: self.oidc_username_claim.clone(),
                username_prefix,
                groups_claim: self.oidc_groups_claim.clone(),
                groups_prefix: self.oidc_groups_prefix.clone().unwrap_or_default(),
                required: self.oidc_required_claim.clone(),
            },
        }))
    }
}

/// It stays text, because a URL would gain a final slash that the provider's tokens lack.
fn issuer(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(text).map_err(|_| "it is not a URL")?;
    is_private(&url).then(|| text.into()).ok_or("an issuer starts with https://, unless it is on loopback")
}

fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && url.host_str().is_some_and(is_loopback))
}

fn prefix(text: &str) -> Result<String, &'static str> {
    (!text.starts_with("system:")).then(|| text.into()).ok_or("names that start with system: are Kubernetes' own")
}

fn claim(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write CLAIM=VALUE")?;
    Ok((name.trim().into(), value.trim().into()))
}

fn session_length(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(1)..=Duration::from_hours(30 * 24);
    Some(duration(text)?).filter(|length| allowed.contains(length)).ok_or("a session lasts from 1s to 30d".into())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::{Cli, Command};

    const NEEDED: &str = "--oidc-issuer=https://id.test --oidc-client-id=viewer --external-url=https://logs.test";

    fn settings(flags: &str) -> Result<Option<SignInSettings>> {
        let cli = Cli::try_parse_from(["operator", "run"].into_iter().chain(flags.split_whitespace()))?;
        let Command::Run(options) = cli.command else { unreachable!() };
        options.oidc.settings(options.external_url.as_ref())
    }

    #[test]
    fn a_name_gets_the_prefix_that_the_api_server_would_give_it() {
        for (flags, expected) in [
            ("", "https://id.test#"),
            ("--oidc-username-claim=preferred_username", "https://id.test#"),
            ("--oidc-username-claim=email", ""),
            ("--oidc-username-prefix=-", ""),
            ("--oidc-username-claim=email --oidc-username-prefix=oidc:", "oidc:"),
        ] {
            assert_eq!(settings(&format!("{NEEDED} {flags}")).unwrap().unwrap().claims.username_prefix, expected);
        }
    }

    #[test]
    fn a_secret_reads_the_same_however_it_was_saved() {
        for saved in [&b"ab\n"[..], b"\xef\xbb\xbfab\r\n", b"\xff\xfea\0b\0\r\0\n\0"] {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, saved).unwrap();
            let flags = format!("{NEEDED} --oidc-client-secret-file={}", file.path().display());
            assert_eq!(settings(&flags).unwrap().unwrap().client_secret.unwrap(), "ab");
        }
    }

    #[test]
    fn settings_that_cannot_work_safely_are_refused_with_their_cause() {
        assert!(settings("").unwrap().is_none());
        for (flags, cause) in [
            ("--oidc-issuer=https://id.test --oidc-client-id=viewer".into(), "--external-url"),
            ("--oidc-client-id=viewer".into(), "--oidc-issuer"),
            (NEEDED.replace("https://id", "http://id"), "https://"),
            (NEEDED.replace("https://logs", "http://logs"), "--external-url starts with https://"),
            (format!("{NEEDED} --oidc-groups-prefix=system:"), "Kubernetes' own"),
            (format!("{NEEDED} --oidc-client-secret-file=/absent"), "/absent"),
            (format!("{NEEDED} --oidc-client-secret="), "is empty"),
            (format!("{NEEDED} --oidc-required-claim=hd"), "CLAIM=VALUE"),
            (format!("{NEEDED} --oidc-session-length=31d"), "30d"),
        ] {
            let error = settings(&flags).err().unwrap().to_string();
            assert!(error.contains(cause), "{flags}: {error}");
        }
    }
}

//! Tells someone whose AWS login `--store` cannot use what to export.
//!
//! With no credentials in its variables, the store's client asks EC2's metadata service. On a laptop that fails slowly,
//! and with an error that names only an address.

use std::path::Path;

use anyhow::{Result, ensure};

/// With one of these, the client does not turn to EC2's metadata service, or has been told where that is.
const SOURCES: [&str; 7] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
    "AWS_SKIP_SIGNATURE",
];
const EXPORT: &str = "run eval \"$(aws configure export-credentials --format env)\", after aws sso login if it uses \
    SSO, and set AWS_REGION to the bucket's region";

/// A profile that is named is an error, since the machine's role would be another identity. One that is only there
/// gives a notice.
pub fn check(store: &str, home: Option<&Path>, env: impl Fn(&str) -> Option<String>) -> Result<Option<String>> {
    let is_set = |name: &str| env(name).is_some_and(|value| !value.is_empty());
    if !store.starts_with("s3://") || SOURCES.into_iter().any(is_set) {
        return Ok(None);
    }
    for name in ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"] {
        ensure!(
            !is_set(name),
            "--store does not read {name}. To use that profile, {EXPORT}. To use this machine's own role, unset {name}"
        );
    }
    let has_login = home.is_some_and(|home| [".aws/credentials", ".aws/sso"].iter().any(|it| home.join(it).exists()));
    Ok(has_login.then(|| {
        format!("--store does not read ~/.aws, and tries this machine's own role. To use your profile, {EXPORT}.")
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked(store: &str, home: Option<&Path>, set: &[&str]) -> Result<Option<String>> {
        check(store, home, |name| set.contains(&name).then(|| "value".into()))
    }

    #[test]
    fn a_profile_alone_is_refused_with_what_to_export() {
        let error = checked("s3://logs", None, &["AWS_PROFILE", "AWS_REGION"]).unwrap_err().to_string();
        assert!(error.contains("does not read AWS_PROFILE") && error.contains("export-credentials"), "{error}");
        for (store, set) in [
            ("s3://logs", &["AWS_PROFILE", "AWS_ACCESS_KEY_ID"][..]),
            ("s3://logs", &["AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE"]),
            ("s3://logs", &[]),
            ("gs://logs", &["AWS_PROFILE"]),
            ("./logs", &["AWS_PROFILE"]),
        ] {
            assert_eq!(checked(store, None, set).unwrap(), None, "{store} {set:?}");
        }
    }

    #[test]
    fn a_login_that_no_variable_names_gives_a_notice() {
        let home = tempfile::tempdir().unwrap();
        let notice = |set| checked("s3://logs", Some(home.path()), set).unwrap();
        assert_eq!(notice(&[]), None);
        std::fs::create_dir_all(home.path().join(".aws/sso")).unwrap();
        assert!(notice(&[]).unwrap().contains("export-credentials"));
        assert_eq!(notice(&["AWS_ACCESS_KEY_ID"]), None);
    }
}

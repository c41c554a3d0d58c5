//! Reads the fields of a kubeconfig's entries, and the server that one describes.

use std::env;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use kube::{Config, config};

use crate::identity::certificates;
use crate::{Cluster, proxy};

/// The way to a server, with no credentials.
pub(crate) fn server(entry: &config::Cluster) -> Result<Cluster> {
    let url = given(&entry.server).context("its cluster has no server")?.trim();
    let url = if url.contains("://") { url.parse() } else { format!("https://{url}").parse() };
    let url: Uri = url.context("the server is not a URL")?;
    ensure!(matches!(url.scheme_str(), Some("http" | "https")), "the server must start with https:// or http://");
    let proxy = proxy::choose(&url, given(&entry.proxy_url), |name| env::var(name).ok())?;
    let authority =
        load("certificate-authority", given(&entry.certificate_authority_data), &entry.certificate_authority)?;
    let roots = authority.map(|pem| certificates(&pem)).transpose().context("cannot use the certificate-authority")?;
    let mut config = Config::new(url);
    config.root_cert = roots.map(|roots| roots.iter().map(|root| root.to_vec()).collect());
    config.accept_invalid_certs = entry.insecure_skip_tls_verify == Some(true);
    config.tls_server_name = given(&entry.tls_server_name).map(Into::into);
    Ok(Cluster { proxy, ..Cluster::direct(config) })
}

pub(crate) fn load(field: &str, data: Option<&str>, file: &Option<String>) -> Result<Option<Vec<u8>>> {
    let decode = |data: &str| {
        let decoded = BASE64_STANDARD.decode(String::from_iter(data.split_ascii_whitespace()));
        decoded.ok().with_context(|| format!("{field}-data is not base64"))
    };
    let read = |file| std::fs::read(file).with_context(|| format!("cannot read the {field} {file}"));
    data.map(decode).or_else(|| given(file).map(read)).transpose()
}

/// To kubectl, an empty field is an absent one.
pub(crate) fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

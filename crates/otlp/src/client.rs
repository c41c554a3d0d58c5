//! Posts requests over HTTP. No error holds a header's value or the URL, which may be credentials.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use logcollection_runtime::is_loopback;
use percent_encoding::percent_decode_str;
use reqwest::Certificate;
use reqwest::redirect::Policy;
use url::Url;

use crate::answer::Answer;

const LOGS_PATH: &str = "/v1/logs";
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 64 << 10;

#[async_trait]
pub trait Transport: Send + Sync {
    /// The headers as they are now.
    async fn headers(&self) -> Result<HeaderMap>;
    /// `body` is a gzipped request.
    async fn post(&self, headers: &HeaderMap, body: Vec<u8>) -> Answer;
}

pub struct Endpoint {
    pub url: Url,
    /// As for [`parse_pairs`].
    pub headers: Option<String>,
    pub headers_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

pub struct Client {
    http: reqwest::Client,
    url: Url,
    headers: HeaderMap,
    headers_file: Option<PathBuf>,
}

impl Client {
    /// It reads the files, so that a mistake in them shows at once.
    pub async fn new(Endpoint { url, headers, headers_file, ca_file }: Endpoint) -> Result<Self> {
        // A redirect could take the headers to another host, or turn the POST into a GET that succeeds.
        let mut builder = reqwest::Client::builder()
            .redirect(Policy::none())
            .user_agent(concat!("logcollection/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_DEADLINE)
            .timeout(DEADLINE);
        if let Some(path) = ca_file {
            ensure!(url.scheme() == "https", "--otlp-ca-file needs an --otlp-endpoint that starts with https://");
            let context = || format!("cannot use --otlp-ca-file {}", path.display());
            builder = builder.tls_certs_only(read_certificates(&path).await.with_context(context)?);
        }
        if url.host_str().is_some_and(is_loopback) {
            builder = builder.no_proxy();
        }
        let headers = parse_pairs(&headers.unwrap_or_default()).and_then(header_map);
        let client = Self {
            http: builder.build().context("cannot make a client for --otlp-endpoint")?,
            url: logs_url(url),
            headers: headers.context("cannot use --otlp-headers")?,
            headers_file,
        };
        client.headers().await.map(|_| client)
    }

    async fn try_post(&self, headers: &HeaderMap, body: Vec<u8>) -> reqwest::Result<Answer> {
        let mut headers = headers.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        let mut response = self.http.post(self.url.clone()).headers(headers).body(body).send().await?;
        let mut body = Vec::new();
        // The status stands, even if the rest is cut short.
        while body.len() < MAX_ANSWER_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend(chunk);
        }
        Ok(Answer::of(response.status(), response.headers(), &body, Timestamp::now()))
    }
}

#[async_trait]
impl Transport for Client {
    /// The file is read each time, since the kubelet updates a mounted Secret in place.
    async fn headers(&self) -> Result<HeaderMap> {
        let mut headers = self.headers.clone();
        if let Some(path) = &self.headers_file {
            let context = || format!("cannot use --otlp-headers-file {}", path.display());
            headers.extend(read_headers(path).await.with_context(context)?);
        }
        Ok(headers)
    }

    async fn post(&self, headers: &HeaderMap, body: Vec<u8>) -> Answer {
        self.try_post(headers, body).await.unwrap_or_else(|error| Answer::unavailable(error.without_url().into()))
    }
}

fn logs_url(mut url: Url) -> Url {
    let path = url.path().trim_end_matches('/').to_owned();
    url.set_path(&format!("{}{LOGS_PATH}", path.strip_suffix(LOGS_PATH).unwrap_or(&path)));
    url
}

async fn read_certificates(path: &Path) -> Result<Vec<Certificate>> {
    let bytes = tokio::fs::read(path).await?;
    let certificates = Certificate::from_pem_bundle(encoding_rs::UTF_8.decode(&bytes).0.as_bytes())?;
    ensure!(!certificates.is_empty(), "it holds no PEM certificate");
    Ok(certificates)
}

async fn read_headers(path: &Path) -> Result<HeaderMap> {
    let bytes = tokio::fs::read(path).await?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let pairs = lines.map(|(number, line): (u32, _)| {
        let (name, value) = line.split_once(':').with_context(|| format!("line {number} is not `Name: value`"))?;
        Ok((name.trim().into(), value.trim().into()))
    });
    header_map(pairs.collect::<Result<_>>()?)
}

/// Reads `key=value,key=value` with percent-encoded values, as OpenTelemetry's own variables have it.
pub fn parse_pairs(text: &str) -> Result<Vec<(String, String)>> {
    let items = (1..).zip(text.split(',').map(str::trim)).filter(|(_, item)| !item.is_empty());
    let pairs = items.map(|(number, item): (u32, _)| {
        let pair = item.split_once('=').filter(|(key, _)| !key.is_empty());
        let (key, value) = pair.with_context(|| format!("item {number} is not `key=value`"))?;
        let value = percent_decode_str(value.trim()).decode_utf8();
        Ok((key.trim().into(), value.with_context(|| format!("item {number} is not UTF-8"))?.into()))
    });
    pairs.collect()
}

fn header_map(pairs: Vec<(String, String)>) -> Result<HeaderMap> {
    let headers = (1..).zip(pairs).map(|(number, (name, value)): (u32, _)| {
        let name = HeaderName::try_from(name).with_context(|| format!("header {number} has an invalid name"))?;
        let mut value = HeaderValue::try_from(value).with_context(|| format!("{name} has an invalid value"))?;
        value.set_sensitive(true);
        Ok((name, value))
    });
    headers.collect()
}

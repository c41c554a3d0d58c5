//! A browser that takes one step at a time, and whose cookies can be copied. It never lets a cookie expire.

use std::fs;

use reqwest::header::HeaderMap;
use reqwest::{Certificate, Client, Method};
use serde_json::Value;
use url::Url;

use crate::harness::browser::http_client;
use crate::harness::cluster;

#[derive(Clone)]
pub struct Visitor {
    http: Client,
    /// Each name and value, oldest first.
    pub cookies: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Answer {
    pub url: Url,
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Answer {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:?}"))
    }

    pub fn location(&self) -> Option<Url> {
        Some(self.url.join(self.headers.get("location")?.to_str().unwrap()).unwrap())
    }

    #[track_caller]
    pub fn assert_page(&self, status: u16, text: &str) {
        let is_page = self.headers["content-type"].to_str().unwrap().starts_with("text/html");
        assert!(self.status == status && is_page && self.body.contains(text), "{text}: {self:?}");
    }
}

impl Visitor {
    pub fn new() -> Self {
        // For its choice of cryptography.
        drop(http_client());
        let authority = Certificate::from_pem(&fs::read(cluster::state().join("pki/ca.crt")).unwrap()).unwrap();
        let http = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([authority]);
        Self { http: http.build().unwrap(), cookies: Vec::new() }
    }

    pub async fn send(&mut self, method: Method, url: &str, headers: &[(&str, &str)]) -> Answer {
        let url = Url::parse(url).unwrap();
        assert!([Some("127.0.0.1"), Some("10.96.0.1")].contains(&url.host_str()), "it was sent to {url}");
        let cookies = Vec::from_iter(self.cookies.iter().map(|(name, value)| format!("{name}={value}"))).join("; ");
        let request = self.http.request(method, url.clone()).header("cookie", cookies);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = request.send().await.unwrap();
        for line in response.headers().get_all("set-cookie") {
            let (name, value) = line.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.retain(|(known, _)| known != name);
            self.cookies.extend((!value.is_empty()).then(|| (name.into(), value.into())));
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Answer { url, status, headers, body: response.text().await.unwrap() }
    }

    /// As the page's script does.
    pub async fn fetch(&mut self, url: &str) -> Answer {
        self.send(Method::GET, url, &[]).await
    }

    /// As the address bar does, but for one step.
    pub async fn get(&mut self, url: &str) -> Answer {
        self.send(Method::GET, url, &[("accept", "text/html")]).await
    }

    /// Follows redirects, and logs in if it is asked to, up to the first address that holds `text`.
    pub async fn go_until(&mut self, url: &str, login: &str, text: &str) -> Url {
        let mut url = Url::parse(url).unwrap();
        for _ in 0..10 {
            let answer = self.get(url.as_str()).await;
            let form = answer.body.contains(r#"name="login""#).then(|| url.join(&format!("?login={login}")).unwrap());
            url = answer.location().or(form).unwrap_or_else(|| panic!("it stops short of {text}: {answer:?}"));
            if url.path().contains(text) {
                return url;
            }
        }
        panic!("it goes in circles, by {url}")
    }

    /// Opens a link, and returns the viewer's answer to what the provider sends back.
    pub async fn sign_in(&mut self, link: &str, login: &str) -> Answer {
        let callback = self.go_until(link, login, "/ui/callback").await;
        self.get(callback.as_str()).await
    }
}

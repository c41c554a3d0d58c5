//! Chooses the proxy for a server.

use std::net::IpAddr;

use anyhow::{Context, Result};
use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

/// The kubeconfig's `proxy-url` always applies. One from the environment yields to `NO_PROXY`.
pub fn choose(
    server: &Uri,
    proxy_url: Option<&str>,
    env: impl Fn(&str) -> Option<String>,
) -> Result<Option<Intercept>> {
    if let Some(url) = proxy_url {
        return parse("proxy-url", url, server).map(Some);
    }
    let read = |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&env).find(|value| !value.is_empty());
    let name = if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
    let Some(url) = read(name).filter(|_| !is_exempt(server, &read("NO_PROXY").unwrap_or_default())) else {
        return Ok(None);
    };
    // Another machine's loopback is not ours.
    let is_local = |url: &Uri| url.host().is_some_and(is_loopback);
    Ok(Some(parse(name, &url, server)?).filter(|proxy| !is_local(server) || is_local(proxy.uri())))
}

/// The error does not quote the URL, which may hold a password.
fn parse(name: &str, url: &str, server: &Uri) -> Result<Intercept> {
    let proxy = Matcher::builder().all(url.trim()).build().intercept(server);
    let proxy = proxy.filter(|proxy| matches!(proxy.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h")));
    proxy.with_context(|| format!("{name} is not the URL of an http, https or socks5 proxy"))
}

/// hyper knows domains and address ranges. Go, and so kubectl, also knows ports, `*.domain`, and `*` for addresses.
fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let port = format!(":{}", server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 }));
    no_proxy.split(',').map(str::trim).any(|entry| {
        let host = entry.strip_suffix(&port).filter(|_| entry.parse::<IpAddr>().is_err()).unwrap_or(entry);
        let host = host.trim_start_matches('*').trim_matches(['[', ']']);
        entry == "*" || Matcher::builder().all("proxy").no(host).build().intercept(server).is_none()
    })
}

/// `host` is as in a URL, where an IPv6 address has brackets.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_only_begins_like_a_loopback_address_is_none() {
        assert!(["localhost", "127.0.0.2", "[::1]"].into_iter().all(is_loopback));
        assert!(!["localhost.test", "127.0.0.1.test", "10.0.0.1", "[::]", ""].into_iter().any(is_loopback));
    }

    fn chosen(server: &str, proxy_url: Option<&str>, env: &[(&str, &str)]) -> Result<Option<String>> {
        let env = |name: &str| env.iter().find(|(set, _)| *set == name).map(|(_, value)| value.to_string());
        Ok(choose(&server.parse().unwrap(), proxy_url, env)?.map(|proxy| proxy.uri().to_string()))
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        let is_direct = |server, list| {
            chosen(server, None, &[("https_proxy", "proxy.test:3128"), ("no_proxy", list)]).unwrap().is_none()
        };
        for (server, exempting, other) in [
            ("https://api.corp.test", "a.test, corp.test,", "orp.test,,"),
            ("https://api.corp.test", "*.corp.test", ""),
            ("https://api.corp.test:6443", ".corp.test:6443", ".corp.test:443"),
            ("https://10.1.2.3", "<local>,10.0.0.0/8", "10.0.0.0/16"),
            ("https://10.1.2.3", "10.1.2.3:443", "10.1.2.3:80"),
            ("https://10.1.2.3", "*", "*.test"),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", "fd00::2"),
        ] {
            assert!(is_direct(server, exempting) && !is_direct(server, other), "{exempting}");
        }
    }

    #[test]
    fn the_kubeconfig_wins_and_loopback_is_not_sent_elsewhere() {
        let env = [("HTTPS_PROXY", "http://me:pw@proxy.test:3128"), ("NO_PROXY", "b.test")];
        let chosen = |server, proxy_url| chosen(server, proxy_url, &env);
        assert_eq!(chosen("https://a.test", None).unwrap().unwrap(), "http://proxy.test:3128/");
        assert_eq!(chosen("https://b.test", Some("socks5://own.test:1")).unwrap().unwrap(), "socks5://own.test:1/");
        assert_eq!(chosen("https://127.0.0.1:6443", None).unwrap(), None);
        assert_eq!(chosen("http://a.test", None).unwrap(), None);
        let error = chosen("https://a.test", Some("ftp://me:pw@own.test")).unwrap_err().to_string();
        assert_eq!(error, "proxy-url is not the URL of an http, https or socks5 proxy");
    }
}

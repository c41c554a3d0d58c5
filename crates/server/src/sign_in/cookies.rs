//! Our cookies' names and attributes. Their values never need escaping.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue, header};

use super::address::Address;

pub struct Cookies {
    name_prefix: &'static str,
    attributes: String,
}

impl Cookies {
    pub fn new(address: &Address) -> Self {
        // No sibling host can set a `__Host-` cookie, but it cannot be kept from the other paths of its own.
        let (name_prefix, secure) = match (address.is_https(), address.prefix()) {
            (true, "") => ("__Host-logcollection-", "; Secure"),
            (true, _) => ("__Secure-logcollection-", "; Secure"),
            (false, _) => ("logcollection-", ""),
        };
        // Not Strict, which would keep the session from a link in a chat or in Argo.
        Self { name_prefix, attributes: format!("Path={}/; HttpOnly; SameSite=Lax{secure}", address.prefix()) }
    }

    /// Another application's cookie on the same host may hold any bytes, and must not hide ours.
    pub fn all<'a>(&self, headers: &'a HeaderMap) -> Vec<(&'a str, &'a str)> {
        let pairs = headers.get_all(header::COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|c| *c == b';'));
        let ours = |pair| str::from_utf8(pair).ok()?.trim().strip_prefix(self.name_prefix)?.split_once('=');
        pairs.filter_map(ours).collect()
    }

    pub fn get<'a>(&self, headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
        self.all(headers).into_iter().find_map(|(found, value)| (found == name).then_some(value))
    }

    pub fn set(&self, name: &str, value: &str, lifetime: Duration) -> HeaderValue {
        let line = format!("{}{name}={value}; Max-Age={}; {}", self.name_prefix, lifetime.as_secs(), self.attributes);
        // Each part is of our own making, or came from a header or a URL.
        line.try_into().unwrap_or(HeaderValue::from_static(""))
    }

    pub fn remove(&self, name: &str) -> HeaderValue {
        self.set(name, "", Duration::ZERO)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cookies(url: &str) -> Cookies {
        Cookies::new(&Address::new(&url.parse().unwrap()).unwrap())
    }

    #[test]
    fn a_cookie_is_confined_as_far_as_the_address_allows() {
        for (url, expected) in [
            ("https://a.test", "__Host-logcollection-n=v; Max-Age=60; Path=/; HttpOnly; SameSite=Lax; Secure"),
            ("https://a.test/x", "__Secure-logcollection-n=v; Max-Age=60; Path=/x/; HttpOnly; SameSite=Lax; Secure"),
            ("http://a.test", "logcollection-n=v; Max-Age=60; Path=/; HttpOnly; SameSite=Lax"),
        ] {
            assert_eq!(cookies(url).set("n", "v", Duration::from_secs(60)), expected);
        }
    }

    #[test]
    fn ours_is_found_among_any_others_and_only_by_its_guarded_name() {
        let lines = [&b"logcollection-n=forged; other=\xff"[..], b"junk; other=\xff; __Host-logcollection-n=v"];
        let headers = HeaderMap::from_iter(lines.map(|line| (header::COOKIE, HeaderValue::from_bytes(line).unwrap())));
        assert_eq!(cookies("https://a.test").get(&headers, "n"), Some("v"));
    }
}

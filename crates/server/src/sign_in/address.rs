//! The viewer's addresses as a browser sees them. None is ever taken from a request.

use anyhow::ensure;
use axum::http::Uri;
use url::Url;

use crate::viewer::PAGE_PATH;

/// A query has to fit in a cookie, and in the 4 KiB that nginx allows a response's headers.
const MAX_QUERY_BYTES: usize = 2000;

/// The viewer's page. `external_url` is where the operator is served, with or without the page's own path.
pub fn viewer_page(external_url: &Url) -> Url {
    let (mut page, path) = (external_url.clone(), external_url.path().trim_end_matches('/'));
    page.set_path(&format!("{}{PAGE_PATH}", path.strip_suffix("/ui").unwrap_or(path)));
    page
}

pub struct Address {
    page: Url,
}

impl Address {
    pub fn new(external_url: &Url) -> anyhow::Result<Self> {
        let page = viewer_page(external_url);
        let plain = format!("{}{}", page.origin().ascii_serialization(), page.path());
        ensure!(
            page.as_str() == plain && !plain.contains(';'),
            "for sign-in, --external-url must have no user, query, fragment or semicolon"
        );
        Ok(Self { page })
    }

    /// Of the page, or of a route beside it. Of a query that is too long, the parameters that fit are kept.
    pub fn of(&self, route: &str, query: &str) -> Url {
        let mut url = self.page.clone();
        url.set_path(&format!("{}{route}", self.page.path()));
        url.set_query(Some(query));
        let mut room = MAX_QUERY_BYTES + 1;
        let fits = |parameter: &&str| room.checked_sub(parameter.len() + 1).inspect(|left| room = *left).is_some();
        let query = Vec::from_iter(url.query().unwrap_or_default().split('&').filter(fits)).join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        url
    }

    pub fn origin(&self) -> String {
        self.page.origin().ascii_serialization()
    }

    pub fn is_https(&self) -> bool {
        self.page.scheme() == "https"
    }

    /// Such as `/logs`, or nothing.
    pub fn prefix(&self) -> &str {
        self.page.path().strip_suffix(PAGE_PATH).unwrap_or_default()
    }

    /// What a request for the viewer asks, where a proxy has left its prefix on.
    pub fn without_prefix(&self, uri: &Uri) -> Option<Uri> {
        let rest: Uri = uri.path_and_query()?.as_str().strip_prefix(self.prefix())?.parse().ok()?;
        (rest.authority().is_none() && is_viewers(rest.path())).then_some(rest)
    }
}

pub fn is_viewers(path: &str) -> bool {
    ["/", "/ui"].contains(&path) || path.starts_with(PAGE_PATH)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(url: &str) -> anyhow::Result<Address> {
        Address::new(&url.parse().unwrap())
    }

    #[test]
    fn no_query_leads_away_from_the_page() {
        let address = address("https://logs.test/team/ui").unwrap();
        for query in ["//other.test", "https://other.test/", "/../../x", r"\\other.test", "a#@b", "a\r\nLocation: b"] {
            let url = address.of("", query);
            assert!(url.as_str().starts_with("https://logs.test/team/ui/?") && url.fragment().is_none(), "{url}");
            assert!(url.as_str().bytes().all(|byte| byte.is_ascii_graphic()), "{url}");
        }
    }

    #[test]
    fn a_query_is_kept_as_it_is_but_for_parameters_that_do_not_fit() {
        let address = address("https://logs.test").unwrap();
        let longest = format!("search={}", "x".repeat(MAX_QUERY_BYTES - 7));
        for query in ["search=a+b%26c%23&line=1-2", &longest] {
            assert_eq!(address.of("", query).query(), Some(query));
        }
        assert_eq!(address.of("", &format!("run=a&{longest}&pod=b")).query(), Some("run=a&pod=b"));
        assert_eq!(address.of("callback", "").as_str(), "https://logs.test/ui/callback");
    }

    #[test]
    fn a_prefix_comes_off_only_the_viewers_paths() {
        let logs = address("https://logs.test/logs/").unwrap();
        let paths = ["/logs/ui/a.js", "/logs/", "/logs/v1/runs", "/logsui/", "/ui/"];
        let own = paths.map(|path| logs.without_prefix(&Uri::from_static(path)).map(|uri| uri.to_string()));
        assert_eq!(own, [Some("/ui/a.js".into()), Some("/".into()), None, None, None]);
        assert!(
            ["https://a:b@logs.test", "https://logs.test?a", "https://logs.test/a;b"]
                .iter()
                .all(|url| address(url).is_err())
        );
    }
}

//! Parses the values of flags.

use std::ffi::OsStr;
use std::time::Duration;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use logcollection_api::{parse_duration, parse_size};
use url::Url;

// Zero often means "no limit" elsewhere. Here it would stop collection or delete logs.
const ZERO: &str = "must be above zero";

pub fn size(text: &str) -> Result<u64, String> {
    Some(parse_size(text).map_err(|error| error.to_string())?).filter(|size| *size > 0).ok_or(ZERO.into())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text).map_err(|error| error.to_string())?).filter(|time| !time.is_zero()).ok_or(ZERO.into())
}

/// Its error does not repeat the value, which may hold a password.
#[derive(Clone)]
pub struct WebAddress;

impl TypedValueParser for WebAddress {
    type Value = Url;

    fn parse_ref(&self, _: &clap::Command, flag: Option<&clap::Arg>, text: &OsStr) -> Result<Url, clap::Error> {
        let url = text.to_str().and_then(|text| Url::parse(text.trim()).ok());
        url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            let flag = flag.and_then(clap::Arg::get_long).unwrap_or_default();
            clap::Error::raw(
                ErrorKind::ValueValidation,
                format!("--{flag} takes a URL that starts with http:// or https://\n"),
            )
        })
    }
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    let valid = (1..=63).contains(&name.len()) && name.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    valid.then(|| name.into()).ok_or("a namespace's name has 1 to 63 lower-case letters, digits and hyphens")
}

pub fn shard(text: &str) -> Result<String, &'static str> {
    let valid = namespace(text).ok().filter(|name| name.len() <= 30 && name.trim_matches('-') == name);
    valid.ok_or("a shard's name has 1 to 30 lower-case letters, digits and inner hyphens")
}

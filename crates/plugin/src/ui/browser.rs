//! Opens an address in the user's browser.

use std::env::var_os;
use std::ffi::OsString;
use std::io::Write;
use std::process::Stdio;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use tokio::process::Command;

/// Every user can read a command's arguments, so the browser is given a private file that leads to the address.
/// The file lasts until it is dropped; there is none if there is no browser.
pub fn open(url: &str) -> Result<Option<NamedTempFile>> {
    let Some(program) = program() else { return Ok(None) };
    let mut file = NamedTempFile::with_suffix(".html").context("cannot open a browser")?;
    // The address is percent-encoded, so only its separators mean something in HTML.
    writeln!(file, r#"<!doctype html><meta http-equiv="refresh" content="0;url={}">"#, url.replace('&', "&amp;"))?;
    let mut command = Command::new(&program);
    command.arg(file.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // Ctrl-C must not close the browser.
    #[cfg(unix)]
    command.process_group(0);
    command.spawn().with_context(|| format!("cannot open a browser with {}", program.display()))?;
    Ok(Some(file))
}

fn program() -> Option<OsString> {
    let set = |variable| var_os(variable).filter(|value| !value.is_empty());
    set("BROWSER").or_else(|| match std::env::consts::OS {
        "macos" => Some("open".into()),
        "windows" => Some("explorer".into()),
        _ => set("DISPLAY").or(set("WAYLAND_DISPLAY")).map(|_| "xdg-open".into()),
    })
}

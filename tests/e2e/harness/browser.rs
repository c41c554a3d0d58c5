//! Debian's Chromium, driven through WebDriver. Elements are named by CSS selectors.

use std::fs::{self, File};

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use super::{Scenario, eventually};

/// WebDriver's names for keys.
pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
pub const DOWN: &str = "\u{e015}";

pub struct Browser {
    driver: Child,
    http: reqwest::Client,
    session: String,
}

pub fn http_client() -> reqwest::Client {
    #[expect(deprecated, reason = "ring is the one provider in this workspace")]
    rustls::crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder().no_proxy().build().unwrap()
}

impl Scenario {
    pub async fn browser(&self) -> Browser {
        let log = self.path("chromedriver.log");
        let mut driver = Command::new("chromedriver");
        driver.arg("--port=0").env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.path(""));
        driver.env("TMPDIR", self.path("")).stdout(File::create(&log).unwrap()).process_group(0);
        let driver = driver.spawn().expect("the viewer's tests need the packages chromium and chromium-driver");
        let mut browser = Browser { driver, http: http_client(), session: String::new() };
        browser.session = eventually("chromedriver to listen", async || {
            let log = fs::read_to_string(&log)?;
            let (port, _) = log
                .split_once("successfully on port ")
                .and_then(|(_, rest)| rest.split_once('.'))
                .context(log.clone())?;
            Ok(format!("http://127.0.0.1:{port}/session"))
        })
        .await;
        // The tests run as root, whom Chromium's sandbox refuses.
        let args =
            ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--window-size=1400,1000"];
        let wanted = json!({"timeouts": {"script": 120_000}, "goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).await.unwrap();
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }
}

impl Browser {
    async fn post(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        let response = self.http.post(format!("{}{path}", self.session)).body(body.to_string()).send().await?;
        let (status, mut answer) = (response.status(), serde_json::from_slice::<Value>(&response.bytes().await?)?);
        ensure!(status.is_success(), "{path}: {}", answer["value"]["message"]);
        Ok(answer["value"].take())
    }

    pub async fn open(&self, url: &str) {
        self.post("/url", json!({"url": url})).await.unwrap();
    }

    pub async fn back(&self) {
        self.post("/back", json!({})).await.unwrap();
    }

    /// The value of a JavaScript expression, in which `all(selector)` is an array of elements.
    pub async fn value(&self, expression: &str) -> Value {
        let script = format!("const all = (selector) => [...document.querySelectorAll(selector)]; return {expression}");
        self.post("/execute/sync", json!({"script": script, "args": []})).await.unwrap()
    }

    pub async fn wait_value(&self, expression: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(expression, async || {
            let value = self.value(expression).await;
            ensure!(test(&value), "it is {value:.2000}, on a page that says {:.3000}", self.text("body").await);
            Ok(value)
        })
        .await
    }

    pub async fn address(&self) -> String {
        serde_json::from_value(self.value("location.href").await).unwrap()
    }

    /// The text of each such element, a line for each.
    pub async fn text(&self, selector: &str) -> String {
        serde_json::from_value(self.value(&text_of(selector)).await).unwrap()
    }

    /// Waits until [`Self::text`] is this.
    pub async fn shows(&self, selector: &str, text: &str) {
        self.wait_value(&text_of(selector), |shown| shown == text).await;
    }

    /// Waits until [`Self::text`] holds this.
    pub async fn mentions(&self, selector: &str, text: &str) {
        self.wait_value(&text_of(selector), |shown| shown.as_str().unwrap().contains(text)).await;
    }

    pub async fn has(&self, selector: &str, count: usize) {
        self.wait_value(&format!("all({}).length", json!(selector)), |found| found == count).await;
    }

    /// With the mouse, so it fails on what is hidden or covered.
    pub async fn click(&self, selector: &str) {
        eventually(&format!("a click on {selector}"), async || {
            let found = self.post("/element", json!({"using": "css selector", "value": selector})).await?;
            let id = found.as_object().and_then(|found| found.values().next()?.as_str()).context("no element")?;
            self.post(&format!("/element/{id}/click"), json!({})).await
        })
        .await;
    }

    pub async fn press(&self, keys: &str) {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let keys = json!({"type": "key", "id": "keys", "actions": Vec::from_iter(keys.chars().flat_map(stroke))});
        self.post("/actions", json!({"actions": [keys]})).await.unwrap();
    }

    /// Sets the system's theme: `light` or `dark`.
    pub async fn prefer(&self, theme: &str) {
        let params = json!({"features": [{"name": "prefers-color-scheme", "value": theme}]});
        self.post("/goog/cdp/execute", json!({"cmd": "Emulation.setEmulatedMedia", "params": params})).await.unwrap();
    }

    /// What scripts have thrown, and what a page's policy has refused, since the last call.
    pub async fn errors(&self) -> Vec<String> {
        let log = self.post("/se/log", json!({"type": "browser"})).await.unwrap();
        let errors = log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network");
        errors.map(|entry| entry["message"].to_string()).collect()
    }
}

fn text_of(selector: &str) -> String {
    format!("all({}).map((element) => element.textContent).join('\\n')", json!(selector))
}

impl Drop for Browser {
    fn drop(&mut self) {
        if let Some(group) = self.driver.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}

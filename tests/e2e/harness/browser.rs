//! Debian's Chromium and Firefox, driven through WebDriver. Elements are named by CSS selectors.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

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
pub const SHIFT: &str = "\u{e008}";
pub const CONTROL: &str = "\u{e009}";
pub const CLICK: &[&str] = &["pointerDown", "pointerUp"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Chromium,
    Firefox,
}

pub struct Browser {
    pub engine: Engine,
    log: PathBuf,
    downloads: PathBuf,
    driver: Child,
    http: reqwest::Client,
    session: String,
}

pub fn http_client() -> reqwest::Client {
    #[expect(deprecated, reason = "ring is the one provider in this workspace")]
    rustls::crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder().no_proxy().build().unwrap()
}

impl Engine {
    pub const ALL: [Self; 2] = [Self::Chromium, Self::Firefox];

    /// The driver, and what it prints before its port.
    fn driver(self) -> (&'static str, &'static str) {
        match self {
            Self::Chromium => ("chromedriver", "successfully on port "),
            Self::Firefox => ("geckodriver", "Listening on 127.0.0.1:"),
        }
    }

    fn capabilities(self, downloads: &Path) -> Value {
        match self {
            Self::Chromium => {
                // The tests run as root, whom Chromium's sandbox refuses.
                let args = [
                    "--headless",
                    "--no-sandbox",
                    "--disable-gpu",
                    "--disable-dev-shm-usage",
                    "--window-size=1400,1000",
                ];
                let options = json!({"args": args, "prefs": {"download.default_directory": downloads}});
                json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}})
            }
            Self::Firefox => {
                let prefs = json!({
                    "browser.download.folderList": 2, "browser.download.dir": downloads,
                    "browser.download.alwaysOpenPanel": false, "devtools.console.stdout.content": true,
                });
                json!({"moz:firefoxOptions": {"args": ["-headless", "--width=1400", "--height=1000"], "prefs": prefs}})
            }
        }
    }
}

impl Scenario {
    pub async fn browser(&self) -> Browser {
        self.browser_of(Engine::Chromium).await
    }

    pub async fn browser_of(&self, engine: Engine) -> Browser {
        let (program, announcement) = engine.driver();
        let (log, downloads) = (self.path(&format!("{program}.log")), self.path(&format!("{program}-downloads")));
        fs::create_dir_all(&downloads).unwrap();
        let (mut driver, output) = (Command::new(program), File::create(&log).unwrap());
        driver.arg("--port=0").args((engine == Engine::Firefox).then_some("--websocket-port=0"));
        driver.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.path(""));
        driver.env("TMPDIR", self.path("")).stderr(output.try_clone().unwrap()).stdout(output).process_group(0);
        let driver = driver.spawn().expect("the viewer's tests need chromium, chromium-driver and firefox-esr");
        let mut browser = Browser { engine, driver, http: http_client(), session: String::new(), log, downloads };
        browser.session = eventually("the browser's driver to listen", async || {
            let log = fs::read_to_string(&browser.log)?;
            let port = log.split_once(announcement).and_then(|(_, rest)| rest.split_once(['.', '\n']));
            Ok(format!("http://127.0.0.1:{}/session", port.context(log.clone())?.0))
        })
        .await;
        let mut wanted = engine.capabilities(&browser.downloads);
        wanted["timeouts"] = json!({"script": 120_000});
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).await.unwrap();
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }
}

impl Browser {
    async fn post(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        let request = self.http.post(format!("{}{path}", self.session)).header("Content-Type", "application/json");
        let response = request.body(body.to_string()).send().await?;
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

    /// Holds a key such as [`SHIFT`] down for as long as `action` takes.
    pub async fn holding(&self, key: &str, action: impl Future<Output = ()>) {
        let stroke = async |kind: &str| {
            let keys = json!({"type": "key", "id": "keys", "actions": [{"type": kind, "value": key}]});
            self.post("/actions", json!({"actions": [keys]})).await.unwrap();
        };
        stroke("keyDown").await;
        action.await;
        stroke("keyUp").await;
    }

    /// Moves the mouse to the `[x, y]` that the expression gives, and then does such as `pointerDown`.
    pub async fn mouse(&self, point: &str, then: &[&str]) {
        let point = self.value(&format!("({point}).map(Math.round)")).await;
        let mut actions = vec![json!({"type": "pointerMove", "x": point[0], "y": point[1]})];
        actions.extend(then.iter().map(|kind| json!({"type": kind, "button": 0})));
        self.post("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}))
            .await
            .unwrap();
    }

    /// What the keyboard's paste gives.
    pub async fn pasted(&self) -> String {
        let field = "Object.assign(document.createElement('textarea'), {id: 'pasted', onkeydown: (event) => event.stopPropagation()})";
        self.value(&format!("document.body.appendChild({field}).focus()")).await;
        self.holding(CONTROL, self.press("v")).await;
        let text = self.wait_value("all('#pasted')[0].value", |text| text != "").await;
        self.value("all('#pasted')[0].remove(), all('.viewport')[0]?.focus()").await;
        serde_json::from_value(text).unwrap()
    }

    /// Waits for the browser to have saved a file with this content, and returns its name.
    pub async fn saved(&self, content: &[u8]) -> String {
        eventually("a download", async || {
            let files = fs::read_dir(&self.downloads)?.flatten().map(|file| file.path());
            let mut files = files.filter(|path| path.extension().is_some_and(|extension| extension == "log"));
            let file = files.find(|path| fs::read(path).is_ok_and(|bytes| bytes == content)).context("no such file")?;
            Ok(file.file_name().unwrap().to_string_lossy().into_owned())
        })
        .await
    }

    /// As narrow as a phone: 390 pixels in Chromium, and as few as Firefox allows.
    pub async fn narrow(&self) {
        let params = json!({"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        let (path, body) = match self.engine {
            Engine::Chromium => {
                ("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": params}))
            }
            Engine::Firefox => ("/window/rect", json!({"width": 390, "height": 800})),
        };
        self.post(path, body).await.unwrap();
    }

    /// Sets the system's theme, in Chromium: `light` or `dark`.
    pub async fn prefer(&self, theme: &str) {
        let params = json!({"features": [{"name": "prefers-color-scheme", "value": theme}]});
        self.post("/goog/cdp/execute", json!({"cmd": "Emulation.setEmulatedMedia", "params": params})).await.unwrap();
    }

    /// What scripts have thrown, and what a page's policy has refused. Chromium forgets what it has once told.
    pub async fn errors(&self) -> Vec<String> {
        if self.engine == Engine::Firefox {
            let is_of_page = |line: &&str| {
                ["http", "data:", "file:"].iter().any(|it| line.contains(&format!("JavaScript error: {it}")))
            };
            return fs::read_to_string(&self.log).unwrap().lines().filter(is_of_page).map(Into::into).collect();
        }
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

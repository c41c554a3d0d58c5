//! Finding a run among others, comparing it, and passing it on.

use serde_json::{Value, json};

use super::{LINES, MARKED, Ui, choose, is_on_screen};
use crate::access::front::User;
use crate::harness::browser::{Browser, ENTER, Engine};
use crate::harness::pods::{IDLE, name};
use crate::harness::{Scenario, batch};

const ERROR: &str = "KeyError: '</script><img src=x>'";

/// Runs one Job of the series `nightly-*` to its end.
async fn nightly(test: &Scenario, script: &str, team: &str) -> Value {
    let mut job = batch::job("", test.script(&format!("echo loading; {script}")));
    job["metadata"] = json!({"generateName": "nightly-", "labels": {"team": team}});
    let job = test.create(job).await;
    test.wait_for(&job, "finished", |job| job["status"]["conditions"].is_array()).await
}

#[tokio::test]
async fn a_failed_run_is_found_behind_a_good_one_compared_and_passed_on() {
    let test = Scenario::new().await;
    let mut operator = test.start_operator().await;
    let spec = json!({"workload": {"kind": "Job", "selector": {}}, "stuckAfter": "5s"});
    test.create(Scenario::collection("all", spec)).await;
    test.create(batch::job("hangs", test.script(&format!("echo step 1; {IDLE}")))).await;
    let good = nightly(&test, "echo saved", "nlp").await;
    let frames = r#"for n in $(seq 60); do echo "  File \"/app/m$n.py\", line 1, in f"; echo "    g()"; done"#;
    let script =
        format!("echo 'Traceback (most recent call last):'; {frames}; echo \"{ERROR}\"; seq 200; sleep 1; exit 1");
    let failed = nightly(&test, &script, "vision").await;
    let ui = Ui::on_store(&test, &operator, "-A").await;

    let (chromium, firefox) = tokio::join!(test.browser(), test.browser_of(Engine::Firefox));
    chromium.open(&ui.url).await;
    chromium.has(".all tbody tr", 3).await;
    let newest = nightly(&test, "echo saved", "nlp").await;
    chromium.shows(".all tr:first-child .name", name(&newest)).await;
    firefox.open(&ui.url).await;
    let [good, failed, newest] = [&good, &failed, &newest].map(name);
    for browser in [&chromium, &firefox] {
        browser.shows(".troubled .name", &format!("hangs\n{failed}")).await;
        filter(browser, &ui, [good, failed, newest]).await;
        compare(browser, good).await;
    }

    let export = format!("export {failed} --html --out-dir page -n {} --store {}", test.namespace, operator.store);
    User::admin(&test).read(&export).await.unwrap();
    User::admin(&test).assert_refused(&export, "page.html exists").await;

    // The link outlives `ui`. It also opens in another's, whose port and key differ.
    let link = chromium.address().await;
    let Ui { mut process, .. } = ui;
    process.kill().await.unwrap();
    operator.kill().await;
    let ui = Ui::on_store(&test, &operator, "-A").await;
    let other = Ui::on_store(&test, &operator, &format!("{link} --port 0")).await;
    assert_ne!(ui.origin(), other.origin());
    for browser in [&chromium, &firefox] {
        for url in [&other.url, &link] {
            browser.open(url).await;
            browser.shows(MARKED, ERROR).await;
        }
        browser.open(&format!("{}/ui/?namespace={}&run=hangs", ui.origin(), test.namespace)).await;
        browser.mentions(".run .caveat", "its operator may have stopped").await;
        browser.shows("#facts .badge", "Stuck when last seen").await;

        browser.open(&format!("file://{}", test.path("page.html").display())).await;
        browser.mentions(".summary", ERROR).await;
        browser.has(".pod.first", 1).await;
        browser.mentions(LINES, &format!("    g()\n{ERROR}\n1\n")).await;
        browser.click(".pod.first").await;
        is_on_screen(browser, MARKED).await;
        browser.has("img", 0).await;
        assert_eq!(
            browser
                .value("performance.getEntriesByType('resource').filter((it) => it.name.startsWith('http')).length")
                .await,
            0
        );
        assert_eq!(browser.errors().await, [""; 0], "{:?}", browser.engine);
    }
}

async fn filter(browser: &Browser, ui: &Ui, [good, failed, newest]: [&str; 3]) {
    const NAMES: &str = ".all .name";
    choose(browser, "state", "stuck").await;
    browser.shows(NAMES, "hangs").await;
    browser.mentions(".all .trouble", "silent for").await;
    for (query, expected) in [
        ("class=Application", failed),
        ("label=team%3Dnlp&node=node&since=2020-01-01", &format!("{newest}\n{good}")),
        ("until=2020-01-01", ""),
        ("node=other", ""),
    ] {
        browser.open(&format!("{}/ui/?{query}", ui.origin())).await;
        browser.shows(".all h2", "Matching runs").await;
        browser.shows(NAMES, expected).await;
    }
    browser.open(&format!("{}/ui/?class=Application&search=loading", ui.origin())).await;
    browser.shows(".progress", "1 match in 1 of 1 run.").await;
    browser.shows("[name=class] :checked", "Application").await;
    browser.open(&format!("{}/ui/?label=%21%3D", ui.origin())).await;
    browser.mentions(".problem", "write key=value").await;

    browser.open(&ui.url).await;
    browser.click("[role=search] input").await;
    browser.press(&format!("saved{ENTER}")).await;
    browser.shows(".progress", "2 matches in 2 of 4 runs.").await;
    browser.shows(".found .name", &format!("{newest}\n{good}")).await;
    browser.click(".found .line a").await;
    browser.shows(".status", "1 of 1 match").await;

    browser.click(".series > a").await;
    browser.shows(NAMES, &format!("{newest}\n{failed}\n{good}")).await;
    browser.press("/failed").await;
    browser.shows(NAMES, failed).await;
    browser.press(ENTER).await;
}

async fn compare(browser: &Browser, good: &str) {
    browser.shows(MARKED, ERROR).await;
    is_on_screen(browser, MARKED).await;
    browser.has(".history a", 3).await;
    browser.click(".compare").await;
    browser.mentions("dialog[open]", &format!("Compared with {good}")).await;
    browser.mentions(".difference .new", ERROR).await;
    browser.shows(".difference .gone", "saved").await;
}

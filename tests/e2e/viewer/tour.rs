//! What a user does in the viewer, on a job that fails once and is retried. Kubeflow is staged.

use serde_json::{Value, json};

use super::{LINES, MARKED, Ui, is_on_screen, line, point};
use crate::access::front::{self, User};
use crate::harness::browser::{Browser, CLICK, CONTROL, DOWN, ENTER, ESCAPE, Engine, SHIFT, TAB};
use crate::harness::{Scenario, container, pytorch};

const ERROR: &str = "[rank1]: torch.OutOfMemoryError: CUDA out of memory";
const TIMEOUT: &str = "[rank0]: Watchdog caught collective operation timeout";

async fn start_ranks(test: &Scenario, job: &Value, master: &str, worker: &str) -> [Value; 2] {
    let pod = |role, script| test.create(pytorch::pod(job, role, test.pod_spec([container("pytorch", script)])));
    [pod("master", master).await, pod("worker", worker).await]
}

#[tokio::test]
async fn a_run_is_followed_explained_searched_and_linked_to() {
    tour(Engine::Chromium).await;
}

#[tokio::test]
async fn the_same_in_firefox() {
    tour(Engine::Firefox).await;
}

async fn tour(engine: Engine) {
    let test = Scenario::new().await;
    let mut operator = test.operator().await;
    operator.args = front::LISTEN.map(Into::into).into();
    operator.start().await;
    front::publish(&test, &operator).await;
    let job = test.create(pytorch::job("train")).await;
    test.collect(&job).await;
    let master = format!("echo first; seq 6000; echo 'needle of the master'; await erred; echo '{TIMEOUT}'; exit 1");
    let worker = format!(
        r"await counted; printf '\033[32mgreen\033[0m 10%%\r\033[31mred\033[0m needle of the worker\n'; seq 300
          echo '{ERROR}'; exit 1"
    );
    let failed = start_ranks(&test, &job, &master, &worker).await;
    // A line gets its time when the runtime reads it, so only this puts the ranks' lines in a certain order.
    let take_turns = async {
        for (lines, gate) in [(6002, "counted"), (6304, "erred")] {
            operator.wait_streams("train", gate, |all| all.iter().map(|one| one.lines).sum::<u64>() == lines).await;
            test.release(gate);
        }
        operator.wait_ended("train", 2).await
    };
    let (browser, _) = tokio::join!(test.browser_of(engine), take_turns);
    for pod in &failed {
        test.delete(pod).await;
    }
    let retry = "echo resumed; await on; echo later; await away; seq 200; echo unseen; await far; echo far; await drawn; echo drawn; await end";
    let retried = start_ranks(&test, &job, retry, "await end").await;

    let ui = Ui::start(&test, User::admin(&test).command(&format!("ui -n {}", test.namespace))).await;
    browser.open(&ui.url).await;
    browser.shows(".all .name", "train").await;
    assert!(!browser.address().await.contains("key="));
    browser.mentions("tbody", "PyTorchJob").await;
    browser.press(&format!("/tra{ENTER}")).await;

    follow(&test, &browser).await;
    test.release("end");
    for pod in &retried {
        test.wait_pod(pod, "Succeeded").await;
    }
    test.set_status(&job, pytorch::status("Succeeded")).await;
    browser.shows("#facts .badge", "Succeeded").await;

    read_verdict_and_timeline(&browser).await;
    search_and_link(&browser).await;
    scroll(&browser).await;
    if engine == Engine::Chromium {
        change_theme(&browser).await;
    }
    assert_eq!(browser.errors().await, [""; 0]);
}

async fn follow(test: &Scenario, browser: &Browser) {
    const LAST: &str = ".row:last-child .text";
    browser.shows(LAST, "resumed").await;
    test.release("on");
    browser.shows(LAST, "later").await;
    browser.has(".pod.running", 2).await;

    // Whoever selects a line is not pulled away from it.
    browser.mouse(&point(&line("resumed"), 0.0, 0.5), CLICK).await;
    browser.holding(SHIFT, browser.mouse(&point(&line("later"), 1.1, 0.5), CLICK)).await;
    test.release("away");
    browser.shows(".status", "6,307 of 6,508 lines").await;
    browser.holding(CONTROL, browser.press("c")).await;
    assert_eq!(browser.pasted().await, "resumed\nlater");
    browser.press("f").await;
    browser.shows(".status", "6,508 of 6,508 lines").await;
    browser.shows(LAST, "unseen").await;

    // Lines are counted however far from them the reader is.
    browser.press("g").await;
    browser.shows(".row:first-child .text", "first").await;
    test.release("far");
    browser.mentions(".status", "of 6,509 lines").await;

    // The timeline is redrawn while the button is down, and keeps both the click and the focus.
    let running = point("all('.pod.running')[0]", 0.5, 0.5);
    browser.mouse(&running, &["pointerDown"]).await;
    browser.value("document.activeElement.wasPressed = true").await;
    test.release("drawn");
    browser.mentions(".status", "of 6,510 lines").await;
    assert_eq!(
        browser.value("document.activeElement.matches('.pod') && document.activeElement.wasPressed").await,
        true
    );
    browser.mouse(&running, &["pointerUp"]).await;
    browser.mentions(".status", "of 205 lines").await;
    browser.click(".viewport").await;
    browser.press(ESCAPE).await;
}

async fn read_verdict_and_timeline(browser: &Browser) {
    browser.mentions(".verdict article", "train-worker-0 · rank 1").await;
    browser.mentions(".verdict pre", "CUDA out of memory").await;
    browser
        .wait_value("all('.attempt').map((attempt) => attempt.textContent.at(-1))", |all| *all == json!(["0", "1"]))
        .await;
    let pods = "all('.lane').map((lane) => [lane.firstChild.textContent, ...[...lane.querySelectorAll('a')].map((pod) => pod.classList[1])])";
    let expected = json!([["master 0", "victim", "succeeded"], ["worker 0", "first", "succeeded"]]);
    browser.wait_value(pods, |found| *found == expected).await;
    browser.press("e").await;
    browser.shows(MARKED, ERROR).await;

    // From the verdict, Tab leads past its links to the timeline, and the arrows to a pod.
    browser.click(".verdict h2").await;
    for _ in 0..10 {
        if browser.value("document.activeElement.matches('.attempt')").await == false {
            browser.press(TAB).await;
        }
    }
    browser.press(&format!("{DOWN}{ENTER}")).await;
    browser.shows(".status", "6,003 of 6,003 lines").await;
    browser.shows(".row:last-child .text", TIMEOUT).await;
    browser.press(ESCAPE).await;
    browser.mentions(".status", "of 6,510 lines").await;

    browser.press("g").await;
    browser.click(".pod.first").await;
    browser.shows(MARKED, ERROR).await;
    is_on_screen(browser, MARKED).await;
    browser.press(ESCAPE).await;
    browser.mentions(".status", "of 6,510 lines").await;
}

async fn search_and_link(browser: &Browser) {
    browser.press(&format!("g/needle{ENTER}")).await;
    browser.shows(LINES, "needle of the master\nred needle of the worker").await;
    browser.shows(".source", "master 0 #0\nworker 0 #0").await;
    browser.shows("mark", "needle\nneedle").await;
    browser.shows(".inked[style*=ansi-1]", "red").await;
    let colours = browser.value("all('.inked, .text').slice(-2).map((span) => getComputedStyle(span).color)").await;
    assert_ne!(colours[0], colours[1]);

    browser.press(&format!("j{ENTER}")).await;
    browser.mentions(LINES, "6000\nneedle of the master\nred needle of the worker\n1\n").await;
    browser.press("n").await;
    browser.shows(MARKED, "red needle of the worker").await;
    browser.shows(".status", "2 of 2 matches").await;
    browser.click(".marked + .row .number").await;
    let link = browser.address().await;
    browser.back().await;
    browser.shows(".status", "1 of 2 matches").await;

    browser.click("[aria-label='Regular expression']").await;
    browser.press(&format!("/({ENTER}")).await;
    browser.mentions(".problem", "unclosed group").await;
    browser.press(&format!("/^30+${ENTER}")).await;
    browser.shows(LINES, "30\n300\n3000\n30\n300\n30").await;

    browser.open(&link).await;
    browser.shows(".marked .source, .marked .text", "worker 0 #0\n1").await;
}

/// Through more rows than the page holds, a screen at a time.
async fn scroll(browser: &Browser) {
    browser.press("g").await;
    browser.shows(".row:first-child .text", "first").await;
    let walk = "(async () => {
        const [view, seen] = [all('.viewport')[0], new Set()];
        let most = 0;
        while (!seen.has('5000')) {
            const texts = all('.line .text').map((text) => text.textContent);
            texts.forEach((text) => seen.add(text));
            most = Math.max(most, texts.length);
            view.scrollTop += 60 * 19;
            await new Promise(requestAnimationFrame);
        }
        return [most < 200, [...seen].slice(1, 5001).every((text, index) => text === `${index + 1}`)];
    })()";
    assert_eq!(browser.value(walk).await, json!([true, true]));
    browser.click(".rail").await;
    let near_middle = |first: &Value| first.as_u64().is_some_and(|line| (2500..4000).contains(&line));
    browser.wait_value("+all('.line .text')[0].textContent", near_middle).await;
}

async fn change_theme(browser: &Browser) {
    let is_dark = async |expected: bool| {
        let red = "+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]";
        browser.wait_value(red, |red| (red.as_u64().unwrap() < 128) == expected).await
    };
    browser.prefer("light").await;
    is_dark(false).await;
    browser.prefer("dark").await;
    is_dark(true).await;
    browser.click("#theme").await;
    browser.open(&browser.address().await).await;
    is_dark(false).await;
    browser.press("?").await;
    browser.has("dialog[open]", 1).await;
}

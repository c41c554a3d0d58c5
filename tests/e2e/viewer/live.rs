//! What goes on while the page is open.

use serde_json::json;

use super::{LINES, Ui};
use crate::harness::{Scenario, batch, container};

#[tokio::test]
async fn a_bar_stays_current_behind_other_lines_and_a_retried_run_is_listed_first() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    // Each state is drawn for longer than the runtime holds back, in as many bytes as divide that.
    let draw = |state| format!(r"for n in $(seq 9000); do printf '\r{state}'; done");
    let bar = format!(
        "[ -e /shared/failed ] || {{ touch /shared/failed; exit 1; }}; {}; await on; {}; await end",
        draw("10%%"),
        draw("90%%")
    );
    let containers = [container("main", &bar), container("other", "await chatter; seq 500; await end")];
    let mut job = batch::job("train", test.pod_spec(containers));
    (job["spec"]["backoffLimit"], job["spec"]["template"]["spec"]["restartPolicy"]) = (json!(3), json!("OnFailure"));
    test.collect(&test.create(job).await).await;
    let has_bar = operator.wait_streams("train", "a bar", |streams| streams.iter().any(|stream| stream.bytes > 0));
    let (browser, _) = tokio::join!(test.browser(), has_bar);
    let ui = Ui::on_store(&test, &operator, "-A").await;
    browser.open(&ui.url).await;
    browser.click(".retried .name").await;
    browser.has(LINES, 1).await;

    test.release("chatter");
    browser.mentions(".status", "501 of 501 lines").await;
    browser.mentions(".unfinished .text", "1").await;
    browser.press("g").await;
    browser.has(".unfinished .text", 0).await;
    test.release("on");
    browser.mentions(".rows .row:first-child .text", "9").await;
    browser.press("f").await;
    browser.mentions(".unfinished .text", "9").await;
    assert_eq!(browser.errors().await, [""; 0]);
}

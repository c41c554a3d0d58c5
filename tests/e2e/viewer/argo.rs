//! The links of `config/argo`, and a Workflow with hostile text wherever its author can put some. Argo is staged.

use serde_json::{Value, json};

use super::{LINES, Ui};
use crate::harness::pods::{container_status, name, uid};
use crate::harness::{Scenario, argo, cluster, container};

const MARKUP: &str = r#"<img src=x onerror="document.title=1"><script>document.title=1</script>"#;
/// Argo's node names give dots and brackets a meaning.
const STEP: &str = "<img src=x onerror=alert`1`>";

/// The shipped link of this scope, filled in as Argo's UI does.
fn link(ui: &Ui, scope: &str, workflow: &Value, pod: &str) -> String {
    let patch = std::fs::read_to_string(cluster::repository("config/argo/links.yaml")).unwrap();
    let patch: Value = serde_saphyr::from_str(&patch).unwrap();
    let links: Vec<Value> = serde_saphyr::from_str(patch["data"]["links"].as_str().unwrap()).unwrap();
    let url = links.iter().find(|link| link["scope"] == scope).unwrap()["url"].as_str().unwrap();
    url.replace("http://127.0.0.1:8082", ui.origin())
        .replace("${metadata.namespace}", workflow["metadata"]["namespace"].as_str().unwrap())
        .replace("${workflow.metadata.uid}", uid(workflow))
        .replace("${metadata.name}", pod)
}

#[tokio::test]
async fn links_open_a_workflow_or_a_step_and_hostile_text_stays_text() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    test.virtual_node().await;
    let workflow = test.create(argo::workflow("wf")).await;
    test.create(Scenario::collection("any-name", json!({"workload": {"kind": "Workflow", "name": "wf"}}))).await;

    // The first try prints and fails. The second never runs, though Argo says that it succeeded; the third is not seen.
    let script = format!(
        r"printf '\033]8;;javascript:alert(1)\007link \342\200\256reversed\n'; head -c 5000 /dev/zero | tr '\0' x; echo
          echo 'ValueError: {MARKUP}'; exit 1"
    );
    let printer = test.create(argo::pod(&workflow, 0, test.pod_spec([container("main", &script)]))).await;
    let idle = test.create(argo::pod(&workflow, 1, test.virtual_pod_spec(&["wait", "main"]))).await;
    let waiting = ["wait", "main"].map(|name| container_status(name, json!({"waiting": {"reason": MARKUP}})));
    test.set_status(&idle, json!({"phase": "Failed", "containerStatuses": waiting})).await;
    let mut named = argo::pod(&workflow, 9, test.script("echo another step"));
    named["metadata"]["annotations"]["workflows.argoproj.io/node-name"] = json!(format!("wf[1].{STEP}"));
    let named = test.create(named).await;
    let (browser, ..) =
        tokio::join!(test.browser(), test.wait_pod(&printer, "Failed"), test.wait_pod(&named, "Succeeded"));
    test.set_status(&workflow, argo::status(&workflow, "Succeeded", &["Failed", "Succeeded", "Succeeded"])).await;
    test.wait_phase("any-name", "Complete").await;

    let ui = Ui::on_store(&test, &operator, "-A").await;
    browser.open(&ui.url).await;
    browser.shows("td .name", "wf").await;
    browser.open(&link(&ui, "workflow", &workflow, "")).await;
    browser.shows("#trail h1", "wf").await;
    browser.has(".pod.odd", 1).await;
    browser.has(".pod .gap:not(.routine)", 1).await;
    browser.mentions(".verdict .odd", "StepSucceededButPodFailed").await;

    for place in [LINES, ".verdict pre", ".pod span"] {
        browser.mentions(place, MARKUP).await;
    }
    for place in [".label", ".source", "option"] {
        browser.mentions(place, STEP).await;
    }
    browser.mentions(LINES, r"link \u{202e}reversed").await;
    browser.click(".more").await;
    browser.mentions(LINES, &"x".repeat(5000)).await;
    browser.has("main :is(img, script), a:not([href^='./?'])", 0).await;

    // The pod that was never seen has no line, and both the log and the badge say why in words.
    browser.mentions(".pane .caveat", "the pod came and went before the operator saw it").await;
    browser.click(".pod:has(.gap:not(.routine))").await;
    browser.mentions(".pane .empty", "may be lost, as no line of it is stored").await;
    browser.has(LINES, 0).await;
    browser.click("#facts .gap").await;
    browser.mentions("dialog[open]", "Output may be missing").await;
    browser.open(&format!("{}&pod=absent", link(&ui, "workflow", &workflow, ""))).await;
    browser.mentions(".pane .empty", "This run has no stream with pod absent").await;

    browser.open(&link(&ui, "pod", &workflow, name(&named))).await;
    browser.shows(LINES, "another step").await;
    browser.open(&link(&ui, "pod-logs", &workflow, name(&printer))).await;
    browser.shows(".status", "3 of 3 lines").await;

    let markup = String::from_iter(url::form_urlencoded::byte_serialize(MARKUP.as_bytes()));
    let place = format!("{}/ui/?namespace={}", ui.origin(), test.namespace);
    for (query, shown_in) in [("collection=any-name&search", "mark"), ("collection", "#trail"), ("run", ".problem")] {
        browser.open(&format!("{place}&{query}={markup}")).await;
        browser.mentions(shown_in, MARKUP).await;
        browser.has(":is(main, nav) :is(img, script)", 0).await;
    }
    assert_eq!(browser.errors().await, [""; 0]);
}

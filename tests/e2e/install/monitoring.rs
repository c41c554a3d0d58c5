//! The alerts and the dashboard, under promtool and a real Prometheus.

use std::fs::{self, File};
use std::process::Stdio;

use anyhow::ensure;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use super::{documents, items, read, run, text};
use crate::harness::metrics::logged_address;
use crate::harness::pods::{self, container_status};
use crate::harness::{Operator, Scenario, batch, cluster, eventually, volcano};

const RULES: &str = "config/monitoring/alerts.yaml";

fn rules() -> Vec<Value> {
    items(&documents(&read(RULES))[0]["groups"][0]["rules"]).into()
}

#[test]
fn each_alert_has_a_command_a_runbook_entry_and_a_passing_unit_test() {
    let cases = "tests/e2e/install/alert-cases.yaml";
    run("promtool", &["test", "rules", cases]);
    for rule in rules() {
        let (name, annotations) = (text(&rule["alert"]), &rule["annotations"]);
        assert!(text(&annotations["command"]).starts_with("kubectl "), "{name}");
        assert_eq!(annotations["runbook"], format!("docs/alerts.md#{}", name.to_lowercase()));
        assert!(read("docs/alerts.md").contains(&format!("# {name}\n")), "{name} has no runbook entry");
        assert!(read(cases).contains(&format!("alertname: {name}\n")), "{name} has no test");
    }
}

struct Prometheus {
    process: Child,
    url: String,
}

impl Prometheus {
    async fn start(test: &Scenario, operator: &Operator) -> Self {
        let target = logged_address(&operator.log(), "serving metrics").unwrap();
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [cluster::repository(RULES)],
            "scrape_configs": [{"job_name": "any", "static_configs": [{"targets": [target]}]}],
        });
        fs::write(test.path("prometheus.yaml"), config.to_string()).unwrap();
        let process = Command::new("prometheus")
            .args(["--config.file=prometheus.yaml", "--storage.tsdb.path=series", "--web.listen-address=127.0.0.1:0"])
            .current_dir(test.path(""))
            .stdout(Stdio::null())
            .stderr(File::create(test.path("prometheus.log")).unwrap())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let address = eventually("Prometheus to listen", async || {
            logged_address(&fs::read_to_string(test.path("prometheus.log"))?, r#"msg="Listening on""#)
        });
        Self { process, url: format!("http://{}", address.await) }
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.process.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
    }

    /// Waits until the query has a result.
    async fn series(&self, query: &str) -> Vec<Value> {
        eventually(query, async || {
            let mut promtool = Command::new("promtool");
            let output = promtool
                .args(["query", "instant", "--format=json", &self.url, query])
                .env("no_proxy", "*")
                .output()
                .await?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let series: Vec<Value> = serde_json::from_slice(&output.stdout)?;
            ensure!(!series.is_empty(), "it has no result");
            Ok(series)
        })
        .await
    }
}

#[tokio::test]
async fn pods_that_fail_and_go_between_two_scrapes_raise_one_alert_and_every_panel_has_data() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let prometheus = Prometheus::start(&test, &operator).await;
    test.virtual_node().await;
    let hung = test.create(batch::job("hung", test.script(&format!("echo up; {}", pods::IDLE)))).await;
    test.collect_with(&hung, json!({"stuckAfter": "5s"})).await;
    for name in ["first", "second"] {
        test.collect(&test.create(batch::job(name, test.script("exit 1"))).await).await;
    }
    let job = test.create(volcano::job("train", 3)).await;
    test.collect(&job).await;
    prometheus.series(r#"logcollection_stalled{collection="train"} unless on (collection) ALERTS"#).await;

    // Frozen, it cannot scrape while the pods exist.
    prometheus.signal(Signal::STOP);
    let never_ran = json!({"phase": "Failed", "containerStatuses": [container_status("main", json!({"waiting": {}}))]});
    // One that had only just started would be a routine deletion, which raises no alert.
    let for_long = json!({"running": {"startedAt": "2020-01-01T00:00:00Z"}});
    let unread = json!({"phase": "Running", "containerStatuses": [container_status("main", for_long)]});
    for (index, status) in (0..).zip([never_ran.clone(), never_ran, unread]) {
        let pod = test.create(volcano::pod(&job, index, 0, test.virtual_pod_spec(&["main"]))).await;
        test.set_status(&pod, status).await;
        test.force_delete(&pod).await;
    }
    operator.wait_metric("logcollection_inconsistencies", &[], |count| count == 2.0).await;
    prometheus.signal(Signal::CONT);

    for (alert, reason) in
        [("LogCollectionInconsistentStatus", "FailedWithoutTermination"), ("LogCollectionLogsLost", "LogRemoved")]
    {
        let alerts = prometheus.series(&format!(r#"ALERTS{{alertname="{alert}", alertstate="firing"}}"#)).await;
        let labels = json!({
            "__name__": "ALERTS", "alertname": alert, "alertstate": "firing", "severity": "warning",
            "namespace": test.namespace, "collection": "train", "reason": reason,
        });
        assert_eq!(Vec::from_iter(alerts.iter().map(|alert| &alert["metric"])), [&labels]);
    }

    prometheus.series(r#"ALERTS{alertname="LogCollectionRunStuck", collection="hung", reason="Silent"}"#).await;
    prometheus.series(r#"ALERTS{alertname="LogCollectionRunFailed", collection="first", class="Unknown"}"#).await;

    // A query whose metric was renamed would fail nowhere else: `or`, `absent` and a quiet alert all hide it.
    let dashboard: Value = serde_json::from_str(&read("config/monitoring/dashboard.json")).unwrap();
    let sources = format!("{dashboard} {}", json!(rules()));
    let words = sources.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let names = std::collections::BTreeSet::from_iter(words.filter(|word| word.starts_with("logcollection_")));
    // A healthy operator without shards has no series of these. `shards` and `watches` wait for them by name.
    let absent = ["logcollection_unserved_collections", "logcollection_failing_watches"];
    // Nor has one that does not forward any of that feature's. `forwarding` asks for them by name.
    for name in names.into_iter().filter(|name| !absent.contains(name) && !name.contains("_forwarding_")) {
        prometheus.series(name).await;
    }
    for target in items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])) {
        let query = text(&target["expr"]).replace("$namespace", &test.namespace).replace("$collection", ".*");
        prometheus.series(&query.replace("$__rate_interval", "5m")).await;
    }
}

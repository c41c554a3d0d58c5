//! Ray's log folder outlives its pod, where the operator may exec. The pods are real; a script stands in for Ray.

use std::fs;

use anyhow::ensure;
use serde_json::json;

use crate::harness::{Scenario, cluster, eventually, pods};

#[tokio::test]
async fn each_heads_files_are_kept_once_exec_is_granted() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let ray = json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": "tune"}, "spec": {}});
    let ray = test.create(ray).await;
    let head = |name: &str| {
        let script = format!(
            "mkdir -p /tmp/ray/session_1/logs/events; cd /tmp/ray; ln -s session_1 session_latest; cd session_1/logs
            echo {name} stdout; echo {name} token=abc > raylet.out; seq 30000 > events/gcs.log; ln -s /shared outside
            touch raylet.err
            {}",
            pods::IDLE
        );
        let labels = json!({"ray.io/cluster": "tune", "ray.io/node-type": "head"});
        pods::owned_by(&ray, json!({"name": name, "labels": labels}), test.script(&script))
    };
    test.release("private");
    let first = test.create(head("head-a")).await;
    test.collect_with(&ray, json!({"rayFiles": true, "redact": ["token=\\w+"]})).await;
    let status = test.wait_status("tune", "a refusal", |status| status.has_reason("FilesCovered", "Forbidden")).await;
    assert!(status.is("Ready", "True") && status.is("FilesCovered", "False"), "{status:#?}");

    test.kubectl(&["apply", "-f", concat!(env!("CARGO_MANIFEST_DIR"), "/../config/grants/ray-files.yaml")]);
    let out = test.path("export");
    let numbers: String = (1..=30000).map(|number| format!("{number}\n")).collect();
    let exported = async |name: &str| {
        cluster::stdout(operator.plugin(&["export", "tune", "--overwrite", "--out-dir", out.to_str().unwrap()]).await);
        let file = |path: &str| fs::read_to_string(out.join(name).join(path));
        ensure!(file("stdout.log")? == format!("{name} stdout\n") && file("events/gcs.log")? == numbers);
        ensure!(file("raylet.out")? == format!("{name} [REDACTED]\n") && !out.join(name).join("outside").exists());
        ensure!(file("raylet.err")?.is_empty());
        Ok(())
    };
    eventually("the first head's files", async || exported("head-a").await).await;
    test.delete(&first).await;
    let second = test.create(head("head-b")).await;
    eventually("the second head's files", async || exported("head-b").await).await;
    test.delete(&ray).await;
    test.force_delete(&second).await;

    let status = test.wait_phase("tune", "Complete").await;
    assert!(status.is("FilesCovered", "True") && (status.totals.streams, status.totals.lines) == (2, 2), "{status:#?}");
    fs::remove_dir_all(&out).unwrap();
    for name in ["head-a", "head-b"] {
        exported(name).await.unwrap();
    }
}

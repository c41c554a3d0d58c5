//! `export`, with nothing but a kubeconfig.

use std::fs;
use std::process::Command;

use anyhow::ensure;
use serde_json::{Value, json};

use crate::access::front::{self, User};
use crate::harness::{Scenario, batch, cluster, container, eventually};
use crate::stores::minio::{BUCKET, Minio};

#[tokio::test]
async fn a_job_is_exported_while_its_lines_have_not_reached_the_bucket() {
    let test = Scenario::new().await;
    let minio = Minio::start(&test).await;
    let mut operator = test.operator().await;
    operator.store = format!("s3://{BUCKET}");
    operator.env.extend(minio.environment());
    let spool = test.path("spool").display().to_string();
    operator.args = front::LISTEN.into_iter().chain(["--spool", &spool]).map(Into::into).collect();
    operator.start().await;
    let mut spec = test.pod_spec([container("train", r"printf 'a\377\n'; await end"), container("helper", "echo b")]);
    spec["initContainers"] = json!([container("fetch", "echo c")]);
    test.collect(&test.create(batch::job("train", spec)).await).await;
    front::publish(&test, &operator).await;

    let (admin, namespace) = (User::admin(&test), &test.namespace);
    let streams = eventually("a line of each container", async || {
        let streams = admin.read(&format!("streams train -n {namespace} -o json")).await?;
        let streams: Vec<Value> = serde_json::from_str(&streams)?;
        ensure!(streams.len() == 3 && streams.iter().all(|stream| stream["lines"] == 1), "{streams:?}");
        Ok(streams)
    })
    .await;
    assert!(operator.plugin(&["logs", "train", "-c", "train"]).await.stdout.is_empty(), "the bucket has the line");

    let export = format!("export train -n {namespace}");
    admin.read(&export).await.unwrap();
    admin.assert_refused(&export, "exists; pass --overwrite").await;
    admin.read(&format!("{export} --out-dir packed --tar")).await.unwrap();
    cluster::stdout(Command::new("tar").args(["xzf", "packed.tar.gz"]).current_dir(test.path("")).output().unwrap());
    for folder in ["train", "packed"].map(|name| test.path(name)) {
        let pod = folder.join(streams[0]["pod"].as_str().unwrap());
        let logs = ["stdout.log", "helper.log", "fetch.log"].map(|name| fs::read(pod.join(name)).unwrap());
        assert_eq!(logs, [&b"a\xff\n"[..], b"b\n", b"c\n"]);
        let manifest: Value = serde_json::from_slice(&fs::read(folder.join("manifest.json")).unwrap()).unwrap();
        assert_eq!(
            (&manifest["streams"][1]["container"], &manifest["streams"][1]["state"]),
            (&json!("train"), &json!("Live"))
        );
    }
}

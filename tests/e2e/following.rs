//! `collect`, `logs -f` and completion, as a user types them.

use std::fs::{self, File};

use anyhow::{Context, ensure};
use serde_json::json;

use crate::access::front::{self, User};
use crate::harness::{Scenario, batch, cluster, eventually};

#[tokio::test]
async fn a_follow_outlasts_the_operator_and_a_retry_and_ends_with_the_job() {
    let test = Scenario::new().await;
    let mut operator = test.operator().await;
    operator.args = front::LISTEN.map(Into::into).into();
    operator.start().await;
    front::publish(&test, &operator).await;

    let (admin, namespace) = (User::admin(&test), &test.namespace);
    admin.read(&format!("collect job/train -n {namespace}")).await.unwrap();
    admin.assert_refused(&format!("collect job/train -n {namespace}"), "already exists").await;
    let [out, err] = ["follow.out", "follow.log"].map(|name| test.path(name));
    let mut follow = admin.command(&format!("logs train -f --prefix=false -n {namespace}"));
    let mut follow = follow.stdout(File::create(&out).unwrap()).stderr(File::create(&err).unwrap()).spawn().unwrap();
    let shows = async |file, text: &str| {
        eventually(&format!("the follow to show {text:?}"), async || {
            let shown = fs::read_to_string(file)?;
            ensure!(shown.contains(text), "it shows {shown:?}");
            Ok(())
        })
        .await
    };
    shows(&err, "Waiting").await;

    let script =
        "if mkdir /shared/tried 2>/dev/null; then seq 100; await on; seq 101 200; await fail; exit 1; fi; seq 201 300";
    let mut job = batch::job("train", test.script(script));
    job["spec"]["backoffLimit"] = json!(1);
    test.create(job).await;
    shows(&out, "100\n").await;
    operator.kill().await;
    test.release("on");
    shows(&err, "retrying").await;
    operator.start().await;
    front::redirect(&test, &operator).await;
    shows(&out, "200\n").await;
    test.release("fail");
    assert!(eventually("the follow to end", async || follow.try_wait()?.context("it runs on")).await.success());
    assert_eq!(fs::read_to_string(&out).unwrap(), String::from_iter((1..=300).map(|line| format!("{line}\n"))));
    let around = admin.read(&format!("logs train -n {namespace} --around-failure --attempt 0 -i ^200$")).await;
    assert_eq!(around.unwrap(), "200\n");

    for name in ["kubectl-logcollection", "kubectl_complete-logcollection"] {
        std::os::unix::fs::symlink(cluster::program("kubectl-logcollection"), test.path(name)).unwrap();
    }
    let mut kubectl = std::process::Command::new("kubectl");
    kubectl.args(["__complete", "logcollection", "logs", "--store", &operator.store, "-n", namespace, "tr"]);
    kubectl.env("PATH", format!("{}:{}", test.path("").display(), std::env::var("PATH").unwrap()));
    assert_eq!(cluster::stdout(kubectl.output().unwrap()), "train\n:4\n");
}

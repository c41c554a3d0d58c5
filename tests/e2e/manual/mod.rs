//! The commands of the README and the task pages work as they are written, and print what the pages show.
//! `make test-manual` runs this on a cluster of its own.

mod page;
mod reader;
mod shell;

use std::fs;

use anyhow::ensure;
use serde_json::{Value, json};

use self::reader::{Reader, Tool};
use self::shell::{IMAGE, Shell};
use crate::harness::{Scenario, batch, cluster, eventually, pods};
use crate::install::installed::{pack_image, provide_volume};
use crate::stores::minio::Minio;

/// Every other page directly in `docs/` is run, so a new one is too.
const NOT_RUN: [(&str, &str); 4] = [
    ("alerts.md", "a reference, whose rules `install::monitoring` tests"),
    ("format.md", "a reference, whose scripts `format` runs"),
    ("performance.md", "the benchmarks take an hour"),
    ("release.md", "for maintainers; `make test-dist` packs a release"),
];
/// These change the install, so the test takes their sections in an order of its own.
const OF_THE_INSTALL: [&str; 4] = [INSTALL, UPGRADE, SIGN_IN, SCALING];
const INSTALL: &str = "docs/install.md";
const UPGRADE: &str = "docs/upgrade.md";
const SIGN_IN: &str = "docs/sign-in.md";
const SCALING: &str = "docs/scaling.md";

const TRACEBACK: &str = r#"Traceback (most recent call last):
  File "/app/train.py", line 3, in <module>
    row["label"]
KeyError: 'label'
"#;
/// Rank 1 runs out of memory, and rank 0 fails because of that. The pauses let a busy containerd drain the pipe.
const TRAIN: &str = r#"rank=$JOB_COMPLETION_INDEX
echo "[rank$rank]: step 1 loss 0.9"
if [ $rank = 1 ]; then
  await started
  echo "[rank1]: torch.OutOfMemoryError: CUDA out of memory"
  touch /shared/failed
else
  touch /shared/started
  await failed
  sleep 1
  echo "[rank0]: RuntimeError: Connection closed by peer"
fi
sleep 1; exit 1"#;
const LEAK: &str = "opensesame42";

/// Starts the jobs that the pages speak of, and returns how many they are.
async fn start_jobs(test: &Scenario) -> usize {
    let job = |name, script: &str| batch::job(name, test.script(script));
    let mut train = job("train", TRAIN);
    train["spec"] = json!({
        "completionMode": "Indexed", "completions": 2, "parallelism": 2, "backoffLimitPerIndex": 0,
        "template": train["spec"]["template"],
    });
    let template = job("nightly", "true")["spec"].take();
    let schedule = json!({"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": template}});
    let nightly =
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": schedule});
    let nightly = test.create(nightly).await;
    let night = |name, script: &str| {
        let mut job = job(name, script);
        job["metadata"]["ownerReferences"] =
            pods::owned_by(&nightly, json!({}), json!({}))["metadata"]["ownerReferences"].take();
        job
    };
    let leak = format!("echo downloading with hf_{}; echo logging in with {LEAK}; sleep 1", "aB3dE6gH9".repeat(4));
    let first =
        [night("nightly-1", "echo loaded 100 rows; sleep 1"), train, job("evaluate", &leak), job("scratch", "true")];
    let count = first.len() + 1;
    let mut created = Vec::new();
    for job in first {
        created.push(test.create(job).await);
    }
    test.wait_for(&created[0], "complete", |job| job["status"]["succeeded"] == 1).await;
    test.create(night("nightly-2", "echo \"KeyError: 'label'\"; sleep 1; exit 1")).await;
    count
}

fn task_pages() -> Vec<String> {
    let names = fs::read_dir(cluster::repository("docs")).unwrap().map(|file| file.unwrap().file_name());
    let mut names = Vec::from_iter(names.map(|name| name.into_string().unwrap()).filter(|name| name.ends_with(".md")));
    for (name, reason) in NOT_RUN {
        assert!(names.iter().any(|it| it == name), "{name} is gone, but is still left out as: {reason}");
        names.retain(|it| it != name);
    }
    names.sort_unstable();
    names.iter().map(|name| format!("docs/{name}")).collect()
}

async fn wait_stored(shell: &Shell<'_>, jobs: usize) {
    eventually("every job to be stored", async || {
        let runs = shell.output("kubectl logcollection runs -n ml -o json").await?;
        let mut runs: Vec<Value> = serde_json::from_str(&runs)?;
        runs.retain(|run| run["kind"] == "Job");
        ensure!(runs.len() == jobs && runs.iter().all(|run| run["complete"] == true), "they are {runs:#?}");
        Ok(())
    })
    .await;
}

/// Upgrades, uninstalls and installs again, none of which may lose a log.
async fn replace_the_install(reader: &mut Reader<'_>) {
    let read = "kubectl logcollection logs train -n ml";
    let before = reader.shell.output(read).await.unwrap();
    assert!(before.contains("CUDA out of memory"), "{before}");
    reader.follow(UPGRADE).await;
    assert_eq!(reader.shell.output(read).await.unwrap(), before);

    reader.follow_section(INSTALL, "Uninstall").await;
    reader.shell.output("kubectl wait --for=delete pods --all -n logcollection-system --timeout=2m").await.unwrap();
    reader.follow_section(INSTALL, "Install the operator").await;
    assert_eq!(reader.shell.output(read).await.unwrap(), before);
}

async fn remove_everything(reader: &mut Reader<'_>) {
    reader.follow_section(INSTALL, "Remove everything").await;
    let kinds =
        "namespaces,crds,clusterroles,clusterrolebindings,validatingadmissionpolicies,serviceaccounts,rolebindings";
    eventually("nothing to be left", async || {
        let objects = reader.shell.output(&format!("kubectl get {kinds} -A -o name")).await?;
        let left = Vec::from_iter(objects.lines().filter(|name| name.contains("logcollection")));
        ensure!(left.is_empty(), "there are {left:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn the_readme_and_the_task_pages_work_as_written() {
    let test = Scenario::before_any_install().await;
    cluster::install_crds("tests/fixtures/crds");
    pack_image(&format!("{IMAGE}:{}", env!("CARGO_PKG_VERSION")));
    let (minio, jobs) = tokio::join!(Minio::start(&test), start_jobs(&test));
    let shell = Shell::new(&test, &minio);
    shell.save("train.log", TRACEBACK);
    shell.save("leaked.txt", LEAK);
    shell.save("client-secret.txt", "made-up");
    pack_image(&format!("{IMAGE}:next"));
    shell.save("YOUR-VALUES.yaml", &json!({"image": {"repository": IMAGE, "tag": "next"}}).to_string());
    fs::create_dir(test.path("home/YOUR-OVERLAY")).unwrap();
    let overlay = json!({"resources": ["../config/examples/own-image"], "images": [{"name": IMAGE, "newTag": "next"}]});
    shell.save("YOUR-OVERLAY/kustomization.yaml", &overlay.to_string());
    let pages = task_pages();
    let mut reader = Reader::new(&shell, pages.iter().map(String::as_str).chain(["README.md"]));

    provide_volume(&test, "helm");
    reader.follow("README.md").await;
    wait_stored(&shell, jobs).await;
    for page in pages.iter().filter(|page| !OF_THE_INSTALL.contains(&page.as_str())) {
        reader.follow(page).await;
    }
    reader.follow_section(INSTALL, "Install the plugin").await;
    replace_the_install(&mut reader).await;
    reader.follow(SIGN_IN).await;
    reader.follow_section(INSTALL, "Store logs in a bucket").await;
    reader.follow(SCALING).await;
    wait_stored(&shell, jobs).await;
    remove_everything(&mut reader).await;

    reader.tool = Tool::Kustomize;
    provide_volume(&test, "kustomize");
    reader.follow_section(INSTALL, "Install the operator").await;
    shell.output("kubectl apply -f config/cluster-collection.yaml").await.unwrap();
    wait_stored(&shell, jobs).await;
    replace_the_install(&mut reader).await;
    reader.follow_section(SIGN_IN, "Install it").await;
    reader.follow_section(INSTALL, "Store logs in a bucket").await;
    reader.follow_section(SCALING, "Install shards").await;
    wait_stored(&shell, jobs).await;
    remove_everything(&mut reader).await;

    assert_eq!(reader.left_out(), [] as [String; 0]);
}

//! The commands of the README and the task pages work as they are written, and print what the pages show.

mod page;
mod shell;

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use self::shell::Shell;
use crate::access::front::{self, User};
use crate::harness::{Scenario, batch, cluster, eventually, pods};

/// Every other page directly in `docs/` is run, so a new one is too.
const NOT_RUN: [(&str, &str); 5] = [
    ("alerts.md", "a reference, whose rules `install::monitoring` tests"),
    ("format.md", "a reference, whose scripts `format` runs"),
    ("performance.md", "the benchmarks take an hour"),
    ("release.md", "for maintainers; `make test-dist` packs a release"),
    ("upgrade.md", "it starts from an earlier release's install"),
];
/// For a command that hangs.
const DEADLINE: Duration = Duration::from_secs(120);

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

/// The one object of the pages that is in no namespace.
struct Cleanup;

impl Drop for Cleanup {
    fn drop(&mut self) {
        cluster::kubectl(&["delete", "clc/all", "--wait=false"]);
    }
}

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

/// Stops at the first step that fails, since later ones may build on it.
async fn follow(shell: &Shell<'_>, path: &str) -> Result<()> {
    let text = fs::read_to_string(cluster::repository(path))?;
    for step in page::steps(&text).with_context(|| path.to_owned())? {
        let place = format!("{path}:{}: {}", step.line, step.script);
        if step.shown.is_empty() {
            tokio::time::timeout(DEADLINE, shell.run(&step)).await.context(place.clone())?.context(place)?;
        } else {
            // Such a command only reads, and what it shows may still be on its way.
            eventually(&place, async || shell.run(&step).await).await;
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_readme_and_the_task_pages_work_as_written() {
    let test = Scenario::new().await;
    let _cleanup = Cleanup;
    let start_operator = async {
        let mut operator = test.operator().await;
        operator.args = front::LISTEN.map(Into::into).into();
        operator.start().await;
        front::publish(&test, &operator).await;
        operator
    };
    let (_operator, jobs) = tokio::join!(start_operator, start_jobs(&test));
    let shell = Shell::new(&test);
    shell.save("train.log", TRACEBACK);
    shell.save("leaked.txt", LEAK);
    shell.save("client-secret.txt", "made-up");

    // It applies the ClusterLogCollection, which the other pages take for granted.
    follow(&shell, "README.md").await.unwrap();
    eventually("every job to be stored", async || {
        let runs = User::admin(&test).read(&format!("runs -n {} -o json", test.namespace)).await?;
        let runs: Vec<Value> = serde_json::from_str(&runs)?;
        ensure!(runs.len() == jobs && runs.iter().all(|run| run["complete"] == true), "they are {runs:#?}");
        Ok(())
    })
    .await;

    let mut failures = Vec::new();
    for page in task_pages() {
        failures.extend(follow(&shell, &page).await.err().map(|error| format!("{error:#}")));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

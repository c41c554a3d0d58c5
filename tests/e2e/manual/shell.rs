//! A reader's terminal, with this cluster's names and addresses in place of those that the pages make up.

use std::fs;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::page::{Mode, Step, check_output};
use crate::harness::{Scenario, cluster};
use crate::stores::minio::{BUCKET, Minio};

pub const IMAGE: &str = "registry.example.com/logcollection";
/// Nothing listens there, in any pod.
const NOWHERE: &str = "127.0.0.1";
const OTHER_SERVERS: [&str; 4] =
    ["id.example.com", "otlp.example.com", "victoria-logs.monitoring", "alertmanager-operated.monitoring"];
/// The examples that a page tells the reader to edit.
const EDITED: [&str; 2] = ["shards", "sign-in"];

pub struct Shell<'a> {
    test: &'a Scenario,
    replacements: Vec<(String, String)>,
}

impl<'a> Shell<'a> {
    /// Its folder has the checkout's manifests, and its kubeconfig is the administrator's.
    pub fn new(test: &'a Scenario, minio: &Minio) -> Self {
        let keys = minio.environment().map(|(name, value)| format!("--from-literal {name}={value}")).join(" ");
        let mut replacements = vec![
            ("--from-literal AWS_ACCESS_KEY_ID=... --from-literal AWS_SECRET_ACCESS_KEY=...".into(), keys),
            ("my-bucket".into(), BUCKET.into()),
        ];
        replacements.extend(OTHER_SERVERS.map(|host| (host.into(), NOWHERE.into())));
        let before_namespace = ["-n ", "namespace ", "namespace=", "namespace: "];
        replacements.extend(before_namespace.map(|it| (format!("{it}ml"), format!("{it}{}", test.namespace))));
        let shell = Self { test, replacements };

        fs::create_dir(test.path("home")).unwrap();
        let mut copy = std::process::Command::new("cp");
        copy.args(["-r", "config", "crds", "examples"]).arg(test.path("home")).current_dir(cluster::repository(""));
        cluster::stdout(copy.output().unwrap());
        for example in EDITED {
            let own_image = format!("images: [{{name: logcollection, newName: {IMAGE}}}]\n");
            for (name, added) in [("values", ""), ("kustomization", &own_image)] {
                let file = format!("config/examples/{example}/{name}.yaml");
                shell.save(&file, &(shell.adapt(&fs::read_to_string(cluster::repository(&file)).unwrap()) + added));
            }
        }
        shell.save("kubeconfig", &json!(cluster::admin_kubeconfig()).to_string());
        shell
    }

    pub fn save(&self, name: &str, content: &str) {
        fs::write(self.test.path("home").join(name), content).unwrap();
    }

    pub async fn run(&self, step: &Step) -> Result<()> {
        match step.mode {
            Mode::Run => check_output(&step.shown, &self.output(&step.script).await?),
            Mode::UntilStopped => self.wait_for_address(&step.script).await,
        }
    }

    /// What a script that succeeds prints.
    pub async fn output(&self, script: &str) -> Result<String> {
        let output = self.bash(script).output().await?;
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success(), "{}\n{stdout}{stderr}", output.status);
        Ok(stdout.replace(&self.test.namespace, "ml"))
    }

    async fn wait_for_address(&self, script: &str) -> Result<()> {
        let mut process = self.bash(&format!("exec {script}")).stdout(Stdio::piped()).spawn()?;
        let line = BufReader::new(process.stdout.as_mut().unwrap()).lines().next_line().await?;
        let address = line.context("it printed no address")?;
        ensure!(address.starts_with("http://127.0.0.1:"), "it printed {address}");
        Ok(process.kill().await?)
    }

    fn adapt(&self, text: &str) -> String {
        self.replacements.iter().fold(text.into(), |text, (made_up, real)| text.replace(made_up, real))
    }

    fn bash(&self, script: &str) -> Command {
        let programs = cluster::program("kubectl-logcollection");
        let path = format!("{}:{}", programs.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", &self.adapt(script)]).current_dir(self.test.path("home"));
        bash.env_clear().env("PATH", path).env("HOME", self.test.path("home"));
        bash.env("KUBECONFIG", self.test.path("home/kubeconfig"));
        bash.stdin(Stdio::null()).kill_on_drop(true);
        bash
    }
}

//! A reader's terminal, confined to one scenario so that it can share the cluster.

use std::fs;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::page::{Mode, Step, check_output};
use crate::harness::{Scenario, cluster};

/// A cluster has room for one install, and `install` tests that. Here the API server only checks what Helm would send.
const HELM: &str = r#"helm() {
  case $1 in
    install | upgrade) command helm upgrade --install "${@:2}" --dry-run=server --take-ownership >/dev/null ;;
    *) command helm "$@" --dry-run --ignore-not-found ;;
  esac
}"#;
const DRY_KUBECTL: &str = r#"kubectl() { command kubectl "$@" --dry-run=client; }"#;

pub struct Shell<'a>(&'a Scenario);

impl<'a> Shell<'a> {
    /// Its folder has the checkout's manifests, and its kubeconfig is the administrator's.
    pub fn new(test: &'a Scenario) -> Self {
        let shell = Self(test);
        fs::create_dir(test.path("home")).unwrap();
        let mut copy = std::process::Command::new("cp");
        copy.args(["-r", "config", "crds", "examples"]).arg(test.path("home")).current_dir(cluster::repository(""));
        cluster::stdout(copy.output().unwrap());
        let shipped = test.path("home/config/cluster-collection.yaml");
        fs::write(&shipped, shell.confine(&fs::read_to_string(&shipped).unwrap())).unwrap();

        let mut kubeconfig = json!(cluster::admin_kubeconfig());
        kubeconfig["contexts"][0]["context"]["namespace"] = json!(test.namespace);
        shell.save("kubeconfig", &kubeconfig.to_string());
        shell
    }

    pub fn save(&self, name: &str, content: &str) {
        fs::write(self.0.path("home").join(name), content).unwrap();
    }

    pub async fn run(&self, step: &Step) -> Result<()> {
        let script = self.confine(&step.script);
        let output = match step.mode {
            Mode::Run => self.bash(&script).output().await?,
            Mode::DryRun => self.bash(&format!("{DRY_KUBECTL}\n{}", step.script)).output().await?,
            Mode::UntilStopped => return self.wait_for_address(&script).await,
        };
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success(), "{}\n{stdout}{stderr}", output.status);
        check_output(&step.shown, &stdout.replace(&self.0.namespace, "ml"))
    }

    async fn wait_for_address(&self, script: &str) -> Result<()> {
        let mut process = self.bash(&format!("exec {script}")).stdout(Stdio::piped()).spawn()?;
        let line = BufReader::new(process.stdout.as_mut().unwrap()).lines().next_line().await?;
        let address = line.context("it printed no address")?;
        ensure!(address.starts_with("http://127.0.0.1:"), "it printed {address}");
        Ok(process.kill().await?)
    }

    /// The scenario's namespace stands for the team's, for the operator's, and for all that there are.
    fn confine(&self, text: &str) -> String {
        let own = &self.0.namespace;
        let selector = format!("namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {own}}}}}");
        text.replace("-n ml", &format!("-n {own}"))
            .replace("namespace ml", &format!("namespace {own}"))
            .replace("namespace=ml", &format!("namespace={own}"))
            .replace("namespace: ml", &format!("namespace: {own}"))
            .replace("logcollection-system", own)
            .replace("namespaceSelector: {}", &selector)
    }

    fn bash(&self, script: &str) -> Command {
        let programs = cluster::program("kubectl-logcollection");
        let path = format!("{}:{}", programs.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", &format!("{HELM}\n{script}")]).current_dir(self.0.path("home"));
        bash.env_clear().env("PATH", path).env("HOME", self.0.path("home"));
        bash.env("KUBECONFIG", self.0.path("home/kubeconfig"));
        bash.env("LOGCOLLECTION_OPERATOR_NAMESPACE", &self.0.namespace).stdin(Stdio::null()).kill_on_drop(true);
        bash
    }
}

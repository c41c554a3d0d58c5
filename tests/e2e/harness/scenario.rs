//! One test's share of the cluster: a namespace and a folder, both removed when it ends.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::LazyLock;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{cluster, eventually};

const LOG_LINES_SHOWN: usize = 80;
/// Scenarios mostly wait, so more of them run at once than there are cores. The limit is here and not on the test
/// threads, because those that wait to be alone would use the threads up.
static TURNS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::env::var("E2E_AT_ONCE").map_or(10, |count| count.parse().unwrap())));

pub struct Scenario {
    /// Acts as the administrator.
    pub client: Client,
    pub namespace: String,
    folder: TempDir,
    exclusive: bool,
    _lock: File,
    _turn: Option<SemaphorePermit<'static>>,
}

/// A request that an operator made, from the API server's audit log.
#[derive(Debug)]
pub struct Request {
    pub verb: String,
    pub uri: String,
    pub code: u64,
}

impl Scenario {
    /// Runs beside other tests. A test holds one scenario at most.
    pub async fn new() -> Self {
        let turn = TURNS.acquire().await.unwrap();
        cluster::install_once();
        Self::create_namespace(cluster::lock(File::lock_shared), Some(turn)).await
    }

    /// Runs alone, for a test that disturbs the whole cluster or needs all of the machine.
    pub async fn exclusive() -> Self {
        cluster::install_once();
        Self::before_any_install().await
    }

    /// Runs alone, on a cluster of its own that has nothing of LogCollection's yet.
    pub async fn before_any_install() -> Self {
        Self::create_namespace(cluster::lock(File::lock), None).await
    }

    async fn create_namespace(lock: File, turn: Option<SemaphorePermit<'static>>) -> Self {
        let client = cluster::admin_client().await;
        let metadata = ObjectMeta { generate_name: Some("test-".into()), ..Default::default() };
        let namespace = Namespace { metadata, ..Default::default() };
        let namespace = Api::all(client.clone()).create(&PostParams::default(), &namespace).await.unwrap().name_any();
        let folder = TempDir::with_prefix_in(&namespace, cluster::state()).unwrap();
        let scenario = Self { client, namespace, folder, exclusive: turn.is_none(), _lock: lock, _turn: turn };
        fs::create_dir(scenario.path("shared")).unwrap();

        let account =
            serde_json::json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
        eventually("the ServiceAccount that pods need", async || scenario.get(&account).await).await;
        scenario
    }

    /// A path in the test's own folder. The ends of `*.log` files there are printed if the test fails.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs kubectl in the namespace, and returns what it printed.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        cluster::stdout(cluster::kubectl(&[&["--namespace", &self.namespace], args].concat()))
    }

    /// Runs `tests/cluster/cluster`: such as `crash` and `kubelet`, or `partition` and `worker-1`.
    pub async fn disturb(&self, action: &str, component: &str) {
        assert!(self.exclusive, "only Scenario::exclusive may disturb the cluster");
        let mut command = tokio::process::Command::from(cluster::control(&[action, component]));
        cluster::stdout(command.output().await.unwrap());
    }

    /// What operators have asked for in this namespace so far. A watch or a follow counts once, when it is answered.
    pub fn requests(&self) -> Vec<Request> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Entry {
            #[serde(rename = "auditID")]
            id: String,
            verb: String,
            #[serde(rename = "requestURI")]
            uri: String,
            response_status: Value,
        }
        let log = fs::read_to_string(cluster::state().join("log/audit")).unwrap();
        let in_namespace = format!("/namespaces/{}", self.namespace);
        let mut seen = std::collections::HashSet::new();
        log.lines()
            .filter(|line| line.contains(&in_namespace))
            .filter_map(|line| serde_json::from_str::<Entry>(line).ok())
            .filter(|entry| seen.insert(entry.id.clone()))
            .map(|entry| Request {
                verb: entry.verb,
                uri: entry.uri,
                code: entry.response_status["code"].as_u64().unwrap_or_default(),
            })
            .collect()
    }

    fn print_evidence(&self) {
        for file in fs::read_dir(self.folder.path()).into_iter().flatten().flatten() {
            if file.path().extension().is_some_and(|extension| extension == "log") {
                let bytes = fs::read(file.path()).unwrap_or_default();
                let text = String::from_utf8_lossy(&bytes);
                let lines: Vec<_> = text.lines().collect();
                let end = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
                eprintln!("--- the end of {}\n{}", file.file_name().display(), end.join("\n"));
            }
        }
        for what in [["logcollections", "--output=yaml"], ["pods,events", "--output=wide"]] {
            let output = cluster::kubectl(&["get", "--namespace", &self.namespace, what[0], what[1]]);
            eprintln!("--- {}\n{}", what[0], String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
        }
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        // A test that failed halfway must not leave a component down for the others.
        if self.exclusive {
            for component in ["kube-apiserver", "kubelet"] {
                cluster::control(&["start", component]).status().ok();
            }
        }
        if std::thread::panicking() {
            self.print_evidence();
        }
        cluster::kubectl(&["delete", "--raw", &format!("/api/v1/namespaces/{}", self.namespace)]);
    }
}

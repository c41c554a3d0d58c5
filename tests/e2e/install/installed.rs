//! The operator as a pod, from the manifests as they are shipped.

use std::fs;
use std::sync::Once;

use anyhow::ensure;
use serde_json::{Value, json};

use super::{run, text};
use crate::harness::{Scenario, batch, cluster, eventually};

const HOME: &str = "--namespace=logcollection-system";
const AGENTS: &str = "--namespace=logcollection-agent";
const OPERATOR: &str = "system:serviceaccount:logcollection-system:logcollection-operator";
pub const PODS: &str = "--selector=app.kubernetes.io/component=operator";
const KEPT: [&str; 4] = [
    "namespace/logcollection-system",
    "pvc/logcollection-data",
    "crd/logcollections.logcollection.dev",
    "crd/clusterlogcollections.logcollection.dev",
];
const COUNT_UNTIL_STOPPED: &str = "n=0; until [ -e /shared/stop ]; do echo $((n += 1)); sleep 0.05; done; echo last $n";
const GUARD: &str = "validatingadmissionpolicy,validatingadmissionpolicybinding";
const REFUSAL: &str = "tests/e2e/install/no-privileged-namespaces.yaml";
const NO_FINALIZERS: &str = r#"--patch={"metadata": {"finalizers": null}}"#;

#[track_caller]
fn as_admin(args: &[&str]) -> String {
    cluster::stdout(cluster::kubectl(args))
}

/// In the operator's namespace.
#[track_caller]
pub fn kubectl(args: &[&str]) -> String {
    as_admin(&[&[HOME], args].concat())
}

/// Lays the image out as the Dockerfile does, and loads it under the name that the manifests use.
pub fn load_image() {
    static LOADED: Once = Once::new();
    LOADED.call_once(|| pack_image(concat!("logcollection:", env!("CARGO_PKG_VERSION"))));
}

pub fn pack_image(name: &str) {
    let folder = tempfile::tempdir_in(cluster::state()).unwrap();
    let root = folder.path().to_str().unwrap();
    let programs = ["logcollection-operator", "kubectl-logcollection"].map(cluster::program);
    let script = |path| cluster::repository(path).display().to_string();
    run(&script("config/image/assemble"), &[root, programs[0].to_str().unwrap(), programs[1].to_str().unwrap()]);
    run(&script("tests/cluster/cluster"), &["image", name, root, "logcollection-operator"]);
}

/// Stands in for a provisioner. Unlike a hostPath, a local volume is handed to the pod's `fsGroup`.
pub fn provide_volume(test: &Scenario, name: &str) {
    fs::create_dir(test.path(name)).unwrap();
    let on_node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["node"]});
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {
            "capacity": {"storage": "1Ti"}, "accessModes": ["ReadWriteOnce"], "local": {"path": test.path(name)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        },
    });
    fs::write(test.path("volume.json"), volume.to_string()).unwrap();
    kubectl(&["create", "--filename", test.path("volume.json").to_str().unwrap()]);
}

/// Puts back what the other tests share, however this one ends.
struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        let attempt = |args: &[&str]| cluster::kubectl(&[&[HOME], args].concat());
        if std::thread::panicking() {
            for evidence in [attempt(&["describe", "pods,pvc,replicasets"]), attempt(&["logs", PODS, "--tail=80"])] {
                eprintln!("{}", String::from_utf8_lossy(&evidence.stdout));
            }
        }
        attempt(&["label", KEPT[0], KEPT[1], KEPT[2], KEPT[3], "logcollection.dev/keep-"]);
        attempt(&["delete", "--filename", REFUSAL]);
        attempt(&["patch", GUARD, "logcollection-keep", "--type=merge", NO_FINALIZERS]);
        attempt(&["delete", "deployments,services,pvc,secrets", "--all", "--cascade=foreground", "--timeout=60s"]);
        attempt(&["delete", "namespace/logcollection-agent", "--wait=false"]);
        attempt(&["delete", "pv/volume", "--timeout=60s"]);
        attempt(&["apply", "--server-side", "--force-conflicts", "--kustomize", "config/rbac"]);
    }
}

/// Waits until exactly one operator pod exists and is ready, and returns its name.
async fn ready_pod() -> String {
    eventually("the operator's pod", async || {
        let pods: Value = serde_json::from_str(&kubectl(&["get", "pods", PODS, "--output=json"]))?;
        let ready = pods["items"][1].is_null() && pods["items"][0]["status"]["containerStatuses"][0]["ready"] == true;
        ensure!(ready, "its status is {}", pods["items"][0]["status"]);
        // The Service follows its pod a moment later.
        let ready_behind_service = "--output=jsonpath={..endpoints[?(@.conditions.ready==true)].targetRef.name}";
        ensure!(pods["items"][0]["metadata"]["name"] == kubectl(&["get", "endpointslices", ready_behind_service]));
        Ok(text(&pods["items"][0]["metadata"]["name"]).into())
    })
    .await
}

async fn wait_uninstalled() {
    eventually("the operator's pod to go", async || {
        ensure!(kubectl(&["get", "pods", PODS, "--output=name"]).is_empty(), "it is still there");
        Ok(())
    })
    .await;
}

/// Without `--store`, the plugin reads through the operator, with nothing but the administrator's kubeconfig.
fn logs(test: &Scenario, collection: &str, more: &[&str]) -> String {
    let plugin = cluster::program("kubectl-logcollection");
    run(plugin.to_str().unwrap(), &[&["logs", collection, "--raw", "-n", &test.namespace], more].concat())
}

/// Asks the API server. `request` is such as `get pods/log`.
async fn may(test: &Scenario, user: &str, request: &str, namespace: &str) -> bool {
    let (verb, resource) = request.split_once(' ').unwrap();
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let (resource, group) = match resource {
        "logcollections" => (resource, "logcollection.dev"),
        _ => resource.split_once('.').unwrap_or((resource, "")),
    };
    let attributes =
        json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace});
    let review = serde_json::to_vec(&json!({"spec": {"user": user, "resourceAttributes": attributes}})).unwrap();
    let reviews = kube::core::Request::new("/apis/authorization.k8s.io/v1/subjectaccessreviews");
    let answer: Value = test.client.request(reviews.create(&Default::default(), review).unwrap()).await.unwrap();
    answer["status"]["allowed"] == true
}

#[tokio::test]
async fn the_built_in_roles_gain_collections_and_the_operator_gets_exec_only_where_granted() {
    let test = Scenario::new().await;
    let requests =
        ["list logcollections", "get logcollections/log", "create logcollections", "patch logcollections/status"];
    for (role, allowed) in [("view", 2), ("edit", 3), ("admin", 3)] {
        test.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user", role]);
        eventually(&format!("the rights of {role}"), async || {
            for (index, request) in requests.iter().enumerate() {
                ensure!(may(&test, role, request, &test.namespace).await == (index < allowed), "wrong: {request}");
            }
            Ok(())
        })
        .await;
    }
    for request in ["get secrets", "patch pods", "delete pods", "get pods/exec", "create pods/exec", "get nodes/proxy"]
    {
        assert!(!may(&test, OPERATOR, request, &test.namespace).await, "{request}");
    }
    for (request, used) in [
        ("create serviceaccounts", false),
        ("create serviceaccounts/token", false),
        ("create rolebindings.rbac.authorization.k8s.io", false),
        ("watch jobs.batch", true),
        ("get jobs.batch", false),
        ("create events.events.k8s.io", true),
        ("patch events.events.k8s.io", false),
    ] {
        assert_eq!(may(&test, OPERATOR, request, &test.namespace).await, used, "{request}");
    }
    test.kubectl(&["apply", "--filename", "config/grants/ray-files.yaml"]);
    for request in ["get pods/exec", "create pods/exec"] {
        eventually(request, async || {
            ensure!(may(&test, OPERATOR, request, &test.namespace).await, "it is refused");
            Ok(())
        })
        .await;
        assert!(!may(&test, OPERATOR, request, "default").await, "{request}");
    }
}

async fn assert_the_agent_serves(test: &Scenario) {
    as_admin(&["wait", AGENTS, "--for=create", "lease/node", "--timeout=120s"]);
    kubectl(&["wait", "--for=create", "lease/logcollection-operator", "--timeout=120s"]);

    test.collect(&test.create(batch::job("direct", test.script("echo direct"))).await).await;
    let status = test.wait_phase("direct", "Complete").await;
    assert!(status.is("AgentCovered", "True"), "{status:#?}");
    assert_eq!(logs(test, "direct", &[]), "direct\n");
    let table =
        run(cluster::program("kubectl-logcollection").to_str().unwrap(), &["streams", "direct", "-n", &test.namespace]);
    assert!(table.contains(" SOURCE") && table.contains(" agent"), "{table}");

    let pod = as_admin(&["get", "pods", AGENTS, "--output=jsonpath={.items[0].metadata.name}"]);
    let bound =
        ["create", "token", "logcollection-agent", AGENTS, "--bound-object-kind=Pod", "--bound-object-name", &pod];
    let (kubeconfig, lease) = (test.path("agent.kubeconfig"), test.path("lease.json"));
    fs::write(&kubeconfig, cluster::kubeconfig(cluster::API_SERVER, as_admin(&bound).trim(), "logcollection-agent"))
        .unwrap();
    fs::write(
        &lease,
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "other"}}).to_string(),
    )
    .unwrap();
    let posing = cluster::kubectl(&[
        "create",
        "--kubeconfig",
        kubeconfig.to_str().unwrap(),
        "--filename",
        lease.to_str().unwrap(),
    ]);
    assert!(String::from_utf8_lossy(&posing.stderr).contains("only the Lease of the node"), "{posing:?}");
}

/// Without the selector that the docs ask for.
fn assert_deleting_is_refused(folder: &str, refused: usize) {
    let careless = cluster::kubectl(&["delete", "--kustomize", folder, "--ignore-not-found"]);
    let refusals = String::from_utf8_lossy(&careless.stderr).matches("deletes stored logs").count();
    assert_eq!(refusals, refused, "{folder}: {careless:?}");
    assert_eq!(kubectl(&[&["get", "--output=jsonpath={..deletionTimestamp}"][..], &KEPT].concat()), "");
}

/// kubectl reports what the policy refuses, and applies the rest.
async fn install_where_the_agents_namespace_is_refused(test: &Scenario) {
    as_admin(&["wait", "--for=delete", "namespace/logcollection-agent", "--timeout=120s"]);
    as_admin(&["apply", "--filename", REFUSAL]);
    eventually("the policy to be in force", async || {
        let namespace = ["create", "--dry-run=server", "--filename", "config/agent/objects/agent-namespace.yaml"];
        ensure!(!cluster::kubectl(&namespace).status.success(), "it admits the namespace");
        Ok(())
    })
    .await;
    let applied = cluster::kubectl(&["apply", "--kustomize", "config/default"]);
    assert!(String::from_utf8_lossy(&applied.stderr).contains("no privileged namespace"), "{applied:?}");
    test.collect(&test.create(batch::job("refused", test.script("echo refused"))).await).await;
    ready_pod().await;
    let status = test.wait_phase("refused", "Complete").await;
    assert!(status.is("Ready", "True") && status.has_reason("AgentCovered", "FellBack"), "{status:#?}");

    as_admin(&["delete", "--filename", REFUSAL]);
    as_admin(&["delete", "--kustomize", "config/default", "--selector=!logcollection.dev/keep", "--ignore-not-found"]);
    wait_uninstalled().await;
}

/// Into a cluster whose Pod Security refuses the agent, and whose registry needs a Secret.
fn install_the_chart_where_no_agent_is_admitted(test: &Scenario) {
    as_admin(&["create", "namespace", "logcollection-agent"]);
    as_admin(&["label", "namespace", "logcollection-agent", "pod-security.kubernetes.io/enforce=restricted"]);
    let registry = ["--docker-server=local.test", "--docker-username=user", "--docker-password=word"];
    kubectl(&[&["create", "secret", "docker-registry", "pull"][..], &registry].concat());

    let values = format!("--set=namespaces={{{}}},imagePullSecrets[0].name=pull", test.namespace);
    // The second time, the copy of the Secret is there already.
    for _ in 0..2 {
        let install = ["upgrade", "--install", "logcollection", "config/chart", HOME, "--take-ownership", "--wait"];
        run("helm", &[&install[..], &[&values]].concat());
        assert_eq!(
            as_admin(&["get", "daemonsets,pods", AGENTS, "--output=name"]),
            "daemonset.apps/logcollection-agent\n"
        );
        let content = ["get", "secret/pull", "--output=jsonpath={.type} {.data}"];
        assert_eq!(as_admin(&[&[AGENTS], &content[..]].concat()), kubectl(&content));
    }
}

/// Alone, because this operator serves every namespace, and uninstalling takes away the other operators' account.
#[tokio::test]
async fn no_line_is_lost_to_a_deleted_pod_an_uninstall_or_a_move_to_helm() {
    load_image();
    let test = Scenario::exclusive().await;
    let _restore = Restore;
    provide_volume(&test, "volume");
    let store = test.path("volume/store").display().to_string();

    as_admin(&["apply", "--kustomize", "config/default"]);
    let job = test.create(batch::job("train", test.script(COUNT_UNTIL_STOPPED))).await;
    // The policy under which a careless uninstall would purge the logs.
    let collection = test.collect_with(&job, json!({"deletionPolicy": "Delete"})).await;
    let first = ready_pod().await;
    test.wait_status("train", "some lines", |status| status.totals.lines > 0).await;
    let again = as_admin(&["apply", "--kustomize", "config/default"]);
    assert!(again.lines().all(|line| line.ends_with(" unchanged")), "{again}");
    let own_log = kubectl(&["logs", &first]);
    let entries = Vec::from_iter(own_log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert!(entries.iter().any(|entry| entry["message"] == "collecting" && entry["level"] == "INFO"), "{own_log}");

    kubectl(&["delete", "pod", &first]);
    assert_ne!(ready_pod().await, first);
    test.release("stop");
    let status = test.wait_phase("train", "Complete").await;
    assert!(status.is("Lossless", "True"), "{status:#?}");
    let printed = test.kubectl(&["logs", "job/train", "--tail=-1"]);
    assert_eq!(status.totals.lines, printed.lines().count() as u64);
    test.delete(&job).await;
    assert_eq!(logs(&test, "train", &[]), printed);

    assert_the_agent_serves(&test).await;

    as_admin(&["delete", "--kustomize", "config/default", "--selector=!logcollection.dev/keep", "--wait=false"]);
    assert_deleting_is_refused("config/default", KEPT.len());
    wait_uninstalled().await;
    for folder in ["default", "with-agent", "without-agent", "examples/own-volume"] {
        assert_deleting_is_refused(&format!("config/{folder}"), KEPT.len());
    }
    // It has no claim.
    assert_deleting_is_refused("config/examples/shards", KEPT.len() - 1);

    install_where_the_agents_namespace_is_refused(&test).await;
    install_the_chart_where_no_agent_is_admitted(&test);
    test.collect(&test.create(batch::job("later", test.script("echo later"))).await).await;
    ready_pod().await;
    let status = test.wait_phase("later", "Complete").await;
    assert!(status.is("Ready", "True") && status.has_reason("AgentCovered", "FellBack"), "{status:#?}");
    assert!(!may(&test, OPERATOR, "get pods/log", "default").await);
    assert_eq!(logs(&test, "later", &[]), "later\n");
    assert_eq!(logs(&test, "train", &[]), printed);

    for _ in 0..2 {
        run("helm", &["uninstall", "logcollection", HOME, "--ignore-not-found"]);
    }
    assert_eq!(as_admin(&["get", "daemonsets", AGENTS, "--output=name"]), "");
    wait_uninstalled().await;
    assert_deleting_is_refused("config/default", KEPT.len());
    assert_eq!(logs(&test, "train", &["--store", &store]), printed);
    test.patch(&collection, json!({"metadata": {"finalizers": null}})).await;
}

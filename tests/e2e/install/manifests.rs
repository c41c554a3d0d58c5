//! The chart and the kustomizations say the same.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{documents, items, kustomize, read, run, text};
use crate::harness::cluster;

/// Helm does not own the release's namespace, and spares what is marked without a policy's help.
const KUSTOMIZE_ONLY: [&str; 2] = ["logcollection-system", "logcollection-keep"];
const VALUES_OF_FIRST_RELEASE: &str = "image imagePullSecrets store persistence shards namespaces rayFilesNamespaces logFormat env \
    agent monitoring networkPolicy serviceAccountAnnotations podLabels podAnnotations resources \
    podSecurityContext nodeSelector tolerations affinity priorityClassName volumes volumeMounts";

pub fn chart(namespace: &str, args: &[&str]) -> String {
    run("helm", &[&["template", "any-name", "config/chart", "--namespace", namespace], args].concat())
}

fn by_name(objects: Vec<Value>) -> BTreeMap<String, Value> {
    let named = objects.into_iter().map(|mut object| {
        // A patch puts its variables first.
        if let Some(Value::Array(env)) = object.pointer_mut("/spec/template/spec/containers/0/env") {
            env.sort_by_key(|variable| variable["name"].to_string());
        }
        (format!("{} {} in {}", object["kind"], object["metadata"]["name"], object["metadata"]["namespace"]), object)
    });
    named.collect()
}

fn assert_same(folder: &str, rendered: &str) {
    let mut expected = kustomize(folder);
    expected.retain(|object| !KUSTOMIZE_ONLY.contains(&text(&object["metadata"]["name"])));
    let (expected, actual) = (by_name(expected), by_name(documents(rendered)));
    assert_eq!(Vec::from_iter(actual.keys()), Vec::from_iter(expected.keys()), "{folder}");
    for (name, object) in expected {
        assert_eq!(actual[&name], object, "the chart's {name} is not that of {folder}; is `make generate` due?");
    }
}

#[test]
fn the_chart_equals_the_default_and_each_example() {
    assert_same("config/default", &chart("logcollection-system", &[]));
    assert_same("config/with-agent", &chart("logcollection-system", &[]));
    assert_same("config/without-agent", &chart("logcollection-system", &["--set=agent.enabled=false"]));
    for example in fs::read_dir(cluster::repository("config/examples")).unwrap() {
        let folder = format!("config/examples/{}", example.unwrap().file_name().display());
        assert_same(&folder, &chart("logcollection-system", &["--values", &format!("{folder}/values.yaml")]));
    }
}

/// `helm upgrade --reuse-values` takes the defaults from the chart that it replaces.
#[test]
fn the_chart_needs_no_default_that_the_first_release_lacked() {
    let copy = tempfile::tempdir().unwrap();
    let folder = copy.path().to_str().unwrap();
    run("cp", &["-R", "config/chart/.", folder]);
    let mut values = documents(&read("config/chart/values.yaml")).remove(0);
    values.as_object_mut().unwrap().retain(|name, _| VALUES_OF_FIRST_RELEASE.split(' ').any(|old| old == name));
    values["agent"].as_object_mut().unwrap().remove("securityContextConstraints");
    fs::write(copy.path().join("values.yaml"), values.to_string()).unwrap();
    let all_that_is_new = [
        "--set=clusterLogCollection.enabled=true,otlp.endpoint=https://c,alertmanager.urls={https://a}",
        "--set=externalURL=https://v,oidc.issuer=https://i,oidc.clientID=c,ingress.enabled=true",
    ];
    for args in [&[][..], &all_that_is_new] {
        let reused =
            run("helm", &[&["template", "any-name", folder, "--namespace", "logcollection-system"], args].concat());
        assert_eq!(reused, chart("logcollection-system", args));
    }
}

#[test]
fn the_agent_can_be_added_to_any_install_or_taken_out_of_it() {
    let overlay = tempfile::tempdir().unwrap();
    // Kustomize takes only relative paths.
    std::os::unix::fs::symlink(cluster::repository("config"), overlay.path().join("config")).unwrap();
    let shards = "--values=config/examples/shards/values.yaml";
    for (install, component, values) in [
        ("default", "agent", &[][..]),
        ("without-agent", "agent", &[]),
        ("examples/shards", "agent", &[shards]),
        ("examples/shards", "agent/remove", &[shards, "--set=agent.enabled=false"]),
    ] {
        let kustomization = format!("{{resources: [config/{install}], components: [config/{component}]}}");
        fs::write(overlay.path().join("kustomization.yaml"), kustomization).unwrap();
        assert_same(overlay.path().to_str().unwrap(), &chart("logcollection-system", values));
    }
}

#[test]
fn the_chart_admits_its_agent_where_it_finds_openshift() {
    let has_constraints = |args: &[&str]| chart("logcollection-system", args).contains("SecurityContextConstraints");
    let openshift = "--api-versions=security.openshift.io/v1";
    assert!(has_constraints(&[openshift]));
    assert!(!has_constraints(&[]));
    assert!(!has_constraints(&[openshift, "--set=agent.securityContextConstraints=false"]));
}

#[test]
fn the_chart_drops_only_its_own_affinity_where_it_finds_autopilot() {
    let has_affinity = |args: &[&str]| chart("logcollection-system", args).contains("nodeAffinity");
    let own = r#"--set-json=agent.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms=[{}]"#;
    let autopilot = "--api-versions=auto.gke.io/v1";
    assert_eq!([&[][..], &[autopilot], &[autopilot, own]].map(has_affinity), [true, false, true]);
}

#[test]
fn the_read_api_is_on_the_port_that_the_chart_is_given() {
    let objects = documents(&chart("logcollection-system", &["--set=readPort=9443"]));
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["ports"][0], json!({"name": "read", "containerPort": 9443}));
    assert!(items(&container["env"]).contains(&json!({"name": "LOGCOLLECTION_LISTEN", "value": "[::]:9443"})));
}

#[test]
fn one_value_adds_the_cluster_collection() {
    let values = "--set=clusterLogCollection.enabled=true,clusterLogCollection.template.retention=30d";
    let objects = documents(&chart("logcollection-system", &[values]));
    let added = objects.iter().find(|object| object["kind"] == "ClusterLogCollection").unwrap();
    let expected = &documents(&read("config/cluster-collection.yaml"))[0];
    assert_eq!((&added["metadata"]["name"], &added["spec"]), (&expected["metadata"]["name"], &expected["spec"]));
}

#[test]
fn the_operator_is_given_the_charts_cause_rules_and_restarts_when_they_change() {
    let definition = &documents(&read("crds/logcollections.yaml"))[0];
    let status = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
    let classes = &status["properties"]["runs"]["items"]["properties"]["firstFailure"]["properties"]["class"]["enum"];
    let render = |pattern: &str| {
        let rule = |class: &Value| json!({"cause": "NoLicence", "class": class, "pattern": pattern});
        let rules = Value::from_iter(items(classes).iter().filter(|class| class.is_string()).map(rule));
        let values = [&format!("--set-json=causeRules={rules}"), "--set=podAnnotations.team=ml"];
        let objects = documents(&chart("logcollection-system", &values));
        let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
        let (pod, container) =
            (&deployment["spec"]["template"], &deployment["spec"]["template"]["spec"]["containers"][0]);
        let named = |list: &Value, name: &Value| items(list).iter().find(|item| item["name"] == *name).unwrap().clone();
        let variable = named(&container["env"], &json!("LOGCOLLECTION_CAUSE_RULES"));
        let (folder, file) = text(&variable["value"]).rsplit_once('/').unwrap();
        let mount = items(&container["volumeMounts"]).iter().find(|mount| mount["mountPath"] == folder).unwrap();
        let volume = named(&pod["spec"]["volumes"], &mount["name"]);
        let map = objects.iter().find(|object| object["metadata"]["name"] == volume["configMap"]["name"]).unwrap();
        assert_eq!(documents(text(&map["data"][file])), [json!({"rules": rules})]);
        assert_eq!(pod["metadata"]["annotations"]["team"], "ml");
        pod.clone()
    };
    assert_ne!(render(r#"all \d+ "seats": {{ taken }}"#), render("no seat"));
}

#[test]
fn the_charts_values_for_forwarding_become_the_operators_variables_and_files() {
    let attributes = json!({"k8s.cluster.name": "east, 1+1"});
    let otlp = json!({"endpoint": "https://c", "headersSecret": "s", "caConfigMap": "m", "attributes": attributes});
    let objects = documents(&chart("logcollection-system", &[&format!("--set-json=otlp={otlp}")]));
    let pod = &objects.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"];
    let named = |list: &Value, name: &str| items(list).iter().find(|item| item["name"] == name).unwrap().clone();
    let variable = |name| named(&pod["containers"][0]["env"], &format!("LOGCOLLECTION_OTLP_{name}"))["value"].clone();
    assert_eq!(["ENDPOINT", "ATTRIBUTES"].map(variable), ["https://c", "k8s.cluster.name=east%2C%201%2B1,"]);
    let (mount, volume) = (named(&pod["containers"][0]["volumeMounts"], "otlp"), named(&pod["volumes"], "otlp"));
    let sources = &volume["projected"]["sources"];
    for (flag, source, name) in
        [("HEADERS_FILE", &sources[0]["secret"], "s"), ("CA_FILE", &sources[1]["configMap"], "m")]
    {
        assert_eq!(source["name"], name);
        assert_eq!(variable(flag), format!("{}/{}", text(&mount["mountPath"]), text(&source["items"][0]["path"])));
    }
}

#[test]
fn the_charts_values_for_alerts_become_the_operators_variables() {
    let values = "--set=alertmanager.urls={http://a,http://b},alertmanager.evidence=true,externalURL=https://c";
    let objects = documents(&chart("logcollection-system", &[values]));
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    let variables = items(&deployment["spec"]["template"]["spec"]["containers"][0]["env"]);
    for (name, value) in
        [("ALERTMANAGER", "http://a,http://b"), ("ALERT_EVIDENCE", "true"), ("EXTERNAL_URL", "https://c")]
    {
        assert!(variables.contains(&json!({"name": format!("LOGCOLLECTION_{name}"), "value": value})), "{name}");
    }
}

#[test]
fn the_charts_values_for_sign_in_are_the_operators_flags_and_its_ingress_follows_the_address() {
    let oidc = json!({
        "issuer": "https://id", "clientID": "1", "secretName": "s", "caFile": "/ca", "usernameClaim": "u",
        "usernamePrefix": "-", "groupsClaim": "g", "groupsPrefix": "p:", "requiredClaims": {"a": "b", "c": "d"},
        "extraScopes": ["x", "y"], "sessionLength": "1h",
    });
    let values = [&format!("--set-json=oidc={oidc}"), "--set=ingress.enabled=true,externalURL=https://c:8443/logs/ui/"];
    let objects = documents(&chart("logcollection-system", &values));
    let spec = |kind: &str| &objects.iter().find(|object| object["kind"] == kind).unwrap()["spec"];
    let rule = &spec("Ingress")["rules"][0];
    assert_eq!([&rule["host"], &rule["http"]["paths"][0]["path"]], ["c", "/logs"]);

    let variables = items(&spec("Deployment")["template"]["spec"]["containers"][0]["env"]);
    assert!(variables.contains(&json!({"name": "LOGCOLLECTION_OIDC_REQUIRED_CLAIM", "value": "a=b,c=d"})));
    let names = Vec::from_iter(variables.iter().map(|it| text(&it["name"])).filter(|name| name.contains("OIDC")));
    assert_eq!(names.len(), oidc.as_object().unwrap().len());
    let help = run(cluster::program("logcollection-operator").to_str().unwrap(), &["run", "--help"]);
    for name in names {
        assert!(help.contains(&format!("{name}=")) || help.contains(&format!("{name}]")), "{name}");
    }
}

#[test]
fn the_chart_lets_the_operator_keep_sessions_only_where_people_sign_in() {
    let grants = |values: &str| {
        let objects = documents(&chart("logcollection-system", &["--set", values]));
        objects.iter().filter(|object| object["metadata"]["name"] == "logcollection-sessions").count()
    };
    let variable = |name| format!("env[0].name=LOGCOLLECTION_{name},env[0].value=https://i,env[1].name=TZ");
    assert_eq!(["externalURL=https://c", &variable("ALERTMANAGER")].map(grants), [0, 0]);
    let values = "externalURL=https://c,oidc.issuer=https://i,oidc.clientID=c";
    assert_eq!([values, &variable("OIDC_ISSUER")].map(grants), [2, 2]);
}

#[test]
fn the_chart_refuses_cause_rules_that_would_stop_the_operator() {
    for (rule, named) in [
        (json!({"cause": "No licence", "class": "Auth", "pattern": "seats"}), "cause"),
        (json!({"cause": "NoLicence", "class": "Licence", "pattern": "seats"}), "class"),
        (json!({"cause": "NoLicence", "class": "Auth", "regex": "seats"}), "regex"),
        (json!({"cause": "NoLicence", "class": "Auth", "pattern": "seats ("}), "seats ("),
        (json!({"cause": "NoLicence", "class": "Auth", "pattern": "seats|"}), "NoLicence matches an empty line"),
    ] {
        let (mut helm, value) = (Command::new("helm"), format!("--set-json=causeRules=[{rule}]"));
        let output = helm.arg("template").arg(cluster::repository("config/chart")).arg(value).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(named), "{output:?}");
    }
}

/// The guard is itself among what `kubectl delete -k` deletes, and must outlast that.
#[test]
fn every_install_has_a_guard_that_outlasts_an_uninstall() {
    let examples = fs::read_dir(cluster::repository("config/examples")).unwrap();
    let examples = examples.map(|example| format!("examples/{}", example.unwrap().file_name().display()));
    for folder in examples.chain(["default", "with-agent", "without-agent"].map(String::from)) {
        let objects = kustomize(&format!("config/{folder}"));
        let named = |name: &'static str| objects.iter().filter(move |object| object["metadata"]["name"] == name);
        let finalizers = Vec::from_iter(named("logcollection-keep").map(|guard| &guard["metadata"]["finalizers"]));
        assert_eq!(finalizers, [&json!(["logcollection.dev/keep"]); 2], "{folder}");
        let has_logs = [
            "logcollection-system",
            "logcollection-data",
            "logcollections.logcollection.dev",
            "clusterlogcollections.logcollection.dev",
        ];
        for kept in has_logs.into_iter().flat_map(named) {
            assert_eq!(kept["metadata"]["labels"]["logcollection.dev/keep"], "true", "{folder}: {}", kept["kind"]);
        }
    }
}

#[test]
fn applying_a_part_of_the_install_leaves_it_guarded() {
    for (folder, kind) in [("crds", "CustomResourceDefinition"), ("config/rbac", "Namespace")] {
        let kept = kustomize(folder).into_iter().find(|object| object["kind"] == kind).unwrap();
        assert_eq!(kept["metadata"]["labels"]["logcollection.dev/keep"], "true", "{folder}");
    }
}

/// Or `kubectl apply`, which removes nothing, would leave an operator that collects everything beside the shards.
#[test]
fn the_default_shard_takes_the_place_of_the_only_operator() {
    let identity = |folder| {
        let mut objects = by_name(kustomize(folder));
        let mut own = objects.remove(r#""Deployment" "logcollection-operator" in "logcollection-system""#).unwrap();
        own["spec"]["selector"].take()
    };
    assert_eq!(identity("config/examples/shards"), identity("config/default"));
}

#[test]
fn the_chart_is_of_this_version_and_moves_to_any_namespace() {
    let description = &documents(&read("config/chart/Chart.yaml"))[0];
    assert_eq!([&description["version"], &description["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);

    // A name that YAML would take for a number.
    let moved = documents(&chart("2024", &["--set=monitoring.enabled=true,rayFilesNamespaces={2024x}"]));
    let moved = Value::from(moved).to_string();
    assert!(moved.contains(r#""namespace":"2024""#) && !moved.contains(r#""namespace":2024"#), "{moved}");
    assert!(!moved.contains("logcollection-system"), "{moved}");
}

#[test]
fn the_chart_refuses_values_that_would_misplace_logs_or_stop_the_operator() {
    for (value, named) in [
        ("store.uri=s3://logs", "uri"),
        ("store.url=my-bucket", "url"),
        ("namespace=ml", "namespace"),
        ("shards.default=2", "bucket"),
        ("store.url=s3://logs,shards.large=1", "named default"),
        ("store.url=s3://logs,shards.default=1,shards.Large=1", "Large"),
        ("oidc.issuer=https://id,oidc.clientID=a", "externalURL"),
        ("oidc.issuer=https://id,externalURL=https://c", "clientID"),
        ("oidc.groupsPrefix=system:", "groupsPrefix"),
        ("ingress.enabled=true,externalURL=https://c", "oidc.issuer"),
    ] {
        let mut helm = Command::new("helm");
        let output =
            helm.arg("template").arg(cluster::repository("config/chart")).args(["--set", value]).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(named), "{output:?}");
    }
}

#[test]
fn each_rule_of_a_role_has_its_reason_above_it() {
    let mut rules = 0;
    for file in ["config/rbac", "config/team", "config/agent/objects", "config/shards", "config/sign-in"]
        .iter()
        .flat_map(|folder| fs::read_dir(cluster::repository(folder)).unwrap())
    {
        let path = file.unwrap().path();
        let manifest = fs::read_to_string(&path).unwrap();
        for (above, rule) in
            manifest.lines().zip(manifest.lines().skip(1)).filter(|(_, line)| line.contains("- apiGroups:"))
        {
            assert!(above.trim_start().starts_with('#'), "{}: no reason for {rule}", path.display());
            rules += 1;
        }
    }
    assert!(rules > 0);
}

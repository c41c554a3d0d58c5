//! Runs that are stuck or have failed, and how people are told.

mod alertmanager;

use anyhow::ensure;
use serde_json::{Value, json};

use crate::harness::pods::{IDLE, container};
use crate::harness::{Operator, Scenario, batch, eventually};
use crate::watches::start_behind_proxy;

/// Each rank reports some steps, rank 1 one fewer than rank 0, and then hangs until the test releases `resume`.
const HANGS: &str = r#"rank=$JOB_COMPLETION_INDEX
for step in $(seq $((4 - rank))); do echo "[rank$rank] step $step private-text"; sleep 0.2; done
until [ -e /shared/resume ]; do echo "WARNING: still waiting"; sleep 0.5; done
while true; do echo "[rank$rank] step $((step += 1))"; sleep 0.5; done"#;

fn ranks(name: &str, count: u32, spec: Value) -> Value {
    let mut job = batch::job(name, spec);
    for (field, value) in
        [("completionMode", json!("Indexed")), ("completions", json!(count)), ("parallelism", json!(count))]
    {
        job["spec"][field] = value;
    }
    job
}

async fn collect_all(test: &Scenario) -> Value {
    let spec = json!({"workload": {"kind": "Job", "selector": {}}, "stuckAfter": "8s"});
    test.create(Scenario::collection("all", spec)).await
}

/// Waits until the runs are stuck on just these things, and returns the status.
async fn wait_stuck(test: &Scenario, expected: &[(&str, &str)]) -> Value {
    eventually("the runs to be stuck", async || {
        let status = test.get(&Scenario::collection("all", Value::Null)).await?["status"].take();
        let runs = status["runs"].as_array().into_iter().flatten();
        let mut stuck =
            Vec::from_iter(runs.filter_map(|run| run["name"].as_str().zip(run["stuck"]["reason"].as_str())));
        stuck.sort_unstable();
        ensure!(stuck == expected, "they are {stuck:?}");
        Ok(status)
    })
    .await
}

async fn summary(operator: &Operator, run: &str) -> String {
    let why: Value = serde_json::from_slice(&operator.plugin(&["why", run, "-o", "json"]).await.stdout).unwrap();
    why["summary"].as_str().unwrap().into()
}

/// The notes of the collection's Events of one reason, once there are so many.
async fn notes(test: &Scenario, reason: &str, count: usize) -> Vec<String> {
    eventually(reason, async || {
        let events = test.events("all").await.into_iter().filter(|event| event.reason.as_deref() == Some(reason));
        let notes = Vec::from_iter(events.filter_map(|event| event.message));
        ensure!(notes.len() >= count, "there are {notes:?}");
        Ok(notes)
    })
    .await
}

#[tokio::test]
async fn a_hang_shows_everywhere_survives_a_restart_and_clears() {
    let test = Scenario::new().await;
    let mut operator = test.start_operator().await;
    collect_all(&test).await;
    let chatter = container("log-sidecar", "while true; do echo shipped $((n += 1)); sleep 0.5; done");
    test.create(ranks("hung", 2, test.pod_spec([container("main", HANGS), chatter]))).await;
    let only_rank_0 = format!("echo up; while [ $JOB_COMPLETION_INDEX = 0 ]; do echo tick; sleep 0.5; done; {IDLE}");
    test.create(ranks("quiet-rank", 2, test.script(&only_rank_0))).await;
    test.create(batch::job("mute", test.script(IDLE))).await;
    let mut queued = batch::job("queued", test.script(""));
    queued["spec"]["suspend"] = json!(true);
    test.create(queued).await;

    let status = wait_stuck(&test, &[("hung", "Silent")]).await;
    assert!(!status.to_string().contains("private-text"));
    let conditions = test.wait_status("all", "the condition", |status| status.is("Progressing", "False")).await;
    assert!(conditions.has_reason("Progressing", "Silent") && conditions.is("Ready", "True"));
    operator.wait_metric("logcollection_stuck_runs", &[("reason", "Silent")], |count| count == 1.0).await;
    let said = eventually("`why` to know", async || {
        let said = summary(&operator, "hung").await;
        ensure!(said.starts_with("Job hung is stuck: ranks 0-1 printing only warnings or retries for "), "{said}");
        Ok(said)
    });
    assert!(said.await.ends_with("; rank 1 stopped first, at step 3."));
    assert!(
        notes(&test, "RunStuck", 1).await[0]
            .starts_with("Job hung is stuck: ranks 0-1 printing only warnings or retries since ")
    );

    operator.terminate().await;
    operator.start().await;
    operator.wait_metric("logcollection_stuck_runs", &[], |count| count == 1.0).await;
    let of_hung = |status: &Value| status["runs"].as_array()?.iter().find(|run| run["name"] == "hung").cloned();
    assert_eq!(of_hung(&wait_stuck(&test, &[("hung", "Silent")]).await), of_hung(&status));

    test.release("resume");
    test.wait_status("all", "progress", |status| status.is("Progressing", "True")).await;
    operator.wait_metric("logcollection_stuck_runs", &[], |count| count == 0.0).await;
    assert_eq!(notes(&test, "RunStuck", 1).await.len(), 1);
}

#[tokio::test]
async fn what_keeps_pods_from_running_is_named() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    collect_all(&test).await;
    let with = |name, change: fn(&mut Value)| {
        let mut spec = test.script("echo done");
        change(&mut spec);
        batch::job(name, spec)
    };
    let jobs = [
        with("account", |spec| spec["serviceAccountName"] = json!("trainer")),
        with("env", |spec| spec["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "settings"}}])),
        with("gpu", |spec| spec["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu": 1}})),
        with("volume", |spec| spec["volumes"] = json!([{"name": "shared", "configMap": {"name": "settings"}}])),
    ];
    let mut peer = ranks(
        "peer",
        2,
        test.script(&format!("echo step 1; sleep 3; [ $JOB_COMPLETION_INDEX = 0 ] || exit 1; {IDLE}")),
    );
    (peer["spec"]["backoffLimit"], peer["spec"]["backoffLimitPerIndex"]) = (Value::Null, json!(0));
    for job in jobs.into_iter().chain([peer]) {
        test.create(job).await;
    }
    let expected = [
        ("account", "PodsNotCreated", r#"serviceaccount "trainer" not found"#),
        ("env", "CannotStart", r#"configmap "settings" not found"#),
        ("gpu", "Unschedulable", "Insufficient nvidia.com/gpu"),
        ("peer", "PeerFailed", " has failed"),
        ("volume", "CannotStart", r#"configmap "settings" not found"#),
    ];
    wait_stuck(&test, &expected.map(|(run, reason, _)| (run, reason))).await;
    for (run, _, words) in expected {
        eventually("`why` to know", async || {
            let said = summary(&operator, run).await;
            ensure!(said.starts_with(&format!("Job {run} is stuck: ")) && said.contains(words), "{said}");
            Ok(())
        })
        .await;
    }

    test.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}})).await;
    test.patch(&batch::job("account", Value::Null), json!({"spec": {"suspend": true}})).await;
    test.patch(&batch::job("gpu", Value::Null), json!({"spec": {"activeDeadlineSeconds": 1}})).await;
    wait_stuck(&test, &[("peer", "PeerFailed")]).await;
    let waited = operator.plugin(&["wait", "gpu", "--timeout", "2m"]).await;
    let said = String::from_utf8_lossy(&waited.stdout);
    assert!(waited.status.code() == Some(1) && said.contains("It had been stuck: pod gpu-"), "{waited:?}");
    let note = notes(&test, "RunFailed", 1).await.remove(0);
    assert!(note.starts_with("Job gpu failed (Infrastructure) at its deadline. It had been stuck: pod gpu-"), "{note}");
}

#[tokio::test]
async fn a_log_that_cannot_be_read_is_not_silent() {
    let test = Scenario::new().await;
    let (operator, proxy) = start_behind_proxy(&test).await;
    collect_all(&test).await;
    let steps = "while true; do echo step $((n += 1)) $(seq 300); sleep 0.2; done";
    test.create(batch::job("busy", test.script(steps))).await;
    operator.wait_streams("all", "lines", |streams| streams.iter().any(|stream| stream.lines > 5)).await;
    proxy.silence_busy_connection(20_000).await;

    // This one is found only after the other has seemed silent for longer.
    test.create(batch::job("hung", test.script(&format!("echo step 1; sleep 3; echo step 2; {IDLE}")))).await;
    wait_stuck(&test, &[("hung", "Silent")]).await;
    let notes = notes(&test, "RunStuck", 1).await;
    assert!(notes.iter().all(|note| note.starts_with("Job hung ")), "{notes:?}");
}

/// The kubelet gives every piece of a line the time of its first.
#[tokio::test]
async fn a_bar_is_progress_while_it_is_redrawn_and_stuck_from_when_it_stops() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    collect_all(&test).await;
    let draw = r"for piece in $(seq 8); do printf '\r%5d/9999 |###   |' $(seq 1200); sleep 2; done";
    test.create(batch::job("bar", test.script(&format!("echo start; {draw}; {IDLE}")))).await;

    let status = wait_stuck(&test, &[("bar", "Silent")]).await;
    let first_line: Value = {
        let lines = operator.plugin(&["logs", "bar", "-o", "json"]).await.stdout;
        serde_json::from_slice(lines.split(|byte| *byte == b'\n').next().unwrap()).unwrap()
    };
    let time = |value: &Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let stuck = &status["runs"][0]["stuck"];
    assert!(time(&stuck["since"]).duration_since(time(&first_line["time"])).as_secs() >= 10, "{stuck} {first_line}");
    assert!(!stuck["message"].as_str().unwrap().contains("a slow progress bar"), "{stuck}");
}

/// containerd logs nothing of these bars until their containers end.
#[tokio::test]
async fn a_bar_that_is_in_no_log_is_progress_but_a_redrawn_wait_is_not() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    collect_all(&test).await;
    let redraw = |text: &str, until: &str| {
        test.script(&format!(
            r"echo start; until [ -e /shared/{until} ]; do printf '\r{text}' $((n += 1)) >&2; sleep 1; done; {IDLE}"
        ))
    };
    let mut on_terminal = redraw("%d/999 |#  |", "never");
    (on_terminal["containers"][0]["tty"], on_terminal["containers"][0]["stdin"]) = (json!(true), json!(true));
    test.create(batch::job("terminal", on_terminal)).await;
    test.create(batch::job("bar", redraw("%d/999 |#  |", "hang"))).await;
    operator.wait_streams("all", "both to print", |all| all.iter().filter(|it| it.lines > 0).count() == 2).await;

    // This one is found only after the others have seemed silent for longer.
    test.create(batch::job("waits", redraw("Waiting for the lock (%ds)", "never"))).await;
    // Attaching could end its input, and with that the job.
    let mut reads = test.script("echo start; read line");
    (reads["containers"][0]["stdin"], reads["containers"][0]["stdinOnce"]) = (json!(true), json!(true));
    test.create(batch::job("reads", reads)).await;
    wait_stuck(&test, &[("reads", "Silent"), ("waits", "Silent")]).await;
    assert!(notes(&test, "RunStuck", 2).await.iter().all(|it| it.contains("progress bar") == it.contains("Job reads")));
    assert_eq!(test.kubectl(&["logs", "job/bar"]), "start\n");
    test.release("hang");
    wait_stuck(&test, &[("bar", "Silent"), ("reads", "Silent"), ("waits", "Silent")]).await;
    assert_eq!(notes(&test, "RunStuck", 3).await.len(), 3);

    test.patch(&batch::job("bar", Value::Null), json!({"spec": {"activeDeadlineSeconds": 1}})).await;
    let note = notes(&test, "RunFailed", 1).await.remove(0);
    assert!(note.starts_with("Job bar failed (Hang) "), "{note}");
}

#[tokio::test]
async fn attaching_is_tried_again_after_it_has_failed() {
    let test = Scenario::new().await;
    let policy = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy",
        "metadata": {"name": test.namespace}, "spec": {
            "matchConstraints": {
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": test.namespace}},
                "resourceRules": [
                    {"apiGroups": [""], "apiVersions": ["*"], "resources": ["pods/attach"], "operations": ["CONNECT"]},
                ],
            },
            "validations": [{"expression": "false"}],
    }});
    let binding = json!({"apiVersion": policy["apiVersion"], "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": policy["metadata"], "spec": {"policyName": test.namespace, "validationActions": ["Deny"]}});
    let (file, items) = (test.path("policy.json"), [policy, binding]);
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).unwrap();
    test.kubectl(&["create", "--filename", file.to_str().unwrap()]);
    let _operator = test.start_operator().await;
    collect_all(&test).await;
    let bar = r"echo start; while true; do printf '\r%d/999 |#  |' $((n += 1)); sleep 1; done";
    test.create(batch::job("bar", test.script(bar))).await;

    let status = wait_stuck(&test, &[("bar", "Silent")]).await;
    assert!(status["runs"][0]["stuck"]["message"].as_str().unwrap().contains("a slow progress bar"), "{status}");
    test.kubectl(&["delete", "--filename", file.to_str().unwrap()]);
    wait_stuck(&test, &[]).await;
}

#[tokio::test]
async fn the_operators_account_gets_no_containers_input_and_an_administrator_still_does() {
    let test = Scenario::new().await;
    let mut spec = test.script("read line; echo read $line; sleep 1");
    spec["containers"][0]["stdin"] = json!(true);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "reader"}, "spec": spec});
    let pod = test.create(pod).await;
    test.wait_pod(&pod, "Running").await;
    // The role is what the policy goes by, and not the account's name.
    test.kubectl(&["create", "rolebinding", "renamed", "--clusterrole=logcollection-operator", "--user=renamed"]);
    let send = |user: &str, line: &str| {
        let script = format!("echo {line} | kubectl attach -n {} {user} -i reader 2>&1; true", test.namespace);
        crate::install::run("sh", &["-c", &script])
    };
    for user in ["--as=system:serviceaccount:logcollection-system:logcollection-operator", "--as=renamed"] {
        eventually("a refusal", async || {
            let said = send(user, "refused");
            ensure!(said.contains("may attach only to a container's output"), "{said}");
            Ok(())
        })
        .await;
    }
    send("", "allowed");
    test.wait_pod(&pod, "Succeeded").await;
    assert_eq!(test.kubectl(&["logs", "reader"]), "read allowed\n");
}

//! Alerts, through a real Alertmanager with the shipped route and template, into a webhook on loopback.

use std::fs::{self, File};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::process::{Child, Command};

use super::{HANGS, collect_all, notes, ranks};
use crate::faults::proxy::{Fault, Proxy};
use crate::harness::metrics::logged_address;
use crate::harness::{Scenario, batch, cluster, eventually};

const FAILS: &str = r#"echo 'Traceback (most recent call last):'; echo '  File "train.py", line 1, in <module>'
echo "KeyError: '<!channel> \`label\`'"; exit 1"#;

/// Debian's build reads its own templates from /usr/share, where the unpacked package does not put them.
const WITH_ITS_SHARE: &str = r#"program=$(command -v prometheus-alertmanager)
mount --bind "${program%/bin/*}/share" /usr/share && exec "$program" "$@""#;

struct Alertmanager {
    /// In front of it, to take it away.
    proxy: Proxy,
    /// The attachment of each chat message.
    messages: Arc<Mutex<Vec<Value>>>,
    _process: Child,
}

impl Alertmanager {
    async fn start(test: &Scenario) -> Self {
        let (messages, chat) = (Arc::<Mutex<Vec<Value>>>::default(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        fs::write(test.path("slack-url"), format!("http://{}/", chat.local_addr().unwrap())).unwrap();
        let received = messages.clone();
        let receive = async move |body: String| {
            received.lock().unwrap().push(serde_json::from_str::<Value>(&body).unwrap()["attachments"][0].take());
            "ok"
        };
        tokio::spawn(axum::serve(chat, axum::Router::new().fallback(receive)).into_future());

        let shipped =
            |name: &str| fs::read_to_string(cluster::repository(&format!("config/monitoring/{name}"))).unwrap();
        let config =
            shipped("alertmanager.yaml").replace("/etc/alertmanager/", "").replace("interval: 1m", "interval: 1s");
        fs::write(test.path("alertmanager.yaml"), config).unwrap();
        fs::write(test.path("logcollection.tmpl"), shipped("logcollection.tmpl")).unwrap();
        let process = Command::new("unshare")
            .args(["--mount", "sh", "-c", WITH_ITS_SHARE, "-"])
            .args(["--config.file=alertmanager.yaml", "--storage.path=alerts"])
            .args(["--web.listen-address=127.0.0.1:0", "--cluster.listen-address="])
            .current_dir(test.path(""))
            .env("no_proxy", "*")
            .stdout(Stdio::null())
            .stderr(File::create(test.path("alertmanager.log")).unwrap())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let port = eventually("Alertmanager to listen", async || {
            let address = logged_address(&fs::read_to_string(test.path("alertmanager.log"))?, r#"msg="Listening on""#)?;
            Ok(address.rsplit(':').next().context("no port")?.parse()?)
        });
        Self { proxy: Proxy::start(port.await).await, messages, _process: process }
    }

    fn titles(&self) -> Vec<String> {
        self.messages.lock().unwrap().iter().map(|message| message["title"].as_str().unwrap().to_owned()).collect()
    }

    async fn message(&self, title: &str) -> Value {
        eventually(title, async || {
            let at = self.titles().iter().position(|known| known == title);
            ensure!(at.is_some(), "there are {:?}", self.titles());
            Ok(self.messages.lock().unwrap()[at.unwrap()].clone())
        })
        .await
    }
}

#[tokio::test]
async fn each_run_is_one_message_through_an_outage_and_restarts() {
    let test = Scenario::new().await;
    let alertmanager = Alertmanager::start(&test).await;
    let title = |what: &str| format!("Job {}/{what}", test.namespace);
    let mut operator = test.operator().await;
    operator.args = vec![
        format!("--alertmanager=http://{}", alertmanager.proxy.address),
        "--external-url=https://logs.example.com".into(),
    ];
    alertmanager.proxy.set(Fault::Down);
    operator.start().await;
    collect_all(&test).await;
    test.create(ranks("hung", 2, test.script(HANGS))).await;
    test.create(batch::job("fine", test.script("echo done"))).await;
    let job = test.create(batch::job("first", test.script(FAILS))).await;

    let waited = operator.plugin(&["wait", "first", "--timeout", "2m"]).await;
    assert!(
        waited.status.code() == Some(1) && String::from_utf8_lossy(&waited.stdout).contains("KeyError"),
        "{waited:?}"
    );
    assert!(operator.plugin(&["wait", "job/fine"]).await.status.success());
    operator.wait_metric("logcollection_failed_runs", &[("class", "Application")], |count| count == 1.0).await;
    operator.wait_metric("logcollection_alert_errors_total", &[], |count| count > 0.0).await;
    assert!(notes(&test, "RunFailed", 1).await[0].starts_with("Job first failed (Application: PythonException). Pod "));
    test.delete(&job).await;
    operator.terminate().await;
    alertmanager.proxy.set(Fault::None);
    operator.start().await;

    let (failed, uid) = (alertmanager.message(&title("first failed")).await, job["metadata"]["uid"].as_str().unwrap());
    let (text, namespace) = (failed["text"].as_str().unwrap(), &test.namespace);
    assert!(text.contains(&format!("`kubectl logcollection why job/first -n {namespace} --run {uid}`")), "{text}");
    assert!(text.contains("on node node failed first, with exit code 1.") && !text.contains("KeyError"), "{text}");
    assert_eq!(
        failed["title_link"],
        format!("https://logs.example.com/ui/?namespace={namespace}&collection=all&run={uid}")
    );
    assert!(alertmanager.message(&title("hung is stuck")).await["text"].to_string().contains("rank 1 stopped first"));

    operator.terminate().await;
    operator.args.push("--alert-evidence".into());
    test.release("resume");
    test.create(batch::job("second", test.script(FAILS))).await;
    operator.start().await;
    let resolved = alertmanager.message(&title("hung was stuck, and has resumed or ended")).await;
    assert!(resolved["text"].as_str().unwrap().contains("`kubectl logcollection why job/hung "), "{resolved}");
    let quoted = alertmanager.message(&title("second failed")).await;
    assert!(quoted["text"].as_str().unwrap().contains("`KeyError: '&lt;!channel&gt; 'label''`"), "{quoted}");
    assert_eq!((alertmanager.titles().len(), notes(&test, "RunFailed", 2).await.len()), (4, 2));
}

//! The operator, the cluster or the network fails while a container prints. Nothing may be lost, or even doubted.

use std::time::{Duration, Instant};

use super::numbered::{Numbered, wait_read, wait_read_more};
use super::oracle::audit_job;
use super::proxy::Proxy;
use crate::harness::{Operator, Scenario};

/// Kills the running operator, at moments that include its start-up, and leaves it running.
pub async fn kill_at_random(operator: &mut Operator, times: usize) {
    let mut moments = fastrand::Rng::with_seed(9);
    for _ in 0..times / 2 {
        wait_read_more(operator, 1).await;
        tokio::time::sleep(Duration::from_millis(moments.u64(..3000))).await;
        operator.kill().await;
        operator.spawn();
        tokio::time::sleep(Duration::from_millis(moments.u64(..500))).await;
        operator.kill().await;
        operator.start().await;
    }
}

pub async fn terminate_in_time(operator: &mut Operator) {
    let start = Instant::now();
    let exit = operator.terminate().await;
    let took = start.elapsed();
    eprintln!("SIGTERM took {took:?}");
    assert!(exit.code().is_some() && took < Duration::from_secs(10), "{exit} after {took:?}");
}

/// With the default `--roll-after`, so all that survives a kill is in the spool. The store suite kills uploads.
#[tokio::test]
async fn the_operator_is_killed_and_the_job_ends_while_it_is_down() {
    let test = Scenario::new().await;
    let mut operator = test.start_operator().await;
    let lines = Numbered::new("train", 100);
    lines.run(&test, &lines.steady(200)).await;

    kill_at_random(&mut operator, 8).await;
    wait_read_more(&operator, 1).await;
    operator.kill().await;
    let written = lines.stop(&test).await;
    test.kubectl(&["wait", "jobs.batch/train", "--for=condition=Complete", "--timeout=120s"]);
    operator.start().await;

    audit_job(&test, &operator, &lines, written).await.assert_whole();
}

#[tokio::test]
async fn the_kubelet_and_the_api_server_crash() {
    let test = Scenario::exclusive().await;
    let operator = test.start_operator().await;
    let [through, kubelet, api_server] = ["through", "kubelet", "api-server"].map(|name| Numbered::new(name, 100));
    for lines in [&through, &kubelet, &api_server] {
        lines.run(&test, &lines.steady(100)).await;
    }
    for lines in [&through, &kubelet, &api_server] {
        test.wait_status(&lines.name, "some lines", |status| status.totals.lines > 0).await;
    }

    // One container outlives both crashes. Each of the others exits during one.
    for (component, lines) in [("kubelet", &kubelet), ("kube-apiserver", &api_server)] {
        test.disturb("stop", component).await;
        let written = lines.stop(&test).await;
        test.disturb("start", component).await;
        audit_job(&test, &operator, lines, written).await.assert_whole();
        wait_read_more(&operator, 100).await;
    }
    audit_job(&test, &operator, &through, through.stop(&test).await).await.assert_whole();
}

#[tokio::test]
async fn connections_are_cut_mid_line_and_left_half_open() {
    // Longer than a TLS record, so that a cut delivers part of a line.
    const WIDTH: usize = 40_000;
    let test = Scenario::new().await;
    let proxy = Proxy::start(443).await;
    let mut operator = test.operator().await;
    operator.api_server = format!("https://{}", proxy.address);
    operator.start().await;
    let lines = Numbered::new("train", WIDTH);
    lines.run(&test, &lines.steady(2)).await;
    wait_read(&operator, 1).await;

    for _ in 0..4 {
        proxy.cut_busy_connection(WIDTH).await;
    }
    operator.wait_metric("logcollection_reconnects_total", &[], |count| count >= 1.0).await;
    wait_read_more(&operator, 2).await;
    proxy.silence_busy_connection(2 * WIDTH).await;
    // More than can have been on their way. The container still runs, so only noticing the silence gets them.
    wait_read_more(&operator, 6).await;

    audit_job(&test, &operator, &lines, lines.stop(&test).await).await.assert_whole();
}

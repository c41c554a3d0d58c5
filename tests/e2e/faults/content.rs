//! Output is stored as the kubelet serves it, whatever it looks like.

use super::numbered::{DRAIN, wait_read};
use super::oracle::assert_totals;
use crate::harness::{Scenario, batch};

#[tokio::test]
async fn odd_output_is_stored_unchanged_across_a_restart_of_the_operator() {
    let progress: String = (0..10_000).map(|step| format!("\rstep {step}")).collect();
    let twins = "same\n".repeat(1000);
    let lines = [
        &b"invalid \xff\xfe\xc3 UTF-8\n\0nul\0\n\x1b[31mred\x1b[0m\n\n  spaces  \n"[..],
        b"2026-01-02T03:04:05.000000006Z stdout F looks like a record\n",
        b"unable to retrieve container logs for containerd://0123\n",
        b"rpc error: code = NotFound desc = the program's own words\n",
        progress.as_bytes(),
        b"\nTraceback (most recent call last):\n",
        twins.as_bytes(),
    ]
    .concat();
    let test = Scenario::new().await;
    std::fs::write(test.path("shared/lines"), &lines).unwrap();
    let mut operator = test.start_operator().await;
    let script = &format!(r"cat /shared/lines; await restarted; cat /shared/lines; {DRAIN}; printf 'crlf\r\nfatal'");
    test.collect(&test.create(batch::job("odd", test.script(script))).await).await;

    wait_read(&operator, lines.iter().filter(|byte| **byte == b'\n').count() as u64).await;
    operator.kill().await;
    operator.start().await;
    test.release("restarted");
    test.wait_phase("odd", "Complete").await;

    // The runtime itself drops a carriage return before a newline.
    let expected = [&lines[..], &lines, b"crlf\nfatal"].concat();
    let stored = operator.raw_logs("odd", &[]).await;
    let same = stored.iter().zip(&expected).take_while(|(a, b)| a == b).count();
    assert!(stored == expected, "{} bytes of {}, differing from byte {same}", stored.len(), expected.len());
    assert!(assert_totals(&test, &operator, "odd").await.is("Lossless", "True"));
}

#[tokio::test]
async fn stdout_and_stderr_keep_the_kubelets_order_though_their_times_go_backwards() {
    let test = Scenario::new().await;
    let mut operator = test.start_operator().await;
    let script = "for round in 1 2 3; do
        for n in $(seq 2000); do echo out $round $n; echo err $round $n >&2; done; await $round
    done";
    test.collect(&test.create(batch::job("mixed", test.script(script))).await).await;
    for round in 1..=3 {
        operator.wait_streams("mixed", "the round", |all| all.iter().any(|one| one.lines >= round * 4000)).await;
        operator.kill().await;
        test.release(&round.to_string());
        operator.start().await;
    }
    test.wait_phase("mixed", "Complete").await;

    let (stored, served) = (operator.logs("mixed", &[]).await, test.kubectl(&["logs", "jobs.batch/mixed"]));
    assert_eq!(stored.lines().count(), 12_000);
    assert!(stored == served, "{:?}", stored.lines().zip(served.lines()).find(|(a, b)| a != b));
    assert!(assert_totals(&test, &operator, "mixed").await.is("Lossless", "True"));
}

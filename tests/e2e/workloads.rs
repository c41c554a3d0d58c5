//! Finding the pods of a workload, and every container in them.

use crate::harness::{Scenario, batch};

#[tokio::test]
async fn a_job_is_collected() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let job = batch::job("train", test.script("echo one; echo two"));
    test.collect(&job).await;
    test.create(job).await;

    let status = test.wait_phase("train", "Complete").await;
    assert!(status.is("Lossless", "True"), "{status:#?}");
    assert_eq!(operator.logs("train", &[]).await, "one\ntwo\n");
}

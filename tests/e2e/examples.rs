//! Everything in `examples/` works as written.

use crate::harness::{Scenario, cluster};

#[tokio::test]
async fn every_example_is_accepted_and_ready() {
    let test = Scenario::new().await;
    let _operator = test.start_operator().await;
    let applied = test.kubectl(&["apply", "--validate=strict", "--filename=examples", "--output=name"]);
    let collections =
        Vec::from_iter(applied.lines().filter_map(|line| line.strip_prefix("logcollection.logcollection.dev/")));
    let files = std::fs::read_dir(cluster::repository("examples")).unwrap().count();
    assert_eq!(collections.len(), files, "each example holds one collection: {applied}");

    for name in collections {
        let status = test.wait_phase(name, "Waiting").await;
        assert!(status.is("Ready", "True") && !status.has_reason("Ready", "WaitingForKind"), "{name}: {status:#?}");
    }
    let table = test.kubectl(&["get", "lc", "finetune"]);
    assert!(table.contains("PyTorchJob/finetune") && table.contains("Waiting"), "{table}");
}

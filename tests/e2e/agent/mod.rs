//! The node agent, on the real node's files. `install` runs it as a DaemonSet.

mod holding;
mod process;
mod stern;
mod switching;

use crate::harness::{Operator, Scenario};

/// The sizes that `docs/verification.md` reports, with stern beside us.
fn is_full_size() -> bool {
    std::env::var_os("E2E_FULL_SIZE").is_some()
}

#[track_caller]
fn assert_no_log_was_requested(test: &Scenario) {
    let requests = Vec::from_iter(test.requests().into_iter().filter(|request| request.uri.contains("/log?")));
    assert!(requests.is_empty(), "{requests:#?}");
}

async fn wait_source(operator: &Operator, collection: &str, source: &str) {
    operator.wait_streams(collection, source, |all| all.iter().any(|one| one.source.as_deref() == Some(source))).await;
}

//! AppWrappers.

use super::*;

#[test]
fn an_app_wrapper() {
    let labels = json!({"metadata": {"labels": {"workload.codeflare.dev/appwrapper": "aw"}}});
    let pod = |uid, state| pod_in("main", state).in_job(uid, None).with(labels.clone());
    stale(&wrapper("Running"), &[pod("a", "0"), pod("b", "0")]);
    stale(&wrapper("Resuming"), &[pod("a", "0"), pod("b", "0")]);
    assert_eq!(reasons(&wrapper("Resuming"), &[pod("a", "0"), pod("b", "0")], 10 + GRACE + 59), NONE);
    sound(&wrapper("Running"), &[pod("a", "0")]);
    sound(&wrapper("Running"), &[pod("a", "0"), pod("b", "1")]);
    sound(&wrapper("Resetting"), &[pod("a", "0"), pod("b", "0")]);

    let unhealthy =
        |is: &str| status(&wrapper("Running"), json!({"conditions": [{"type": "Unhealthy", "status": is}]}));
    let one_failed = [pod("a", "running"), pod("b", "1")];
    stale(&unhealthy("False"), &one_failed);
    assert_eq!(reasons(&unhealthy("False"), &one_failed, 10 + GRACE + 59), NONE);
    sound(&unhealthy("True"), &one_failed);
}

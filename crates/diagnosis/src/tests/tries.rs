//! Several tries, and what limits their verdicts.

use logcollection_api::Outcome;

use super::*;
use crate::{Recurring, recurrences, summary};
use logcollection_analysis::ContainerKind;

#[test]
fn attempts_and_restarts_are_tries_of_their_own() {
    check(&[
        (
            "1 a | $OOM; 2 a exit 1; 5 a restart; 9 a exit 139; 12 a restart; 20 a exit 0",
            "a CUDAOutOfMemory Clear; a Segfault Clear; none",
        ),
        ("2 a exit 139; 5 b attempt 1; 9 b exit 0", "a Segfault Clear; none"),
        // Only the pod that failed is replaced, and later falls victim to one that was not.
        (
            "0 m | step 1; 2 a exit 139; 5 b attempt 1; 50 m | $OOM; 51 m exit 1; 51 b | $RESET; 52 b exit 1",
            "a Segfault Clear; m CUDAOutOfMemory Suspect",
        ),
    ]);
}

#[test]
fn an_init_container_that_got_there_in_the_end_hides_no_later_failure() {
    for (then, expected) in [("50 b exit 139", "b Segfault Clear"), ("50 b exit 0", "a Unknown NoEvidence")] {
        let mut run = story(&format!("1 a exit 1\n2 a restart\n3 a exit 0\n{then}"));
        run.pod("a").pod.containers[0].kind = ContainerKind::Init;
        assert_eq!(run.verdicts(), expected);
    }
}

#[test]
fn what_recurs_is_found_though_its_numbers_differ() {
    let failure = |pod: &str, attempt, error: &str| {
        format!("{attempt} {pod} attempt {attempt}\n{attempt} {pod} | {error}\n9 {pod} exit 1\n")
    };
    let errors = ["[rank3]: IndexError: index 7 of 5", "[rank3]: KeyError: 'x'", "[rank1]: IndexError: index 12 of 5"];
    let mut run = story(&[failure("a", 0, errors[0]), failure("b", 1, errors[1]), failure("c", 2, errors[2])].concat());
    run.pod("c").pod.node = Some("node-b".into());
    let found =
        Vec::from_iter(recurrences(&run.attempts()).into_iter().map(|found| (found.what, found.value, found.attempts)));
    let expected = [
        (Recurring::Rank, "3".to_owned(), vec![0, 1]),
        (Recurring::Node, "node-b".into(), vec![1, 2]),
        (Recurring::Error, "IndexError: index 7 of 5".into(), vec![0, 2]),
    ];
    assert_eq!(found, expected);
    let verdict = "Job j failed: IndexError: index 12 of 5. In attempt 2, rank 1 in pod c failed first. \
                   Check the code and the input at that point.";
    assert_eq!(summary("Job j", Outcome::Failed, None, &run.attempts()), verdict);
    assert!(summary("Job j", Outcome::Failed, None, &story("1 a exit 0").attempts()).contains("no evidence"));
}

#[test]
fn a_routine_gap_is_a_limit_only_where_an_error_is_missing() {
    let limits = |script: &str| {
        let mut run = story(&format!("{script}\n2 a exit 1\n3 b exit 143"));
        run.gaps.extend([("a".into(), GapReason::EndUnconfirmed), ("b".into(), GapReason::Rotated)]);
        Vec::from_iter(
            run.attempts().remove(0).limits.into_iter().map(|limit| format!("{} {}", limit.pod.unwrap(), limit.reason)),
        )
    };
    assert_eq!(limits(&format!("1 a | {OOM}")), ["b Rotated"]);
    assert_eq!(limits(""), ["a EndUnconfirmed", "b Rotated"]);
}

#[test]
fn only_a_timely_exit_or_the_end_of_a_try_changes_the_fingerprint() {
    let fingerprint = |more: &str| {
        let run = story(&format!("1 a exit 1\n1 b | step 1\n1 d | step 1\n{more}"));
        let case = run.facts();
        let mut diagnoser = Diagnoser::new(&case);
        diagnoser.narrow_to_first();
        diagnoser.fingerprint()
    };
    for idle in ["2 b | step 2", "9000 b exit 0", "5 a deleted", "5 c attempt 1\n6 c exit 1", "9000 b exit 1"] {
        assert_eq!(fingerprint(idle), fingerprint(""), "{idle}");
    }
    for news in ["2 b exit 1", "2 b exit 0", "9000 b exit 0\n9000 d exit 0"] {
        assert_ne!(fingerprint(news), fingerprint(""), "{news}");
    }
}

#[test]
fn the_workload_is_quoted_where_its_pods_do_not_explain_its_end() {
    let is_quoted = |script: &str| {
        let attempts = story(&script.replace("; ", "\n")).attempts();
        summary("Job j", Outcome::Failed, Some("DeadlineExceeded"), &attempts).contains("says: DeadlineExceeded.")
    };
    assert!(is_quoted("1 a deleted; 2 a exit 143"));
    assert!(is_quoted("2 a exit 143"));
    assert!(is_quoted("1 a exit 139; 2 b attempt 1; 900 b deleted; 901 b exit 143"));
    assert!(!is_quoted("1 a exit 139"));
}

#[test]
fn each_kind_states_its_failure_in_its_own_place() {
    use serde_json::json;
    let failed = json!({"type": "Failed", "status": "True", "reason": "DeadlineExceeded", "message": "too long"});
    for (kind, version, status, stated) in [
        ("Job", "batch/v1", json!({"conditions": [failed]}), "DeadlineExceeded: too long"),
        ("Job", "batch.volcano.sh/v1alpha1", json!({"state": {"phase": "Failed", "reason": "R"}}), "R"),
        ("Workflow", "argoproj.io/v1alpha1", json!({"phase": "Failed", "message": "Stopped"}), "Stopped"),
        ("Workflow", "argoproj.io/v1alpha1", json!({"phase": "Running", "message": "Waiting"}), ""),
        ("RayJob", "ray.io/v1", json!({"jobDeploymentStatus": "Failed", "reason": "AppFailed"}), "AppFailed"),
    ] {
        let kind = logcollection_analysis::ObjectKind::requested(kind, Some(version)).unwrap();
        let workload =
            logcollection_analysis::Workload::parse(&kind, &json!({"metadata": {"name": "j"}, "status": status}))
                .unwrap();
        assert_eq!(workload.failure.join(": "), stated, "{status}");
    }
}

#[test]
fn the_same_node_is_no_finding_where_no_other_was_possible() {
    let has_node = |run: &Story| recurrences(&run.attempts()).iter().any(|found| found.what == Recurring::Node);
    assert!(!has_node(&story("0 b | step 1\n1 a exit 139\n2 a restart\n3 a exit 139")));
    let mut run = story("1 a exit 139\n2 b attempt 1\n3 b exit 139");
    run.pod("b").pod.node = Some("node-a".into());
    assert!(!has_node(&run));
    run.tell(at(1), "c", "exit", "0");
    assert!(has_node(&run));
}

#[test]
fn the_first_line_says_whether_the_job_recovered() {
    let first_line = |outcome, then: &str| {
        let attempts = story(&format!("1 a | {OOM}\n2 a exit 1\n{then}")).attempts();
        summary("Job j", outcome, None, &attempts)
    };
    let expected = format!(
        "Job j recovered and succeeded, after: {OOM} (GPU out of memory). In attempt 0, pod a failed first. \
         Lower the batch size or the sequence length, or use more GPUs."
    );
    assert_eq!(first_line(Outcome::Succeeded, "3 b attempt 1\n9 b exit 0"), expected);
    assert!(first_line(Outcome::Succeeded, "").starts_with("Job j says that it succeeded, despite: "));
    assert!(first_line(Outcome::Active, "3 b attempt 1").starts_with("Job j has been retried, after: "));
    assert!(first_line(Outcome::Active, "").starts_with("Job j has not ended, and has not recovered from: "));
}

#[test]
fn a_pod_that_exits_0_long_after_its_preemption_may_have_finished() {
    for (exit, may_have_finished) in [(2, false), (25, true)] {
        let attempts = story(&format!("1 a disrupted PreemptionByScheduler\n1 a deleted\n{exit} a exit 0")).attempts();
        let said = summary("Job j", Outcome::Succeeded, None, &attempts);
        assert!(
            said.contains("(preempted on node node-a). In attempt 0, pod a was told to stop, and exited 0."),
            "{said}"
        );
        assert_eq!(said.contains("may have finished its work"), may_have_finished, "{said}");
    }
}

//! Which of several pods is to blame.

use super::*;

#[test]
fn a_victim_is_not_blamed_for_exiting_first() {
    check(&[
        ("1 a | $OOM; 2 b | $RESET; 3 b exit 1; 20 a exit 1", "a CUDAOutOfMemory Clear"),
        ("1 b | $RESET; 2 b exit 1; 3 a exit 137 OOMKilled", "a HostOutOfMemory Clear"),
        ("1 a | $OOM; 2.1 b exit 137; 2.2 c exit 143; 3 a exit 1", "a CUDAOutOfMemory Clear"),
        ("1 b | $TIMEOUT; 2 b exit 134; 90 a | CUDA error: launch failure; 91 a exit 1", "a CUDAError Suspect"),
        ("10 b | $RESET; 11 b exit 1; 55 a event NodeNotReady gone; 355 a deleted", "a NodeLost Clear"),
        ("5 a deleted; 6 a exit 143; 6.2 b | $RESET; 7 b exit 1", "a Deleted Clear"),
        (
            "1 a | Traceback (most recent call last):; 1 a | KeyError: 1; 2 a exit 0; 2 b | $RESET; 3 b exit 1",
            "a PythonException Suspect",
        ),
    ]);
}

#[test]
fn a_near_tie_and_a_lack_of_evidence_are_said() {
    check(&[
        ("1 a | $OOM; 1.5 b | KeyError: 1; 3 a exit 1; 3 b exit 1", "a CUDAOutOfMemory NearTie"),
        ("1 a | $OOM; 2.5 b | KeyError: 1; 3 a exit 1; 3 b exit 1", "a CUDAOutOfMemory Clear"),
        ("1.5 a | $OOM; 1.9 b exit 1; 3 a exit 1", "a CUDAOutOfMemory NearTie"),
        ("1 b exit 7; 5 a | $OOM; 6 a exit 1", "b Unknown NoEvidence"),
        ("1 b | $TIMEOUT; 2 a | $TIMEOUT; 3 a exit 1; 3 b exit 1", "b CollectiveTimeout NoEvidence"),
    ]);
}

#[test]
fn the_pod_that_went_silent_first_and_never_erred_is_the_suspect() {
    let timeout = "1 a | step 1; 9 b | step 9; 9 c | step 9; 600 b | $TIMEOUT; 601 b exit 134";
    let then = |more: &str| format!("{timeout}; {more}");
    check(&[
        (timeout, "a Silent Suspect"),
        (&then("601 a deleted; 631 a exit 137; 601 c deleted; 602 c exit 143"), "a Silent Suspect"),
        (&then("640 a exit 137"), "a Silent Suspect"),
        (&then("700 a | step 700; 700 c | step 700"), "b CollectiveTimeout NoEvidence"),
        (&then("0 d waiting ContainerCreating"), "d NeverStarted Suspect"),
        ("1 a exit 0; 5 b | curl: Connection reset by peer; 6 b exit 56", "b ConnectionFailed Suspect"),
    ]);
    let tied = story(&then("8.5 a | step 9").replace("$TIMEOUT", TIMEOUT).replace("; ", "\n")).attempts().remove(0);
    assert_eq!(tied.place_certainty, Some(crate::Certainty::NearTie));
    let mut mpi = story(&format!("0 worker | Server listening\n600 boss | {TIMEOUT}\n601 boss exit 1"));
    mpi.pod("boss").placement.role = Some("launcher".into());
    assert_eq!(mpi.verdicts(), "boss CollectiveTimeout NoEvidence");
}

#[test]
fn the_rest_are_sorted_into_victims_and_others() {
    let script = format!(
        "1 a | {OOM}\n2 a exit 1\n3 b | {RESET}\n3 b exit 1\n4 c deleted\n5 c exit 143\n6 d exit 2\n7 e exit 0"
    );
    let attempt = story(&script).attempts().remove(0);
    assert_eq!(briefs(&attempt.consequences), ["b PeerLost", "c Deleted"]);
    assert_eq!(briefs(&attempt.also_failed), ["d Unknown"]);
}

#[test]
fn an_index_is_not_a_rank() {
    let mut run = story(&format!("1 worker-0 | {OOM}\n2 worker-0 exit 1"));
    run.pod("worker-0").placement.index = Some(0);
    assert_eq!(run.verdicts(), "worker-0 CUDAOutOfMemory Clear");
    check(&[
        ("0 worker-0 | [rank1] step 1; 2 worker-0 exit 139", "worker-0/1 Segfault Clear"),
        ("0 a | [rank8] step 1; 0 a | [rank9] step 1; 2 a exit 137 OOMKilled", "a HostOutOfMemory Clear"),
    ]);
}

#[test]
fn victims_are_compared() {
    let waits = |pod, rank, call| {
        format!(
            "600 {pod} | [rank{rank}]: Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType={call})"
        )
    };
    let (large, small, ends) = ("ALLREDUCE, NumelIn=64", "ALLREDUCE, NumelIn=1", "601 a exit 134");
    let fabric = "h:1:2 [0] NCCL WARN NET/IB : Got completion from peer 10.0.0.2<1> with error 12, vendor err 129";
    check(&[
        (
            &[waits("a", 0, large), waits("b", 1, small), waits("c", 2, large), ends.into()].join("; "),
            "b/1 CollectiveMismatch Suspect",
        ),
        (&[waits("a", 0, "SEND"), waits("b", 1, "RECV"), ends.into()].join("; "), "a/0 CollectiveTimeout NoEvidence"),
        (
            &[waits("a", 0, large), waits("a", 1, large), waits("a", 3, large), ends.into()].join("; "),
            "a/2 Silent Suspect",
        ),
        (&format!("1 a | {fabric}; 600 a | $TIMEOUT; 600 b | $TIMEOUT; {ends}"), "a FabricError Suspect"),
        (&format!("1 b exit 137 OOMKilled; 9 a | {fabric}; 600 a | $TIMEOUT; {ends}"), "b HostOutOfMemory Clear"),
        (
            "1 a | [rank0]: RuntimeError: Rank 2 failed to pass monitoredBarrier; 1 a | [rank1] step 1; 2 a exit 1",
            "a/2 Silent Suspect",
        ),
    ]);
}

#[test]
fn place_and_cause_each_have_their_certainty() {
    use crate::Certainty::*;
    let certainties = |script: &str| {
        let attempt = story(script).attempts().remove(0);
        [attempt.place_certainty, attempt.cause_certainty, attempt.certainty].map(Option::unwrap)
    };
    assert_eq!(certainties("1 a exit 137"), [Clear, Suspect, Suspect]);
    assert_eq!(certainties(&format!("1 a | {OOM}\n1 b | {OOM}\n2 a exit 1\n2 b exit 1")), [NearTie, Clear, NearTie]);
    assert_eq!(certainties("1 a exit 3"), [Clear, NoEvidence, NoEvidence]);
}

#[test]
fn a_log_whose_end_is_not_stored_yet_is_not_said_to_show_no_error() {
    let story = story("10 a | step 1\n11 a exit 1");
    let answer = |state| {
        let mut facts = story.facts();
        facts.logs[0].state = state;
        let evidence = LogEvidence::read(&story.logs[&("a".to_owned(), 0)], story.rules, &story.usual);
        let attempts = Diagnoser::new(&facts).conclude(&[(0, Arc::new(evidence))].into_iter().collect());
        (
            crate::summary("Job j", logcollection_api::Outcome::Failed, None, &attempts)
                .contains("still being collected"),
            attempts[0].limits.len(),
        )
    };
    assert_eq!([StreamState::Live, StreamState::Complete].map(answer), [(true, 1), (false, 0)]);
}

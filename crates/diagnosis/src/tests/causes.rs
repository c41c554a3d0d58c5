//! One container, and what is made of its last words or its status.

use super::*;
use crate::causes::VOCABULARY;
use crate::rank_of;

fn cause_of(line: &str) -> String {
    story(&format!("1 a | {line}\n2 a exit 1")).attempts().remove(0).first_failure.unwrap().cause
}

#[test]
fn a_line_names_its_cause() {
    for (line, cause) in [
        (OOM, "CUDAOutOfMemory"),
        ("\x1b[31mRuntimeError: CUDA error: out of memory\x1b[0m", "CUDAOutOfMemory"),
        ("jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying", "CUDAOutOfMemory"),
        ("RuntimeError: CUDA error: uncorrectable ECC error encountered", "GPUHardwareFault"),
        ("NCCL watchdog thread terminated with exception: CUDA error: uncorrectable NVLink error", "GPUHardwareFault"),
        ("NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.", "GPUHardwareFault"),
        ("RuntimeError: CUDA error: device-side assert triggered", "CUDAError"),
        ("CUDA out of memory, exiting", "CUDAOutOfMemory"),
        ("MemoryError", "HostOutOfMemory"),
        ("lua: cuda runtime error (30) : unknown error", "GPUHardwareFault"),
        ("Error: CUDA version 11.2 does not match this build", "GPUDriverMismatch"),
        ("OSError: [Errno 24] Too many open files", "LimitReached"),
        ("OSError: [Errno 112] Host is down: '/data'", "StorageFailed"),
        ("error: dial tcp: lookup db: i/o timeout", "NameNotResolved"),
        ("error: pods \"a\" is forbidden: exceeded quota: gpus", "OverQuota"),
        ("[2026-03-01 02:00:00,1 C 7 7] (raylet) a.cc:1: This node was marked as dead.", "NodeLost"),
        (
            "RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error. Maybe out of shared memory",
            "SharedMemoryFull",
        ),
        ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.", "Killed"),
        ("cp: write error: No space left on device", "DiskFull"),
        ("step 70 loss=nan", "NaNLoss"),
        ("[INFO] step 70 loss=nan", "NaNLoss"),
        ("{'loss': inf, 'epoch': 0.5}", "NaNLoss"),
        ("ValueError: NaN detected in loss", "NaNLoss"),
        ("run.sh: line 3:    12 Segmentation fault      (core dumped) python train.py", "Segfault"),
        ("terminate called after throwing an instance of 'std::out_of_range'", "Aborted"),
        ("ModuleNotFoundError: No module named 'flash_attn'", "MissingDependency"),
        ("KeyError: 'label'", "PythonException"),
        ("loss diverged: 1e9 > 1e3", "ProgramError"),
        ("RuntimeError: found NaN in the gradients", "NotFinite"),
        ("RuntimeError: The NVIDIA driver on your system is too old (found version 11040)", "GPUDriverMismatch"),
        ("RuntimeError: CUDA error: invalid device ordinal", "TooFewGPUs"),
        ("h:1:2 [0] NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory", "FabricError"),
        ("RuntimeError: Detected mismatch between collectives on ranks.", "CollectiveMismatch"),
        ("curl: (6) Could not resolve host: data.test", "NameNotResolved"),
        ("OSError: [Errno 116] Stale file handle: '/data/a'", "StorageFailed"),
        ("upload failed: An error occurred (SlowDown) when calling PutObject", "Throttled"),
        (r#"level=fatal msg="failed to get file: The specified key does not exist.""#, "ObjectMissing"),
        ("mkdir: can't create directory '/out': Permission denied", "AccessDenied"),
        ("fatal: x509: certificate signed by unknown authority", "CertificateRejected"),
        ("E: Unable to locate package ffmpg", "InstallFailed"),
        ("exec /usr/bin/python: exec format error", "CommandNotRun"),
        ("Error: unknown flag: --dry", "BadArguments"),
        ("DistNetworkError: The server socket has failed to listen: address already in use", "PortInUse"),
        (r#"{"level":"fatal","msg":"cannot migrate","error":"dial tcp: connection refused"}"#, "ConnectionFailed"),
        ("F0301 02:00:11.000000 42 main.go:49] cannot list: context deadline exceeded", "TimedOut"),
        ("free(): invalid pointer", "HeapCorrupted"),
        ("ray.exceptions.WorkerCrashedError: The worker died unexpectedly", "WorkerLost"),
        (TIMEOUT, "CollectiveTimeout"),
        (RESET, "PeerLost"),
        ("ncclRemoteError: A call failed possibly due to a network error or a remote process exiting", "PeerLost"),
        (
            &format!("10%|#  | 1/10 [1.2it/s]\r20%|## | 2/10 [1.2it/s]{}[rank1]: {OOM}", " ".repeat(9000)),
            "CUDAOutOfMemory",
        ),
    ] {
        assert_eq!(cause_of(line), cause, "{line}");
    }
}

#[test]
fn words_that_only_sound_alarming_name_none() {
    for line in [
        "| GPU  Name  Persistence-M | Bus-Id  Disp.A | Volatile Uncorr. ECC |",
        "config: nan_check=True loss=infonce nccl_timeout=1800 NCCL timeout=600",
        "loss info: inference",
        "host:1:1 [0] NCCL INFO Connection closed by peer",
        "12 passed, 0 failed",
        "CUDA out of memory, retrying with a smaller batch",
        "    raise MemoryError(\"No space left on device\")",
    ] {
        assert_eq!(cause_of(line), "Unknown", "{line}");
    }
}

#[test]
fn a_rank_is_read_from_marks_alone() {
    for (line, rank) in [
        ("[rank12]: Traceback", Some(12)),
        ("[default0]:[rank12]:[E817 17:40:34 ProcessGroupNCCL.cpp:1515] [PG 0 Rank 3]", Some(12)),
        ("2026-03-01 03:10:00 INFO [Rank 4/8] ready", Some(4)),
        ("[1,5]<stderr>:oops", Some(5)),
        ("rank 6: step 1", Some(6)),
        ("starting with LOCAL_RANK=1 RANK=9", Some(9)),
        ("I am rank 2 of 8", Some(2)),
        ("[default3]:step 1", None),
        ("lora rank=8, local_rank=1, local rank 1 of 8", None),
        ("waiting for rank 3", None),
        ("[rank99999999999]: x", None),
    ] {
        assert_eq!(rank_of(line.as_bytes()), rank, "{line}");
    }
}

#[test]
fn kubernetes_names_causes_too() {
    check(&[
        ("1 a | $OOM; 90 a exit 137 OOMKilled", "a HostOutOfMemory Clear"),
        ("1 a exit 0 OOMKilled", "a HostOutOfMemory Clear"),
        ("1 a exit 137 ContainerStatusUnknown", "a Unknown NoEvidence"),
        ("1 a exit 139", "a Segfault Clear"),
        ("1 a exit 137", "a Killed Suspect"),
        ("1 a exit 143", "a Terminated NoEvidence"),
        ("1 a exit 128 StartError", "a StartFailed Clear"),
        ("1 a waiting ImagePullBackOff Back-off pulling image", "a ImagePullFailed Clear"),
        ("1 a waiting ContainerCreating", "none"),
        ("1 a waiting ContainerCreating; 1 a reason OutOfnvidia.com/gpu", "a Rejected Clear"),
        ("1 a exit 137; 1 a reason Evicted The node was low on memory", "a Evicted Clear"),
        ("1 a event Evicted low on disk; 3 a exit 0", "a Evicted Clear"),
        ("1 a disrupted; 1 a deleted; 3 a exit 143", "a Evicted Clear"),
        ("1 a disrupted; 3 a exit 143; 5 a deleted", "a Evicted Clear"),
        ("1 a disrupted PreemptionByScheduler; 3 a exit 137; 5 a deleted", "a Preempted Clear"),
        ("1 a disrupted EvictionByEvictionAPI; 2 a | KeyError: 1; 3 a exit 1; 5 a deleted", "a Evicted Clear"),
        ("1 a disrupted EvictionByEvictionAPI; 1 a deleted; 3 a exit 0", "a Evicted Clear"),
        ("1 a disrupted PreemptionByScheduler; 3 a exit 0", "a Preempted Clear"),
        ("1 a disrupted EvictionByEvictionAPI; 900 a exit 0", "none"),
        ("1 a waiting CreateContainerConfigError configmap \"env\" not found", "a ConfigMissing Clear"),
        ("1 a waiting CreateContainerConfigError couldn't find key a in Secret ml/b", "a ConfigMissing Clear"),
        ("1 a waiting CreateContainerConfigError container has runAsNonRoot", "a StartFailed Clear"),
        ("1 a disrupted DeletionByPodGC; 1 a deleted", "a NodeLost Clear"),
        ("1 a | KeyError: 1; 2 a exit 1; 9 a disrupted EvictionByEvictionAPI", "a PythonException Clear"),
        ("1 a exit 127", "a CommandNotRun Clear"),
        ("1 a disrupted; 1 a deleted; 3 a exit 137; 4 a deleted", "a Evicted Clear"),
        ("1 a | step 1; 30 b | $RESET; 31 b exit 1; 200 a exit 255 Unknown", "a NodeLost Clear"),
        ("1 a exit 255 Error", "a Unknown NoEvidence"),
        ("1 a exit 1; 60 a event Evicted low on disk", "a Unknown NoEvidence"),
        ("60 a event NodeNotReady Node is not ready; 360 a disrupted; 360 a deleted", "a NodeLost Clear"),
        ("60 a event NodeNotReady Node is not ready; 900 a exit 0", "none"),
        ("10 a event Unhealthy Liveness probe failed: 500; 40 a exit 137", "a ProbeFailed Clear"),
        ("10 a event Unhealthy Liveness probe failed: 500; 9000 a exit 137", "a Killed Suspect"),
        ("1 a deleted; 2 a exit 143", "none"),
    ]);
}

#[test]
fn the_restart_that_an_eviction_counts_is_no_try() {
    let mut run = story("1 a | step 1");
    let lost = Termination { exit_code: 137, reason: Some("ContainerStatusUnknown".into()), ..Termination::default() };
    let mut pod = Pod { phase: PodPhase::Failed, reason: Some("Evicted".into()), ..run.pod("a").pod.clone() };
    let main = &mut pod.containers[0];
    (main.last_termination, main.state, main.restart_count) = (Some(lost.clone()), ContainerState::Terminated(lost), 1);
    run.pod("a").observe(pod, at(9));
    assert_eq!(run.verdicts(), "a Evicted Clear");
}

#[test]
fn a_chain_of_exceptions_is_one_error() {
    let chain = |first: &str, second: &str| {
        let traceback =
            |error| format!("1 a | Traceback (most recent call last):\n1 a |   File \"t.py\", line 1\n1 a | {error}\n");
        let link = "1 a | \n1 a | During handling of the above exception, another exception occurred:\n1 a | \n";
        let script = format!("{}{link}{}2 a exit 1", traceback(first), traceback(second));
        let failure = story(&script).attempts().remove(0).first_failure.unwrap();
        assert_eq!(failure.evidence.len(), 7);
        failure.cause
    };
    assert_eq!(chain(OOM, RESET), "CUDAOutOfMemory");
    assert_eq!(chain("KeyError: 1", OOM), "CUDAOutOfMemory");
    assert_eq!(chain(RESET, "OSError: [Errno 28] No space left on device"), "PeerLost");
    let download = "urllib3.exceptions.ProtocolError: Connection broken";
    assert_eq!(chain("ConnectionResetError: [Errno 104] Connection reset by peer", download), "ConnectionFailed");
}

/// The cause, the message and the number of lines shown, for what a container printed at once before it exited 1.
fn read(output: &str) -> (String, String, usize) {
    let script = String::from_iter(output.lines().map(|line| format!("1 a | {line}\n"))) + "2 a exit 1";
    let failure = story(&script).attempts().remove(0).first_failure.unwrap();
    (failure.cause, failure.message.unwrap_or_default(), failure.evidence.len())
}

#[test]
fn a_traceback_is_read_in_each_of_its_shapes() {
    let start = "Traceback (most recent call last):\n  File \"t.py\", line 2, in <module>\n";
    let group = "  + Exception Group Traceback (most recent call last):
  |   File \"t.py\", line 9, in <module>
  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File \"t.py\", line 4, in load
    | KeyError: 'x'
    +------------------------------------";
    let link = "\nThe above exception was the direct cause of the following exception:\n\n";
    let logged = |text: String| {
        String::from_iter(text.lines().zip(10..).map(|(line, at)| format!("ERROR 03:10:{at} [core.py:387] {line}\n")))
    };
    let reset = "ConnectionResetError: [Errno 104] Connection reset by peer";
    let download = "  File \"/usr/lib/python3.11/http/client.py\", line 318, in begin\n";
    let (python, syntax) = ("PythonException", "SyntaxError: '(' was never closed");
    for (output, cause, message, lines) in [
        (group.to_owned(), python, "KeyError: 'x'", 8),
        (group.replace("KeyError: 'x'", OOM), "CUDAOutOfMemory", OOM, 8),
        (format!("{start}Diverged: norm 1e9"), python, "Diverged: norm 1e9", 3),
        (format!("{start}Diverged\n{link}{start}KeyError: 1"), python, "Diverged", 7),
        (format!("{start}Saved: a.pt\n  File \"u.py\", line 1, in f\nKeyError: 1"), python, "KeyError: 1", 4),
        (format!("{start}Saved: a.pt\nKeyError: 1"), python, "KeyError: 1", 3),
        (logged(format!("{start}{OOM}\n{link}{start}KeyError: 1")), "CUDAOutOfMemory", OOM, 7),
        (format!("ERROR:root:{start}KeyError: 1"), python, "KeyError: 1", 3),
        (format!("  File \"t.py\", line 1\n    print(1\n         ^\n{syntax}"), python, syntax, 4),
        (format!("{start}{download}{reset}"), "ConnectionFailed", reset, 4),
        (format!("{start}{reset}"), "PeerLost", reset, 3),
    ] {
        assert_eq!(read(&output), (cause.into(), message.into(), lines), "{output}");
    }
    let caught = "1 a | Traceback (most recent call last):; 1 a | Diverged: norm 1e9; 3 a | step 2; 4 a exit 1";
    check(&[(caught, "a Unknown NoEvidence")]);
}

#[test]
fn interleaved_tracebacks_are_told_apart_and_a_huge_one_keeps_its_ends() {
    let both = |text: &str| format!("1 a | [rank0]: {text}\n1 a | [rank1]: {text}\n");
    let frames = String::from_iter((0..1000).map(|frame| both(&format!("  File \"t.py\", line {frame}"))));
    let ends = format!("1 a | [rank0]: {RESET}\n1 a | [rank1]: RecursionError: too deep\n2 a exit 1");
    let attempt = story(&(both("Traceback (most recent call last):") + &frames + &ends)).attempts().remove(0);
    let Failure { evidence, record, .. } = attempt.first_failure.unwrap();
    assert_eq!(
        (evidence.len(), record, briefs(&attempt.consequences)),
        (301, Some(1), vec!["a/0 PeerLost".to_owned()])
    );
    assert_eq!([&evidence[10], &evidence[300]], ["... 702 lines left out ...", "[rank1]: RecursionError: too deep"]);
    assert!(!evidence.concat().contains("rank0"));
}

#[test]
fn a_step_that_was_shut_down_has_not_failed() {
    for code in [143, 1, 2] {
        let mut run = story(&format!("1 a | level=error msg=\"context canceled\"\n2 a exit {code}"));
        run.pod("a").placement.shut_down = true;
        assert_eq!(run.verdicts(), "none");
    }
}

#[test]
fn every_cause_and_class_is_documented() {
    let page = include_str!("../../../../docs/reference/why.md");
    let named = include_str!("../causes/mod.rs").split("cause(\"").skip(1).filter_map(|rest| rest.split('"').next());
    let names = named.chain(VOCABULARY.iter().map(|(cause, _)| cause.name));
    for name in names.chain(logcollection_api::FailureClass::ALL.map(|class| class.as_str())) {
        assert!(page.contains(&format!("`{name}`")), "{name}");
    }
}

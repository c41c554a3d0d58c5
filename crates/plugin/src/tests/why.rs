//! `why`, and reading by rank.

use logcollection_analysis::{Container, ContainerState, PodPhase, Termination};
use logcollection_api::Outcome;
use logcollection_query::{DiagnosisInputs, RunAnalyzer};
use logcollection_server::viewer::ViewerRequest;
use serde_json::json;

use super::*;

/// A pod whose container printed these and exited.
fn ended_pod(run: &RunWriter, name: &str, attempt: u32, node: &str, pieces: &[(i64, String)], exit: (i64, i32)) {
    let placement = Placement { step: Some("train".into()), attempt, ..Placement::default() };
    write(placed_stream(run, name, "main", 0, placement), pieces);
    let mut record = PodRecord::clone(&run.facts().pods[&format!("{attempt}-{name}")]);
    let state = ContainerState::Terminated(Termination {
        exit_code: exit.1,
        finished_at: Some(at(exit.0)),
        ..Termination::default()
    });
    let containers = vec![Container { name: "main".into(), state, ..Container::default() }];
    record.observe(
        Pod { phase: PodPhase::Failed, node: Some(node.into()), containers, ..record.pod.clone() },
        at(exit.0),
    );
    run.record(Fact::Pod(Arc::new(record)));
}

fn lines(second: i64, text: &str) -> Vec<(i64, String)> {
    text.lines().map(|line| (second, format!("{line}\n"))).collect()
}

/// Eight pods of eight ranks. The culprit raises `error`, or with none hangs.
fn failed_attempt(run: &RunWriter, attempt: u32, culprit: u32, error: Option<&str>) {
    let start = 1_772_330_400 + i64::from(attempt) * 3600;
    for pod in 0..8 {
        let ranks = pod * 8..pod * 8 + 8;
        let step = |step: i64, rank| (start + step * 10, format!("[rank{rank}] step {step} loss 0.5\n"));
        let mut pieces = Vec::from_iter(ranks.clone().map(|rank| step(0, rank)));
        pieces.extend(ranks.clone().filter(|rank| *rank != culprit).map(|rank| step(1, rank)));
        let exit = match error.filter(|_| ranks.contains(&culprit)) {
            Some(error) => {
                let frames = "  File \"/workspace/train.py\", line 88, in <module>\n    loss.backward()";
                let traceback = format!("Traceback (most recent call last):\n{frames}\n{error}");
                pieces.extend(traceback.lines().map(|line| (start + 11, format!("[rank{culprit}]: {line}\n"))));
                for (rank, code) in ranks.map(|rank| (rank, if rank == culprit { 1 } else { -15 })) {
                    let entry =
                        format!("  rank      : {rank} (local_rank: {})\n  exitcode  : {code} (pid: 7)", rank % 8);
                    pieces.extend(lines(start + 14, &entry));
                }
                start + 15
            }
            None => {
                let timeout =
                    |rank| (start + 610, format!("[rank{rank}]:[E] Watchdog caught collective operation timeout\n"));
                pieces.extend(ranks.filter(|rank| *rank != culprit).map(timeout));
                start + 615
            }
        };
        let name = if pod == 0 { "fit-master-0".into() } else { format!("fit-worker-{}", pod - 1) };
        ended_pod(run, &name, attempt, &format!("gpu-{}", (pod + 8 - attempt) % 8), &pieces, (exit, 1));
    }
}

fn failed_run(store: &Fixture) -> RunWriter {
    let run = store.run("nightly-x7k2p", 1);
    run.record(Fact::Run(RunInfo { kind: "Workflow".into(), outcome: Outcome::Failed, ..run.facts().run.clone() }));
    run
}

#[tokio::test]
async fn sixty_four_ranks_and_three_attempts_read_as_the_manual_shows() {
    let store = Fixture::new();
    let (run, error) = (failed_run(&store), Some("RuntimeError: CUDA error: uncorrectable ECC error encountered"));
    failed_attempt(&run, 0, 37, error);
    failed_attempt(&run, 1, 45, None);
    failed_attempt(&run, 2, 53, error);
    let shown = format!("$ kubectl logcollection why nightly\n{}```", store.plugin("why nightly").await.text());
    assert!(include_str!("../../../../docs/reference/why.md").contains(&shown), "{shown}");
    assert_eq!(store.plugin("why nightly -o wide").await.text().matches("As a consequence").count(), 3 * 63);

    let why: Value = serde_json::from_str(store.plugin("why nightly --attempt 1 -o json").await.text()).unwrap();
    let expected = json!({
        "pod": "fit-worker-4", "podUID": "1-fit-worker-4", "container": "main", "restart": 0, "node": "gpu-4", "rank": 45,
        "time": "2026-03-01T03:00:00Z", "exitCode": 1, "cause": "Silent", "class": "Hang",
        "description": "went silent", "message": null,
        "advice": "Take a stack dump when it stalls, as with py-spy, or raise the timeout if the work is only slow.",
        "evidence": ["[rank45] step 0 loss 0.5", "rank 0 in pod fit-master-0: [E] Watchdog caught collective operation timeout"],
        "record": 5,
    });
    assert_eq!(why["attempts"][0]["firstFailure"], expected);
    assert!(store.plugin("why nightly --step trian").await.failure().contains("did you mean train?"));
    assert!(store.plugin("why nigthly").await.failure().contains("did you mean nightly?"));
}

#[tokio::test]
async fn only_the_ends_of_a_long_log_are_read_and_its_text_stays_text() {
    let store = Fixture::new();
    let mut pieces = lines(1, "starting as RANK=5");
    pieces.extend(
        (0..2 * logcollection_diagnosis::MAX_TAIL_LINES + 4000)
            .map(|step| (2, format!("{step} {}\n", "x".repeat(200)))),
    );
    pieces.extend(lines(3, "KeyError: \x1b]0;title\x07"));
    ended_pod(&failed_run(&store), "p", 0, "n", &pieces, (4, 1));
    store.archive_writer.flush().await;
    let mut chunk = std::fs::read(store.chunk_of("p")).unwrap();
    let middle = chunk.len() / 3;
    chunk[middle..middle + 50].fill(0);
    std::fs::write(store.chunk_of("p"), chunk).unwrap();
    store.directly("logs nightly").await.failure();
    let printed = store.directly("why nightly").await;
    assert!(
        printed.text().contains("rank 5 in pod p failed first")
            && printed.text().contains(r"| KeyError: \u{1b}]0;title\u{7}")
    );

    std::fs::remove_file(store.chunk_of("p")).unwrap();
    let printed = store.directly("why nightly").await;
    assert!(
        printed.failure().contains("missing") && String::from_utf8_lossy(&printed.out).contains("Limit (Unreadable)")
    );
}

#[tokio::test]
async fn a_diagnosis_reads_no_log_twice() {
    let store = Fixture::new();
    let run = failed_run(&store);
    ended_pod(&run, "a", 0, "n", &lines(1, "[rank2]: KeyError: 1"), (9, 1));
    store.archive_writer.flush().await;
    let mut examiner = RunAnalyzer::new(store.archive_writer.archive());
    let first = examiner.diagnose(&run.snapshot()).await;
    assert_eq!(first.rules, Some(logcollection_diagnosis::Rules::default().version()));
    assert_eq!(first.fingerprint, Some(DiagnosisInputs::of(&run.snapshot()).fingerprint));

    std::fs::remove_file(store.chunk_of("a")).unwrap();
    ended_pod(&run, "b", 0, "n", &lines(3, "Connection reset by peer"), (4, 1));
    let second = examiner.diagnose(&run.snapshot()).await;
    assert!(second.fingerprint.is_some() && second.fingerprint != first.fingerprint);
    assert_eq!(second.first_failure.map(|failure| (failure.pod, failure.rank)), Some(("a".into(), Some(2))));
    assert_eq!(RunAnalyzer::new(store.archive_writer.archive()).diagnose(&run.snapshot()).await.fingerprint, None);
}

#[tokio::test]
async fn a_rank_is_its_marked_lines_or_its_whole_container() {
    let store = Fixture::new();
    let run = store.run("train", 1);
    write(stream(&run, "worker-0"), &lines(1, "plain\n[rank1]: marked\nplain again"));
    let shared = [(2, "[rank2]: one\n"), (2, "[rank3]: lo"), (2, "ng\n"), (2, "whose?\n"), (2, "[rank2]: two\n")];
    write(stream(&run, "worker-1"), &shared);
    for (flags, expected) in [
        ("1", "plain,[rank1]: marked,plain again"),
        ("3", "[rank3]: long"),
        ("2 -i two -B 1", "[rank2]: one,[rank2]: two"),
        ("0", ""),
    ] {
        let printed = store.plugin(&format!("logs nightly --prefix=false --rank {flags}")).await;
        assert_eq!(Vec::from_iter(printed.text().lines()).join(","), expected, "{flags}");
        assert_eq!(printed.err.contains("--index chooses a pod"), expected.is_empty());
    }
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_is_concluded_from_a_log_that_the_store_fails_to_give() {
    let store = Fixture::new();
    let run = failed_run(&store);
    ended_pod(&run, "p", 0, "node", &lines(1, "torch.OutOfMemoryError: CUDA out of memory."), (2, 1));
    store.archive_writer.flush().await;
    let mut analyzer = RunAnalyzer::new(store.archive_writer.archive());
    let healthy = RunAnalyzer::new(store.archive_writer.archive()).diagnose(&run.snapshot()).await;
    assert!(healthy.first_failure.as_ref().is_some_and(|failure| failure.cause.as_deref() != Some("Unknown")));

    // A link to itself cannot be read, and is neither missing nor damaged.
    let (chunk, aside) = (store.chunk_of("p"), store.folder.path().join("aside"));
    std::fs::rename(&chunk, &aside).unwrap();
    std::os::unix::fs::symlink(&chunk, &chunk).unwrap();
    assert!(store.plugin("why nightly").await.failure().contains("the store is unavailable"));
    let page = ViewerRequest::parse("lines", "namespace=ml&collection=nightly&before=10").unwrap();
    let queries = QueryService::new(store.archive_writer.archive());
    let refusal = page.answer(&queries, logcollection_server::viewer::Basis::Store, "test").await.err().unwrap();
    assert!(refusal.store_unavailable, "{refusal}");

    let (failures, snapshot) = (store.failed_requests.load(Ordering::Relaxed), run.snapshot());
    let bring_back = async {
        while store.failed_requests.load(Ordering::Relaxed) == failures {
            tokio::task::yield_now().await;
        }
        std::fs::rename(&aside, &chunk).unwrap();
    };
    assert_eq!(alongside(analyzer.diagnose(&snapshot), bring_back).await, healthy);
}

#[tokio::test]
async fn the_last_good_run_and_other_jobs_on_the_node_are_taken_into_account() {
    let store = Fixture::new();
    let (noise, error) = ("RuntimeError: CUDA out of memory while probing 64", "error: Stale file handle");
    for (created, outcome, node, text, code) in [
        (1, Outcome::Succeeded, "m", noise.to_owned(), 0),
        (2, Outcome::Failed, "n", error.into(), 1),
        (3, Outcome::Failed, "n", format!("{noise}0\n\n{error}"), 1),
    ] {
        let run = store.run(if created == 2 { "other" } else { "train" }, created);
        run.record(Fact::Run(RunInfo { outcome, ..run.facts().run.clone() }));
        ended_pod(&run, "p", 0, node, &lines(created, &text), (created + 1, code));
        let diagnosis = RunAnalyzer::new(store.archive_writer.archive()).diagnose(&run.snapshot()).await;
        run.record(Fact::Diagnosis(Arc::new(diagnosis)));
    }
    let printed = store.plugin("why nightly").await;
    assert!(printed.text().starts_with(&format!("Job train failed: {error} (store or")), "{}", printed.text());
    assert!(printed.text().contains("Other jobs failed in the same way on node n: other."), "{}", printed.text());
}

#[tokio::test]
async fn a_sites_rules_apply_to_a_store_to_the_operators_answer_and_to_files() {
    let store = Fixture::new();
    let (rules, log) = (store.folder.path().join("rules.yaml"), store.folder.path().join("a.log"));
    let (error, rules_path) = ("ValueError: no seat is free", rules.display());
    ended_pod(&failed_run(&store), "p", 0, "n", &lines(1, error), (2, 1));
    std::fs::write(&rules, "\u{feff}rules:\r\n- {cause: NoSeat, class: Auth, pattern: no seat}\r\n").unwrap();
    std::fs::write(&log, error).unwrap();
    let stored = store.plugin(&format!("why nightly -o json --cause-rules {rules_path}")).await;
    let of_file =
        plugin(&["why", "-f", log.to_str().unwrap(), "-o", "json", "--cause-rules", &rules_path.to_string()]).await;
    for printed in [stored, of_file] {
        let failure = serde_json::from_str::<Value>(printed.text()).unwrap()["attempts"][0]["firstFailure"].take();
        assert_eq!([&failure["cause"], &failure["class"]], ["NoSeat", "Auth"]);
    }
}

#[tokio::test]
async fn a_file_needs_no_cluster_and_may_be_in_any_unicode_encoding() {
    let folder = tempfile::tempdir().unwrap();
    let (path, text) =
        (folder.path().join("train.log"), "\u{feff}loading\r\n\x1b[31mKeyError:\u{a0}'étiquette'\x1b[0m\r\n");
    let why = async || plugin(&["why", "-f", path.to_str().unwrap()]).await;
    let expected = format!(
        "KeyError: 'étiquette'. Check the code and the input at that point.\n\n\
         In {}, from line 2: Python exception (Application)\n  | KeyError: 'étiquette'\n",
        path.display()
    );
    assert!(why().await.failure().contains("train.log: No such file"));
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(why().await.text(), expected);
    }
    std::fs::write(&path, b"\x1f\x8b\x08\x00").unwrap();
    assert!(why().await.failure().contains("it is compressed"));
}

//! What `logs` shows of a run, and reading an export.

use logcollection_analysis::Termination;

use super::*;

fn container(run: &RunWriter, pod: &str, name: &str) -> StreamWriter {
    placed_stream(run, pod, name, 0, Placement { workload: "Workflow/flow".into(), ..Placement::default() })
}

fn exit(run: &RunWriter, pod: &str, container: &str, exit_code: i32) {
    let key = StreamKey::of_restart(&format!("0-{pod}"), container, 0);
    let exit = Some(Termination { exit_code, finished_at: Some(at(9)), ..Termination::default() });
    let facts = StreamFacts { exit, ..StreamFacts::clone(&run.facts().streams[&key]) };
    run.record(Fact::Stream { key, value: Some(Arc::new(facts)) });
}

#[tokio::test]
async fn argos_executor_is_left_out_for_people_unless_it_failed() {
    let store = Fixture::new();
    let run = store.run_of("all", "Workflow", "flow", 1);
    for (second, name) in (1..).zip(["init", "main", "wait"]) {
        write(container(&run, "p", name), &[(second, format!("{name}\n"))]);
    }
    let folded = store.plugin("logs flow").await;
    assert_eq!(folded.text(), "main\n");
    assert!(folded.err.starts_with("Argo's executor is left out (2 lines)"), "{folded:?}");
    for (flags, text) in [
        ("--raw", "init\nmain\nwait\n"),
        ("--all-containers --prefix=false", "init\nmain\nwait\n"),
        ("-c wait -c main --prefix=false", "main\nwait\n"),
    ] {
        let printed = store.plugin(&format!("logs flow {flags}")).await;
        assert_eq!((printed.text(), &*printed.err), (text, ""), "{flags}");
    }
    assert_eq!(store.plugin("logs flow -o json").await.text().lines().count(), 3);
    exit(&run, "p", "wait", 64);
    assert_eq!(store.plugin("logs flow --prefix=false").await.text(), "main\nwait\n");
    write(placed_stream(&store.run("job", 2), "p", "init", 0, Placement::default()), &[(1, "mine\n")]);
    assert_eq!(store.plugin("logs job").await.text(), "mine\n");
}

#[tokio::test]
async fn the_executor_is_left_out_of_a_resource_step_that_makes_no_job() {
    let store = Fixture::new();
    let run = store.run_of("all", "Workflow", "flow", 1);
    write(container(&run, "read", "main"), &[(1, "kubectl get\n")]);
    write(container(&run, "use", "main"), &[(2, "mine\n")]);
    let mut record = PodRecord::clone(&run.facts().pods["0-read"]);
    record.pod.runs_executor = true;
    run.record(Fact::Pod(Arc::new(record)));
    assert_eq!(store.plugin("logs flow").await.text(), "mine\n");
}

#[tokio::test]
async fn a_follow_shows_the_executor_once_it_fails() {
    let (store, out) = (Fixture::new(), Watched::default());
    let run = store.run_of("all", "Workflow", "flow", 1);
    write(container(&run, "p", "wait"), &[(1, "cannot save\n")]);
    write(container(&run, "p", "main"), &[(2, "done\n")]);
    let steps = async {
        out.shows("done").await;
        exit(&run, "p", "wait", 64);
        fail(&run);
    };
    alongside(plugin_at_to(&mut out.clone(), store.server, "logs flow -f --prefix=false"), steps).await;
    assert_eq!(out.lines(), "done,cannot save");
}

#[tokio::test]
async fn filters_match_the_text_as_it_is_shown() {
    let store = Fixture::new();
    let lines = ["\x1b[1;31mERROR\x1b[0m: disk\n", "ERROR: disk\rfine\n", "windows\r\n"];
    write(stream(&store.run("train", 1), "p"), &lines.map(|line| (1, line)));
    // Stored frames are passed over whole, by a search of their own.
    store.archive_writer.flush().await;
    for (filter, text) in
        [(r"-i ERROR:\sdisk", lines[0]), ("-i 31m", ""), ("-i s$", lines[2]), ("-e ^ERROR:|ws", "fine\n")]
    {
        assert_eq!(store.directly(&format!("logs train {filter}")).await.text(), text, "{filter}");
    }
}

#[tokio::test]
async fn a_json_line_has_the_rank_by_which_the_filter_would_choose_it() {
    let store = Fixture::new();
    let run = store.run("train", 1);
    write(stream(&run, "a"), &[(1, "[rank0]: hello\n"), (2, "unmarked\n")]);
    write(stream(&run, "b"), &[(3, "[rank1]: hello\n"), (4, "[rank2]: hello\n"), (5, "unmarked\n")]);
    let printed = store.plugin("logs train -o json").await;
    let ranks = printed.text().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["rank"].as_u64());
    assert_eq!(Vec::from_iter(ranks), [Some(0), Some(0), Some(1), Some(2), None]);
}

#[tokio::test]
async fn an_export_reads_as_the_store_did() {
    let (store, out) = (Fixture::new(), tempfile::tempdir().unwrap());
    let (run, reason) = (store.run("train", 1), logcollection_api::GapReason::Rotated);
    let mut lines = batch(&[(1, "one\n"), (4, "Value"), (5, "Error: bad\n"), (6, "no end")]);
    lines.gaps.push(logcollection_archive::Gap { reason, after: Some(at(1)), before: None, record: 1, found: at(2) });
    stream(&run, "a").try_append(&lines).unwrap();
    write(stream(&run, "b"), &[(2, &b"\xff two\n"[..]), (3, b"three\n")]);
    exit(&run, "a", "main", 1);
    fail(&run);
    let folder = out.path().join("train").display().to_string();
    for flag in ["", " --tar"] {
        store.through_operator(&format!("export job/train --out-dir {folder}{flag}")).await.text();
    }
    let read =
        async |place: &str, command: &str| plugin(&Vec::from_iter(command.split(' ').chain(["--store", place]))).await;
    for command in ["logs train --timestamps", "logs nightly -o json", "streams train -o json", "why train", "grep e"] {
        for place in [folder.clone(), format!("{folder}.tar.gz")] {
            assert_eq!(read(&place, command).await.without_store(&place), store.directly(command).await, "{command}");
        }
    }

    let why = read(&folder, "why train").await;
    let (_, hint) = why.text().split_once("More: kubectl logcollection ").unwrap();
    let printed = plugin(&Vec::from_iter(hint.split_whitespace())).await;
    assert!(String::from_utf8_lossy(&printed.out).contains("ValueError: bad"), "{printed:?}");

    // As 0.1.0 wrote it.
    std::fs::remove_file(format!("{folder}/.index.jsonl.zst")).unwrap();
    let printed = read(&folder, "logs train --pod a --raw").await;
    assert_eq!(printed.text(), "one\nValueError: bad\nno end");
    assert!(printed.err.contains("no times of their own") && printed.err.contains("gap (Rotated)"), "{printed:?}");

    let manifest = std::fs::read_to_string(format!("{folder}/manifest.json")).unwrap();
    std::fs::write(format!("{folder}/manifest.json"), manifest.replace("a/stdout.log", "../train.tar.gz")).unwrap();
    assert!(read(&folder, "logs train").await.failure().contains("../train.tar.gz is no file of the export"));
}

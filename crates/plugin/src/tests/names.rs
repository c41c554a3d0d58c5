//! Finding a run by its name.

use logcollection_archive::Archive;
use logcollection_query::StreamSelector;

use super::*;
use crate::resolver::Resolver;
use crate::source::Source;

fn in_job(workload: &str, step: &str) -> Placement {
    Placement { workload: workload.into(), step: Some(step.into()), ..Placement::default() }
}

#[tokio::test]
async fn a_name_is_a_collection_if_there_is_one_and_else_a_run() {
    let store = Fixture::new();
    write(stream(&store.run("resnet", 1), "p"), &[(1, "resnet\n")]);
    write(stream(&store.run("bert", 2), "p"), &[(2, "bert\n")]);
    write(stream(&store.run_of("all", "Job", "nightly", 3), "p"), &[(3, "job\n")]);
    write(stream(&store.run_of("all", "Workflow", "resnet", 0), "p"), &[(0, "workflow\n")]);
    for (name, text) in [
        ("nightly", "bert\n"),
        ("job/nightly", "job\n"),
        ("bert", "bert\n"),
        ("uid-1", "resnet\n"),
        ("jobs.batch/resnet", "resnet\n"),
        ("workflow/resnet", "workflow\n"),
        ("resnet --run uid-0", "workflow\n"),
        ("bert -A", "bert\n"),
    ] {
        assert_eq!(store.plugin(&format!("logs {name}")).await.text(), text, "{name}");
    }
    assert_eq!(store.plugin("list resnet -o json").await.column("kind"), ["Workflow", "Job"]);
    assert_eq!(store.plugin("streams resnet -o json").await.column("runUID"), ["uid-0", "uid-1"]);
    assert!(store.plugin("why bert").await.text().contains("Job bert"));
    for (name, hint) in [("resnte", "did you mean resnet?"), ("wf/bert", "did you mean job/bert?")] {
        assert!(store.plugin(&format!("logs {name}")).await.failure().contains(hint), "{name}");
    }
}

#[tokio::test]
async fn leaving_runs_out_is_said_and_no_other_namespace_is_guessed() {
    let store = Fixture::new();
    write(stream(&store.run("train", 1), "p"), &[(1, "FileNotFound\n")]);
    for name in ["nightly", "train"] {
        assert_eq!(store.plugin(&format!("logs {name}")).await.err, "");
    }
    write(stream(&store.run("train", 2), "p"), &[(2, "fine\n")]);
    for (command, among) in [("logs nightly -i File", "several runs of collection nightly"), ("why train", "2 runs")] {
        let said = store.plugin(command).await.err;
        assert!(said.starts_with(&format!("This is only job/train, the newest of {among}")), "{said}");
    }
    assert_eq!(store.plugin("logs train --run uid-1").await.err, "");
    write(stream(&store.run_in("web", "web-1", "train", 3), "p"), &[(3, "x\n")]);
    write(stream(&store.run_in("web", "web-1", "crawl", 4), "p"), &[(4, "x\n")]);
    assert!(store.plugin("logs job/train -A").await.failure().contains("(ml, web); choose one with -n"));
    assert!(store.plugin("logs crawl").await.failure().contains("it is stored in namespace web"));
}

#[tokio::test]
async fn a_job_inside_a_run_is_found_also_when_an_older_run_has_its_name() {
    let store = Fixture::new();
    write(stream(&store.run("fit", 1), "p"), &[(1, "alone\n")]);
    let workflow = store.run_of("all", "Workflow", "pipeline", 2);
    write(placed_stream(&workflow, "load", "main", 0, in_job("Workflow/pipeline", "load")), &[(2, "loading\n")]);
    write(placed_stream(&workflow, "fit-0", "main", 0, in_job("Job/fit", "train")), &[(3, "inside\n")]);
    let link = serde_json::json!({"child": {"apiVersion": "batch/v1", "kind": "Job", "name": "fit", "uid": "child"}});
    workflow.record(Fact::Link { key: "step".into(), value: serde_json::from_value(link).unwrap() });
    store.finish(workflow).await;
    let printed = store.plugin("logs job/fit").await;
    assert_eq!(printed.text(), "inside\n");
    assert!(printed.err.contains("the newest of 2 runs"), "{printed:?}");
    assert_eq!(store.plugin("streams job/fit -o json").await.column("pod"), ["p", "fit-0"]);
    let why: Value = serde_json::from_str(store.plugin("why job/fit -o json").await.text()).unwrap();
    assert_eq!(Vec::from_iter(why["attempts"].as_array().unwrap().iter().map(|it| &it["step"])), ["train"]);
    let hint = store.plugin("logs job/fit --attempt 7").await;
    assert!(hint.failure().contains("`streams job/fit -n ml --run uid-2`"), "{hint:?}");
}

#[tokio::test]
async fn a_late_collection_does_not_hide_the_logs() {
    let store = Fixture::new();
    write(stream(&store.run_of("all", "Job", "train", 1), "p"), &[(1, "kept\n")]);
    fail(&store.run_of("train", "Job", "train", 1));
    for name in ["train", "job/train", "uid-1"] {
        assert_eq!(store.plugin(&format!("logs {name}")).await.text(), "kept\n", "{name}");
    }
    assert!(store.plugin("streams train").await.err.contains("these are from all"));
    assert!(store.plugin("grep kept train").await.text().ends_with(" kept\n"));
    assert_eq!(store.plugin("runs -o json").await.column("collection"), ["all"]);
    let link = logcollection_server::viewer::ViewerRequest::parse("runs", "namespace=ml&run=uid-1").unwrap();
    let queries = QueryService::new(store.archive_writer.archive());
    let holders = link.answer(&queries, logcollection_server::viewer::Basis::Store, "test").await.unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&holders.0).unwrap()["items"][0]["collection"], "all");
}

#[tokio::test]
async fn one_run_by_name_takes_at_most_ten_requests_however_many_there_are() {
    let store = Fixture::new();
    for number in 0..40 {
        let run = store.run(&format!("job-{number}"), number);
        write(stream(&run, "p"), &[(number, "x\n")]);
        store.finish(run).await;
    }
    store.archive_writer.flush().await;
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    let counted = Store::open(store.folder.path().to_str().unwrap()).unwrap();
    let counted = counted.observed_by(move |_| _ = counter.fetch_add(1, Ordering::Relaxed));
    let scope = Scope { namespace: Some("ml".into()), ..Scope::default() };
    let resolver = Resolver::new(Source::Store(QueryService::new(Archive::new(counted))), scope);
    for (name, run) in [("job-30", None), ("job/job-31", None), ("nightly", Some("job-32".to_owned()))] {
        let (mut out, mut err) = (io::sink(), io::sink());
        let (console, selector) =
            (&mut Console::new(&mut out, &mut err, false), StreamSelector { run, ..Default::default() });
        let mut reader = resolver.log(name, selector, Default::default(), console).await.unwrap();
        assert!(reader.next(console).await.unwrap().is_some());
        let made = requests.swap(0, Ordering::Relaxed);
        assert!(made <= 10, "{name}: {made}");
    }
}

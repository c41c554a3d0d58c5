//! Following a run, and outlasting a connection that breaks.

use std::net::SocketAddr;

use logcollection_api::{GapReason, Outcome};
use logcollection_archive::Gap;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::*;

/// Output that a test can wait on.
struct Watched(watch::Sender<String>);

impl Write for Watched {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send_modify(|text| text.push_str(str::from_utf8(bytes).unwrap()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn append(stream: &mut StreamWriter, pieces: &[(i64, &str)]) {
    stream.try_append(&Batch { ending: None, ..batch(pieces) }).unwrap();
}

/// All that `logs -f` prints of a run that goes on once the follow has printed `cue`.
async fn follow(flags: &[&str], cue: &str) -> String {
    let store = Fixture::new();
    let run = store.run("train", 1);
    let mut first = stream(&run, "a");
    append(&mut first, &[(1, "1\n"), (2, "2 hit\n"), (3, "3\n"), (4, "4 h")]);
    let (sender, mut printed) = watch::channel(String::new());
    let go_on = async {
        printed.wait_for(|text| text.contains(cue)).await.unwrap();
        write(first, &[(5, "it\n"), (6, "5\n"), (7, "6\n")]);
        write(placed_stream(&run, "a", "main", 0, Placement { attempt: 1, ..Placement::default() }), &numbers(8..11));
        write(stream(&store.run("newer", 2), "b"), &[(12, "another run\n")]);
        run.record(Fact::Run(RunInfo { outcome: Outcome::Failed, ..run.facts().run.clone() }));
    };
    let args = [&["logs", "nightly", "-f", "--prefix=false", "-n", "ml", "--store", store.location()], flags].concat();
    let mut out = Watched(sender);
    let both = futures::future::join(plugin_to(&mut out, &args), go_on);
    let (ended, ()) = tokio::time::timeout(Duration::from_secs(120), both).await.expect("the follow ends");
    assert_eq!(ended, (Verdict::Clean, String::new()));
    Vec::from_iter(printed.borrow().lines()).join(",")
}

#[tokio::test]
async fn a_follow_names_its_first_pod_before_there_is_a_second() {
    let store = Fixture::new();
    let run = store.run("train", 1);
    write(stream(&run, "a"), &[(1, "x\n")]);
    run.record(Fact::Run(RunInfo { outcome: Outcome::Failed, ..run.facts().run.clone() }));
    assert_eq!(store.directly("logs nightly -f").await.text(), "[a/main] x\n");
    assert_eq!(store.directly("logs nightly -f --pod a").await.text(), "x\n");
}

fn numbers(range: std::ops::Range<i64>) -> Vec<(i64, String)> {
    range.map(|number| (number, format!("{number}\n"))).collect()
}

#[tokio::test]
async fn a_follow_crosses_attempts_and_ends_with_its_run() {
    assert_eq!(follow(&["--tail", "2"], "3\n").await, "3,4 hit,5,6,8,9,10");
}

#[tokio::test]
async fn a_filter_carries_on_from_one_read_to_the_next() {
    assert_eq!(follow(&["-i", "hit"], "2 hit\n").await, "2 hit,4 hit");
    assert_eq!(follow(&["-i", "^5", "-i", "^1$", "-B", "2"], "1\n").await, "1,3,4 hit,5");
    assert_eq!(follow(&["-i", "^2", "--after-context", "3"], "3\n").await, "2 hit,3,4 hit,5");
}

/// Passes connections on, and cuts the first few after these numbers of bytes.
async fn flaky_proxy(server: SocketAddr, cuts: [u64; 2]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        for limit in cuts.into_iter().chain([u64::MAX]) {
            let (mut asked, mut answer) = listener.accept().await.unwrap().0.into_split();
            let (answered, mut ask) = TcpStream::connect(server).await.unwrap().into_split();
            tokio::spawn(async move { tokio::io::copy(&mut asked, &mut ask).await });
            tokio::io::copy(&mut answered.take(limit), &mut answer).await.ok();
        }
    });
    address
}

#[tokio::test]
async fn a_read_that_is_cut_resumes_exactly() {
    let (store, out) = (Fixture::new(), tempfile::tempdir().unwrap());
    let (run, mut random) = (store.run("train", 1), fastrand::Rng::with_seed(1));
    // Random text does not compress, so each response has several batches to cut between.
    let lines = Vec::from_iter((0..600).map(|second| {
        (second, String::from_iter(std::iter::repeat_with(|| random.alphanumeric()).take(500).chain(['\n'])))
    }));
    ["a", "b"].into_iter().for_each(|pod| write(stream(&run, pod), &lines));
    for command in ["logs nightly --tail 550", "logs nightly -i ^[a-z] -C 1"] {
        let printed = plugin_at(flaky_proxy(store.server, [100_000, 60_000]).await, command).await;
        assert!(printed.text() == store.directly(command).await.text(), "{command}");
    }
    let export = format!("export nightly --out-dir {}", out.path().display());
    plugin_at(flaky_proxy(store.server, [100_000, 250_000]).await, &export).await.text();
    for pod in ["a", "b"] {
        let exported = std::fs::read_to_string(out.path().join(pod).join("stdout.log")).unwrap();
        assert!(exported == String::from_iter(lines.iter().map(|(_, line)| line.as_str())), "{pod}");
    }
}

#[tokio::test]
async fn a_follow_misses_no_stored_line_when_lines_that_it_printed_are_lost() {
    let (old, new) = (Fixture::new(), Fixture::new());
    append(&mut stream(&old.run("train", 1), "a"), &[(1, "1\n"), (2, "2\n"), (3, "3\n"), (4, "4\n")]);
    // The new leader had line 1 in the store, and the kubelet had rotated 2 and 3 away.
    let (run, mut carried_on) = (new.run("train", 1), batch(&numbers(4..9)));
    append(&mut stream(&run, "a"), &[(1, "1\n")]);
    carried_on.gaps.push(Gap {
        reason: GapReason::Rotated,
        after: Some(at(1)),
        before: Some(at(4)),
        record: 0,
        found: at(9),
    });
    run.stream(&run.snapshot().streams()[0].key).try_append(&carried_on).unwrap();
    run.record(Fact::Run(RunInfo { outcome: Outcome::Failed, ..run.facts().run.clone() }));

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, leaders) = (listener.local_addr().unwrap(), [old.server, new.server]);
    tokio::spawn(async move {
        for turn in 0.. {
            let (mut client, mut server) =
                (listener.accept().await.unwrap().0, TcpStream::connect(leaders[turn.min(1)]).await.unwrap());
            let mut head = [0; 4096];
            let length = client.read(&mut head).await.unwrap();
            let head = str::from_utf8(&head[..length]).unwrap().replacen("\r\n", "\r\nConnection: close\r\n", 1);
            server.write_all(head.as_bytes()).await.unwrap();
            tokio::io::copy(&mut server, &mut client).await.unwrap();
        }
    });
    let printed = plugin_at(address, "logs nightly -f --prefix=false").await;
    assert_eq!(printed.text(), "1\n2\n3\n4\n5\n6\n7\n8\n");
    assert!(printed.err.contains("Rotated"), "{}", printed.err);
}

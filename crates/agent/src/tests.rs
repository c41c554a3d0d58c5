//! The agent against a folder that is treated as a kubelet would.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flate2::write::GzEncoder;
use jiff::Timestamp;
use prometheus::Registry;

use crate::folder::LogFolder;
use crate::holds::{HoldLimits, Holds};
use crate::wire::{Connection, FilePosition, Need, Operation, PodRef, Read, Reply, Request, Start};

const HOLE: &str = "...\n";
const ROOMY: HoldLimits = HoldLimits { bytes: 1 << 30, time: Duration::from_secs(3600), max_files: 5 };

struct Node {
    folder: tempfile::TempDir,
    holds: Arc<Holds>,
}

fn pod() -> PodRef {
    PodRef { namespace: "ml".into(), name: "train".into(), uid: "1".into() }
}

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn line(second: i64) -> String {
    format!("{} stdout F line {second}\n", time(second))
}

impl Node {
    fn new(limits: HoldLimits) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir_all(folder.path().join("pods/ml_train_1")).unwrap();
        let root = LogFolder::open(&folder.path().join("pods")).unwrap();
        Self { holds: Arc::new(Holds::new(root, limits, &Registry::new()).unwrap()), folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("pods/ml_train_1").join(name)
    }

    /// The file looks old, so that no read waits for it to settle.
    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let mut file = fs::File::create(self.path(name)).unwrap();
        file.write_all(content.as_ref()).unwrap();
        file.set_modified(time(0).into()).unwrap();
        self.holds.scan();
    }

    /// As a kubelet that keeps `max_files` does it. The new file's one line has that time.
    fn rotate(&self, second: i64, max_files: usize) {
        let names = fs::read_dir(self.path("main")).unwrap().map(|entry| entry.unwrap().path());
        let mut rotated = Vec::from_iter(names.filter(|path| !path.ends_with("0.log")));
        rotated.sort();
        for path in rotated.split_off(rotated.len().saturating_sub(max_files - 2)) {
            if path.extension().is_some_and(|extension| extension != "gz") {
                let name = format!("main/{}.gz", path.file_name().unwrap().display());
                self.write(&name, gzip(&fs::read_to_string(&path).unwrap()));
                fs::remove_file(path).unwrap();
            }
        }
        rotated.into_iter().for_each(|path| fs::remove_file(path).unwrap());
        fs::rename(self.path("main/0.log"), self.path(&format!("main/0.log.19700101-{second:06}"))).unwrap();
        self.write("main/0.log", line(second));
    }

    fn remove(&self, container: &str) {
        fs::remove_dir_all(self.path(container)).unwrap();
        self.holds.scan();
    }

    fn hold(&self, holder: &str, needs: &[(&str, Need)]) -> Vec<(String, u32)> {
        let needs = Vec::from_iter(needs.iter().map(|(container, need)| (container.to_string(), *need)));
        let last_runs = self.holds.hold(holder, &pod(), &needs).unwrap();
        self.holds.scan();
        last_runs
    }

    /// The first reply, and the data after it, with `HOLE` where a file is missing.
    async fn ask(&self, pod: PodRef, container: &str, start: Start) -> (Reply, String) {
        let (near, far) = tokio::io::duplex(1 << 16);
        tokio::spawn(super::serve::answer(self.holds.clone(), far));
        let ask = Operation::Read(Read { container: container.into(), restart: 0, start, follow: false });
        let (mut call, mut text) = (Connection::new(near), Vec::new());
        call.ask(&Request { holder: "a".into(), pod, ask }).await.unwrap();
        let first = call.reply().await.unwrap();
        while let Ok(reply) = call.reply().await {
            match reply {
                Reply::Data(data) => text.extend(data),
                Reply::File { after_hole: true, .. } => text.extend(HOLE.bytes()),
                _ => {}
            }
        }
        (first, String::from_utf8(text).unwrap())
    }

    async fn read(&self, container: &str) -> (Reply, String) {
        self.ask(pod(), container, Start::Oldest).await
    }
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn a_late_read_gets_compressed_and_rotated_files_once_each() {
    let node = Node::new(ROOMY);
    node.write("main/0.log.19700101-000003.gz", gzip(&(line(1) + &line(2))));
    node.write("main/0.log.19700101-000004", line(3));
    node.write("main/0.log.19700101-000004.gz", gzip(&line(3)));
    node.write("main/0.log.19700101-000005", line(4));
    node.write("main/0.log.19700101-000005.tmp", "half a gzip");
    node.write("main/0.log", line(5));
    assert_eq!(node.read("main").await.1, (1..=5).map(line).collect::<String>());
    let second_line = Start::At(FilePosition { file: time(1), byte: line(1).len() as u64 });
    assert_eq!(node.ask(pod(), "main", second_line).await.1, (2..=5).map(line).collect::<String>());
}

#[tokio::test]
async fn a_late_read_is_told_exactly_whether_the_start_is_gone_however_many_files_the_kubelet_keeps() {
    for (max_files, files) in (2..=7).flat_map(|max_files| (1..=8).map(move |files| (max_files, files))) {
        let node = Node::new(ROOMY);
        node.write("main/0.log", line(1));
        for second in 2..=files {
            node.holds.survey(Instant::now());
            node.rotate(second, max_files as usize);
        }
        let (reply, text) = node.read("main").await;
        let kept = String::from_iter((1.max(files - max_files + 1)..=files).map(line));
        let is_whole = files <= max_files;
        assert!(matches!(reply, Reply::Found { from_start, .. } if from_start == is_whole), "{files} of {max_files}");
        assert_eq!(text, if is_whole { kept } else { HOLE.to_owned() + &kept });
    }
}

#[tokio::test]
async fn a_log_that_was_rotated_before_the_agent_looked_may_lack_its_start() {
    for (max_files, files, had_room) in [(2, 3, true), (5, 4, true), (5, 6, false)] {
        let node = Node::new(ROOMY);
        node.write("main/0.log", line(1));
        (2..=files).for_each(|second| node.rotate(second, max_files));
        node.holds.survey(Instant::now());
        assert_eq!(node.read("main").await.0, Reply::Found { from_start: false, had_room });
    }
}

#[tokio::test]
async fn a_log_that_began_and_was_rotated_between_two_surveys_is_whole_unless_a_second_rotation_fits() {
    for (since_survey, from_start) in [(0, true), (3, false)] {
        let node = Node::new(ROOMY);
        node.holds.survey(Instant::now() - Duration::from_secs(since_survey));
        node.write("main/0.log", line(1));
        node.rotate(2, 5);
        node.holds.survey(Instant::now());
        assert_eq!(node.read("main").await, (Reply::Found { from_start, had_room: true }, line(1) + &line(2)));
    }
}

#[tokio::test]
async fn removed_files_are_held_until_every_holder_has_stored_them() {
    let node = Node::new(ROOMY);
    for holder in ["a", "b"] {
        assert_eq!(node.hold(holder, &[("main", Need::default())]), []);
    }
    node.write("main/0.log", line(1));
    fs::rename(node.path("main/0.log"), node.path("main/0.log.19700101-000002")).unwrap();
    node.write("main/0.log", line(2));
    node.write("main/1.log", line(3));
    node.remove("main");

    let past_the_first = [("main", Need { restart: 0, file: Some(time(2)) })];
    assert_eq!(node.hold("a", &past_the_first), [("main".to_owned(), 1)]);
    assert_eq!(node.read("main").await.1, line(1) + &line(2));
    node.hold("b", &[]);
    assert_eq!(
        node.read("main").await,
        (Reply::Found { from_start: false, had_room: true }, HOLE.to_owned() + &line(2))
    );
    node.hold("a", &[]);
    assert_eq!(node.read("main").await.0, Reply::Missing);
}

#[tokio::test]
async fn the_largest_holder_gives_way_at_the_cap_and_all_do_in_time() {
    for (limits, small_is_kept) in
        [(HoldLimits { bytes: 200_000, ..ROOMY }, true), (HoldLimits { time: Duration::ZERO, ..ROOMY }, false)]
    {
        let node = Node::new(limits);
        node.hold("a", &[("small", Need::default()), ("large", Need::default())]);
        node.write("small/0.log", line(1));
        node.write("large/0.log", line(1).repeat(10_000));
        assert_eq!(node.read("large").await.1.lines().count(), 10_000, "files that exist cost nothing");
        node.remove("small");
        node.remove("large");
        assert_eq!(node.read("large").await.0, Reply::Missing);
        assert_eq!(node.read("small").await.1 == line(1), small_is_kept);
    }
}

#[tokio::test]
async fn no_name_or_link_leads_outside_the_folder() {
    let node = Node::new(ROOMY);
    node.write("../../outside/0.log", line(1));
    let outside = node.folder.path().join("outside");
    node.write("linked-file/other", "");
    symlink(outside.join("0.log"), node.path("linked-file/0.log")).unwrap();
    symlink(&outside, node.path("linked-folder")).unwrap();
    symlink(node.folder.path(), node.path("../ml_train_2")).unwrap();

    assert_eq!(node.read("linked-file").await.0, Reply::Missing);
    assert_eq!(node.read("linked-folder").await.0, Reply::Missing);
    assert_eq!(node.ask(PodRef { uid: "2".into(), ..pod() }, "outside", Start::Oldest).await.0, Reply::Missing);
    for container in ["../../outside", outside.to_str().unwrap(), "..", "", "a\0"] {
        assert!(matches!(node.read(container).await.0, Reply::Refused(_)), "{container}");
    }
    let climbing = PodRef { uid: "1/../..".into(), ..pod() };
    assert!(matches!(node.ask(climbing, "outside", Start::Oldest).await.0, Reply::Refused(_)));
}

#[tokio::test]
async fn another_format_is_left_to_the_kubelet() {
    let node = Node::new(ROOMY);
    node.write("main/0.log", r#"{"log":"hello world\n","stream":"stdout","time":"2026-01-01T00:00:00Z"}"#);
    assert_eq!(node.read("main").await.0, Reply::Missing);
}

#[tokio::test]
async fn files_that_came_and_went_between_two_scans_leave_a_hole() {
    // With a compressed copy of the last file that was seen, nothing can be missing.
    for (oldest_left, between) in [(3, HOLE.to_owned() + &line(3)), (1, String::new())] {
        let node = Node::new(ROOMY);
        node.hold("a", &[("main", Need::default())]);
        node.write("main/0.log", line(1));
        fs::remove_file(node.path("main/0.log")).unwrap();
        for second in [oldest_left, 4, 5] {
            let mut file = fs::File::create(node.path(&format!("main/0.log.{second}.gz"))).unwrap();
            file.write_all(&gzip(&line(second))).unwrap();
            file.set_modified(time(0).into()).unwrap();
        }
        node.write("main/0.log", line(6));
        assert_eq!(node.read("main").await.1, line(1) + &between + &String::from_iter((4..=6).map(line)));
    }
}

#[tokio::test]
async fn a_folder_that_has_long_been_unchanged_is_listed_again_when_it_changes_or_is_replaced() {
    let node = Node::new(ROOMY);
    let age_folder = || {
        fs::File::open(node.path("main")).unwrap().set_modified(time(0).into()).unwrap();
        node.holds.scan();
    };
    node.hold("a", &[("main", Need::default())]);
    node.write("main/0.log", line(1));
    age_folder();
    node.rotate(2, 5);
    age_folder();
    node.remove("main");
    node.write("main/1.log", line(3));
    assert_eq!(node.hold("a", &[("main", Need::default())]), [("main".to_owned(), 1)]);
    assert_eq!(node.read("main").await.1, line(1) + &line(2));
}

#[tokio::test]
async fn a_truncated_file_is_left_to_the_kubelet() {
    let node = Node::new(ROOMY);
    node.hold("a", &[("main", Need::default())]);
    node.write("main/0.log", line(1));
    node.write("main/0.log", "");
    node.write("main/0.log", line(2) + &line(3));
    assert_eq!(node.read("main").await.0, Reply::Missing);
}

#[tokio::test]
async fn files_whose_times_go_back_are_left_to_the_kubelet() {
    let node = Node::new(ROOMY);
    node.hold("a", &[("main", Need::default())]);
    node.write("main/0.log", line(100));
    fs::rename(node.path("main/0.log"), node.path("main/0.log.1")).unwrap();
    node.write("main/0.log", line(50));
    assert_eq!(node.read("main").await.0, Reply::Missing);
}

//! The follower against a model of the kubelet: whatever happens, each line is stored once, or a gap says that it is not.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use logcollection_analysis::{Container, ContainerState, Termination};
use logcollection_api::GapReason;
use logcollection_archive::{Batch, Cursor, Ending, Entry, Gap, StreamKey};
use prometheus::IntCounter;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::assembler::Sketch;
use super::model::{Fault, Model, Written};
use super::{Counters, Follower, Instance, Standing, probe};
use crate::testing::Bench;

#[derive(Clone, Copy, Debug)]
enum Step {
    Print(usize),
    /// A line stamped so many microseconds before the last; 0 makes a twin.
    PrintBack(i64),
    PrintHuge,
    Wait(u64),
    /// It first waits out the 10 s that kubelets leave between rotations, printing if `busy`.
    Rotate {
        busy: bool,
        cuts_line: bool,
    },
    Fault(Fault),
    /// kill -9, and a new start after so many milliseconds.
    KillOperator(u64),
}

struct World {
    model: Model,
    bench: Bench,
    standing: watch::Sender<Standing>,
    follower: Option<JoinHandle<()>>,
    printed: Vec<Vec<u8>>,
    rotated: Instant,
}

fn instance() -> Instance {
    Instance { pod_uid: "u".into(), container: "main".into(), container_id: Some("c".into()), ..Default::default() }
}

fn key() -> StreamKey {
    StreamKey::of_container("u", "main", "c")
}

impl World {
    async fn new(may_follow: bool) -> Self {
        Self::on(Bench::new().await, may_follow).await
    }

    fn unwatched(bench: Bench, may_follow: bool) -> Self {
        let standing = watch::Sender::default();
        let world = Self {
            model: Model::new(may_follow),
            bench,
            standing,
            follower: None,
            printed: Vec::new(),
            rotated: Instant::now(),
        };
        world.publish();
        world
    }

    async fn on(bench: Bench, may_follow: bool) -> Self {
        let mut world = Self::unwatched(bench, may_follow);
        world.start();
        // What rotates away before the first read cannot be known, so each story starts with a line that is read.
        world.take(Step::Print(1)).await;
        sleep(Duration::from_secs(3)).await;
        world
    }

    fn publish(&self) {
        self.standing.send_replace(
            self.model.node.lock().unwrap().pod.as_ref().map(|pod| instance().standing(pod)).unwrap_or_default(),
        );
    }

    fn start(&mut self) {
        let counter = IntCounter::new("unused", "unused").unwrap();
        let counters = Counters { lines: counter.clone(), bytes: counter.clone(), reconnects: counter };
        let follower = Follower::new(
            self.model.clone(),
            instance(),
            self.bench.run.stream(&key()),
            self.standing.subscribe(),
            None,
            counters,
        );
        self.follower = Some(tokio::spawn(async { follower.run(CancellationToken::new()).await.unwrap() }));
    }

    fn write(&self, time: Timestamp, text: &[u8], ends: bool) {
        self.model.node.lock().unwrap().files.last_mut().unwrap().push(Written { time, text: text.into(), ends });
    }

    fn next_line(&mut self, padding: usize) -> Vec<u8> {
        self.printed.push(format!("#{0} {1} {0}", self.printed.len(), "x".repeat(padding)).into_bytes());
        self.printed.last().unwrap().clone()
    }

    async fn print(&mut self, padding: usize) {
        sleep(Duration::from_millis(1)).await;
        let line = self.next_line(padding);
        self.write(self.model.now(), &line, true);
    }

    async fn take(&mut self, step: Step) {
        match step {
            Step::Print(lines) => {
                for _ in 0..lines {
                    self.print(40).await;
                }
            }
            Step::PrintBack(micros) => {
                self.print(40).await;
                let line = self.next_line(40);
                self.write(self.model.now() - SignedDuration::from_micros(micros), &line, true);
            }
            Step::PrintHuge => self.print(200_000).await,
            Step::Wait(millis) => sleep(Duration::from_millis(millis)).await,
            Step::Rotate { busy, cuts_line } => {
                while self.rotated.elapsed() < Duration::from_secs(10) {
                    sleep(Duration::from_millis(500)).await;
                    if busy {
                        self.print(40).await;
                    }
                }
                // Only a file with something in it is rotated.
                self.print(40).await;
                sleep(Duration::from_millis(1)).await;
                let line = cuts_line.then(|| self.next_line(60));
                line.iter().for_each(|line| self.write(self.model.now(), &line[..30], false));
                self.model.node.lock().unwrap().files.push(Vec::new());
                self.rotated = Instant::now();
                sleep(Duration::from_millis(1)).await;
                line.iter().for_each(|line| self.write(self.model.now(), &line[30..], true));
            }
            Step::Fault(fault) => self.model.inflict(fault),
            Step::KillOperator(millis) => {
                self.follower.take().unwrap().abort();
                sleep(Duration::from_millis(millis)).await;
                self.start();
            }
        }
    }

    /// Returns the stored lines, with `None` for each gap.
    async fn finish(&mut self, last_words: bool, deleted: bool) -> Vec<Option<Vec<u8>>> {
        if last_words {
            sleep(Duration::from_millis(1)).await;
            let line = self.next_line(5);
            self.write(self.model.now(), &line, false);
        }
        self.model.node.lock().unwrap().exited = true;
        sleep(Duration::from_millis(300)).await;
        self.model.show_exit();
        self.model.node.lock().unwrap().pod.take_if(|_| deleted);
        self.publish();
        tokio::time::timeout(Duration::from_secs(600), self.follower.take().unwrap()).await.unwrap().unwrap();
        assert!(matches!(
            (self.bench.run.position(&key()).ending, deleted),
            (Some(Ending::Finished), _) | (Some(_), true)
        ));

        let (mut lines, mut line) = (Vec::new(), Vec::new());
        for entry in self.bench.entries(&key()).await {
            match entry {
                Entry::Record(record) => {
                    line.extend(record.bytes);
                    lines.extend(record.ends_line.then(|| Some(std::mem::take(&mut line))));
                }
                Entry::Gap(_) => {
                    lines.extend((!line.is_empty()).then(|| Some(std::mem::take(&mut line))).into_iter().chain([None]))
                }
            }
        }
        lines.extend((!line.is_empty()).then_some(Some(line)));
        lines
    }

    /// Returns how many gaps there are.
    fn check(&self, stored: &[Option<Vec<u8>>]) -> usize {
        let (mut expected, mut after_gap) = (0, false);
        for (at, line) in stored.iter().enumerate() {
            let Some(line) = line else {
                after_gap = true;
                continue;
            };
            let shown = String::from_utf8_lossy(&line[..line.len().min(80)]);
            match self.printed.iter().position(|printed| printed == line) {
                Some(number) => {
                    assert!(
                        number == expected || (number > expected && after_gap),
                        "{shown} where #{expected} was due"
                    );
                    (expected, after_gap) = (number + 1, false);
                }
                None => {
                    assert!(after_gap || stored.get(at + 1) == Some(&None), "a fragment with no gap beside it: {shown}")
                }
            }
        }
        assert!(expected == self.printed.len() || after_gap, "it ends before #{expected} with no gap");
        stored.iter().filter(|line| line.is_none()).count()
    }
}

/// Returns the number of gaps.
fn play(steps: &[Step], may_follow: bool, last_words: bool, deleted: bool) -> usize {
    tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap().block_on(async {
        fastrand::seed(1);
        let mut world = World::new(may_follow).await;
        for step in steps {
            world.take(*step).await;
        }
        let stored = world.finish(last_words, deleted).await;
        world.check(&stored)
    })
}

fn harmless_step() -> impl Strategy<Value = Step> {
    prop_oneof![
            4 => (1..30usize).prop_map(Step::Print),
            2 => prop_oneof![Just(0), 1..45_000i64].prop_map(|micros| Step::PrintBack(if micros % 1000 == 0 { 0 } else { micros })),
            1 => Just(Step::PrintHuge),
            4 => (0..3000u64).prop_map(Step::Wait),
            2 => prop_oneof![0..300usize, 0..250_000usize].prop_map(|bytes| Step::Fault(Fault::Cut(bytes))),
            2 => (0..300usize, 1..4u64).prop_map(|(bytes, seconds)| Step::Fault(Fault::Crash(bytes, seconds))),
            1 => Just(Step::Fault(Fault::HalfOpen)),
    1 => (100..1900u64).prop_map(|millis| Step::Fault(Fault::Slow(millis))),
            2 => (0..5000u64).prop_map(Step::KillOperator),
        ]
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => harmless_step(),
        1 => any::<(bool, bool)>().prop_map(|(busy, cuts_line)| Step::Rotate { busy, cuts_line }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3879), failure_persistence: None, ..ProptestConfig::with_cases(64) })]

    #[test]
    fn without_rotation_no_fault_loses_or_repeats_a_line(
        steps in prop::collection::vec(harmless_step(), 0..25),
        (may_follow, last_words) in (prop::bool::weighted(0.8), any::<bool>()),
    ) {
        prop_assert_eq!(play(&steps, may_follow, last_words, false), 0);
    }

    #[test]
    fn with_rotation_and_deletion_each_line_is_stored_once_or_a_gap_stands_for_it(
        steps in prop::collection::vec(any_step(), 0..25),
        (may_follow, last_words, deleted) in (prop::bool::weighted(0.8), any::<bool>(), prop::bool::weighted(0.3)),
    ) {
        play(&steps, may_follow, last_words, deleted);
    }
}

#[test]
fn a_rotation_that_is_followed_leaves_no_gap_however_the_container_ends() {
    for (busy, cuts_line) in [(true, true), (true, false), (false, true), (false, false)] {
        for after in [
            &[][..],
            &[Step::Print(3)],
            &[Step::Wait(500)],
            &[Step::Wait(60_000)],
            &[Step::Wait(60_000), Step::Print(1)],
        ] {
            let steps = [&[Step::Rotate { busy, cuts_line }], after].concat();
            assert_eq!([false, true].map(|last_words| play(&steps, true, last_words, false)), [0, 0], "{steps:?}");
        }
    }
}

#[test]
fn a_quiet_container_costs_one_follow_and_ever_fewer_checks() {
    tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap().block_on(async {
        let world = World::new(true).await;
        sleep(Duration::from_secs(3600)).await;
        let node = world.model.node.lock().unwrap();
        assert!(node.follows == 1 && (10..40).contains(&node.requests), "{} {}", node.follows, node.requests);
    });
}

#[tokio::test(start_paused = true)]
async fn what_rotates_away_while_the_spool_is_full_is_blamed_on_that() {
    let mut world = World::on(Bench::with_spool(100_000).await, false).await;
    let (store, aside) = (world.bench.folder.path().join("v1"), world.bench.folder.path().join("aside"));
    std::fs::rename(&store, &aside).unwrap();
    std::fs::write(&store, "no folder can be made here").unwrap();
    let rotate = Step::Rotate { busy: true, cuts_line: false };
    for step in [Step::PrintHuge, Step::Wait(3000), rotate, rotate, Step::Print(1)] {
        world.take(step).await;
    }
    std::fs::remove_file(&store).unwrap();
    std::fs::rename(&aside, &store).unwrap();

    let stored = world.finish(false, false).await;
    assert_eq!(world.check(&stored), 1);
    let gap = |entry: &Entry| matches!(entry, Entry::Gap(gap) if gap.reason == GapReason::BufferFull);
    assert!(world.bench.entries(&key()).await.iter().any(gap));
}

#[tokio::test(start_paused = true)]
async fn an_exited_containers_log_that_always_breaks_off_is_given_up() {
    let world = World::new(true).await;
    let notice = b"half a linefailed to read log file \"/var/log/pods/p/main/0.log\": input/output error";
    world.write(world.model.now(), notice, false);
    world.model.node.lock().unwrap().exited = true;
    world.model.show_exit();
    world.publish();
    sleep(Duration::from_secs(60)).await;
    assert!(matches!(world.bench.run.position(&key()).ending, Some(Ending::Interrupted(_))));
    assert_eq!(world.bench.raw(&key()).await, [&world.printed[0][..], b"\n"].concat());
}

#[tokio::test(start_paused = true)]
async fn a_suspension_from_the_start_keeps_its_gap_unless_the_logs_start_is_still_there() {
    let rotate = Step::Rotate { busy: false, cuts_line: false };
    for (steps, gaps) in [(&[Step::Print(2)][..], 0), (&[rotate], 1), (&[rotate, Step::Print(2)], 1)] {
        let mut world = World::unwatched(Bench::new().await, true);
        let gap = Gap { reason: GapReason::Suspended, after: None, before: None, record: 0, found: world.model.now() };
        let suspension = Batch { ending: Some(Ending::Interrupted(gap)), ..Batch::default() };
        world.bench.run.stream(&key()).try_append(&suspension).unwrap();
        for step in steps {
            world.take(*step).await;
        }
        world.start();
        let stored = world.finish(false, false).await;
        assert_eq!(world.check(&stored), gaps, "{steps:?}");
    }
}

impl World {
    fn change_container(&self, change: impl FnOnce(&mut Container)) {
        change(&mut self.model.node.lock().unwrap().pod.as_mut().unwrap().containers[0]);
        self.publish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_status_that_lags_a_whole_restart_gets_no_line_of_the_next_run() {
    let mut world = World::unwatched(Bench::new().await, true);
    world.change_container(|container| container.may_restart = true);
    world.take(Step::Print(1)).await;
    {
        let mut node = world.model.node.lock().unwrap();
        node.previous = Some(std::mem::take(&mut node.files[0]));
    }
    let finished_at = Some(world.model.now());
    sleep(Duration::from_secs(1)).await;
    world.write(world.model.now(), b"of the next run", true);
    world.start();
    sleep(Duration::from_secs(60)).await;

    world.change_container(|container| {
        let container_id = container.container_id.replace("next".into());
        container.last_termination = Some(Termination { container_id, finished_at, ..Termination::default() });
        container.restart_count = 1;
    });
    world.follower.take().unwrap().await.unwrap();
    assert_eq!(world.bench.raw(&key()).await, [&world.printed[0][..], b"\n"].concat());
    assert_eq!(world.bench.run.position(&key()).ending, Some(Ending::Finished));
}

#[tokio::test(start_paused = true)]
async fn time_spent_doubting_the_current_log_does_not_vouch_for_the_previous_one() {
    let mut world = World::unwatched(Bench::new().await, true);
    world.change_container(|container| container.may_restart = true);
    let finished_at = Some(world.model.now());
    sleep(Duration::from_secs(6)).await;
    world.write(world.model.now(), b"of the next run", true);
    {
        let mut node = world.model.node.lock().unwrap();
        node.previous = Some(node.files[0].clone());
    }
    world.start();
    sleep(Duration::from_secs(15)).await;
    world.change_container(|container| {
        let container_id = container.container_id.replace("next".into());
        container.last_termination = Some(Termination { container_id, finished_at, ..Termination::default() });
        container.restart_count = 1;
    });
    sleep(Duration::from_secs(15)).await;
    assert_eq!(world.bench.run.position(&key()).lines, 0);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_ignores_previous_is_read_all_the_same() {
    let mut world = World::unwatched(Bench::new().await, true);
    world.change_container(|container| container.may_restart = true);
    world.take(Step::Print(1)).await;
    {
        let mut node = world.model.node.lock().unwrap();
        node.previous = Some(node.files[0].clone());
    }
    world.start();
    sleep(Duration::from_secs(30)).await;
    assert_eq!(world.bench.run.position(&key()).lines, 1);
}

#[tokio::test(start_paused = true)]
async fn a_log_that_begins_late_has_a_gap_only_if_it_is_a_flood() {
    for (lines, gaps) in [(8, 0), (25, 1)] {
        let mut world = World::unwatched(Bench::new().await, true);
        sleep(Duration::from_secs(8)).await;
        for _ in 0..lines {
            world.take(Step::PrintHuge).await;
        }
        world.start();
        let stored = world.finish(false, false).await;
        assert_eq!(world.check(&stored), gaps);
    }
}

#[tokio::test(start_paused = true)]
async fn a_finished_burst_is_fetched_once() {
    let mut world = World::unwatched(Bench::new().await, true);
    world.take(Step::Print(500)).await;
    world.model.node.lock().unwrap().exited = true;
    world.model.show_exit();
    world.publish();
    world.start();
    let stored = world.finish(false, false).await;
    assert_eq!(world.check(&stored), 0);
    let once: usize = world.printed.iter().map(|line| line.len() + 32).sum();
    assert!((once..once + 500).contains(&world.model.node.lock().unwrap().bytes_sent));
}

#[tokio::test(start_paused = true)]
async fn a_glance_confirms_only_an_end_that_can_be_no_other_line() {
    let mut stored = Sketch::default();
    stored.extend(b"same");
    let (whole, piece) = (|micros| (micros, "same", true), |micros| (micros, "same", false));
    for (records, ordinal, confirmed) in [
        (&[whole(1), whole(2), whole(5)][..], 0, true),
        (&[whole(2), whole(5), whole(6)], 0, false),
        (&[whole(2), whole(5), whole(5)], 0, false),
        (&[whole(5), whole(6), whole(5)], 0, false),
        (&[whole(5), whole(2), whole(5)], 1, false),
        (&[whole(5), whole(2), (5, "other", true)], 0, false),
        (&[whole(2), piece(5)], 0, false),
        (&[whole(2), piece(3), whole(5)], 0, false),
        (&[], 0, false),
    ] {
        let model = Model::new(false);
        let at = |micros| model.now() + SignedDuration::from_micros(micros);
        let written =
            records.iter().map(|(micros, text, ends)| Written { time: at(*micros), text: (*text).into(), ends: *ends });
        model.node.lock().unwrap().files = vec![written.collect()];
        let cursor = Cursor { ordinal, ..Cursor::at(at(5)) };
        assert_eq!(probe::ends_with(&model, false, cursor, &stored).await, Ok(confirmed), "{records:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_next_run_that_has_already_replaced_ours_is_not_taken_for_a_rotation() {
    for status_shows_exit in [false, true] {
        let mut world = World::new(true).await;
        world.change_container(|container| container.may_restart = true);
        world.follower.take().unwrap().abort();
        let exit = Termination { finished_at: Some(world.model.now()), ..Termination::default() };
        sleep(Duration::from_secs(2)).await;
        {
            let mut node = world.model.node.lock().unwrap();
            (node.files, node.exited, node.previous_removed) = (vec![Vec::new()], true, !status_shows_exit);
        }
        world.write(world.model.now(), b"of the next run", true);
        if status_shows_exit {
            world.change_container(|container| container.state = ContainerState::Terminated(exit));
        }
        world.start();
        sleep(Duration::from_secs(15)).await;
        assert_eq!(world.bench.run.position(&key()).lines, 1, "{status_shows_exit}");
    }
}

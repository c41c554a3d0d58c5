//! Whatever fails at whichever request, among rolls, compaction, trimming and pruning: each line once, or a gap.

use std::collections::HashSet;
use std::fs;

use proptest::prelude::*;

use super::*;

const RANKS: usize = 3;
/// With this, a few lines fill a chunk and next to nothing of the store.
const LONG: usize = 12 << 10;
/// A batch of one such line is compressed in the spool.
const FLOOD: usize = 100 << 10;

#[derive(Clone, Debug)]
enum Step {
    /// For each of so many rolls, each chosen rank prints so many lines.
    Print {
        rolls: u8,
        ranks: [bool; RANKS],
        lines: u64,
        padding: usize,
    },
    Fail {
        after: usize,
        fault: Fault,
    },
    /// The leader stops dead at a request, and another takes over, with a copy of its spool or with none.
    Replace {
        after: usize,
        at: Fault,
        keeps_spool: bool,
    },
    /// The earlier leaders wake up, and carry on as if nothing had happened.
    Wake,
    Limit(u64),
    /// A reader takes a snapshot and a few lines now, and the rest at the end.
    Read {
        rank: usize,
    },
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let quiet = (1..24u8, any::<[bool; RANKS]>(), 1..4u64);
    let loud = (1..12u8, any::<[bool; RANKS]>(), 1..12u64);
    let (fails, stops) = ([Fault::Down, Fault::LostAnswer, Fault::Panic], [Fault::Paused, Fault::PausedAfter]);
    let step = prop_oneof![
        4 => quiet.prop_map(|(rolls, ranks, lines)| Step::Print { rolls, ranks, lines, padding: 0 }),
        3 => loud.prop_map(|(rolls, ranks, lines)| Step::Print { rolls, ranks, lines, padding: LONG }),
        1 => any::<[bool; RANKS]>().prop_map(|ranks| Step::Print { rolls: 2, ranks, lines: 1, padding: FLOOD }),
        2 => (0..40usize, prop::sample::select(fails.to_vec())).prop_map(|(after, fault)| Step::Fail { after, fault }),
        3 => (0..60usize, prop::sample::select(stops.to_vec()), any::<bool>())
            .prop_map(|(after, at, keeps_spool)| Step::Replace { after, at, keeps_spool }),
        1 => Just(Step::Wake),
        1 => prop::sample::select(vec![12_000, 25_000, SMALL_CHUNKS]).prop_map(Step::Limit),
        1 => (0..RANKS).prop_map(|rank| Step::Read { rank }),
    ];
    prop::collection::vec(step, 4..16)
}

struct Leader {
    connection: Bucket,
    spool: tempfile::TempDir,
    writer: ArchiveWriter,
    run: RunWriter,
}

impl Leader {
    fn start(bucket: &Bucket, spool: tempfile::TempDir, max_size: u64) -> Self {
        let connection = bucket.connect();
        let writer = rolling_writer(connection.store(), spool.path());
        writer.collection(&collection()).set_max_size(max_size);
        let run = writer.collection(&collection()).open(&run_id());
        Self { connection, spool, writer, run }
    }

    /// Reads each rank's source from where the stream stands, as a follower would.
    fn follow(&self, printed: &[Vec<usize>]) {
        self.run.record(Fact::Run(info()));
        for (rank, paddings) in printed.iter().enumerate() {
            declare_rank(&self.run, rank);
            let mut stream = self.run.stream(&key_of(rank));
            for (number, padding) in (0..).zip(paddings).skip(stream.position().lines as usize) {
                if stream.try_append(&batch(number..number + 1, *padding)).is_err() {
                    break;
                }
            }
        }
    }

    fn copy_spool(&self) -> tempfile::TempDir {
        let copy = tempfile::tempdir().unwrap();
        for file in files(&self.spool.path().join("v1"), "") {
            let target = copy.path().join(file.strip_prefix(&self.spool).unwrap());
            fs::create_dir_all(target.parent().unwrap()).unwrap();
            fs::copy(file, target).ok();
        }
        copy
    }
}

struct Simulation {
    bucket: Bucket,
    leader: Leader,
    earlier: Vec<Leader>,
    /// The padding of each line that each rank has printed.
    printed: Vec<Vec<usize>>,
    max_size: u64,
    readers: Vec<(StreamReader, Read, u64)>,
    /// An earlier leader has woken up, and may have uploaded what nobody will list.
    was_contested: bool,
}

impl Simulation {
    fn new() -> Self {
        let bucket = Bucket::default();
        let leader = Leader::start(&bucket, tempfile::tempdir().unwrap(), SMALL_CHUNKS);
        let (earlier, readers, was_contested) = Default::default();
        Self {
            bucket,
            leader,
            earlier,
            printed: vec![Vec::new(); RANKS],
            max_size: SMALL_CHUNKS,
            readers,
            was_contested,
        }
    }

    async fn roll(&mut self, ranks: [bool; RANKS], lines: u64, padding: usize) {
        for (paddings, _) in self.printed.iter_mut().zip(ranks).filter(|(_, prints)| *prints) {
            paddings.extend((0..lines).map(|_| padding));
        }
        self.leader.follow(&self.printed);
        tokio::time::sleep(ROLL_AFTER + Duration::from_secs(3)).await;
    }

    fn replace_leader(&mut self, spool: tempfile::TempDir) {
        let leader = Leader::start(&self.bucket, spool, self.max_size);
        self.earlier.push(std::mem::replace(&mut self.leader, leader));
    }

    async fn take(&mut self, step: Step) {
        match step {
            Step::Print { rolls, ranks, lines, padding } => {
                for _ in 0..rolls {
                    self.roll(ranks, lines, padding).await;
                }
                self.leader.connection.set(Fault::None);
            }
            Step::Fail { after, fault } => self.leader.connection.set_after(after, fault),
            Step::Replace { after, at, keeps_spool } => {
                self.leader.connection.set_after(after, at);
                while self.leader.writer.collection(&collection()).health() < Health::Slow {
                    self.roll([true; RANKS], 1, 0).await;
                }
                self.replace_leader(if keeps_spool { self.leader.copy_spool() } else { tempfile::tempdir().unwrap() });
            }
            Step::Wake => {
                for leader in &self.earlier {
                    leader.connection.set(Fault::None);
                    leader.follow(&self.printed);
                    self.was_contested = true;
                }
                self.roll([true; RANKS], 1, 0).await;
                self.earlier.iter().for_each(|leader| leader.connection.set(Fault::Paused));
            }
            Step::Limit(bytes) => {
                self.max_size = bytes;
                self.leader.writer.collection(&collection()).set_max_size(bytes);
            }
            Step::Read { rank } => {
                let archive = Archive::new(self.bucket.store());
                if let Some(run) = archive.snapshot(&run_id()).await.unwrap() {
                    let (mut reader, mut read) = (archive.read(&run, &key_of(rank)), Read::default());
                    read.more(&mut reader, 3).await;
                    self.readers.push((reader, read, run.records(&key_of(rank))));
                }
            }
        }
        // One who had not claimed the run before its pause may do so after it. The operator then starts afresh.
        if self.leader.run.is_closed() {
            self.replace_leader(tempfile::tempdir().unwrap());
        }
    }

    /// Returns what is stored of each rank.
    async fn check_store(&self) -> Vec<Read> {
        let (archive, mut reads) = (Archive::new(self.bucket.store()), Vec::new());
        let Some(run) = archive.snapshot(&run_id()).await.unwrap() else { return reads };
        assert!(run.damage().is_empty(), "{:?}", run.damage());
        for key in (0..RANKS).map(key_of) {
            let read = Read::all(archive.read(&run, &key)).await;
            read.assert_once_or_gap(run.records(&key));
            assert!(read.gaps.iter().all(|(_, gap)| gap.reason.is_trim()));
            reads.push(read);
        }
        reads
    }

    async fn finish(mut self) {
        self.leader.connection.set(Fault::None);
        let is_stored = |it: &Self, rank: usize| {
            it.leader.run.stored_position(&key_of(rank)).lines == it.printed[rank].len() as u64
        };
        self.roll([true; RANKS], 1, 0).await;
        while !(0..RANKS).all(|rank| is_stored(&self, rank)) {
            self.take(Step::Print { rolls: 1, ranks: [false; RANKS], lines: 0, padding: 0 }).await;
        }
        for rank in 0..RANKS {
            end_stream(&self.leader.run, &key_of(rank)).await;
        }
        end_run(&self.leader.run);
        settle(&self.leader.writer).await;

        let reads = self.check_store().await;
        for (rank, read) in reads.iter().enumerate() {
            read.assert_once_or_gap(self.printed[rank].len() as u64);
        }
        for (mut reader, mut read, lines) in std::mem::take(&mut self.readers) {
            read.more(&mut reader, usize::MAX).await;
            read.assert_once_or_gap(lines);
        }
        let archive = Archive::new(self.bucket.store());
        let summary = archive.snapshot(&run_id()).await.unwrap().unwrap().summary();
        let listed = archive.list(&collection(), &RunFilter::default()).await.unwrap().runs;
        assert_eq!(Vec::from_iter(listed.iter().map(|run| run.totals.lines)), [summary.totals.lines]);
        if !self.was_contested {
            self.check_nothing_is_left_over(&reads, &summary).await;
        }
    }

    /// `zstdcat` of a finished stream's chunks gives its lines, and the run's size is that of its objects.
    async fn check_nothing_is_left_over(&self, reads: &[Read], summary: &RunSummary) {
        for (rank, read) in reads.iter().enumerate() {
            let mut numbers = Vec::new();
            for chunk in self
                .bucket
                .objects(&format!("/train-{rank}_"))
                .iter()
                .filter(|it| it.location.as_ref().ends_with(".log.zst"))
            {
                let text =
                    String::from_utf8(zstd::decode_all(&self.bucket.read(&chunk.location).await[..]).unwrap()).unwrap();
                numbers.extend(text.lines().map(|record| record.split(' ').nth(3).unwrap().parse::<u64>().unwrap()));
            }
            assert_eq!(numbers, read.numbers);
        }
        let objects = self.bucket.objects("/train_r1/");
        let names: HashSet<_> = objects.iter().map(|object| object.location.as_ref()).collect();
        assert_eq!(summary.totals.stored_bytes, objects.iter().map(|object| object.size).sum::<u64>(), "{names:#?}");
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn each_line_is_stored_once_or_has_a_gap(steps in steps()) {
        process(async {
            let mut simulation = Simulation::new();
            for step in steps {
                simulation.take(step).await;
                simulation.check_store().await;
            }
            simulation.finish().await;
        });
    }
}

/// Rolls until the commits that an earlier leader knew of have long been pruned.
async fn outlive(simulation: &mut Simulation) {
    simulation.take(Step::Print { rolls: 70, ranks: [true; RANKS], lines: 1, padding: 0 }).await;
    assert!(simulation.bucket.objects("/commits/").len() < 40);
}

#[test]
fn a_leader_that_was_paused_at_any_request_meets_the_fence_after_pruning() {
    // Enough for two rolls and the merge of the first eight.
    for after in 0..16 {
        process(async {
            let mut simulation = Simulation::new();
            simulation.take(Step::Print { rolls: 7, ranks: [true; RANKS], lines: 1, padding: 0 }).await;
            simulation.take(Step::Replace { after, at: Fault::Paused, keeps_spool: false }).await;
            outlive(&mut simulation).await;
            simulation.take(Step::Wake).await;
            assert_eq!(simulation.earlier[0].writer.collection(&collection()).health(), Health::Fenced, "{after}");
            simulation.finish().await;
        });
    }
}

#[test]
fn a_claim_that_lands_on_a_pruned_number_is_void() {
    process(async {
        let mut simulation = Simulation::new();
        simulation.take(Step::Print { rolls: 3, ranks: [true; RANKS], lines: 1, padding: 0 }).await;
        let rival = Leader::start(&simulation.bucket, tempfile::tempdir().unwrap(), SMALL_CHUNKS);
        until(|| rival.run.reloads() > 0).await;
        let next = rival.run.snapshot().head.number + 1;
        rival.connection.set(Fault::Paused);
        declare_rank(&rival.run, RANKS);
        outlive(&mut simulation).await;

        rival.connection.set(Fault::None);
        until(|| rival.run.snapshot().pending.is_empty()).await;
        assert!(rival.connection.take_requests().contains(&format!("put {}", run_id().commit(next))));
        // It noticed, loaded the run again, and claimed it properly.
        let stored = Archive::new(simulation.bucket.store()).snapshot(&run_id()).await.unwrap().unwrap();
        assert!(stored.head.epoch == 2 && stored.stream(&key_of(RANKS)).is_some());
        simulation.check_store().await.iter().for_each(|read| read.assert_whole(73));
    });
}

#[test]
fn a_crash_among_a_finished_runs_last_merges_leaves_no_line_in_two_chunks() {
    let mut finished_before_the_crash = 0;
    for after in 0..40 {
        process(async {
            let mut simulation = Simulation::new();
            // Each roll is worth a chunk, and together they are small enough to be merged at the end.
            simulation.take(Step::Limit(64 << 20)).await;
            simulation.take(Step::Print { rolls: 2, ranks: [true; RANKS], lines: 24, padding: LONG }).await;
            let leader = &simulation.leader;
            leader.connection.set_after(after, Fault::Paused);
            for rank in 0..RANKS {
                end_stream(&leader.run, &key_of(rank)).await;
            }
            end_run(&leader.run);
            tokio::time::sleep(4 * ROLL_AFTER).await;
            let archive = Archive::new(simulation.bucket.store());
            let summary = async || archive.snapshot(&run_id()).await.unwrap().unwrap().summary();
            if !summary().await.is_finished() {
                return;
            }
            finished_before_the_crash += usize::from(leader.writer.collection(&collection()).is_busy());

            // The operator has no reason to open a finished run.
            let spool = tempfile::tempdir().unwrap();
            let successor = rolling_writer(simulation.bucket.connect().store(), spool.path()).collection(&collection());
            successor.set_max_size(simulation.max_size);
            successor.load_catalog().await;
            successor.drained().await;
            simulation.check_nothing_is_left_over(&simulation.check_store().await, &summary().await).await;
            let listed = crate::catalog::StoredCatalog::read(&simulation.bucket.store(), &collection()).await.unwrap();
            assert!(!listed.entries(None, None)[0].open, "{after}");
        });
    }
    assert!(finished_before_the_crash > 10, "{finished_before_the_crash}");
}

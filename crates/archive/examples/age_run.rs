//! Ages a live run by many rolls in simulated time, for the benchmarks: `age_run FOLDER ROLLS LINES_PER_ROLL`.
//!
//! Every stream of the folder's one run gets that many lines in each roll. Its cursor stays as it is, so that an
//! operator can carry on afterwards. It prints how many requests wrote to the store.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use logcollection_archive::{ArchiveWriter, Batch, Limits, Output, Request, RunFilter, Store};

/// The default `--roll-after`, which sets the times of the lines.
const ROLL: SignedDuration = SignedDuration::from_mins(5);
/// An idle thread ends after 10 s by the real clock, and only then gives back the memory that it has cached. This is
/// the same share of a simulated roll, which takes about 50 ms.
const IDLE_THREAD: Duration = Duration::from_millis(2);

#[derive(Debug, Default)]
struct Requests {
    writes: AtomicU64,
    reads: AtomicU64,
}

fn open(folder: &Path) -> Result<(ArchiveWriter, Arc<Requests>), Box<dyn Error>> {
    let requests = Arc::new(Requests::default());
    let counted = requests.clone();
    let store = Store::create(&folder.to_string_lossy())?.observed_by(move |Request { operation, .. }| {
        let is_write = matches!(operation, "put" | "delete");
        if is_write { &counted.writes } else { &counted.reads }.fetch_add(1, Ordering::Relaxed);
    });
    let limits = Limits { roll_after: Duration::from_secs(1), ..Limits::default() };
    Ok((ArchiveWriter::open(store, None, limits)?, requests))
}

async fn age(writer: &ArchiveWriter, rolls: u32, lines: u32) -> Result<(), Box<dyn Error>> {
    let id = writer.stored_collections().await?.pop().ok_or("the folder has no collection")?;
    let collection = writer.collection(&id);
    collection.set_max_size(10 << 30);
    let listed = writer.archive().list(&id, &RunFilter::default()).await?.runs.pop().ok_or("the folder has no run")?;
    let run = collection.open(&listed.id);
    while run.reloads() == 0 {
        collection.changed().await;
    }
    let mut streams = Vec::from_iter(run.facts().streams.keys().map(|key| run.stream(key)));
    let (start, mut random) = (listed.last_output.unwrap_or_else(Timestamp::now), fastrand::Rng::with_seed(1));
    for roll in 0..rolls {
        for stream in &mut streams {
            let mut batch = Batch::default();
            for line in roll * lines..(roll + 1) * lines {
                let time = start
                    + ROLL * (line as i32 + 1) / lines as i32
                    + SignedDuration::from_nanos(random.i64(0..1 << 30));
                let text = format!(
                    "step {line} loss {:.6} lr 0.000300 tokens/s {}",
                    2.0 + random.f64(),
                    random.u32(41_000..43_000)
                );
                batch.records.push(time, Output::Unknown, true, text.as_bytes());
            }
            stream.append(&batch).await?;
        }
        while writer.spooled_bytes() > 0 || collection.is_busy() {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
    run.spooled().await;
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let [folder, rolls, lines] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        return Err("usage: age_run FOLDER ROLLS LINES_PER_ROLL".into());
    };
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().start_paused(true).thread_keep_alive(IDLE_THREAD).build()?.block_on(async {
        let (writer, requests) = open(Path::new(folder))?;
        age(&writer, rolls.parse()?, lines.parse()?).await?;
        println!("{}", requests.writes.load(Ordering::Relaxed));
        Ok(())
    })
}

/// The benchmark's quick form: counts, not time.
#[cfg(test)]
mod tests {
    use logcollection_archive::{Archive, CollectionId, Fact, RunId, RunInfo, Seek, StreamFacts, StreamKey};

    use super::*;

    const STREAMS: u64 = 100;
    const SAMPLES: u32 = 12;

    /// One life of a process, which ends as in a crash.
    fn process<T>(folder: &Path, life: impl AsyncFnOnce(ArchiveWriter, Arc<Requests>) -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        for lock in ["store.lock", "spool/spool.lock"] {
            std::fs::remove_file(folder.join(lock)).ok();
        }
        runtime.block_on(async {
            let (writer, requests) = open(folder).unwrap();
            life(writer, requests).await
        })
    }

    fn run_id() -> RunId {
        RunId::new(
            CollectionId { namespace: "ml".into(), namespace_uid: "1".into(), name: "long".into() },
            "train",
            "1",
        )
    }

    async fn declare(writer: ArchiveWriter) {
        let run = writer.collection(&run_id().collection).open(&run_id());
        run.record(Fact::Run(RunInfo { name: "train".into(), uid: "1".into(), ..RunInfo::default() }));
        for pod in (0..STREAMS).map(|rank| format!("train-{rank}")) {
            let facts = StreamFacts { pod: pod.clone(), pod_uid: pod.clone(), ..StreamFacts::default() };
            run.record(Fact::Stream { key: StreamKey::of_restart(&pod, "main", 0), value: Some(Arc::new(facts)) });
        }
        writer.flush().await;
    }

    /// Files, the head's bytes for each stream and part, requests to restart and store a roll, and requests for every
    /// stream's last ten lines.
    fn costs(folder: &Path) -> [u64; 4] {
        let files = Vec::from_iter(
            walkdir::WalkDir::new(folder.join("v1")).into_iter().flatten().filter(|it| it.path().is_file()),
        );
        let checkpoint = files.iter().find(|file| file.path().parent().unwrap().ends_with("checkpoints")).unwrap();
        let head = zstd::decode_all(std::fs::File::open(checkpoint.path()).unwrap()).unwrap();
        // How many parts it lists depends on its roll. Each is in one of the files, so those bound their number.
        let head = head.len() / (STREAMS as usize + memchr::memmem::find_iter(&head, "storedBytes").count());
        process(folder, async |writer, requests| {
            let count = || requests.reads.swap(0, Ordering::Relaxed) + requests.writes.swap(0, Ordering::Relaxed);
            age(&writer, 1, 1).await.unwrap();
            let (restart, archive) = (count(), Archive::new(writer.store().clone()));
            let run = archive.snapshot(&run_id()).await.unwrap().unwrap();
            for key in run.facts().streams.keys() {
                let from = archive.locate(&run, key, Seek::LastLines(10)).await.unwrap();
                let (mut reader, mut lines) = (archive.read(&run, key).within(from..u64::MAX), 0);
                while reader.next().await.transpose().unwrap().is_some() {
                    lines += 1;
                }
                assert_eq!(lines, 10);
            }
            [files.len() as u64, head as u64, restart, count()]
        })
    }

    #[test]
    fn a_run_that_is_ten_times_as_old_costs_at_most_twice_as_much() {
        let folder = tempfile::tempdir().unwrap();
        process(folder.path(), async |writer, _| declare(writer).await);
        let age_by = |rolls: u32| {
            let writes = process(folder.path(), async |writer, requests| {
                age(&writer, rolls, 1).await.unwrap();
                requests.writes.load(Ordering::Relaxed)
            });
            assert!(writes <= u64::from(rolls) * STREAMS / 20, "{writes} writes in {rolls} rolls");
            // Costs rise and fall with each merge and each checkpoint, whose roll depends on how commits compress.
            let samples = Vec::from_iter((0..SAMPLES).map(|_| costs(folder.path())));
            std::array::from_fn::<u64, 4, _>(|cost| samples.iter().map(|sample| sample[cost]).max().unwrap())
        };
        let (young, old) = (age_by(24), age_by(240));
        assert!(young.iter().zip(old).all(|(young, old)| old <= 2 * young), "{young:?} and then {old:?}");
    }
}

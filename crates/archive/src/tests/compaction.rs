//! Packs, merges, pages and trimming: the head stays small, and readers find what has moved.

use logcollection_api::{GapReason, StreamState};

use super::*;

/// Each of these lines fills a small chunk.
const CHUNK_LINE: usize = 64 << 10;

async fn write_chunks(writer: &ArchiveWriter, run: &RunWriter, numbers: std::ops::Range<u64>) {
    let mut stream = run.stream(&key());
    for number in numbers {
        stream.append(&batch(number..number + 1, CHUNK_LINE)).await.unwrap();
    }
    settle(writer).await;
}

#[tokio::test(start_paused = true)]
async fn quiet_streams_share_objects_until_they_finish() {
    let (bucket, spool) = (Bucket::default(), tempfile::tempdir().unwrap());
    let writer = rolling_writer(bucket.store(), spool.path());
    let run = open(&writer).await;
    for roll in 0..9 {
        for rank in 0..30 {
            declare_rank(&run, rank);
            run.stream(&key_of(rank)).append(&batch(roll..roll + 1, 0)).await.unwrap();
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        settle(&writer).await;
    }
    assert_eq!((bucket.objects("/packs/").len(), bucket.objects("/chunks/").len()), (2, 0));

    for rank in 1..30 {
        end_stream(&run, &key_of(rank)).await;
    }
    settle(&writer).await;
    let packed: u64 = bucket.objects("/packs/").iter().map(|pack| pack.size).sum();
    assert_eq!((bucket.objects("/chunks/").len(), packed), (29, run.snapshot().stream(&key()).unwrap().stored_bytes));
    finish(&writer, &run).await;
    assert_eq!((bucket.objects("/packs/").len(), bucket.objects("/chunks/").len()), (0, 30));
    read(bucket.store()).await.assert_whole(9);
}

#[test]
fn a_flood_is_spooled_compressed_and_reads_the_same_from_the_spool_and_after_a_crash() {
    const LINES: u64 = 3010;
    let folder = tempfile::tempdir().unwrap();
    process(async {
        let writer = writer(store(folder.path()), None);
        let run = open(&writer).await;
        let mut stream = run.stream(&key());
        for numbers in [0..1000, 1000..1010, 1010..2010, 2010..LINES] {
            stream.append(&batch(numbers, 100)).await.unwrap();
        }
        run.spooled().await;
        read(store(folder.path())).await.assert_whole(LINES);
        let spooled = files(folder.path(), ".segment")[0].metadata().unwrap().len();
        assert!(spooled < 30 * LINES && writer.spooled_bytes() > 150 * LINES, "{spooled}");
    });
    process(async {
        let writer = writer(store(folder.path()), None);
        let run = open(&writer).await;
        finish(&writer, &run).await;
        assert!(files(folder.path(), ".segment").is_empty());
        read(store(folder.path())).await.assert_whole(LINES);
        let (archive, snapshot) = (Archive::new(store(folder.path())), run.snapshot());
        assert_eq!(archive.locate(&snapshot, &key(), Seek::Time(time_of(2500))).await.unwrap(), 2500);
    });
}

#[tokio::test(start_paused = true)]
async fn a_long_stream_is_paged_and_any_place_in_it_takes_a_few_requests() {
    const CHUNKS: u64 = 300;
    let (bucket, spool) = (Bucket::default(), tempfile::tempdir().unwrap());
    let writer = rolling_writer(bucket.store(), spool.path());
    let run = open(&writer).await;
    write_chunks(&writer, &run, 0..CHUNKS).await;
    let (archive, snapshot) = (Archive::new(bucket.store()), run.snapshot());
    let levels = Vec::from_iter(snapshot.parts(&key()).iter().map(crate::format::page::level));
    assert_eq!(levels, [vec![0, 2, 1, 1], vec![0; 11]].concat());
    read(bucket.store()).await.assert_whole(CHUNKS);

    for (seek, record, most) in [(Seek::Time(time_of(77)), 77, 2), (Seek::LastLines(3), CHUNKS - 3, 0)] {
        bucket.take_requests();
        assert_eq!(archive.locate(&snapshot, &key(), seek).await.unwrap(), record);
        assert_eq!(bucket.take_requests().len(), most);
        let read = Read::all(archive.read(&snapshot, &key()).within(record..record + 1)).await;
        assert_eq!((read.numbers, bucket.take_requests().len()), (vec![record], most + 1));
    }
    let mut stretches = snapshot.outline(&key());
    while let Some(index) = stretches.iter().position(Stretch::is_divisible) {
        let inner = archive.split(&snapshot, &stretches[index]).await.unwrap();
        stretches.splice(index..=index, inner);
    }
    assert!(stretches.iter().map(|it| (it.records.clone(), it.from)).eq((0..CHUNKS).map(|n| (n..n + 1, time_of(n)))));
}

#[tokio::test(start_paused = true)]
async fn trimming_cuts_into_pages_and_a_reader_in_the_hole_is_told() {
    let (bucket, spool) = (Bucket::default(), tempfile::tempdir().unwrap());
    let writer = rolling_writer(bucket.store(), spool.path());
    let run = open(&writer).await;
    write_chunks(&writer, &run, 0..300).await;
    let (archive, before) = (Archive::new(bucket.store()), run.snapshot());

    let limit = before.usage.bytes / 2;
    writer.collection(&collection()).set_max_size(limit);
    finish(&writer, &run).await;
    let read = read(bucket.store()).await;
    read.assert_once_or_gap(300);
    assert!(matches!(&read.gaps[..], [(1, gap)] if gap.reason == GapReason::SizeLimit));
    let held: u64 = bucket.objects("/train_r1/").iter().map(|object| object.size).sum();
    assert!((limit * 3 / 4..=limit).contains(&held), "{held} of {limit}");
    assert_eq!(held, run.snapshot().summary().totals.stored_bytes);
    assert_eq!(run.snapshot().stream(&key()).unwrap().state, StreamState::Incomplete);
    Read::all(archive.read(&before, &key()).within(0..20)).await.assert_once_or_gap(20);
}

#[tokio::test(start_paused = true)]
async fn readers_of_one_snapshot_load_the_run_once_when_its_parts_have_moved() {
    let (bucket, spool) = (Bucket::default(), tempfile::tempdir().unwrap());
    let writer = rolling_writer(bucket.store(), spool.path());
    let (run, reading) = (open(&writer).await, bucket.connect());
    let roll = async |number: u64| {
        for rank in 0..20 {
            declare_rank(&run, rank);
            run.stream(&key_of(rank)).append(&batch(number..number + 1, 0)).await.unwrap();
        }
        settle(&writer).await;
    };
    roll(0).await;
    let archive = Archive::new(reading.store());
    let snapshot = archive.snapshot(&run_id()).await.unwrap().unwrap();
    for number in 1..8 {
        roll(number).await;
    }
    reading.take_requests();
    for rank in 0..20 {
        Read::all(archive.read(&snapshot, &key_of(rank))).await.assert_whole(1);
    }
    assert_eq!(reading.take_requests().iter().filter(|request| request.ends_with("/commits")).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn compaction_goes_on_around_a_damaged_pack() {
    let (bucket, spool) = (Bucket::default(), tempfile::tempdir().unwrap());
    let writer = rolling_writer(bucket.store(), spool.path());
    let run = open(&writer).await;
    for roll in 1..=66 {
        write_up_to(&run, roll, 1).await;
        settle(&writer).await;
        if roll == 3 {
            bucket.write(&bucket.objects("/packs/")[1].location, b"short".into()).await;
        }
    }
    assert!(run.snapshot().parts(&key()).len() <= 5);
    finish(&writer, &run).await;
    let read = read(bucket.store()).await;
    assert!(matches!(&read.errors[..], [error] if error.contains("packs/00000001-")), "{:?}", read.errors);
    assert!(read.numbers.into_iter().eq((0..66).filter(|number| *number != 1)));
}

#[test]
fn a_run_takes_as_much_of_the_disk_as_it_says() {
    use std::os::unix::fs::MetadataExt;
    let folder = tempfile::tempdir().unwrap();
    let on_disk = || {
        let entries = walkdir::WalkDir::new(folder.path().join(run_id().to_string())).into_iter();
        entries.map(|entry| entry.unwrap().metadata().unwrap().blocks() * 512).sum::<u64>()
    };
    process(async {
        let writer = rolling_writer(store(folder.path()), &folder.path().join("spool"));
        let run = open(&writer).await;
        for lines in [3, 6, 3000] {
            write_up_to(&run, lines, 100).await;
            settle(&writer).await;
            assert_eq!(run.snapshot().summary().totals.stored_bytes, on_disk());
        }
        end_run(&run);
        finish(&writer, &run).await;
        let listed = Archive::new(store(folder.path())).list(&collection(), &RunFilter::default()).await.unwrap();
        assert_eq!(listed.runs[0].totals.stored_bytes, on_disk());
    });
}

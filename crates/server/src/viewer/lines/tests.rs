//! Paging, against a plain sort of what the real writer was given.

use std::sync::Arc;
use std::time::Duration;

use logcollection_api::GapReason;
use logcollection_archive::{
    ArchiveWriter, Batch, CollectionId, Fact, Gap, Limits, Output, RunId, RunInfo, RunWriter, Store, StreamFacts,
    StreamKey,
};

use super::*;
use logcollection_query::{StreamSelector, short_id};

struct Fixture {
    folder: tempfile::TempDir,
    archive_writer: ArchiveWriter,
    writer: RunWriter,
    /// Each record's time reached, ID and text.
    written: Vec<(i64, String, u64, String)>,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let roll_after = Duration::from_secs(60);
        let limits = Limits { roll_after, unwritten_bytes: u64::MAX, ..Limits::default() };
        let archive_writer =
            ArchiveWriter::open(Store::open(folder.path().to_str().unwrap()).unwrap(), None, limits).unwrap();
        let id = CollectionId { namespace: "ml".into(), namespace_uid: "1".into(), name: "nightly".into() };
        let writer = archive_writer.collection(&id).open(&RunId::new(id.clone(), "train", "r1"));
        writer.record(Fact::Run(RunInfo { name: "train".into(), uid: "r1".into(), ..RunInfo::default() }));
        Self { folder, archive_writer, writer, written: Vec::new() }
    }

    /// `lines` are milliseconds and texts.
    fn write(&mut self, pod: &str, lines: impl IntoIterator<Item = (i64, String)>, gaps: Vec<Gap>) {
        let key = StreamKey::of_restart(pod, "main", 0);
        let facts = StreamFacts { pod: pod.into(), pod_uid: pod.into(), ..StreamFacts::default() };
        self.writer.record(Fact::Stream { key: key.clone(), value: Some(Arc::new(facts)) });
        let (mut stream, mut batch, id) =
            (self.writer.stream(&key), Batch { gaps, ..Batch::default() }, short_id(&key));
        let mut reached = self.written.iter().filter(|line| line.1 == id).map(|line| line.0).max().unwrap_or(0);
        for (number, (time, text)) in (stream.position().records..).zip(lines) {
            batch.records.push(Timestamp::from_millisecond(time).unwrap(), Output::Unknown, true, text.as_bytes());
            reached = reached.max(time);
            self.written.push((reached, id.clone(), number, text));
        }
        stream.try_append(&batch).unwrap();
        self.written.sort();
    }

    /// Waits until the spool has become chunks.
    async fn roll(&self) {
        while self.archive_writer.spooled_bytes() > 0 {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn log(&self, query: &str) -> Result<(MergedLog, Paging), Problem> {
        let archive = self.archive_writer.archive();
        let run = archive.snapshot(self.writer.id()).await.unwrap().unwrap();
        let paging = crate::route::decode(query)?;
        Ok((MergedLog::new(&archive, run, &StreamSelector::default(), &paging, "test")?, paging))
    }

    async fn try_page(&self, query: &str) -> Result<Page, Problem> {
        let (log, paging) = self.log(query).await?;
        page(&log, &paging).await
    }

    /// The matches, step by step from the start, and the number of steps.
    async fn count(&self, query: &str) -> (u64, usize) {
        let (mut total, mut place) = (0, Key::FIRST);
        for steps in 1.. {
            let (log, paging) = self.log(&format!("key={place}&filter=true&{query}")).await.unwrap();
            let step = count(&log, &paging).await.unwrap();
            (total, place) = (total + step.count, step.to);
            if step.at_end {
                return (total, steps);
            }
        }
        unreachable!()
    }

    /// Appends a line in pieces of so many bytes, each a millisecond after the last.
    fn write_pieces(&mut self, pod: &str, time: i64, text: &str, size: usize, ends_line: bool) {
        self.write(pod, [], Vec::new());
        let (mut batch, pieces) = (Batch::default(), Vec::from_iter(text.as_bytes().chunks(size)));
        for (index, piece) in pieces.iter().enumerate() {
            let time = Timestamp::from_millisecond(time + index as i64).unwrap();
            batch.records.push(time, Output::Unknown, ends_line && index + 1 == pieces.len(), piece);
        }
        self.writer.stream(&StreamKey::of_restart(pod, "main", 0)).try_append(&batch).unwrap();
    }

    async fn page(&self, query: &str) -> Page {
        self.try_page(query).await.unwrap()
    }

    /// Every row, page by page from one end, and the number of pages.
    async fn walk(&self, forward: bool, query: &str) -> (Vec<Row>, usize) {
        let (mut pages, mut place) = (Vec::new(), if forward { "position=0".into() } else { String::new() });
        loop {
            let page = self.page(&format!("{place}&{query}")).await;
            assert_eq!(page.errors, [""; 0]);
            place = format!("key={}", if forward { page.to } else { page.from });
            pages.insert(if forward { pages.len() } else { 0 }, page.rows);
            if if forward { page.at_end } else { page.at_start } {
                let count = pages.len();
                return (pages.into_iter().flatten().collect(), count);
            }
        }
    }

    fn ids(&self, holding: &str) -> Vec<String> {
        let wanted = self.written.iter().filter(|line| line.3.contains(holding));
        wanted.map(|(_, id, number, _)| format!("{id}-{number}")).collect()
    }
}

fn ids(rows: &[Row]) -> Vec<String> {
    rows.iter().map(|row| row.id.clone()).collect()
}

/// More streams than are read at once, in two attempts, each in two chunks and the spool; one has several frames in
/// each. Times tie, and go backwards.
async fn tangled() -> Fixture {
    let (mut fixture, mut random) = (Fixture::new(), fastrand::Rng::with_seed(7));
    for round in 0..3 {
        for pod in 0..12 {
            let (count, width) = if pod == 0 { (1500, 400) } else { (random.i64(1..150), 0) };
            let start = 1000 + (pod / 10) * 5000 + round * 500;
            let line = |step| {
                let word = if random.u8(..) < 3 { "needle" } else { "hay" };
                (start + step * 500 / count + random.i64(-20..3), format!("{word} {:width$}", ""))
            };
            fixture.write(&format!("pod-{pod}"), Vec::from_iter((0..count).map(line)), Vec::new());
        }
        if round < 2 {
            fixture.roll().await;
        }
    }
    fixture
}

#[tokio::test(start_paused = true)]
async fn pages_in_either_direction_add_up_to_the_merged_log() {
    let fixture = tangled().await;
    for (forward, query) in [(true, "after=331"), (false, "before=331")] {
        let (rows, _) = fixture.walk(forward, query).await;
        assert_eq!(ids(&rows), fixture.ids(""));
        for ((position, row), written) in (0..).zip(&rows).zip(&fixture.written) {
            assert_eq!((row.position, row.line), (position, written.2 + 1));
        }
        assert!(rows.is_sorted_by_key(|row| row.key.to_string()));
        assert_eq!(rows.iter().filter(|row| row.last).count(), 12);
    }
}

#[tokio::test(start_paused = true)]
async fn a_search_goes_in_steps_and_misses_nothing() {
    let fixture = tangled().await;
    for (forward, query) in [(true, "after=1000"), (false, "before=1000"), (true, "after=9"), (false, "before=9")] {
        let (rows, pages) = fixture.walk(forward, &format!("{query}&search=needle&filter=true")).await;
        assert_eq!(ids(&rows), fixture.ids("needle"));
        assert!(pages > 1 && rows.len() > 30, "{pages} pages of {} rows", rows.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_link_a_time_and_a_position_each_find_their_place() {
    let fixture = tangled().await;
    let all = fixture.ids("");
    for at in (5..all.len() - 5).step_by(701) {
        let page = fixture.page(&format!("line={}&before=5&after=5", all[at])).await;
        assert_eq!(ids(&page.rows), all[at - 5..at + 5]);
        assert_eq!((page.rows[5].key, page.rows[5].position), (page.place, at as u64));
        let near = fixture.page(&format!("position={at}&after=1")).await.rows[0].position;
        assert!(near.abs_diff(at as u64) < all.len() as u64 / 20, "{near} for {at}");
    }
    let later = fixture.written.iter().position(|line| line.0 >= 4000).unwrap();
    assert_eq!(ids(&fixture.page("time=1970-01-01T00:00:04Z&after=1").await.rows), all[later..=later]);
    for (query, cause) in [("line=0-0", "none of the chosen"), ("key=x", "not a place"), ("after=1001", "limited")] {
        assert!(fixture.try_page(query).await.err().unwrap().message.contains(cause), "{query}");
    }
    let huge = format!("key={}-ffffffffffffffff-{}&before=1&after=1&search=hay&filter=true", i128::MAX, u64::MAX);
    assert!(fixture.page(&huge).await.at_end);
}

#[tokio::test(start_paused = true)]
async fn long_lines_shorten_a_page_and_gaps_show_where_they_fall() {
    let mut fixture = Fixture::new();
    let gap = |record| Gap { reason: GapReason::Rotated, after: None, before: None, record, found: Timestamp::MIN };
    fixture.write("a", (0..40).map(|time| (time, "x".repeat(64 << 10))), vec![gap(3), gap(40)]);
    for (forward, query) in [(true, "after=1000"), (false, "before=1000")] {
        let (rows, pages) = fixture.walk(forward, query).await;
        assert_eq!((ids(&rows), pages), (fixture.ids(""), 3));
        let gaps = rows.iter().map(|row| (row.line, row.gaps_before.len(), row.gaps_after.len()));
        assert_eq!(Vec::from_iter(gaps.filter(|(_, before, after)| before + after > 0)), [(4, 1, 0), (40, 0, 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_frame_is_named_and_the_lines_after_it_keep_their_numbers() {
    let mut fixture = Fixture::new();
    fixture.write("a", (0..900).map(|time| (time, format!("{time:500}"))), Vec::new());
    fixture.roll().await;
    let mut files = walkdir::WalkDir::new(fixture.folder.path()).into_iter().map(|file| file.unwrap().into_path());
    let chunk = files.find(|path| path.to_str().unwrap().ends_with(".log.zst")).unwrap();
    let mut bytes = std::fs::read(&chunk).unwrap();
    bytes[100] ^= 0xff;
    std::fs::write(&chunk, bytes).unwrap();

    let page = fixture.page("position=0&after=1000").await;
    assert!(page.errors.len() == 1 && page.errors[0].contains(".log.zst"), "{:?}", page.errors);
    assert!(page.at_end && page.rows.len() < 900);
    assert_eq!(page.rows.last().unwrap().line, 900);
}

#[tokio::test]
async fn a_progress_bar_that_has_not_ended_shows_its_last_drawing() {
    let mut fixture = Fixture::new();
    fixture.write("a", [(1, "start".into())], Vec::new());
    let mut batch = Batch::default();
    batch.records.push(Timestamp::from_millisecond(2).unwrap(), Output::Stderr, false, b"\r60%\r61%");
    fixture.writer.stream(&StreamKey::of_restart("a", "main", 0)).try_append(&batch).unwrap();
    let rows = serde_json::to_value(fixture.page("before=9").await.rows).unwrap();
    assert_eq!(rows[1]["spans"], serde_json::json!([{"text": "61%"}]));
}

fn text(row: &Row) -> String {
    let row = serde_json::to_value(row).unwrap();
    row["spans"].as_array().unwrap().iter().map(|span| span["text"].as_str().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn matches_are_counted_in_steps_and_up_to_any_line() {
    let fixture = tangled().await;
    let needles = fixture.ids("needle");
    let (total, steps) = fixture.count("search=needle").await;
    assert!(total == needles.len() as u64 && steps > 1, "{total} in {steps} steps");
    assert_eq!(fixture.count("search=HAY").await.0, 0);
    assert_eq!(fixture.count("search=hay|needle&regex=true").await.0, fixture.written.len() as u64);
    let twentieth = fixture.page(&format!("line={}&after=1", needles[19])).await.place;
    assert_eq!(fixture.count(&format!("search=needle&until={twentieth}")).await.0, 19);
}

/// Pieces straddle frames, chunks and the spool, beside another stream's lines.
#[tokio::test(start_paused = true)]
async fn a_line_in_pieces_is_one_row_wherever_it_is_cut() {
    let (mut fixture, mut random) = (Fixture::new(), fastrand::Rng::with_seed(3));
    let mut expected = Vec::new();
    for line in 0..24 {
        let long = format!("{line} {}needle{line}.", "训".repeat(random.usize(..60_000)));
        let (time, (head, tail)) = (1000 * line, long.split_at(long.len() - 5));
        fixture.write_pieces("a", time, head, 16 << 10, false);
        if line % 5 == 2 {
            fixture.roll().await;
        }
        fixture.write_pieces("a", time + 600, tail, 4, line < 23);
        fixture.write("b", [(time + 300, format!("beside {line}"))], Vec::new());
        expected.extend([long, format!("beside {line}")]);
    }
    for (forward, query) in [(true, "after=1"), (false, "before=1"), (true, "after=7"), (false, "before=1000")] {
        let (rows, _) = fixture.walk(forward, query).await;
        assert!(rows.iter().map(text).eq(expected.iter().cloned()), "{query}");
        let numbers = Vec::from_iter(rows.iter().map(|row| (row.position, row.line)));
        assert_eq!(numbers, Vec::from_iter((0..48).map(|position| (position, position / 2 + 1))), "{query}");
    }
    assert_eq!(fixture.page("").await.total, 48);
    assert_eq!(fixture.count(r"search=needle\d%2B\.$&regex=true").await.0, 24);

    let (rows, _) = fixture.walk(true, "after=9&filter=true&search=needle12.").await;
    let second_piece = format!("{:012x}-{}", rows[0].key.stream, rows[0].key.record + 1);
    let page = fixture.page(&format!("line={second_piece}&after=1")).await;
    assert_eq!((rows.len(), page.place, page.rows[0].line), (1, rows[0].key, 13));
}

#[tokio::test(start_paused = true)]
async fn a_bar_in_many_pieces_is_one_row_with_its_last_drawing() {
    let mut fixture = Fixture::new();
    fixture.write_pieces("a", 1, &String::from_iter((0..=50_000).map(|step| format!("\r{step} it"))), 16 << 10, true);
    fixture.roll().await;
    assert_eq!(Vec::from_iter(fixture.page("before=9").await.rows.iter().map(text)), ["50000 it"]);
}

#[tokio::test(start_paused = true)]
async fn a_download_holds_every_byte_and_says_where_output_is_missing() {
    use base64::Engine;

    let mut fixture = Fixture::new();
    let gap = |record| Gap { reason: GapReason::Rotated, after: None, before: None, record, found: Timestamp::MIN };
    let line = format!("\x1b[31m{}\r\n", "x".repeat(60));
    fixture.write("a", (0..4).map(|time| (time, line.replace('\n', ""))), vec![gap(2), gap(4)]);
    let (archive, id) = (fixture.archive_writer.archive(), &fixture.written[0].1);
    let (run, mut text, mut next) =
        (archive.snapshot(fixture.writer.id()).await.unwrap().unwrap(), Vec::new(), Some(0));
    while let Some(record) = next {
        let place = crate::route::decode(&format!("stream={id}&record={record}")).unwrap();
        let part = crate::viewer::download::part(&archive, &run, place).await.unwrap();
        text.extend(base64::prelude::BASE64_STANDARD.decode(part.base64).unwrap());
        next = part.next;
    }
    let half = format!("{line}{line}[logcollection: output may be missing here: gap Rotated]\n");
    assert_eq!(String::from_utf8(text).unwrap(), half.repeat(2));
}

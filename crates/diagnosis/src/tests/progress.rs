//! Which repeated lines are progress.

use std::collections::HashSet;

use super::at;
use crate::{Line, ProgressReader};

/// The line is printed every five seconds, with a rising number for each `@`. Returns what each mark counts.
fn marks(line: &str) -> Vec<Option<u64>> {
    let mut reader = ProgressReader::default();
    let lines = (11..21).map(|number| Line::new(0, at(number * 5), line.replace('@', &number.to_string()).as_bytes()));
    lines.filter_map(|line| reader.read(&line)).map(|mark| mark.count).collect()
}

#[test]
fn a_word_that_names_a_figure_is_no_complaint() {
    for line in
        ["read @00 events, 2 failed to decode", "sent chunk-@ retry: 0", "queue: 4 busy, 9 waiting", "error: 0.3@"]
    {
        assert_eq!(marks(line).len(), 10, "{line}");
    }
}

#[test]
fn a_complaint_with_news_is_progress_from_its_second_time() {
    let lines = [
        "WARNING:etl:copied @000 rows in 5s",
        "WARN skipping image-@.png: cannot decode",
        "Waiting for workers, @ of 90 shards done",
        "stored object @ after retry 1",
        r#"{"level":"warn","ts":17000000@.5,"msg":"slow","offset":@}"#,
    ];
    for line in lines {
        assert_eq!(marks(line).len(), 9, "{line}");
    }
}

#[test]
fn warnings_that_each_name_something_new_are_progress() {
    let mut reader = ProgressReader::default();
    let lines = (0..).zip(["ant", "bee", "cat", "dog", "ant"]);
    let lines = lines.map(|(time, name)| Line::new(0, at(time), format!("WARNING no label for {name}").as_bytes()));
    assert_eq!(Vec::from_iter(lines.map(|line| reader.read(&line).is_some())), [false, false, true, true, false]);
}

#[test]
fn times_and_tries_are_no_news() {
    let lines = [
        "WARNING the store is slow",
        "2026-01-01 10:00:@,1@ WARNING no heartbeat for @0 seconds",
        "W0101 10:00:@.000@ 1@ client.go:40] dial 10.0.0.1:400@: connection refused",
        "Still waiting for the lock (1m@s elapsed)",
        "upload failed, retry @ of 99 in 0.@s",
        "Waiting for the database... @",
        "could not connect after @ attempts",
        r#"{"level":"warn","ts":17000000@.5,"msg":"no leader","retry_count":@,"elapsed_ms":@00}"#,
    ];
    for line in lines {
        assert_eq!(marks(line), [], "{line}");
    }
}

#[test]
fn a_constant_step_does_not_hide_a_rising_epoch() {
    assert_eq!(HashSet::<_>::from_iter(marks("epoch @ step 50 loss 0.2")).len(), 10);
}

/// Whether each of some lines is progress, with a new ID in the place of `@`: a UUID, a hash or a token.
fn with_ids(line: &str) -> Vec<bool> {
    let ids = [
        "3fa85f64-5717-4562-b3fc-2c963f66afa6",
        "0e1d7c52-9a3b-4c11-8f0e-77d1b2c3a4e5",
        "5d41402abc4b2a76b9719d911017c592",
        "1234567890123456",
        "9c353fc",
        "Uuag1LuByRx9e6j5Onimru9pO4ZVKnJ2Qz7/C1NPcfTW+At",
        "01ARZ3NDEKTSV4RRFFQ69G5FAV",
    ];
    let mut reader = ProgressReader::default();
    let lines = (0..).zip(ids).map(|(time, id)| Line::new(0, at(time * 5), line.replace('@', id).as_bytes()));
    lines.map(|line| reader.read(&line).is_some()).collect()
}

#[test]
fn the_id_of_a_call_or_in_a_retry_is_no_news() {
    let lines = [
        "upload failed (@), retrying",
        "Waiting for lease @ to be released",
        "ERROR call @ got 503, will try again",
        "WARNING SlowDown (RequestID: @, HostID: @)",
        "botocore.exceptions.ClientError: throttled, x-amz-id-2=@",
        r#"{"level":"error","msg":"no leader","trace_id":"@"}"#,
    ];
    for line in lines {
        assert!(!with_ids(line).contains(&true), "{line}");
    }
}

#[test]
fn the_id_of_a_piece_of_work_and_a_count_beside_an_id_are_news() {
    assert!(with_ids("WARNING:root:indexed document @")[2..].iter().all(|is_progress| *is_progress));
    for line in [
        "WARNING copied @000 rows, request_id=9c@fc",
        "Retrying datasets/train/shard-000@.tar",
        "Waiting, @000000 rows in",
    ] {
        assert_eq!(marks(line).len(), 9, "{line}");
    }
}

#[test]
fn a_count_is_complete_at_its_total_or_one_short_unless_another_moves() {
    let is_last = |lines: [&str; 2]| {
        let mut reader = ProgressReader::default();
        lines.map(|line| reader.read(&Line::new(0, at(0), line.as_bytes())).unwrap().is_last)[1]
    };
    assert!(is_last(["shard 7/8", "shard 8/8"]) && is_last(["shard 6/8", "shard 7/8"]));
    assert!(is_last(["step 98/99", "step 99/99"]));
    assert!(!is_last(["shard 5/8", "shard 6/8"]) && !is_last(["epoch 1/1 step 40", "epoch 1/1 step 41"]));
}

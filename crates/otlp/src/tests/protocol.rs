//! What becomes of records after each kind of answer.

use super::*;
use crate::proto::{ExportResponse, PartialSuccess, Status};
use crate::receiver::REQUEST_BYTES;

fn answer(code: u16, header: (&'static str, &str), body: &[u8]) -> Answer {
    let headers = HeaderMap::from_iter([(header.0.parse().unwrap(), header.1.parse().unwrap())]);
    Answer::of(StatusCode::from_u16(code).unwrap(), &headers, body, "2026-01-02T03:04:05Z".parse().unwrap())
}

#[test]
fn only_the_four_statuses_of_the_specification_are_retried() {
    let retried = (200..600).filter(|code| matches!(status(*code), Answer::Unavailable { .. }));
    assert_eq!(Vec::from_iter(retried), [429, 502, 503, 504]);
    assert!(matches!(status(204), Answer::Taken { rejected: 0, .. }));
    assert!(matches!(status(302), Answer::Refused { .. }));
    assert!(matches!(answer(200, ("content-type", "text/html"), b"<h1>Sign in</h1>"), Answer::Refused { .. }));

    let body = Status { message: "too\nold".into() }.encode_to_vec();
    let refusal = Answer::Refused { status: StatusCode::BAD_REQUEST, problem: "400 Bad Request: too old".into() };
    assert_eq!(answer(400, ("content-type", "application/x-protobuf"), &body), refusal);
    assert_eq!(answer(400, ("content-type", "text/plain"), b"too old\n"), refusal);
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let (soon, past) = ("Fri, 02 Jan 2026 03:05:05 GMT", "Fri, 02 Jan 2026 03:00:00 GMT");
    for (text, seconds) in [("120", 120), (soon, 60), (past, 0), ("-1", 0), ("soon", 0), ("99999999999", 3600)] {
        let Answer::Unavailable { retry_after, .. } = answer(429, ("retry-after", text), b"") else { panic!() };
        assert_eq!(retry_after.as_secs(), seconds, "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_run_is_sent_until_retry_after_has_passed() {
    let test = Test::new();
    lock(&test.mock.next).push_back(answer(429, ("retry-after", "45"), b""));
    print(&test.open("first").await, 0..1).await;
    until(|| test.metrics.errors.get() == 1).await;
    print(&test.open("second").await, 1..2).await;
    test.settle().await;
    assert_eq!(test.lines().len(), 2);
    let posts = lock(&test.mock.posts);
    assert!(posts[1].at - posts[0].at >= Duration::from_secs(45));
}

#[tokio::test(start_paused = true)]
async fn a_partial_success_or_a_refusal_of_the_records_is_counted_and_not_retried() {
    let partial_success = Some(PartialSuccess { rejected_log_records: 3, error_message: "too old".into() });
    let partial = answer(200, ("content-type", "any"), &ExportResponse { partial_success }.encode_to_vec());
    let cases = [
        (vec![partial], 3),
        (vec![status(400)], 10),
        (vec![status(500)], 10),
        // The second answer is the probe's.
        (vec![status(400), status(429)], 10),
    ];
    for (answers, rejected) in cases {
        let test = Test::new();
        lock(&test.mock.next).extend(answers);
        let run = test.open("train").await;
        for start in [0, 10] {
            print(&run, start..start + 10).await;
            test.settle().await;
        }
        let posts = lock(&test.mock.posts);
        let posted = posts.iter().filter(|post| !post.is_probe()).flat_map(|post| &post.records);
        assert_eq!(Vec::from_iter(posted.map(|record| record.body.clone())), numbered(0..20));
        assert_eq!((test.metrics.rejected.get(), test.metrics.sent.get()), (rejected, 20 - rejected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_receiver_that_refuses_everything_gets_only_probes_and_costs_no_line() {
    for code in [400, 401, 404, 500] {
        let test = Test::new();
        test.answer(move |_| Some(status(code)));
        print(&test.open("train").await, 0..10).await;
        test.settle().await;
        assert_eq!(lock(&test.mock.posts).iter().filter(|post| !post.is_probe()).count(), 1);
        assert!(test.metrics.errors.get() > 3 && test.metrics.delay.get() > 50);
        test.come_back();
        test.settle().await;
        assert_eq!((test.lines(), test.metrics.rejected.get()), (numbered(0..10), 0));
    }
}

#[tokio::test(start_paused = true)]
async fn requests_are_bounded_and_shrink_until_they_fit() {
    let test = Test::new();
    test.answer(|post| (post.bytes > 100_000).then(|| status(413)));
    let run = test.open("train").await;
    let [line, too_long] = [10_000, 150_000].map(|length| [&vec![b'x'; length][..], b"\n"].concat());
    print_pieces(&run, 0, &[vec![&line[..]; 150], vec![&too_long[..], b"end\n"]].concat()).await;
    test.settle().await;
    assert_eq!((test.lines().len(), test.metrics.rejected.get()), (151, 1));
    let posts = lock(&test.mock.posts);
    assert!((REQUEST_BYTES * 9 / 10..=REQUEST_BYTES).contains(&posts[0].bytes), "{}", posts[0].bytes);
    assert_eq!(posts.iter().filter(|post| !post.is_taken).count(), 5);
}

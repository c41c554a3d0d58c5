//! `why` for the page, which opens a failure at the line that says most.

use logcollection_archive::{Archive, Entry, Run};
use logcollection_diagnosis::Failure;
use logcollection_diagnosis::ansi::Rendered;
use logcollection_query::{Problem, QueryService, Scope, StreamSelector, Why};

/// How far from the start of its evidence a failure's message is looked for.
const MAX_RECORDS: u64 = 2000;
/// Only so many of the latest failures are looked at.
const MAX_FAILURES: usize = 20;
/// A message may have been shortened, but not at its start.
const COMPARED_CHARACTERS: usize = 60;

pub async fn why(queries: &QueryService, scope: &Scope, selector: &StreamSelector) -> Result<Why, Problem> {
    let run = queries.newest(scope, selector).await?.run;
    let mut why = queries.why(scope, &StreamSelector { run_id: Some(run.id().clone()), ..selector.clone() }).await?;
    let failures = why.attempts.iter_mut().rev().filter_map(|attempt| attempt.first_failure.as_mut());
    for failure in failures.take(MAX_FAILURES) {
        failure.record = message_record(queries.archive(), &run, failure).await.or(failure.record);
    }
    Ok(why)
}

/// A traceback can be several screens long, and some languages put the error last.
async fn message_record(archive: &Archive, run: &Run, failure: &Failure) -> Option<u64> {
    let message = String::from_iter(failure.message.as_ref()?.chars().take(COMPARED_CHARACTERS));
    let (start, container) = (failure.record?, failure.container.as_ref()?);
    let (key, _) = run.facts().streams.iter().find(|(_, stream)| {
        (&stream.pod_uid, &stream.container, stream.restart) == (&failure.pod_uid, container, failure.restart)
            && stream.file.is_none()
    })?;
    let mut reader = archive.read(run, key).within(start..start.saturating_add(MAX_RECORDS));
    loop {
        if let Entry::Record(record) = reader.next().await?.ok()?
            && Rendered::new(&record.bytes).text.contains(&message)
        {
            return Some(reader.next_record() - 1);
        }
    }
}

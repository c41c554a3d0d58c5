//! Which of each stream's records a read covers.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use logcollection_api::FirstFailure;
use logcollection_archive::{Archive, Run, Seek, Stream, StreamKey};
use ring::digest::{SHA256, digest};

use crate::{Bookmark, Problem, Reading, Reason};

const AROUND_FAILURE: SignedDuration = SignedDuration::from_secs(30);

pub(crate) struct Window {
    tail: Option<u64>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    resume: HashMap<String, u64>,
}

impl Window {
    pub fn new(run: &Run, reading: &Reading) -> Result<Self, Problem> {
        let (since, until) = match reading.around_failure {
            true => around_failure(run)?,
            false => (reading.since_time, reading.until_time),
        };
        let marks = reading.resume.iter().flat_map(|marks| marks.split_terminator('.'));
        let resume = marks.map(|mark| mark.split_once('-').and_then(|(id, at)| Some((id.into(), at.parse().ok()?))));
        let malformed = || Reason::BadRequest.because("resume must be ID-NUMBER for each stream, joined by dots");
        let resume = resume.collect::<Option<_>>().ok_or_else(malformed)?;
        // A stream that appeared since the first read is new, however many lines it has.
        Ok(Self { tail: reading.tail.filter(|_| reading.resume.is_none()), since, until, resume })
    }

    pub async fn locate(&self, archive: &Archive, run: &Run, key: &StreamKey) -> Bookmark {
        let id = short_id(key);
        let to = archive.seek(run, key, self.until.map_or(Seek::End, Seek::Time)).await;
        let mut from = 0;
        match self.resume.get(&id) {
            Some(resume) => from = *resume,
            None => {
                for seek in [self.tail.map(Seek::LastLines), self.since.map(Seek::Time)].into_iter().flatten() {
                    from = archive.seek(run, key, seek).await.max(from);
                }
            }
        }
        Bookmark { id, from: from.min(to), to }
    }
}

/// The value of `resume` that starts each stream at a record.
pub fn resume_at<'a>(marks: impl Iterator<Item = (&'a str, u64)>) -> String {
    Vec::from_iter(marks.map(|(id, record)| format!("{id}-{record}"))).join(".")
}

/// Thousands must fit in one URL.
fn short_id(key: &StreamKey) -> String {
    let hash = digest(&SHA256, &serde_json::to_vec(key).unwrap_or_default());
    hash.as_ref().iter().take(6).map(|byte| format!("{byte:02x}")).collect()
}

/// It starts from the failed container's last words, which may come long before its exit.
fn around_failure(run: &Run) -> Result<(Option<Timestamp>, Option<Timestamp>), Problem> {
    let refusal = |why: &str| Reason::BadRequest.because(format!("run {} {why}", run.info().name));
    let FirstFailure { pod, container, attempt, .. } =
        run.summary().first_failure.ok_or_else(|| refusal("has no failure to look around"))?;
    let failed = |Stream { facts, placement, .. }: &Stream| {
        let exited_badly = facts.exit.as_ref().is_some_and(|exit| exit.exit_code != 0);
        (&facts.pod, placement.attempt) == (&pod, attempt)
            && container.as_ref().is_none_or(|container| *container == facts.container && exited_badly)
    };
    let times = |stream: Stream| {
        let exit = stream.facts.exit.as_ref().and_then(|exit| exit.finished_at);
        Some((stream.latest.or(exit)?, stream.latest.max(exit)?))
    };
    let mut candidates = run.streams().into_iter().filter(failed).filter_map(times);
    let found = if container.is_some() { candidates.next() } else { candidates.max() };
    let (last_words, end) = found.ok_or_else(|| refusal(&format!("failed in pod {pod}, but nothing says when")))?;
    Ok((last_words.checked_sub(AROUND_FAILURE).ok(), end.checked_add(AROUND_FAILURE).ok()))
}

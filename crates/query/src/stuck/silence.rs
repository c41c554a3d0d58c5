//! Puts the ranks that have fallen silent in the place of their pods, and tells a silence from a stream of warnings.

use jiff::Timestamp;
use logcollection_analysis::Stall;
use logcollection_api::StuckReason;
use logcollection_archive::{Archive, Run, Seek, Stream};
use logcollection_diagnosis::{LastWords, Line, Ranks};

use super::sampler::may_only_help;
use crate::Problem;
use crate::excerpt::ExcerptReader;

const MAX_STREAMS: usize = 2048;
const MAX_COMPLAINERS: usize = 8;
const RECORDS: u64 = 200;
const BYTES: u64 = 1 << 20;

/// The stream's last lines up to this time.
pub(super) async fn lines_until(excerpts: ExcerptReader<'_>, time: Timestamp) -> Result<(u64, Vec<Line>), Problem> {
    let just_after = time.saturating_add(jiff::SignedDuration::from_nanos(1)).unwrap_or(time);
    let end = excerpts.archive.locate(excerpts.run, &excerpts.stream.key, Seek::Time(just_after)).await?;
    let excerpt = excerpts.read(end.saturating_sub(RECORDS)..end, BYTES).await?;
    Ok((excerpt.from, excerpt.lines))
}

/// Whether lines still came in the second half of a stall. None of them was progress, so they were complaints.
async fn complains(
    archive: &Archive,
    run: &Run,
    streams: &[Stream],
    since: Timestamp,
    end: Timestamp,
) -> Result<bool, Problem> {
    let halfway = since.checked_add(end.duration_since(since) / 2).unwrap_or(end);
    for stream in streams.iter().filter(|it| it.latest > Some(halfway) && !may_only_help(run, it)).take(MAX_COMPLAINERS)
    {
        let (_, lines) = lines_until(ExcerptReader { archive, run, stream }, end).await?;
        if lines.iter().any(|line| line.time > halfway && !line.is_blank()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Corrects a stall that is called a silence, if warnings are being printed.
pub(super) async fn note_complaints(
    archive: &Archive,
    run: &Run,
    streams: &[Stream],
    stall: Stall,
    end: Timestamp,
) -> Result<Stall, Problem> {
    let Some(who) = stall.who_is_silent() else { return Ok(stall) };
    if !complains(archive, run, streams, stall.since, end).await? {
        return Ok(stall);
    }
    Ok(Stall { state: format!("{who} printing only warnings or retries"), ..stall })
}

pub(super) async fn describe(
    archive: &Archive,
    run: &Run,
    streams: &[Stream],
    mut stall: Stall,
) -> Result<Stall, Problem> {
    if streams.is_empty() || streams.len() > MAX_STREAMS {
        return Ok(stall);
    }
    let mut words = LastWords::default();
    for stream in streams {
        let excerpts = ExcerptReader { archive, run, stream };
        let (from, lines) = lines_until(excerpts, stall.since).await?;
        let ranks = if from > 0 { excerpts.add_first_ranks(Ranks::default()).await? } else { Ranks::default() };
        words.add(&stream.facts.pod, &lines, ranks);
    }
    let silence = words.conclude();
    stall.state = format!("{} silent", silence.who);
    if stall.reason == StuckReason::Silent {
        stall.last_step = silence.last_step;
        if let Some((first, pod)) = silence.first {
            let at = stall.pods.iter().position(|known| *known == pod).unwrap_or(stall.pods.len().saturating_sub(1));
            stall.pods.drain(at..stall.pods.len().min(at + 1));
            stall.pods.insert(0, pod);
            stall.message = Some(format!("{first} stopped first"));
        }
    }
    Ok(stall)
}

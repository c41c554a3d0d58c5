//! Makes chunks and packs, of segments or of smaller parts, and uploads them.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::Mutex;

use super::compaction::{Target, group};
use super::open_run::{OpenRun, PARALLEL_TRANSFERS};
use crate::format::chunk::{ChunkEncoder, ChunkReader};
use crate::format::commit::{Changes, LogChange, SegmentId};
use crate::format::compression::compressor;
use crate::format::part::{Pack, Part, PartKind, Rounds};
use crate::layout::{StreamFolder, new_pack_name};
use crate::log::Span;
use crate::spool::Segment;
use crate::{Error, StreamKey, lock, off_thread};

/// How much is encoded at a time, before compression. It is also the most that a pack holds.
const BATCH_BYTES: u64 = 8 << 20;
/// A live run's merges grow with its age and nobody waits for them, so they go in small batches, one at a time.
const MERGE_BATCH_BYTES: u64 = 2 << 20;
/// A batch makes no more chunks than this, so that several batches share the work.
const CHUNKS_PER_BATCH: u64 = 32;
/// Chunks from the spool share neither an object nor a fetch, so a large batch of them would only take memory.
const SPOOLED_CHUNK_WEIGHT: u64 = 4;

/// Makes one part.
#[derive(Clone)]
pub(super) struct Job {
    pub stream: StreamKey,
    pub folder: StreamFolder,
    pub source: Source,
    pub target: Target,
}

/// Consecutive ones of a stream, and at least one.
#[derive(Clone)]
pub(super) enum Source {
    Spool(Vec<Segment>),
    Store(Vec<Part>),
}

impl Source {
    pub fn span(&self) -> Span {
        match self {
            Self::Spool(segments) => Span::join(segments.iter().map(|segment| &segment.span)),
            Self::Store(parts) => Span::join(parts.iter().map(|part| &part.span)),
        }
    }
}

#[derive(Default)]
pub(super) struct Outcome {
    pub changes: Changes,
    /// The stream and the first record of each part that could not be read. Its job was left out.
    pub damaged: Vec<(StreamKey, u64)>,
}

/// The changes are in the order of the jobs.
pub(super) async fn run(open: &Arc<OpenRun>, epoch: u64, jobs: &[Job]) -> Result<Outcome, Error> {
    let can_wait = jobs.iter().all(|job| matches!(job.source, Source::Store(_))) && !lock(&open.local).is_finished();
    let (limit, parallel) = if can_wait { (MERGE_BATCH_BYTES, 1) } else { (BATCH_BYTES, PARALLEL_TRANSFERS) };
    let weight = |job: &Job| {
        let (bytes, least) = (job.source.span().extent.encoded_bytes(), limit / CHUNKS_PER_BATCH);
        match (job.target, &job.source) {
            (Target::Pack(_), _) => bytes,
            (Target::Chunk, Source::Store(_)) => bytes.max(least),
            (Target::Chunk, Source::Spool(_)) => bytes.saturating_mul(SPOOLED_CHUNK_WEIGHT).max(least),
        }
    };
    let (batches, encoding) = (group(jobs, limit, weight), Mutex::new(()));
    let batches = Vec::from_iter(batches.into_iter().map(|jobs| run_batch(open, &encoding, epoch, jobs)));
    let mut batches = futures::stream::iter(batches).buffered(parallel);
    let mut whole = Outcome::default();
    while let Some(Outcome { changes, damaged }) = batches.try_next().await? {
        whole.changes.extend(changes);
        whole.damaged.extend(damaged);
    }
    Ok(whole)
}

/// A run's batches take turns to be encoded. One core outruns any source, and each encoder takes over a megabyte.
async fn run_batch(open: &Arc<OpenRun>, encoding: &Mutex<()>, epoch: u64, jobs: &[Job]) -> Result<Outcome, Error> {
    let _turn = open.collection.transfers.acquire().await;
    let (frames, jobs) = (fetch(open, jobs).await?, jobs.to_vec());
    let encoder = (encoding.lock().await, open.context.encoders.acquire().await);
    let encoded = off_thread(move || encode(jobs, frames, epoch)).await;
    drop(encoder);
    let Encoded { outcome, objects } = encoded.map_err(|failure| give_up(open, failure))?;
    let put = async |(name, bytes): (Arc<str>, Vec<u8>)| open.context.store.put(&open.id.object(&name), bytes).await;
    let puts = Vec::from_iter(objects.into_iter().map(put));
    futures::stream::iter(puts).buffer_unordered(PARALLEL_TRANSFERS).try_collect::<()>().await?;
    Ok(outcome)
}

/// The frames of each stored part that could be fetched, by its stream and first record.
type Frames = HashMap<(StreamKey, u64), Vec<(Span, Bytes)>>;

async fn fetch(open: &OpenRun, jobs: &[Job]) -> Result<Frames, Error> {
    let mut by_object: BTreeMap<&str, Vec<(&StreamKey, &Part)>> = BTreeMap::new();
    for job in jobs {
        if let Source::Store(parts) = &job.source {
            parts.iter().for_each(|part| by_object.entry(&part.name).or_default().push((&job.stream, part)));
        }
    }
    let fetches = Vec::from_iter(by_object.values().map(|parts| fetch_object(open, parts)));
    let (mut fetches, mut frames) =
        (futures::stream::iter(fetches).buffer_unordered(PARALLEL_TRANSFERS), Frames::new());
    while let Some(fetched) = fetches.next().await {
        match fetched {
            Ok(fetched) => frames.extend(fetched),
            Err(error) if error.is_unavailable() => return Err(error),
            Err(error) => tracing::warn!(%error, "leaving a damaged object as it is"),
        }
    }
    Ok(frames)
}

/// One request takes a chunk, or all the wanted frames of a pack: they are neighbours, since both go by stream.
async fn fetch_object(open: &OpenRun, parts: &[(&StreamKey, &Part)]) -> Result<Frames, Error> {
    let id = |(stream, part): &(&StreamKey, &Part)| ((*stream).clone(), part.span.first_record);
    let range = |part: &Part| match part.kind {
        PartKind::Packed { offset } => Some(offset..offset.saturating_add(part.stored_bytes)),
        _ => None,
    };
    let cover = |a: Range<u64>, b: Range<u64>| a.start.min(b.start)..a.end.max(b.end);
    let Some(wanted) = parts.iter().filter_map(|(_, part)| range(part)).reduce(cover) else {
        let (mut reader, index) = ChunkReader::open(&open.context.store, &open.id, parts[0].1, u64::MAX).await?;
        let mut frames = Vec::new();
        for frame in &index {
            frames.push((frame.span, reader.fetch(frame).await?));
        }
        return Ok([(id(&parts[0]), frames)].into());
    };
    let bytes = open.context.store.get_range(&open.id.object(&parts[0].1.name), wanted.clone()).await?;
    let frame = |part: &Part| {
        let Range { start, end } = range(part)?;
        // A copy, because a slice would keep all that lies between the frames in memory.
        Some(Bytes::copy_from_slice(bytes.get((start - wanted.start) as usize..(end - wanted.start) as usize)?))
    };
    Ok(parts.iter().filter_map(|it| Some((id(it), vec![(it.1.span, frame(it.1)?)]))).collect())
}

#[derive(Default)]
struct Encoded {
    outcome: Outcome,
    objects: Vec<(Arc<str>, Vec<u8>)>,
}

struct Failure {
    /// The one that could not be read, if that is the cause.
    segment: Option<(StreamKey, SegmentId)>,
    error: Error,
}

impl From<io::Error> for Failure {
    fn from(problem: io::Error) -> Self {
        Self { segment: None, error: Error::damaged("a new chunk", problem) }
    }
}

fn encode(jobs: Vec<Job>, frames: Frames, epoch: u64) -> Result<Encoded, Failure> {
    let (mut compressor, mut encoded) = (compressor()?, Encoded::default());
    let mut packs: BTreeMap<Rounds, (Arc<str>, Vec<u8>)> = BTreeMap::new();
    for Job { stream, folder, source, target } in jobs {
        let start = source.span();
        let mut encoder = match target {
            Target::Chunk => ChunkEncoder::new(&mut compressor, &start),
            Target::Pack(_) => ChunkEncoder::for_one_frame(&mut compressor, &start),
        };
        let mut change = match &source {
            Source::Spool(segments) => copy_segments(segments, &mut encoder)?,
            Source::Store(parts) => {
                if let Some(part) = parts.iter().find(|part| copy_part(&stream, part, &frames, &mut encoder).is_none())
                {
                    encoded.outcome.damaged.push((stream, part.span.first_record));
                    continue;
                }
                let own = parts.iter().filter(|part| !part.is_packed());
                encoded.outcome.changes.garbage.extend(own.map(|part| part.name.clone()));
                LogChange::replacing(stream, parts, Vec::new())
            }
        };
        change.added.extend(match target {
            _ if start.extent.records == 0 => None,
            Target::Chunk => {
                let (name, (span, kind, bytes)) = (folder.new_chunk(start.first_record, epoch), encoder.into_chunk()?);
                let part = Part { name: name.clone(), span, stored_bytes: bytes.len() as u64, kind };
                encoded.objects.push((name, bytes));
                Some(part)
            }
            Target::Pack(rounds) => {
                let (span, bytes) = encoder.into_frames()?;
                let (name, pack) =
                    packs.entry(rounds).or_insert_with(|| (new_pack_name(rounds.first, epoch), Vec::new()));
                let kind = PartKind::Packed { offset: pack.len() as u64 };
                pack.extend_from_slice(&bytes);
                Some(Part { name: name.clone(), span, stored_bytes: bytes.len() as u64, kind })
            }
        });
        encoded.outcome.changes.logs.push(change);
    }
    for (rounds, (name, bytes)) in packs {
        encoded.outcome.changes.packs.push(Pack { name: name.clone(), stored_bytes: bytes.len() as u64, rounds });
        encoded.objects.push((name, bytes));
    }
    Ok(encoded)
}

fn copy_segments(segments: &[Segment], encoder: &mut ChunkEncoder) -> Result<LogChange, Failure> {
    for segment in segments {
        copy_segment(segment, encoder).map_err(|problem| Failure {
            segment: Some((segment.stream.clone(), segment.id)),
            error: Error::File { path: segment.file.path.clone(), problem },
        })?;
    }
    let last = &segments[segments.len() - 1];
    Ok(LogChange {
        gaps: segments.iter().flat_map(|segment| &segment.gaps).map(|gap| gap.clone().into()).collect(),
        position: Some(last.position.clone().into()),
        segment: Some(last.id),
        ..LogChange::of(last.stream.clone())
    })
}

fn copy_segment(segment: &Segment, encoder: &mut ChunkEncoder) -> io::Result<()> {
    let mut reader = segment.reader(segment.span.first_record);
    while let Some(batch) = reader.next_blocking()? {
        match batch.is_compressed {
            true => encoder.write_frame(&batch.body, &batch.span())?,
            false => encoder.write(batch.body, &batch.extent)?,
        }
    }
    Ok(())
}

/// `None` if the part is damaged.
fn copy_part(stream: &StreamKey, part: &Part, frames: &Frames, encoder: &mut ChunkEncoder) -> Option<()> {
    let frames = frames.get(&(stream.clone(), part.span.first_record))?;
    frames.iter().try_for_each(|(span, frame)| encoder.write_frame(frame, span)).ok()
}

fn give_up(open: &OpenRun, Failure { segment, error }: Failure) -> Error {
    use io::ErrorKind::{InvalidData, NotFound};
    if let Some((stream, id)) = segment.filter(|_| matches!(error.io_kind(), Some(NotFound | InvalidData))) {
        open.release_spool(|local| {
            tracing::warn!(%error, "a spool file is lost; reading its lines again");
            local.lose(&stream, id)
        });
        open.feed.run_changed();
    }
    error
}

//! The chosen streams of a run, as one log.
//!
//! The streams are not merged as they are read. Each in turn gives its lines nearest to a place, and the nearest of all
//! are kept, so memory does not grow with the number of streams.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use futures::future::try_join_all;
use logcollection_archive::{Archive, Run, Stream};
use logcollection_query::{Matcher, Problem, Reason, StreamSelector, is_folded};

use super::Paging;
use super::density::Density;
use super::key::{Key, Line, stream_id};
use super::outline::StreamOutline;
use super::reader::{StoredLine, StreamSource};
use super::row::Row;
use super::scan::{Direction, Scan, ScanResult};
use super::search::Search;

pub const PARALLEL_STREAMS: usize = 8;

pub struct MergedLog {
    archive: Archive,
    run: Arc<Run>,
    /// In order of their IDs.
    pub streams: Vec<Arc<StreamOutline>>,
    /// How many lines of Argo's executor are left out.
    pub folded: u64,
    search: Option<Search>,
    /// Only the lines that match are wanted.
    pub is_filtered: bool,
}

impl MergedLog {
    /// `tenant` is whose share of the processors a search takes.
    pub fn new(
        archive: &Archive,
        run: Arc<Run>,
        selector: &StreamSelector,
        paging: &Paging,
        tenant: &str,
    ) -> Result<Self, Problem> {
        let is_named = |stream: &Stream| paging.stream.as_ref().is_none_or(|id| id.0 == stream_id(&stream.key));
        let mut chosen = Vec::from_iter(run.streams().into_iter().filter(|it| selector.matches(it) && is_named(it)));
        let folds = !paging.executor && selector.container.is_none() && !chosen.iter().all(|it| is_folded(&run, it));
        let is_linked = |stream: &Stream| paging.linked.is_some_and(|line| line.stream == stream_id(&stream.key));
        let folded = chosen.extract_if(.., |stream| folds && is_folded(&run, stream) && !is_linked(stream));
        let folded = folded.map(|stream| stream.lines).sum();
        let mut streams = Vec::from_iter(chosen.into_iter().map(|stream| Arc::new(StreamOutline::new(&run, stream))));
        streams.sort_by_key(|stream| stream.id);

        let copies = if paging.filter { streams.len().min(PARALLEL_STREAMS) } else { 1 };
        let search =
            paging.search.as_deref().map(|text| Search::new(text, paging.regex, copies, tenant)).transpose()?;
        let is_filtered = paging.filter && search.is_some();
        Ok(Self { archive: archive.clone(), run, streams, folded, search, is_filtered })
    }

    pub fn density(&self) -> Density<'_> {
        Density(&self.streams)
    }

    /// The keys that enclose all of it.
    pub fn keys(&self) -> Range<Key> {
        let extents = self.streams.iter().filter_map(|stream| stream.keys());
        extents.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(Key::FIRST..Key::FIRST)
    }

    pub fn lines(&self) -> u64 {
        self.streams.iter().map(|stream| stream.lines).sum()
    }

    fn stream(&self, id: u64) -> Option<&StreamOutline> {
        Some(&self.streams[self.streams.binary_search_by_key(&id, |stream| stream.id).ok()?])
    }

    fn matcher(&self) -> Option<&Matcher> {
        self.search.as_ref().map(|search| &search.filter(0).matcher)
    }

    pub fn row(&self, line: &StoredLine, position: u64) -> Option<Row> {
        Some(Row::new(line, self.stream(line.key.stream)?, position, self.matcher()))
    }

    /// The key of the line that the record is a piece of, or if the record is gone, of the place where it was.
    pub async fn key_of(&self, line: Line) -> Result<Option<Key>, Problem> {
        let unknown = || Reason::BadRequest.because("the linked line is in none of the chosen streams");
        let stream = self.stream(line.stream).ok_or_else(unknown)?;
        let source = StreamSource { archive: &self.archive, run: &self.run, stream };
        let Some(key) = source.key_of(line.record).await? else { return Ok(None) };
        if key.record != line.record || !source.is_in_line_at(line.record).await? {
            return Ok(Some(key));
        }
        let start = Scan { direction: Direction::Backward, keys: Key::FIRST..key, limit: 1, counts_all: false };
        Ok(Some(start.run(source, None).await?.found.first().map_or(key, |found| found.key)))
    }

    /// The nearest lines of all streams, and how far from the place nothing else is wanted.
    pub async fn nearest(&self, mut scan: Scan) -> Result<(Key, ScanResult), Problem> {
        let (mut all, forward) = (ScanResult::default(), scan.direction == Direction::Forward);
        if scan.limit == 0 {
            return Ok((if forward { scan.keys.start } else { scan.keys.end }, all));
        }
        // Once the nearest streams have filled the page, those of other attempts and steps need not be opened.
        let mut streams = self.streams.clone();
        match forward {
            true => streams.sort_by_key(|stream| stream.keys().map(|keys| keys.start)),
            false => streams.sort_by_key(|stream| Reverse(stream.keys().map(|keys| keys.end))),
        }
        for batch in streams.chunks(PARALLEL_STREAMS) {
            for result in try_join_all((0..).zip(batch).map(|(slot, stream)| self.scan(&scan, stream, slot))).await? {
                (all.position, all.count) = (all.position + result.position, all.count + result.count);
                all.found.extend(result.found);
                all.errors.extend(result.errors);
            }
            all.found.sort_by(|a, b| if forward { a.key.cmp(&b.key) } else { b.key.cmp(&a.key) });
            if let Some(count) = scan.fill(&all.found) {
                all.found.truncate(count);
                let farthest = all.found[count - 1].key;
                if !scan.counts_all {
                    scan.keys = if forward { scan.keys.start..farthest.next() } else { farthest..scan.keys.end };
                }
            }
        }
        all.errors.dedup();
        Ok((if forward { scan.keys.end } else { scan.keys.start }, all))
    }

    async fn scan(&self, scan: &Scan, stream: &Arc<StreamOutline>, slot: usize) -> Result<ScanResult, Problem> {
        let Some(search) = self.search.as_ref().filter(|_| self.is_filtered) else {
            return scan.run(StreamSource { archive: &self.archive, run: &self.run, stream }, None).await;
        };
        let (scan, archive, run, stream) = (scan.clone(), self.archive.clone(), self.run.clone(), stream.clone());
        let filter = search.filter(slot).clone();
        let work = async move {
            scan.run(StreamSource { archive: &archive, run: &run, stream: &stream }, Some(&filter)).await
        };
        search.share.run(work).await
    }
}

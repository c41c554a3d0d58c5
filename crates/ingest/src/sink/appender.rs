//! Appends a stream's batches to the archive.

use std::sync::Arc;
use std::time::Duration;

use logcollection_api::GapReason;
use logcollection_archive::{Batch, Cursor, Ending, Gap, Position, Refusal, StreamWriter};
use tokio::time::Instant;

use super::builder::BatchBuilder;
use super::masking::Masker;
use crate::metrics::IngestMetrics;

/// Lines that trickle in are gathered for this long, or up to these sizes, before they are appended.
const GATHER: Duration = Duration::from_millis(50);
/// A flood's lines get longer to fill a batch, because a full one is cheaper to store.
const GATHER_FLOOD: Duration = Duration::from_millis(200);
const FLOOD_BYTES: u64 = 32 << 10;
const BATCH_BYTES: u64 = 128 << 10;
const BATCH_RECORDS: u64 = 2048;
/// An append that takes this long has waited for room in the spool.
const BLOCKED: Duration = Duration::from_secs(1);

/// Every method can be cancelled: a batch stays pending until the archive has taken it.
pub struct BatchSink {
    pub pending: BatchBuilder,
    writer: StreamWriter,
    metrics: Option<Arc<dyn IngestMetrics>>,
    gathering_since: Option<Instant>,
    gaps_deferred_until: Option<Instant>,
    blocked_appends: u64,
}

impl BatchSink {
    pub fn new(writer: StreamWriter, masker: Masker, metrics: Option<Arc<dyn IngestMetrics>>) -> Self {
        let pending = BatchBuilder::new(writer.position(), masker);
        Self { pending, writer, metrics, gathering_since: None, gaps_deferred_until: None, blocked_appends: 0 }
    }

    /// Until then, a batch that records a loss waits, because another source may yet serve the lines.
    pub fn defer_gaps_until(&mut self, until: Option<Instant>) {
        self.gaps_deferred_until = until;
    }

    /// How far the stream has got, without the pending batch.
    pub fn position(&self) -> &Position {
        self.writer.position()
    }

    /// The stream's cursor once the pending batch is appended.
    pub fn cursor(&self) -> Option<Cursor> {
        self.pending.batch().cursor.or(self.position().cursor)
    }

    /// Fails if the archive would refuse the next batch.
    pub fn check(&self) -> Result<(), Refusal> {
        self.writer.check()
    }

    /// How many appends have had to wait for room in the spool.
    pub fn blocked_appends(&self) -> u64 {
        self.blocked_appends
    }

    pub fn discard_pending(&mut self) {
        self.pending.rewind(self.writer.position());
    }

    /// When to call [`Self::flush`] if no more input comes.
    pub fn flush_deadline(&self) -> Option<Instant> {
        let is_flood = self.pending.batch().records.bytes() >= FLOOD_BYTES;
        self.gathering_since.map(|since| since + if is_flood { GATHER_FLOOD } else { GATHER })
    }

    /// Whether the pending batch is large or old enough to be appended. Call it after each piece of input.
    pub fn is_due(&mut self) -> bool {
        if !self.pending.is_appendable() {
            return false;
        }
        let (now, records) = (Instant::now(), &self.pending.batch().records);
        self.gathering_since.get_or_insert(now);
        records.bytes() >= BATCH_BYTES || records.count() >= BATCH_RECORDS || self.flush_deadline() <= Some(now)
    }

    /// Waits for room in the spool.
    pub async fn flush(&mut self) -> Result<(), Refusal> {
        if self.pending.is_appendable() {
            if let Some(until) = self.deferred_until() {
                tokio::time::sleep_until(until).await;
            }
            let start = Instant::now();
            self.writer.append(self.pending.batch()).await?;
            if start.elapsed() >= BLOCKED {
                self.pending.delay_cause = Some(GapReason::BufferFull);
                self.blocked_appends += 1;
            }
            self.count_appended();
        }
        self.gathering_since = None;
        Ok(())
    }

    /// Appends the pending lines if that takes no waiting. Otherwise the stream's next reader reads them again.
    pub fn close(mut self) -> Result<(), Refusal> {
        if self.pending.batch().cursor.is_some() && self.deferred_until().is_none() {
            self.writer.try_append(self.pending.batch())?;
            self.count_appended();
        }
        Ok(())
    }

    pub async fn end(&mut self, ending: Ending) -> Result<(), Refusal> {
        self.pending.set_ending(ending);
        self.flush().await
    }

    /// Appends a gap that no cursor moves past, so the caller must not find it again.
    pub async fn append_gap(&mut self, gap: Gap) -> Result<(), Refusal> {
        if let Some(until) = self.gaps_deferred_until {
            tokio::time::sleep_until(until).await;
        }
        self.writer.append(&Batch { gaps: vec![gap], ..Batch::default() }).await
    }

    /// Takes back the stream's ending, if it has one, though there may be no new line.
    pub async fn reopen(&mut self) -> Result<(), Refusal> {
        match self.position().ending {
            Some(_) => self.writer.append(&Batch::default()).await,
            None => Ok(()),
        }
    }

    fn deferred_until(&self) -> Option<Instant> {
        let Batch { gaps, ending, .. } = self.pending.batch();
        self.gaps_deferred_until.filter(|_| !gaps.is_empty() || matches!(ending, Some(Ending::Interrupted(_))))
    }

    fn count_appended(&mut self) {
        let records = self.pending.take().records;
        if let Some(metrics) = &self.metrics {
            metrics.stored(records.lines(), records.bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering;

    use futures::FutureExt;
    use jiff::Timestamp;
    use logcollection_archive::Output;

    use super::*;
    use crate::sink::new_gap;
    use crate::testing::{Counts, TestArchive, key};

    fn add_line(sink: &mut BatchSink) {
        let time = Timestamp::constant(1, 0);
        sink.pending.push_line(time, Output::Unknown, b"line");
        sink.pending.set_cursor(Cursor::at(time));
    }

    #[tokio::test(start_paused = true)]
    async fn lines_gather_until_they_are_old_or_many_and_are_counted_once() {
        let (archive, counts) = (TestArchive::new().await, Counts::shared());
        let mut sink = BatchSink::new(archive.run.stream(&key()), Masker::default(), Some(counts.clone()));
        add_line(&mut sink);
        assert!(!sink.is_due());
        tokio::time::sleep_until(sink.flush_deadline().unwrap()).await;
        assert!(sink.is_due());
        sink.flush().await.unwrap();
        (0..BATCH_RECORDS).for_each(|_| add_line(&mut sink));
        assert!(sink.is_due());
        sink.close().unwrap();
        assert_eq!([archive.run.position(&key()).lines, counts.lines.load(Ordering::Relaxed)], [1 + BATCH_RECORDS; 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_gap_waits_for_a_cursor_and_for_the_end_of_its_deferral() {
        let archive = TestArchive::new().await;
        let mut sink = BatchSink::new(archive.run.stream(&key()), Masker::default(), None);
        sink.pending.push_gap(new_gap(GapReason::Rotated, None, None));
        sink.flush().await.unwrap();
        assert_eq!(sink.pending.batch().gaps.len(), 1);

        add_line(&mut sink);
        sink.defer_gaps_until(Some(Instant::now() + Duration::from_secs(30)));
        assert_eq!(sink.flush().now_or_never(), None);
        sink.close().unwrap();
        assert_eq!(archive.run.position(&key()), Position::default());
    }
}

//! The receiver as all runs share it: when it may be asked, how much it takes, and what becomes of a request.

use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use http::{HeaderMap, StatusCode};
use logcollection_runtime::lock;
use prost::Message;
use tokio::time::{Instant, sleep_until};

use crate::answer::Answer;
use crate::conventions::{Attributes, probe};
use crate::proto::ExportRequest;
use crate::{Metrics, Transport};

/// Before compression. It is far below the specification's limit, since proxies often allow 1 MiB.
pub const REQUEST_BYTES: usize = 1 << 20;
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub enum Delivery {
    /// The records were taken, or never will be.
    Done,
    /// They are still to be sent, in a new request.
    Later,
}

struct State {
    not_before: Instant,
    /// How many pauses in a row have ended in another failure.
    failures: u32,
    /// It has refused a probe, so it gets nothing else until it takes one.
    refuses_all: bool,
    limit: usize,
    /// When a failure, and when a rejection of records, was last logged.
    failure_logged: Option<Instant>,
    rejection_logged: Option<Instant>,
}

pub struct Receiver {
    transport: Box<dyn Transport>,
    site: Attributes,
    metrics: Metrics,
    state: Mutex<State>,
    waiting: tokio::sync::Mutex<()>,
}

impl Receiver {
    pub fn new(transport: Box<dyn Transport>, site: Attributes, metrics: Metrics) -> Self {
        let state = State {
            not_before: Instant::now(),
            failures: 0,
            refuses_all: false,
            limit: REQUEST_BYTES,
            failure_logged: None,
            rejection_logged: None,
        };
        Self { transport, site, metrics, state: Mutex::new(state), waiting: Default::default() }
    }

    pub fn limit(&self) -> usize {
        lock(&self.state).limit
    }

    fn is_ready(&self) -> bool {
        let state = lock(&self.state);
        !state.refuses_all && state.not_before <= Instant::now()
    }

    /// Waits until it may be sent records.
    pub async fn ready(&self) {
        let _only_prober = self.waiting.lock().await;
        while !self.is_ready() {
            let not_before = lock(&self.state).not_before;
            if Instant::now() < not_before {
                sleep_until(not_before).await;
            } else if let Some(headers) = self.headers().await {
                self.probe(&headers).await;
            }
        }
    }

    pub async fn export(&self, request: ExportRequest, records: u64) -> Delivery {
        let Some(headers) = self.headers().await.filter(|_| self.is_ready()) else { return Delivery::Later };
        let bytes = request.encoded_len();
        let (status, problem) = match self.post(&headers, request).await {
            Answer::Taken { rejected, message } => {
                self.metrics.sent.inc_by(records.saturating_sub(rejected));
                self.note_rejection(rejected.min(records), &message);
                return Delivery::Done;
            }
            Answer::Unavailable { .. } => return Delivery::Later,
            Answer::Refused { status, problem } => (status, problem),
        };
        if status == StatusCode::PAYLOAD_TOO_LARGE && records > 1 {
            let mut state = lock(&self.state);
            state.limit = state.limit.min(bytes / 2);
            tracing::info!(bytes = state.limit, "the OTLP receiver takes only smaller requests");
            return Delivery::Later;
        }
        // A wrong token or path is refused just as bad records are, and must not cost every line until it is mended.
        let is_about_records = match self.probe(&headers).await {
            Answer::Taken { .. } => true,
            Answer::Unavailable { .. } => status == StatusCode::BAD_REQUEST,
            Answer::Refused { .. } => false,
        };
        if !is_about_records {
            return Delivery::Later;
        }
        self.note_rejection(records, &problem);
        Delivery::Done
    }

    async fn headers(&self) -> Option<HeaderMap> {
        let fail = |error| {
            self.metrics.errors.inc();
            self.pause(Duration::ZERO, &format!("{error:#}"));
        };
        self.transport.headers().await.map_err(fail).ok()
    }

    async fn probe(&self, headers: &HeaderMap) -> Answer {
        let answer = self.post(headers, ExportRequest { resource_logs: vec![probe(&self.site)] }).await;
        match &answer {
            Answer::Taken { .. } => lock(&self.state).refuses_all = false,
            Answer::Unavailable { .. } => {}
            Answer::Refused { problem, .. } => {
                self.pause(Duration::ZERO, problem);
                // What it said of sizes meant nothing, then.
                let mut state = lock(&self.state);
                (state.refuses_all, state.limit) = (true, REQUEST_BYTES);
            }
        }
        answer
    }

    async fn post(&self, headers: &HeaderMap, request: ExportRequest) -> Answer {
        let answer = match gzip(request) {
            Ok(body) => self.transport.post(headers, body).await,
            Err(error) => Answer::unavailable(error.into()),
        };
        match &answer {
            Answer::Taken { .. } if std::mem::take(&mut lock(&self.state).failures) > 0 => {
                tracing::info!("the OTLP receiver takes records again");
            }
            Answer::Unavailable { retry_after, problem } => self.pause(*retry_after, problem),
            _ => {}
        }
        self.metrics.errors.inc_by((!matches!(answer, Answer::Taken { .. })).into());
        answer
    }

    fn pause(&self, at_least: Duration, problem: &str) {
        let (mut state, now) = (lock(&self.state), Instant::now());
        // Requests that were under way together fail together, and that is one failure.
        if state.not_before <= now {
            let backoff = Duration::from_secs(1 << state.failures.min(5)).min(LONGEST_BACKOFF);
            state.not_before = now + backoff.mul_f32(0.5 + fastrand::f32() / 2.0);
            state.failures = state.failures.saturating_add(1);
        }
        state.not_before = state.not_before.max(now + at_least);
        if is_time_to_warn(&mut state.failure_logged) {
            tracing::warn!(problem, "cannot forward to the OTLP receiver; lines wait in the archive");
        }
    }

    fn note_rejection(&self, records: u64, problem: &str) {
        self.metrics.rejected.inc_by(records);
        if (records > 0 || !problem.is_empty()) && is_time_to_warn(&mut lock(&self.state).rejection_logged) {
            tracing::warn!(
                rejected = records,
                problem,
                "the OTLP receiver objects to records; they are not sent again"
            );
        }
    }
}

fn is_time_to_warn(last: &mut Option<Instant>) -> bool {
    let is_time = last.is_none_or(|last| last.elapsed() >= BETWEEN_WARNINGS);
    if is_time {
        *last = Some(Instant::now());
    }
    is_time
}

fn gzip(request: ExportRequest) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&request.encode_to_vec())?;
    encoder.finish()
}

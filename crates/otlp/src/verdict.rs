//! How a run ended, or what it is stuck on. None of it is a log's text.

use jiff::Timestamp;
use logcollection_analysis::class_without_failure;
use logcollection_api::{FailureClass, Outcome, StreamState};
use logcollection_archive::RunSummary;

use crate::conventions::{Attributes, Severity, event};

/// Words such as `failed (GPUMemory). Pod a failed first.`
pub type DescribeFailure = fn(FailureClass, &RunSummary) -> String;

pub enum Verdict {
    Stuck,
    Failed(FailureClass),
    Ended,
}

impl Verdict {
    /// `None` while there is none, or it is about to change.
    pub fn of(run: &RunSummary) -> Option<Self> {
        let info = &run.info;
        if info.stall().is_some() {
            return Some(Self::Stuck);
        }
        let is_read = info.has_ended() && run.streams_in(StreamState::Live) == 0;
        let found = run.first_failure.as_ref().and_then(|failure| failure.class);
        match (info.outcome, info.notice.as_ref().map(|notice| notice.class)) {
            (Outcome::Failed, Some(None)) if !info.released => None,
            (Outcome::Failed, Some(Some(noticed))) => Some(Self::Failed(found.unwrap_or(noticed))),
            (Outcome::Failed, _) if run.first_failure.is_some() => {
                is_read.then(|| Self::Failed(found.unwrap_or_default()))
            }
            (Outcome::Failed, _) => {
                is_read.then(|| Self::Failed(class_without_failure(info.stuck.as_deref(), info.failure.as_deref())))
            }
            _ => is_read.then_some(Self::Ended),
        }
    }

    /// It is the same for as long as the verdict is the same news.
    pub fn checksum(&self, run: &RunSummary) -> u32 {
        let (outcome, time) = (run.info.outcome, self.time(run).unwrap_or_default());
        let category = match self {
            Self::Stuck => run.info.stall().map(|stall| stall.reason.as_str()),
            Self::Failed(class) => Some(class.as_str()),
            Self::Ended => None,
        };
        crc32fast::hash(format!("{outcome} {time} {}", category.unwrap_or_default()).as_bytes())
    }

    fn time(&self, run: &RunSummary) -> Option<Timestamp> {
        run.info.stall().map(|stall| stall.since).or(run.info.ended).or(run.info.retained_from)
    }

    pub fn record(&self, run: &RunSummary, describe_failure: DescribeFailure) -> Vec<u8> {
        let (info, failure, stall) = (&run.info, run.first_failure.as_ref(), run.info.stall());
        let attributes = Attributes::default().text("logcollection.outcome", info.outcome.as_str());
        let (severity, words, attributes) = match self {
            Self::Stuck => (
                Severity::Warn,
                format!("is stuck: {}.", stall.map(|stall| stall.describe_timelessly()).unwrap_or_default()),
                attributes.text("logcollection.stuck.reason", stall.map(|stall| stall.reason.as_str())),
            ),
            Self::Failed(class) => (
                Severity::Error,
                describe_failure(*class, run),
                attributes
                    .text("logcollection.failure.class", class.as_str())
                    .text("logcollection.failure.cause", failure.and_then(|it| it.cause.as_deref()))
                    .text("logcollection.failure.pod", failure.map(|it| &*it.pod))
                    .text("logcollection.failure.container", failure.and_then(|it| it.container.as_deref()))
                    .text("logcollection.failure.node", failure.and_then(|it| it.node.as_deref()))
                    .number("logcollection.failure.attempt", failure.map(|it| it.attempt))
                    .number("logcollection.failure.rank", failure.and_then(|it| it.rank))
                    .number("logcollection.failure.exit_code", failure.and_then(|it| it.exit_code)),
            ),
            Self::Ended if info.outcome == Outcome::Succeeded => (Severity::Info, "succeeded.".into(), attributes),
            Self::Ended => (Severity::Info, "was deleted before it ended.".into(), attributes),
        };
        let time = self.time(run).unwrap_or_else(Timestamp::now);
        event("verdict", severity, time, format!("{} {} {words}", info.kind, info.name), attributes)
    }
}

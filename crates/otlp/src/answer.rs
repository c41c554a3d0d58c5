//! What a response means, by the OTLP specification.

use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use prost::Message;

use crate::proto::{ExportResponse, Status};

/// A mistaken header must not stop forwarding for days.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
const MAX_MESSAGE_CHARACTERS: usize = 300;

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// With a message, it is a partial success or a warning. Either way nothing is sent again.
    Taken { rejected: u64, message: String },
    /// The same records may be sent again.
    Unavailable { retry_after: Duration, problem: String },
    /// This request must not be sent again.
    Refused { status: StatusCode, problem: String },
}

impl Answer {
    pub fn unavailable(error: anyhow::Error) -> Self {
        Self::Unavailable { retry_after: Duration::ZERO, problem: format!("{error:#}") }
    }

    pub fn of(status: StatusCode, headers: &HeaderMap, body: &[u8], now: Timestamp) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().trim();
        let problem = || {
            let explained = Status::decode(body).ok().filter(|_| header(CONTENT_TYPE).contains("protobuf"));
            let message = explained.map_or_else(|| String::from_utf8_lossy(body).into_owned(), |it| it.message);
            format!("{status}: {}", printable(&message)).trim_end_matches([':', ' ']).to_owned()
        };
        match status.as_u16() {
            // A login page or a user interface would otherwise swallow every line.
            200..300 if header(CONTENT_TYPE).starts_with("text/html") && !body.is_empty() => {
                Self::Refused { status, problem: "the answer is a web page, so this is no OTLP endpoint".into() }
            }
            200..300 => {
                let partial = ExportResponse::decode(body).ok().and_then(|it| it.partial_success).unwrap_or_default();
                let rejected = partial.rejected_log_records.try_into().unwrap_or_default();
                Self::Taken { rejected, message: printable(&partial.error_message) }
            }
            429 | 502 | 503 | 504 => {
                let retry_after = retry_after(header(RETRY_AFTER), now).unwrap_or_default().min(LONGEST_RETRY_AFTER);
                Self::Unavailable { retry_after, problem: problem() }
            }
            _ => Self::Refused { status, problem: problem() },
        }
    }
}

/// It is a number of seconds or a date.
fn retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    let until = || DateTimeParser::new().parse_timestamp(text).ok()?.duration_since(now).try_into().ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

fn printable(message: &str) -> String {
    let characters = message.trim().chars().map(|character| if character.is_control() { ' ' } else { character });
    characters.take(MAX_MESSAGE_CHARACTERS).collect()
}

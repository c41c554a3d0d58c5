//! The parts of an answer's first line.

use logcollection_api::FailureClass;

use crate::causes::{EVICTED, PREEMPTED, UNKNOWN};
use crate::limits::STILL_COLLECTING;
use crate::{Attempt, Certainty, Failure, Limit};

const MAX_ERROR_CHARS: usize = 200;

/// Each part ends a sentence.
pub(crate) struct Headline {
    /// The error itself.
    pub error: String,
    pub place: String,
    /// What to try. It begins with a space.
    pub next: String,
}

pub(crate) fn shorten(message: &str) -> String {
    match message.char_indices().nth(MAX_ERROR_CHARS) {
        Some((end, _)) => format!("{} ...", &message[..end]),
        None => message.into(),
    }
}

/// Whether a failure with this cause is an interruption that the program answered by exiting 0.
pub fn exited_when_told(cause: &str, exit_code: Option<i32>) -> bool {
    exit_code == Some(0) && [EVICTED, PREEMPTED].iter().any(|it| it.name == cause)
}

impl Headline {
    pub fn of(attempt: &Attempt, failure: &Failure) -> Self {
        let quoted = failure.message.as_deref().map(shorten);
        let hedge = if attempt.cause_certainty == Some(Certainty::Clear) { "" } else { "probably " };
        // A limit that names no pod is about several.
        let is_own = |limit: &&Limit| limit.pod.as_ref().is_none_or(|pod| *pod == failure.pod);
        let is_early = attempt.limits.iter().filter(is_own).any(|limit| limit.reason == STILL_COLLECTING);
        let error = match (quoted, failure.exit_code) {
            (_, Some(code)) if is_early && failure.cause == UNKNOWN.name => {
                format!("exit code {code}. Its logs are still being collected, so ask again in a moment")
            }
            (Some(words), _) if failure.cause == UNKNOWN.name => {
                format!("no error, but its last words were \"{words}\"")
            }
            (None, Some(code)) if failure.cause == UNKNOWN.name => {
                format!("exit code {code}, with no evidence of the cause")
            }
            (Some(message), _) if failure.class == FailureClass::Application => message,
            (Some(message), _) if message.ends_with(" ...") => format!("{message} ({hedge}{})", failure.description),
            (Some(message), _) => format!("{} ({hedge}{})", message.trim_end_matches('.'), failure.description),
            (None, _) if failure.class == FailureClass::Hang && !failure.is_mere_stop() => {
                format!("a rank {}", failure.description)
            }
            (None, _) => failure.description.clone(),
        };
        let subject = failure.subject();
        let place = match attempt.place_certainty {
            Some(Certainty::NearTie) => format!("{subject} was among the first to fail, in a near tie."),
            Some(Certainty::Suspect) => format!("the suspect is {subject}."),
            Some(Certainty::NoEvidence) => format!("{subject} is the first on record."),
            _ if exited_when_told(&failure.cause, failure.exit_code) => {
                format!("{subject} was told to stop, and exited 0.")
            }
            Some(Certainty::Clear) | None => format!("{subject} failed first."),
        };
        let node = attempt.suspect_node.as_ref().map(|node| format!(" Other jobs failed so on node {node} too."));
        let advice = failure.advice.as_ref().map(|advice| format!(" {advice}"));
        let end = if error.ends_with(['.', '!', '?']) { "" } else { "." };
        Self { error: error + end, place, next: node.into_iter().chain(advice).collect() }
    }
}

//! What a controller says when the API server turns its pod down.

use jiff::Timestamp;

/// A controller's word that it cannot make a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub since: Timestamp,
    /// Unset if it stands in a status, and so still holds.
    pub last: Option<Timestamp>,
    pub message: String,
}

impl Refusal {
    /// The latest word, with the time of the first. Each refusal of a generated name is an Event of its own.
    pub fn join(refusals: impl IntoIterator<Item = Self>) -> Option<Self> {
        refusals.into_iter().reduce(|one, other| {
            let since = one.since.min(other.since);
            Self { since, ..std::cmp::max_by_key(one, other, |refusal| (refusal.last.is_none(), refusal.last)) }
        })
    }
}

/// Whether the message quotes the API server as it turns an object down.
pub fn is_refusal(message: &str) -> bool {
    [" is forbidden: ", "denied the request", "failed calling webhook"].iter().any(|words| message.contains(words))
}

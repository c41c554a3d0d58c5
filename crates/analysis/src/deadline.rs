//! Recognises what a deadline or a timeout has ended, in the words of each controller.

use crate::{PodRecord, Termination};

const BY_KUBERNETES: &str = "DeadlineExceeded";
const REASONS: [&str; 3] = [BY_KUBERNETES, "PipelineRunTimeout", "TaskRunTimeout"];
const BY_ARGO: &str = "exceeded its deadline";
/// The word alone is not enough: it can be in a job's name, or in `context deadline exceeded`.
const PHRASES: [&str; 6] = [
    BY_ARGO,
    "retry exceeded workflow deadline",
    "longer than specified deadline",
    "longer than the specified deadline",
    "it belongs to has timed out",
    "exceeded the specified timeout limit",
];
/// All that Argo says of a step that was still pending at its template's `timeout`.
const BY_ARGO_TEMPLATE: &str = "timeout";
const BY_TEKTON: &str = r#""key":"Reason","value":"TimeoutExceeded""#;

/// Whether a workload's failure, as `reason: message`, says that its time ran out.
pub fn is_deadline(failure: &str) -> bool {
    // What follows an exit code is the container's own message.
    let was_pending = failure.rsplit(": ").next() == Some(BY_ARGO_TEMPLATE) && !failure.contains("exit code");
    was_pending
        || failure.split(": ").any(|part| REASONS.contains(&part))
        || PHRASES.iter().any(|phrase| failure.contains(phrase))
}

impl Termination {
    /// Whether it is that of a Tekton step which its own `timeout` ended.
    pub fn is_step_timeout(&self) -> bool {
        self.message.as_ref().is_some_and(|message| message.contains(BY_TEKTON))
    }
}

impl PodRecord {
    /// Argo's executor stops its step at the Workflow's deadline, and says so only in its own termination message.
    pub fn was_stopped_by_executor(&self) -> bool {
        let mut own = self.exits.iter().filter(|exit| crate::is_executor(self, &exit.container));
        own.any(|exit| exit.termination.message.as_ref().is_some_and(|message| message.contains(BY_ARGO)))
    }

    /// Whether a deadline ended it without deleting it.
    pub fn has_passed_deadline(&self) -> bool {
        self.pod.reason.as_deref() == Some(BY_KUBERNETES)
            || self.was_stopped_by_executor()
            || self.exits.iter().any(|exit| exit.termination.is_step_timeout())
    }
}

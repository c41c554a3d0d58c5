//! The findings that overrule what a run's status says of it.

use logcollection_api::InconsistencyReason::*;
use logcollection_api::{Outcome, Severity};

use crate::{InconsistencyRow, RunRow};

impl RunRow {
    /// What shows that it has not done its work, though it says that it succeeded.
    pub fn false_success(&self) -> Option<&InconsistencyRow> {
        let reasons = [
            SucceededAfterEviction,
            SucceededWithFailedContainer,
            SucceededWithUnfinishedContainer,
            StepSucceededButPodFailed,
            StepSucceededWithoutRunning,
            WorkloadSucceededButPodFailed,
        ];
        let mut errors = self.inconsistencies.iter().filter(|it| it.severity == Severity::Error);
        errors.find(|it| self.outcome == Outcome::Succeeded && reasons.contains(&it.reason))
    }

    /// What shows that it, or a part of it, has ended, though it says that it is active.
    pub fn stale_status(&self) -> Option<&InconsistencyRow> {
        let widest_first = [
            WorkloadActiveButPodsFailed,
            WorkloadActiveButFinished,
            StepActiveButPodFinished,
            RunningWithAllContainersFinished,
        ];
        let found = widest_first.iter().find_map(|reason| self.inconsistencies.iter().find(|it| it.reason == *reason));
        found.filter(|_| self.outcome == Outcome::Active)
    }
}

impl InconsistencyRow {
    /// Its reason, pod and message, without a full stop.
    pub fn describe(&self) -> String {
        let pod = self.pod.as_ref().map(|pod| format!(", pod {pod}")).unwrap_or_default();
        format!("{} ({}{pod})", self.message.trim_end_matches('.'), self.reason.as_str())
    }
}

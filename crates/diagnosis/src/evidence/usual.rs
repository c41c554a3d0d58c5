//! Keeps the errors of good runs out of the evidence.

use std::collections::HashSet;

use super::{Event, LogEvidence};
use crate::errors::LoggedError;
use crate::{Line, Rules, line_kind};

const MAX_USUAL_ERRORS: usize = 4096;

/// The errors that a run which succeeded printed too. None of them is a cause.
#[derive(Clone, Debug, Default)]
pub struct UsualErrors {
    kinds: HashSet<String>,
}

impl UsualErrors {
    /// Takes lines of a container that succeeded.
    pub fn learn(&mut self, lines: &[Line], rules: Rules) {
        let mut evidence = LogEvidence::default();
        let errors = evidence.events(lines, rules).into_iter().filter_map(|(_, event)| match event {
            Event::Error(error) => Some(*error),
            Event::Output(..) => None,
        });
        let kinds = errors.chain(evidence.last_words).map(|error| line_kind(&error.message));
        self.kinds.extend(kinds.take(MAX_USUAL_ERRORS.saturating_sub(self.kinds.len())));
    }

    pub(crate) fn holds(&self, error: &LoggedError) -> bool {
        !self.kinds.is_empty() && self.kinds.contains(&line_kind(&error.message))
    }
}

//! Why a spec cannot be used.

/// A spec that cannot be used. The message names the field and says what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("spec.{field}: {problem}")]
pub struct InvalidSpec {
    reason: &'static str,
    field: String,
    problem: String,
}

impl InvalidSpec {
    /// The reason for the `Stalled` condition: `InvalidPattern` for a glob or a regular expression, else `InvalidSpec`.
    pub fn reason(&self) -> &'static str {
        self.reason
    }

    pub(crate) fn value(field: impl Into<String>, problem: impl ToString) -> Self {
        Self { reason: "InvalidSpec", field: field.into(), problem: problem.to_string() }
    }

    pub(crate) fn pattern(field: impl Into<String>, problem: impl ToString) -> Self {
        Self { reason: "InvalidPattern", ..Self::value(field, problem) }
    }
}

/// Refuses a list of patterns that is too large to compile quickly.
pub(crate) fn check_limits(field: &str, patterns: &[String], count: usize, length: usize) -> Result<(), InvalidSpec> {
    if patterns.len() > count {
        return Err(InvalidSpec::pattern(field, format!("has {} patterns; use at most {count}", patterns.len())));
    }
    match patterns.iter().position(|pattern| !(1..=length).contains(&pattern.chars().count())) {
        Some(index) => {
            Err(InvalidSpec::pattern(format!("{field}[{index}]"), format!("must be 1 to {length} characters")))
        }
        None => Ok(()),
    }
}

/// Quotes a user's value in a message, cut short because the message goes into a status of bounded size.
pub(crate) fn quoted(value: &str) -> String {
    match value.char_indices().nth(64) {
        Some((end, _)) => format!("{:?}...", &value[..end]),
        None => format!("{value:?}"),
    }
}

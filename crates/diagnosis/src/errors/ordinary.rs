//! Recognises the lines of a program that is working, or has got over an error.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::shape::{Level, level};
use crate::pattern;

static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i)(?:\b|_)(?:step|epoch|iter|iteration|batch|loss)['"]?[ :=#\[]{1,3}\d|\d(?:it/s|s/it)\b"#)
});
static RECOVERY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)\b(not |without |while |when |after )?",
        r"(?:retrying|will retry|recovered|continuing|skipping|ignoring|falling back|resuming)\b",
    ))
});
static ALARM: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:error|fail(?:ed|ure)|fatal|abort|crash|exception|died)"));

/// `not retrying` and `failed while resuming` are none.
pub(crate) fn is_recovery(text: &str) -> bool {
    RECOVERY.is_match(text.as_bytes()) && RECOVERY.captures_iter(text.as_bytes()).any(|found| found.get(1).is_none())
}

pub(crate) fn is_alarming(text: &str) -> bool {
    ALARM.is_match(text.as_bytes())
}

pub(crate) fn is_progress(text: &str) -> bool {
    PROGRESS.is_match(text.as_bytes()) && !is_alarming(text)
}

/// Whether a line amid an error is rather the program's ordinary output.
pub(crate) fn is_usual_output(text: &str) -> bool {
    is_progress(text) || is_recovery(text) || text.starts_with("Exception ignored ") || level(text) == Some(Level::Info)
}

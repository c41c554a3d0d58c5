//! How likely an error is, by itself, to be what its process died of.

use jiff::{SignedDuration, Timestamp};

use crate::causes::{self, NAN_LOSS};
use crate::errors::{LoggedError, Shape};

/// An error that is marked as one stays likelier than ordinary words, however much follows it.
const MAX_DISTANCE_PENALTY: i32 = 45;
/// A lesser error explains a signal or a timeout only if it came this shortly before.
pub(crate) const JUST_BEFORE: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Debug)]
pub(crate) struct UnresolvedError {
    pub error: LoggedError,
    /// Lines of progress that followed too soon to show that the process lived on.
    pub progress: usize,
    /// Other lines that followed.
    pub other_lines: usize,
}

/// How much an error's form and words say.
pub(crate) fn merit(error: &LoggedError) -> i32 {
    let of_shape = match error.shape {
        _ if error.is_vague && !error.cause.is_symptom => return 10,
        _ if error.is_vague => return if causes::is_vague(&error.message) { 50 } else { 55 },
        // It says what went wrong, and not only which test.
        Shape::FailedTest if error.evidence.first().is_some_and(|title| title.record != error.record) => 110,
        Shape::FailedTest => 95,
        Shape::Traceback | Shape::Exception | Shape::Panic | Shape::Diagnostic => 100,
        Shape::Fatal => 85,
        Shape::Error if error.has_frames => 80,
        Shape::Error => 70,
        Shape::Remark => 50,
        Shape::Mention => 40,
        Shape::LastWords => 24,
        Shape::Warning => 10,
    };
    let of_cause = match error.cause {
        cause if !cause.is_specific() => 0,
        cause if cause.is_grave && error.is_firm => 115 - of_shape.min(100),
        // It is the failure that followed which makes it grave.
        cause if cause.is_grave && error.shape == Shape::Warning && !cause.is(&NAN_LOSS) => 55,
        _ if error.shape == Shape::Mention => 35,
        _ => 15,
    };
    of_shape + of_cause
}

/// Its merit, less for each doubling of the output that followed, and for a long wait until `end`.
pub(crate) fn weight(unresolved: &UnresolvedError, end: Option<Timestamp>) -> i32 {
    let UnresolvedError { error, progress, other_lines } = unresolved;
    let doublings = (1 + (other_lines + progress) / 4).ilog2() as i32;
    let is_old = end.is_some_and(|end| end.duration_since(error.time) > JUST_BEFORE);
    let rate = match error.shape {
        Shape::FailedTest => 4,
        Shape::Diagnostic => 6,
        _ => 9,
    };
    merit(error) - (doublings * rate).min(MAX_DISTANCE_PENALTY) - if is_old && !error.is_firm { 15 } else { 0 }
}

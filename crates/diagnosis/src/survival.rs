//! Drops the errors that a process outlived.

use std::sync::LazyLock;

use jiff::SignedDuration;
use regex::bytes::Regex;

use crate::causes::{NAN_LOSS, Role};
use crate::errors::{Level, LoggedError, Shape, is_progress, is_recovery, level};
use crate::weight::{UnresolvedError, weight};
use crate::{Line, pattern};

const MAX_UNRESOLVED: usize = 24;
/// Output that was buffered can come out after the error that ended its process, but not this much later.
const FLUSH: SignedDuration = SignedDuration::from_millis(500);
/// How long a launcher may let a container's other ranks run on.
const SHUTDOWN: SignedDuration = SignedDuration::from_secs(30);
/// A process that is still printing or raising after these was not dying.
const STILL_PRINTING: SignedDuration = SignedDuration::from_secs(60);
const STILL_RAISING: SignedDuration = SignedDuration::from_secs(10);

/// What programs and their launchers print on the way out.
static FAREWELL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i:shut(?:ting )?down|clean(?:ing)? ?up|\bexiting\b)|^[=*-]{10}|^\[\d+\]:$|^wandb: |NCCL INFO|^frame #")
});

/// What a line that is no error shows of its process.
#[derive(Clone, Copy)]
pub(crate) struct SignOfLife {
    pub is_progress: bool,
    recovers: bool,
}

impl SignOfLife {
    /// `None` for what a dying process prints too.
    pub fn of(text: &str) -> Option<Self> {
        let is_progress = is_progress(text);
        let is_noise = FAREWELL.is_match(text.as_bytes()) || (text.starts_with("  ") && !is_progress);
        let recovers = is_recovery(text);
        let is_warning = level(text) == Some(Level::Warning);
        (recovers || !(is_noise || is_warning)).then_some(Self { is_progress, recovers: recovers && !is_warning })
    }
}

/// Whose line it was, seen from an error.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Speaker {
    SameProcess,
    /// The one rank of the container, under another mark.
    Perhaps,
    Other,
}

/// What is left of one process's errors.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProcessOutput {
    /// Oldest first.
    pub unresolved: Vec<UnresolvedError>,
    /// The last line that was no error and no noise.
    pub last: Option<Line>,
    /// The message of the last grave error that it outlived.
    pub survived: Option<String>,
}

impl ProcessOutput {
    /// Takes an ordinary line as a sign that earlier errors were survived.
    pub fn carry_on(&mut self, line: &Line, sign: SignOfLife, speaker: Speaker) {
        let is_own = speaker != Speaker::Other;
        self.drop_survived(|unresolved| {
            let (error, later) = (&unresolved.error, line.time.duration_since(unresolved.error.time));
            if is_own {
                *(if sign.is_progress { &mut unresolved.progress } else { &mut unresolved.other_lines }) += 1;
            }
            if error.cause.is(&NAN_LOSS) && !error.is_firm {
                return sign.is_progress && is_own && line.text.to_lowercase().contains("loss");
            }
            // A test runner goes on after a failure, and fails in the end.
            error.shape != Shape::FailedTest
                && ((sign.recovers && is_own && unresolved.progress + unresolved.other_lines <= 3)
                    || (sign.is_progress && later >= if speaker == Speaker::SameProcess { FLUSH } else { SHUTDOWN })
                    || (unresolved.other_lines >= 3 && later >= STILL_PRINTING && error.shape != Shape::Diagnostic))
        });
    }

    /// `is_shared` says that several ranks may print under this process's mark.
    pub fn add(&mut self, error: LoggedError, is_shared: bool) {
        let may_be_its_effect = error.is_vague && (error.cause.role == Role::Root || is_shared);
        self.drop_survived(|earlier| {
            let later = error.time.duration_since(earlier.error.time);
            let raises_again = later >= if earlier.other_lines > 0 { FLUSH } else { STILL_RAISING };
            let is_replaced = error.shape == Shape::Traceback && raises_again && !may_be_its_effect;
            error.is_firm
                && earlier.error.is_firm
                && earlier.error.shape != Shape::FailedTest
                && (earlier.progress > 0 || (is_replaced && earlier.error.cause.role == Role::Root))
        });
        let is_repeat = |earlier: &&UnresolvedError| {
            (earlier.error.shape, earlier.error.is_firm) == (error.shape, error.is_firm)
                && earlier.error.cause.is(&error.cause)
                && earlier.other_lines + earlier.progress == 0
        };
        let alike = Vec::from_iter(self.unresolved.iter().rev().take(4).filter(is_repeat));
        // The second wording of one cause often has the detail that the first lacks.
        if alike.iter().any(|it| it.error.message == error.message) || (alike.len() > 1 && error.cause.is_specific()) {
            return;
        }
        self.unresolved.push(UnresolvedError { error, progress: 0, other_lines: 0 });
        if self.unresolved.len() > MAX_UNRESOLVED {
            let worth = |at: &usize| (weight(&self.unresolved[*at], None), std::cmp::Reverse(*at));
            let least = (0..MAX_UNRESOLVED).min_by_key(worth).unwrap_or(0);
            self.unresolved.remove(least);
        }
    }

    fn drop_survived(&mut self, survives: impl FnMut(&mut UnresolvedError) -> bool) {
        let survived = self.unresolved.extract_if(.., survives).filter(|survived| survived.error.is_firm).last();
        self.survived = survived.map(|survived| survived.error.message).or(self.survived.take());
    }
}

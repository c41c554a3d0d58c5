//! Which of a process's errors it died of.
//!
//! A death is a chain: a signal, an exit status or a launcher's summary only says that something below failed. The outcome
//! decides how grave a line was, so a warning directly before such a death may be its cause.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use logcollection_api::FailureClass as Class;

use crate::causes::{CONNECTION_FAILED, INSTALL_FAILED, NAN_LOSS, Role, TIMED_OUT};
use crate::errors::{LoggedError, Quote, Shape};
use crate::weight::{JUST_BEFORE, UnresolvedError, merit, weight};

/// A screenful. A longer error is still shown whole.
const EVIDENCE_LINES: usize = 30;
const MIN_CONTEXT_LINES: usize = 6;
const LINES_OF_EACH_OTHER: usize = 3;
/// Errors with no more lines than this between them are one outburst, of which the first is the cause.
const BURST_GAP: usize = 3;
/// An error after which no more lines than this were printed was the last word.
const LAST_WORD: usize = 12;
/// A process that printed ordinary lines, and another error this much later, had got over the first.
const MOVED_ON: SignedDuration = SignedDuration::from_secs(1);
const MOVED_ON_PENALTY: i32 = 35;
const AT_ONCE: SignedDuration = SignedDuration::from_millis(500);

/// What a process died of.
pub(crate) struct Death {
    /// Its evidence includes the other links of the chain.
    pub error: LoggedError,
    /// Why the error may not be the cause.
    pub doubt: Option<&'static str>,
}

/// Whether an error that programs often outlive can be what led to `symptom`.
fn explains(lesser: &UnresolvedError, symptom: &LoggedError) -> bool {
    let (error, lead) = (&lesser.error, symptom.time.duration_since(lesser.error.time));
    let is_near = lead <= JUST_BEFORE && lesser.other_lines <= LAST_WORD;
    if !error.cause.is_specific() || lead < -JUST_BEFORE || lesser.progress > 0 {
        return false;
    }
    match (symptom.cause.class, error.cause.class) {
        _ if error.shape == Shape::Error && lesser.other_lines == 0 && lead <= AT_ONCE => true,
        (Class::NativeCrash, Class::NetworkFabric | Class::NameResolution) => is_near && error.cause.is_grave,
        (Class::GPUError, class) => is_near && (error.cause.is_grave || class == Class::GPUDriver),
        // Its peers wait out their timeout after these.
        (_, Class::NetworkFabric | Class::GPUHardware | Class::GPUMemory) => true,
        (_, Class::NameResolution) => symptom.cause.role == Role::Victim,
        (Class::Command, Class::Command | Class::Dependency) => is_near,
        _ if symptom.cause.role == Role::Victim && error.shape != Shape::Warning => is_near,
        _ => is_near && error.cause.is_grave && !error.cause.is(&NAN_LOSS),
    }
}

/// `errors` are one process's, oldest first. `ending` is what else shows how it ended: its exit, or another process's error.
pub(crate) fn choose(errors: &[&UnresolvedError], ending: Option<&LoggedError>) -> Option<Death> {
    let end = errors.iter().map(|unresolved| unresolved.error.time).chain(ending.map(|ending| ending.time)).max();
    let is_symptom =
        |error: &&LoggedError| error.is_firm && (error.cause.is_symptom || error.cause.role == Role::Victim);
    let recent = errors.iter().rev().filter(|unresolved| unresolved.other_lines <= EVIDENCE_LINES);
    let symptoms = recent.map(|unresolved| &unresolved.error).chain(ending).filter(is_symptom);
    // A victim aborts after it has complained.
    let symptom = symptoms.min_by_key(|symptom| symptom.cause.role != Role::Victim);
    // What goes wrong while a victim cleans up is still a consequence.
    let became_victim =
        errors.iter().find(|it| it.error.shape == Shape::Traceback && it.error.cause.role == Role::Victim);
    let is_cleanup = |error: &LoggedError| {
        became_victim.is_some_and(|victim| error.record > victim.error.record)
            && error.cause.role == Role::Root
            && !error.cause.is_specific()
    };
    // `Some(true)` for an error that counts only because of the symptom.
    let standing = |unresolved: &UnresolvedError| match symptom {
        _ if is_cleanup(&unresolved.error) => None,
        Some(symptom) if !unresolved.error.is_firm && explains(unresolved, symptom) => Some(true),
        Some(_) if !unresolved.error.is_firm => matches!(unresolved.error.shape, Shape::FailedTest).then_some(false),
        _ => Some(false),
    };
    let ranked = Vec::from_iter(errors.iter().filter_map(|unresolved| {
        let is_promoted = standing(unresolved)?;
        let weight = weight(unresolved, end);
        let weight = if is_promoted { weight.max(75) } else { weight };
        Some((*unresolved, weight - if has_moved_on(unresolved, errors) { MOVED_ON_PENALTY } else { 0 }, is_promoted))
    }));
    let best = (0..ranked.len()).max_by_key(|at| (ranked[*at].1, Reverse(*at)))?;
    let (mut chosen, _, is_promoted) = ranked[first_of_burst(&ranked, best)];
    if let Some(deeper) = errors.iter().find(|earlier| is_behind(earlier, chosen)) {
        chosen = deeper;
    }
    let mut error = chosen.error.clone();
    // What goes wrong in a package's own build is no fault of the program.
    let is_installers = |later: &&UnresolvedError| {
        later.error.cause.is(&INSTALL_FAILED) && later.error.record > error.record && chosen.other_lines <= LAST_WORD
    };
    if error.cause.class == Class::Application && errors.iter().any(is_installers) {
        error.cause = INSTALL_FAILED;
    }
    let has_firm_root = ranked.iter().any(|(it, ..)| it.error.is_firm && it.error.cause.role == Role::Root);
    error.is_firm |= is_promoted || has_firm_root;
    if let Some(symptom) = symptom.filter(|symptom| is_promoted && symptom.cause.role == Role::Victim) {
        // It may as well be what the death of a peer looked like.
        if !error.cause.is_grave {
            (error.cause, error.time) = (error.cause.victim(), symptom.time);
        }
    }
    let doubt = doubt(chosen, errors, is_promoted);
    error.evidence = evidence(chosen, errors, end);
    Some(Death { error, doubt })
}

/// Programs complain of much as they start, and carry on.
fn has_moved_on(lesser: &UnresolvedError, errors: &[&UnresolvedError]) -> bool {
    let is_sequel = |later: &&UnresolvedError| {
        !later.error.is_vague
            && later.error.shape != Shape::LastWords
            && later.other_lines < lesser.other_lines
            && later.error.time.duration_since(lesser.error.time) >= MOVED_ON
    };
    !lesser.error.is_firm
        && !matches!(lesser.error.shape, Shape::FailedTest | Shape::Diagnostic)
        && errors.iter().any(is_sequel)
}

fn first_of_burst(ranked: &[(&UnresolvedError, i32, bool)], best: usize) -> usize {
    let lines_after = |at: usize| ranked[at].0.other_lines + ranked[at].0.progress;
    let is_joined = |at: &usize| {
        lines_after(*at).saturating_sub(lines_after(*at + 1)) <= BURST_GAP
            && !has_moved_on(ranked[*at].0, &[ranked[best].0])
    };
    let says_as_much = |at: &usize| merit(&ranked[*at].0.error) >= merit(&ranked[best].0.error) && !ranked[best].2;
    (0..best).rev().take_while(is_joined).filter(says_as_much).last().unwrap_or(best)
}

/// An installer that cannot reach its index says that the package does not exist, and a program whose driver is unfit
/// that it has no GPU. One whose loss has stayed NaN trips over that in its arithmetic or its checks.
/// One that retries says in the end that it timed out.
fn is_behind(earlier: &UnresolvedError, chosen: &UnresolvedError) -> bool {
    let (cause, error) = (earlier.error.cause, &chosen.error);
    let is_about_gpu = || ["gpu", "cuda"].iter().any(|word| error.message.to_lowercase().contains(word));
    let is_of_numbers =
        || ["ZeroDivisionError", "OverflowError", "AssertionError"].iter().any(|name| error.message.starts_with(name));
    let fits = match cause.class {
        Class::Numeric => error.cause.class == Class::Application && is_of_numbers(),
        Class::GPUDriver => error.cause.class == Class::Application && is_about_gpu(),
        Class::Storage => error.cause.is(&TIMED_OUT),
        class => {
            (error.cause.is(&INSTALL_FAILED) || error.cause.is(&TIMED_OUT))
                && (class == Class::NameResolution || cause.is(&CONNECTION_FAILED))
        }
    };
    fits && earlier.error.record < error.record && earlier.other_lines <= chosen.other_lines + LAST_WORD
}

fn doubt(chosen: &UnresolvedError, errors: &[&UnresolvedError], is_promoted: bool) -> Option<&'static str> {
    let error = &chosen.error;
    let is_rival = |other: &&&UnresolvedError| {
        let other = &other.error;
        other.is_firm
            && !other.is_vague
            && other.cause.role == Role::Root
            && other.cause.class != error.cause.class
            && (other.cause.is_specific() || !error.cause.is_grave)
    };
    if chosen.progress >= 3 && !error.cause.is(&NAN_LOSS) {
        Some(
            "Lines of progress follow the error at once. They may be buffered output, or the program may have survived it.",
        )
    } else if error.is_vague && !error.cause.is_symptom {
        Some("This error only says that something else failed, and the log does not show what.")
    } else if error.shape == Shape::Warning || (is_promoted && !error.cause.is_grave) {
        Some("It was not printed as fatal, but nothing else explains the failure that followed.")
    } else if errors.iter().any(|other| is_rival(&other)) {
        Some("It also printed an error of another kind, which is in the evidence.")
    } else if chosen.other_lines > LAST_WORD
        && !matches!(error.shape, Shape::FailedTest | Shape::Diagnostic)
        && !error.cause.is_grave
    {
        Some("More output follows the error, so the program may have survived it.")
    } else if matches!(error.shape, Shape::Mention | Shape::Remark) && !error.cause.is_specific() {
        Some("No line is marked as an error. This one is the likeliest.")
    } else {
        None
    }
}

/// The chosen error whole, and the main lines of the others that fit, in the log's order.
fn evidence(chosen: &UnresolvedError, errors: &[&UnresolvedError], end: Option<Timestamp>) -> Vec<Quote> {
    let mut quotes = chosen.error.evidence.clone();
    let most = EVIDENCE_LINES.max(quotes.len() + MIN_CONTEXT_LINES);
    let mut others = Vec::from_iter(errors.iter().filter(|other| !std::ptr::eq(**other, chosen)));
    others.sort_by_key(|other| Reverse(weight(other, end)));
    // Each gets its message before any gets more.
    for lines in [1, LINES_OF_EACH_OTHER] {
        for LoggedError { evidence, record, shape, .. } in others.iter().map(|other| &other.error) {
            let at = evidence.iter().position(|quote| quote.record == *record).unwrap_or(0);
            let from = if *shape == Shape::LastWords { (at + 1).saturating_sub(lines) } else { at };
            for quote in evidence.iter().skip(from).take(lines) {
                if quotes.len() < most && !quotes.iter().any(|known| known.record == quote.record) {
                    quotes.push(quote.clone());
                }
            }
        }
    }
    quotes.sort_by_key(|quote| quote.record);
    quotes
}

//! What the tries say together.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use logcollection_analysis::is_deliberate_stop;
use logcollection_api::{FailureClass, Outcome};

use crate::causes::UNKNOWN;
use crate::headline::Headline;
use crate::{Attempt, Certainty, Failure, Recurrence, Recurring, line_kind};

fn failures(attempts: &[Attempt]) -> impl Iterator<Item = (&Attempt, &Failure)> {
    attempts.iter().filter_map(|attempt| Some((attempt, attempt.first_failure.as_ref()?)))
}

/// The run's first failure.
pub fn earliest(attempts: &[Attempt]) -> Option<(&Attempt, &Failure)> {
    failures(attempts).min_by_key(|(_, failure)| failure.time.unwrap_or(Timestamp::MAX))
}

/// The message, where the cause alone does not tell one error from another.
fn own_words(failure: &Failure) -> Option<&str> {
    failure.message.as_deref().filter(|_| failure.class == FailureClass::Application)
}

/// Equal for the same error, though its sizes, steps and addresses differ.
pub(crate) fn signature(failure: &Failure) -> String {
    format!("{}{}", failure.cause, line_kind(own_words(failure).unwrap_or_default()))
}

/// Within each step.
pub fn recurrences(attempts: &[Attempt]) -> Vec<Recurrence> {
    let mut found = BTreeMap::<_, Recurrence>::new();
    for (index, attempt) in attempts.iter().enumerate() {
        let Some(failure) = &attempt.first_failure else { continue };
        let error = own_words(failure).unwrap_or(&failure.cause);
        let traits = [
            failure.rank.map(|rank| (Recurring::Rank, rank.to_string(), rank.to_string())),
            failure.node.clone().map(|node| (Recurring::Node, node.clone(), node)),
            (failure.cause != UNKNOWN.name).then(|| (Recurring::Error, signature(failure), error.into())),
        ];
        for (what, key, value) in traits.into_iter().flatten() {
            let entry = found.entry((&attempt.step, what, key));
            entry.or_insert(Recurrence { what, value, attempts: Vec::new() }).attempts.push(index);
        }
    }
    // The same node is no finding where no other was possible, as for a pod that restarts in place.
    let had_choice = |recurrence: &Recurrence| {
        let step = &attempts[recurrence.attempts[0]].step;
        let mut nodes = attempts.iter().filter(|attempt| attempt.step == *step).flat_map(|attempt| &attempt.nodes);
        let failures = recurrence.attempts.iter().filter_map(|index| attempts[*index].first_failure.as_ref());
        nodes.any(|node| *node != recurrence.value) && BTreeSet::from_iter(failures.map(|it| &it.pod_uid)).len() > 1
    };
    let counts = |it: &Recurrence| it.attempts.len() > 1 && (it.what != Recurring::Node || had_choice(it));
    found.into_values().filter(counts).collect()
}

/// The verdict on the latest failure, which is the one that a failed run died of. `run` is such as `Job train`.
///
/// `stated` is the reason in the workload's status, which alone knows of its deadline or of who stopped it.
pub fn summary(run: &str, outcome: Outcome, stated: Option<&str>, attempts: &[Attempt]) -> String {
    let latest = failures(attempts).max_by_key(|(_, failure)| failure.time);
    let was_stopped = stated.is_some_and(is_deliberate_stop);
    let stated = stated.map(|stated| format!(" Its status says: {}.", stated.trim_end_matches('.')));
    let Some((attempt, failure)) = latest else {
        let is_limited = attempts.iter().any(|attempt| !attempt.limits.is_empty());
        let nothing = if is_limited || attempts.is_empty() { "no failure is on record" } else { "nothing failed" };
        return match outcome {
            Outcome::Active => format!("{run} has not ended, and {nothing} so far."),
            Outcome::Succeeded => format!("{run} succeeded, and {nothing}."),
            Outcome::Deleted => format!("{run} was deleted before it ended, and {nothing}."),
            Outcome::Failed => match stated {
                Some(stated) if was_stopped => {
                    format!("{run} was stopped on purpose, and {nothing}.{stated}")
                }
                Some(stated) => format!("{run} failed, though no container is known to have.{stated}"),
                None => format!(
                    "{run} failed, but there is no evidence of why: no container is known to have failed. \
                     It may have been stopped, or have passed a deadline."
                ),
            },
        };
    };
    let last = attempts.iter().rfind(|other| other.step == attempt.step);
    let was_outlived = last.is_some_and(|last| last.first_failure.is_none());
    let state = match outcome {
        Outcome::Active if was_outlived => "has been retried, after",
        Outcome::Active => "has not ended, and has not recovered from",
        Outcome::Succeeded if was_outlived => "recovered and succeeded, after",
        Outcome::Succeeded => "says that it succeeded, despite",
        Outcome::Deleted => "was deleted before it ended, after",
        Outcome::Failed if was_outlived => "failed, though it had been retried after",
        Outcome::Failed => "failed",
    };
    let Headline { error, place, next } = Headline::of(attempt, failure);
    let is_retry_limit = |stated: &String| stated.contains("BackoffLimitExceeded");
    // A run can pass its deadline long after a failure that it was retried for.
    let is_open = was_outlived || attempt.certainty == Some(Certainty::NoEvidence);
    let stated = stated.filter(|stated| is_open && !is_retry_limit(stated)).unwrap_or_default();
    format!("{run} {state}: {error} In {}, {place}{stated}{next}", attempt.title())
}

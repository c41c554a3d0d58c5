//! The answer as a person reads it: the verdict, the tries side by side, then the evidence.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::Result;
use logcollection_diagnosis::{Attempt, Certainty, Failure, Recurrence, Recurring, name_ranks};
use logcollection_query::Why;

use crate::output::{self, Column, Format, cell, time};
use crate::suggest::some_of;
use crate::terminal::harmless;

/// Without `-o wide`, so many of the first and of the last tries are listed, and explained.
const ROWS_AT_EACH_END: usize = 6;
const DETAILS_AT_EACH_END: usize = 2;
const MAX_LIMITS: usize = 5;

/// `logs` is the command that prints this run's logs.
pub fn print(out: &mut dyn Write, why: &Why, format: Format, logs: &str) -> Result<()> {
    let wide = format == Format::Wide;
    line(out, &why.summary)?;
    let failed = Vec::from_iter(why.attempts.iter().filter(|attempt| attempt.first_failure.is_some()));
    // Steps in which all went well would bury those that matter.
    let troubled_steps = BTreeSet::from_iter(failed.iter().map(|attempt| &attempt.step));
    let rows = Vec::from_iter(why.attempts.iter().filter(|attempt| wide || troubled_steps.contains(&attempt.step)));
    if !rows.is_empty() {
        let shown = ends(&rows, ROWS_AT_EACH_END, wide);
        writeln!(out)?;
        output::print(out, format, &shown, &columns(&shown))?;
        if shown.len() < rows.len() {
            line(out, &format!("{} more tries are left out; -o wide shows all.", rows.len() - shown.len()))?;
        }
    }
    if failed.len() > troubled_steps.len() {
        writeln!(out)?;
        if why.recurring.is_empty() {
            line(out, "No rank, node or error recurs.")?;
        }
        for recurrence in &why.recurring {
            line(out, &describe(recurrence, &why.attempts))?;
        }
    }

    let explained = ends(&failed, DETAILS_AT_EACH_END, wide);
    for (index, attempt) in why.attempts.iter().enumerate() {
        let is_explained = |attempt: &Attempt| explained.iter().any(|other| std::ptr::eq(*other, attempt));
        let repeats =
            |recurrence: &&Recurrence| recurrence.what == Recurring::Error && recurrence.attempts.contains(&index);
        let earlier = why.recurring.iter().filter(repeats).flat_map(|recurrence| &recurrence.attempts);
        let mut earlier = earlier.filter(|other| **other < index).filter_map(|other| why.attempts.get(*other));
        if is_explained(attempt) || (attempt.first_failure.is_none() && !attempt.limits.is_empty()) {
            details(out, attempt, !wide && earlier.any(is_explained), wide)?;
        }
    }
    for found in why.run.inconsistencies.iter().filter(|found| found.pod_uid.is_none()) {
        writeln!(out)?;
        line(out, &format!("Inconsistency ({}): {}", found.reason, found.message))?;
    }
    if let Some(last) = failed.iter().max_by_key(|attempt| attempt.first_failure.as_ref().map(|failure| failure.time)) {
        let step = last.step.as_ref().map(|step| format!(" --step {}", quoted(step))).unwrap_or_default();
        let restart = if last.restart > 0 { format!(" --restart {}", last.restart) } else { String::new() };
        writeln!(out)?;
        line(
            out,
            &format!("More: kubectl logcollection {logs}{step} --attempt {}{restart} --around-failure", last.attempt),
        )?;
    }
    Ok(())
}

/// The answer about plain files, which have no tries.
pub fn print_of_files(out: &mut dyn Write, summary: &str, attempt: &Attempt, format: Format) -> Result<()> {
    line(out, summary)?;
    let Some(failure) = attempt.first_failure.as_ref().filter(|failure| !failure.evidence.is_empty()) else {
        return Ok(());
    };
    let from = failure.record.map(|record| format!(", from line {}", record + 1)).unwrap_or_default();
    writeln!(out)?;
    let rank = failure.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
    line(out, &format!("In {}{rank}{from}: {} ({})", failure.pod, failure.description, failure.class))?;
    evidence(out, attempt, false, format == Format::Wide)
}

fn line(out: &mut dyn Write, text: &str) -> Result<()> {
    Ok(writeln!(out, "{}", harmless(&text.replace('\t', "    ")))?)
}

/// Safe to paste into a shell.
pub fn quoted(word: &str) -> String {
    let is_plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:".contains(&byte));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn ends<T: Copy>(items: &[T], count: usize, all: bool) -> Vec<T> {
    let is_shown = |at: usize| all || at < count || at + count >= items.len();
    items.iter().enumerate().filter(|(at, _)| is_shown(*at)).map(|(_, item)| *item).collect()
}

fn columns<'a>(rows: &[&Attempt]) -> [Column<&'a Attempt>; 11] {
    fn of_failure<T: ToString>(row: &Attempt, field: fn(&Failure) -> Option<T>) -> String {
        cell(row.first_failure.as_ref().and_then(field))
    }
    [
        Column::optional("STEP", |row| cell(row.step.as_ref())),
        Column::new("ATTEMPT", |row| row.attempt.to_string()),
        Column::new("CHILD-ATTEMPT", |row: &&Attempt| cell(row.child_attempt))
            .wide_unless(rows.iter().any(|row| row.child_attempt > Some(0))),
        Column::new("RESTART", |row: &&Attempt| row.restart.to_string())
            .wide_unless(rows.iter().any(|row| row.restart > 0)),
        Column::new("FIRST-FAILURE", |row| of_failure(row, |failure| Some(failure.pod.clone()))),
        Column::optional("RANK", |row| of_failure(row, |failure| failure.rank)),
        Column::optional("NODE", |row| of_failure(row, |failure| failure.node.clone())),
        Column::new("TIME", |row| time(row.first_failure.as_ref().and_then(|failure| failure.time))),
        Column::new("EXIT", |row| of_failure(row, |failure| failure.exit_code)),
        Column::wide("CLASS", |row| of_failure(row, |failure| Some(failure.class))),
        Column::new("CAUSE", |row| match (&row.first_failure, row.certainty) {
            (None, _) if row.active => "none so far".into(),
            (None, _) => if row.limits.is_empty() { "nothing failed" } else { "none on record" }.into(),
            (Some(failure), Some(Certainty::NearTie)) => format!("{} (near tie)", failure.cause),
            (Some(failure), Some(Certainty::Suspect)) => format!("{} (suspect)", failure.cause),
            (Some(failure), Some(Certainty::NoEvidence)) => format!("{} (no evidence)", failure.cause),
            (Some(failure), _) => failure.cause.clone(),
        }),
    ]
}

fn describe(Recurrence { what, value, attempts: indexes }: &Recurrence, attempts: &[Attempt]) -> String {
    let step = indexes.first().and_then(|first| attempts.get(*first)?.step.as_ref());
    let failed = attempts.iter().filter(|attempt| attempt.step.as_ref() == step && attempt.first_failure.is_some());
    let what = match what {
        Recurring::Rank => "rank",
        Recurring::Node => "node",
        Recurring::Error => "error",
    };
    let step = step.map(|step| format!(" of step {step}")).unwrap_or_default();
    format!("The same {what} in {} of {} failed tries{step}: {value:.200}", indexes.len(), failed.count())
}

/// `is_repeat` says that the same error has been shown in full above.
fn details(out: &mut dyn Write, attempt: &Attempt, is_repeat: bool, wide: bool) -> Result<()> {
    let mut heading = attempt.title().replacen('a', "A", 1);
    if let Some(failure) = &attempt.first_failure {
        let container = failure.container.as_ref().map(|name| format!(", container {name}")).unwrap_or_default();
        heading += &format!(": {}{container}: {}", failure.subject(), failure.description);
    }
    writeln!(out)?;
    line(out, &heading)?;
    evidence(out, attempt, is_repeat, wide)
}

fn evidence(out: &mut dyn Write, attempt: &Attempt, is_repeat: bool, wide: bool) -> Result<()> {
    if let Some(failure) = &attempt.first_failure {
        let evidence =
            if is_repeat && failure.message.is_some() { failure.message.as_slice() } else { &failure.evidence };
        evidence.iter().try_for_each(|text| line(out, &format!("  | {text}")))?;
    }
    attempt.explanation.iter().try_for_each(|text| line(out, &format!("  {text}")))?;
    others(out, "Also failed", &attempt.also_failed, wide)?;
    others(out, "As a consequence", &attempt.consequences, wide)?;
    let limits = attempt.limits.iter().take(if wide { usize::MAX } else { MAX_LIMITS });
    for limit in limits.clone() {
        let pod = limit.pod.as_ref().filter(|pod| !limit.message.contains(*pod)).map(|pod| format!("pod {pod}: "));
        line(out, &format!("  Limit ({}): {}{}", limit.reason, pod.unwrap_or_default(), limit.message))?;
    }
    match attempt.limits.len() - limits.count() {
        0 => Ok(()),
        more => line(out, &format!("  {more} more limits are left out; -o wide shows all.")),
    }
}

/// A line for each cause, or with `wide` for each failure.
fn others(out: &mut dyn Write, label: &str, failures: &[Failure], wide: bool) -> Result<()> {
    let mut groups = BTreeMap::<_, Vec<&Failure>>::new();
    for (at, failure) in failures.iter().enumerate() {
        groups.entry((wide.then_some(at), &failure.description)).or_default().push(failure);
    }
    for ((_, description), group) in groups {
        let text = match group[..] {
            [only] => {
                let shown = only.message.as_ref().filter(|_| wide || !only.evidence.is_empty());
                format!(
                    "{}: {description}{}",
                    only.subject(),
                    shown.map(|text| format!(": {text:.200}")).unwrap_or_default()
                )
            }
            _ => format!("{}: {description}", name_all(&group)),
        };
        line(out, &format!("  {label}: {text}"))?;
    }
    Ok(())
}

/// Such as `ranks 0-36, 38-63 in 8 pods`.
fn name_all(group: &[&Failure]) -> String {
    let pods = BTreeSet::from_iter(group.iter().map(|failure| failure.pod.as_str()));
    let noun = group.first().map_or("pod", |failure| failure.noun());
    let pods = match pods.len() {
        1 => format!("{noun} {}", some_of(pods.into_iter())),
        2..=3 => format!("{noun}s {}", some_of(pods.into_iter())),
        count => format!("{count} {noun}s"),
    };
    let Some(ranks) = group.iter().map(|failure| failure.rank).collect::<Option<BTreeSet<_>>>() else { return pods };
    format!("{} in {pods}", name_ranks(&Vec::from_iter(ranks)))
}

//! `diff`: what differs between a run and another, by default the last good one of its series.

use std::io::Write;

use anyhow::{Context, Result};
use logcollection_diagnosis::diff::{Difference, Image, LineKind};
use logcollection_query::{RunQuery, RunRow, Scope, StreamSelector};
use serde::Serialize;

use crate::console::Console;
use crate::output::{self, Format, FormatArg, duration, time};
use crate::resolver::{Resolver, merge_errors};
use crate::runs::seconds_of;
use crate::selector::SelectorArgs;
use crate::suggest::some_of;
use crate::terminal::harmless;

/// Without `-o wide`, so many of the first and of the last entries of a list are shown.
const ROWS_AT_EACH_END: usize = 8;
/// Runs that were created in the same second as the given one are looked at too.
const CANDIDATES: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// The run, by name or as KIND/NAME; a collection stands for its newest
    #[arg(value_name = "RUN")]
    name: String,
    /// The run to compare it with [default: the last one of its series that succeeded before it]
    other: Option<String>,
    #[command(flatten)]
    output: FormatArg,
    #[command(flatten)]
    selector: SelectorArgs,
}

#[derive(Serialize)]
struct Answer<'a> {
    run: &'a RunRow,
    other: &'a RunRow,
    #[serde(flatten)]
    difference: &'a Difference,
    errors: &'a [String],
}

pub async fn run(resolver: &Resolver, args: Args, console: &mut Console<'_>) -> Result<()> {
    let selector = StreamSelector::from(args.selector);
    let target = resolver.target(&args.name, selector.run.as_deref(), console).await?;
    let (other_scope, other_selector) = match &args.other {
        Some(name) => {
            let other = resolver.target(name, None, console).await?;
            (other.run.scope(), other.select(&selector))
        }
        None => {
            let other = last_good(resolver, &target.run).await?;
            let selector =
                StreamSelector { run: Some(other.uid.clone()), run_id: Some(other.id()), ..selector.clone() };
            // The job of another execution has another name, but the same step.
            let step = selector.step.clone().or(resolver.step_of_job(&target).await?);
            (other.scope(), StreamSelector { step, ..selector })
        }
    };
    let (scope, selector) = (target.run.scope(), target.select(&selector));
    let profiles =
        (resolver.source().profile(&scope, &selector), resolver.source().profile(&other_scope, &other_selector));
    let (own, other) = tokio::try_join!(profiles.0, profiles.1)?;
    let (difference, mut errors) = (own.compare(&other), own.errors);
    merge_errors(&mut errors, [other.errors, target.errors].concat());
    let answer = Answer { run: &own.run, other: &other.run, difference: &difference, errors: &errors };
    match args.output.format {
        format if format.is_table() => print(console.out, &answer, format == Format::Wide)?,
        format => output::print_data(console.out, format, &answer)?,
    }
    errors.iter().for_each(|error| console.error(error));
    Ok(())
}

async fn last_good(resolver: &Resolver, run: &RunRow) -> Result<RunRow> {
    let until_time = run.created.and_then(|created| created.checked_add(jiff::SignedDuration::from_secs(1)).ok());
    let (series, limit) = (Some(run.series.clone()), Some(CANDIDATES));
    let query = RunQuery { succeeded: true, series, until_time, limit, ..RunQuery::default() };
    let found = resolver.source().find(&Scope { name: None, ..run.scope() }, &query).await?;
    let earlier = found.items.into_iter().find(|other| other.uid != run.uid && other.created <= run.created);
    earlier.with_context(|| {
        let (name, namespace) = (run.full_name(), &run.namespace);
        format!(
            "no stored run of the series {} succeeded before {name}; name one, as in `diff {name} OTHER -n {namespace}`",
            run.series
        )
    })
}

fn print(out: &mut dyn Write, Answer { run, other, difference, .. }: &Answer, wide: bool) -> Result<()> {
    let describe = |run: &RunRow| {
        let took = seconds_of(run).map(|seconds| format!(" after {}", duration(seconds))).unwrap_or_default();
        let cause = run.first_failure.as_ref().and_then(|failure| failure.cause.as_ref());
        let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
        format!("{}, created {}: {}{took}{cause}", run.full_name(), time(run.created), run.outcome)
    };
    writeln!(out, "- {}\n+ {}", harmless(&describe(other)), harmless(&describe(run)))?;

    let images = difference.images.iter().flat_map(|change| {
        let line = |sign: char, images: &[Image]| {
            let names = images.iter().map(|Image { image, digest }| match digest {
                Some(digest) if !image.contains(digest) => format!("{image} ({digest:.19})"),
                _ => image.clone(),
            });
            format!("{sign} {}: {}", change.container, Vec::from_iter(names).join(", "))
        };
        [line('-', &change.other), line('+', &change.run)]
    });
    let nodes = [('-', &difference.gone_nodes), ('+', &difference.new_nodes)].into_iter();
    let nodes = nodes.filter(|(_, nodes)| !nodes.is_empty()).map(|(sign, nodes)| match wide {
        true => format!("{sign} {}", nodes.join(", ")),
        false => format!("{sign} {}", some_of(nodes.iter().map(String::as_str))),
    });
    let took = |seconds: Option<u64>| seconds.map_or("did not finish".into(), duration);
    let steps = difference.steps.iter();
    let steps = steps.map(|it| format!("  {}: {} -> {}", it.step, took(it.other_seconds), took(it.run_seconds)));
    let lines = |sign: char, lines: &[LineKind]| {
        let count = |count: u64| if count > 1 { format!(" ({count} times)") } else { String::new() };
        Vec::from_iter(
            lines.iter().map(|it| format!("{sign} [{}/{}] {}{}", it.pod, it.container, it.text, count(it.count))),
        )
    };
    let sections = [
        ("Images", Vec::from_iter(images)),
        ("Nodes", nodes.collect()),
        ("Steps", steps.collect()),
        ("Kinds of line that are new", lines('+', &difference.new_lines)),
        ("Kinds of line that are gone", lines('-', &difference.gone_lines)),
    ];
    if sections.iter().all(|(_, rows)| rows.is_empty()) {
        writeln!(out, "\nNo stored image, node, step's duration or kind of line differs.")?;
    }
    for (title, rows) in sections.iter().filter(|(_, rows)| !rows.is_empty()) {
        writeln!(out, "\n{title}:")?;
        let left_out = if wide { 0 } else { rows.len().saturating_sub(2 * ROWS_AT_EACH_END) };
        for (index, row) in rows.iter().enumerate() {
            match index.checked_sub(ROWS_AT_EACH_END).filter(|hidden| *hidden < left_out) {
                None => writeln!(out, "{}", harmless(&row.replace('\t', "    ")))?,
                Some(0) => writeln!(out, "  {left_out} more are left out; -o wide shows all.")?,
                Some(_) => {}
            }
        }
    }
    if !difference.all_lines {
        writeln!(
            out,
            "\nOnly a part of the logs was compared, so a kind of line may occur in the rest. `grep` searches all."
        )?;
    } else if run.totals.gaps + other.totals.gaps > 0 {
        writeln!(out, "\nThe logs have gaps, so a kind of line may have been printed but not stored.")?;
    }
    Ok(())
}

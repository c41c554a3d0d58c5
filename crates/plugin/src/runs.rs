//! `runs`: runs across collections, newest first.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use logcollection_api::{FailureClass, FirstFailure, parse_duration};
use logcollection_query::{RunQuery, RunRow};

use crate::console::Console;
use crate::output::{self, Column, FormatArg, cell, duration, size, time};
use crate::resolver::Resolver;

#[derive(clap::Args)]
pub struct Args {
    /// Only the runs of this collection, name or series, such as cronjob/nightly
    name: Option<String>,
    /// Only the newest N [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    #[command(flatten)]
    output: FormatArg,
    #[command(flatten)]
    choice: RunChoice,
}

/// The flags that choose runs.
#[derive(clap::Args)]
#[command(next_help_heading = "Choosing runs")]
pub struct RunChoice {
    /// Only runs that failed
    #[arg(long)]
    failed: bool,
    /// Only runs that are stuck now; with --failed, those that are either
    #[arg(long)]
    stuck: bool,
    /// Only what happened within this long, such as 90m or 7d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "since_time")]
    since: Option<Duration>,
    /// Only what happened at this time or later, such as 2026-03-01T03:10:00Z
    #[arg(long, value_name = "TIME")]
    since_time: Option<Timestamp>,
    /// Only what happened before this time
    #[arg(long, value_name = "TIME")]
    until_time: Option<Timestamp>,
    /// Only runs whose workload's labels match, such as team=vision
    #[arg(short = 'l', long = "selector", value_name = "SELECTOR")]
    labels: Option<String>,
    /// Only runs whose failure is of this class
    #[arg(long, ignore_case = true, value_parser = class_parser())]
    class: Option<FailureClass>,
    /// Only runs that had a pod on this node
    #[arg(long)]
    node: Option<String>,
}

fn class_parser() -> impl TypedValueParser<Value = FailureClass> {
    let named = |name: String| FailureClass::ALL.iter().copied().find(|it| it.as_str().eq_ignore_ascii_case(&name));
    PossibleValuesParser::new(FailureClass::ALL.iter().map(|class| class.as_str()))
        .try_map(move |name| named(name).ok_or("there is no such class"))
}

impl RunChoice {
    pub fn query(self, now: Timestamp) -> RunQuery {
        let Self { failed, stuck, since, since_time, until_time, labels: label_selector, class, node } = self;
        let since_time = since.and_then(|ago| now.checked_sub(ago).ok()).or(since_time);
        RunQuery { failed, stuck, since_time, until_time, label_selector, class, node, ..RunQuery::default() }
    }
}

/// How long it took, if it has ended.
pub fn seconds_of(run: &RunRow) -> Option<u64> {
    run.ended?.duration_since(run.created?).as_secs().try_into().ok()
}

pub async fn run(resolver: &Resolver, args: Args, console: &mut Console<'_>) -> Result<()> {
    let query = RunQuery { limit: args.limit.map(NonZeroUsize::get), ..args.choice.query(Timestamp::now()) };
    let rows = resolver.find(args.name.as_deref(), &query, console).await?;
    if rows.is_empty() && args.output.format.is_table() {
        let hint = if resolver.spans_namespaces() { "" } else { " -A looks in all." };
        console.notice(format_args!("No stored run in {} matches.{hint}", resolver.place()));
    }
    fn of_failure<T: ToString>(row: &RunRow, field: fn(&FirstFailure) -> Option<T>) -> String {
        cell(row.first_failure.as_ref().and_then(field))
    }
    let mut uids = std::collections::HashMap::new();
    let repeats_a_name =
        rows.iter().any(|row| *uids.entry((&row.namespace, &row.name)).or_insert(&row.uid) != &row.uid);
    let columns: [Column<RunRow>; _] = [
        Column::new("NAMESPACE", |row: &RunRow| row.namespace.clone()).wide_unless(resolver.spans_namespaces()),
        Column::new("RUN", RunRow::full_name),
        Column::new("UID", |row: &RunRow| row.uid.clone()).wide_unless(repeats_a_name),
        Column::new("OUTCOME", |row| row.outcome.to_string()),
        Column::new("CREATED", |row| time(row.created)),
        Column::new("TOOK", |row| cell(seconds_of(row).map(duration))),
        Column::new("ATTEMPTS", |row| row.attempts.to_string()),
        Column::optional("GAPS", |row: &RunRow| cell(Some(row.totals.gaps).filter(|gaps| *gaps > 0))),
        Column::optional("STUCK", |row: &RunRow| cell(row.stuck.as_ref().map(|stuck| stuck.reason))),
        Column::optional("CLASS", |row: &RunRow| cell(row.class)),
        Column::optional("CAUSE", |row| of_failure(row, |failure| failure.cause.clone())),
        Column::optional("FAILED-ON", |row| of_failure(row, |failure| failure.node.clone())),
        Column::wide("FIRST-FAILURE", |row| of_failure(row, |failure| Some(failure.pod.clone()))),
        Column::wide("SERIES", |row| row.series.clone()),
        Column::wide("COLLECTION", |row| row.collection.clone()),
        Column::wide("LINES", |row| row.totals.lines.to_string()),
        Column::wide("SIZE", |row| size(row.totals.stored_bytes)),
        Column::wide("LABELS", |row| {
            Vec::from_iter(row.labels.iter().map(|(key, value)| format!("{key}={value}"))).join(",")
        }),
    ];
    output::print(console.out, args.output.format, &rows, &columns)
}

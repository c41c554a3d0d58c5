//! `list`: collections, or the runs of one.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use logcollection_analysis::Finding;
use logcollection_api::{FirstFailure, Outcome, Totals};
use logcollection_archive::{CollectionId, Run, RunInfo};
use serde::Serialize;

use crate::catalog::{Catalog, has_recreated_namespace, report_damage};
use crate::console::Console;
use crate::output::{self, Column, Format, FormatArg, cell, size, time};

#[derive(clap::Args)]
pub struct Args {
    /// The collection whose runs to list
    name: Option<String>,
    #[command(flatten)]
    output: FormatArg,
}

pub async fn run(catalog: &Catalog, args: Args, console: &mut Console<'_>) -> Result<()> {
    match args.name {
        Some(name) => runs(catalog, &name, args.output.format, console).await,
        None => collections(catalog, args.output.format, console).await,
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CollectionRow {
    #[serde(flatten)]
    id: CollectionId,
    newest_run: String,
    outcome: Outcome,
    last_output: Option<Timestamp>,
    totals: Totals,
}

async fn collections(catalog: &Catalog, format: Format, console: &mut Console<'_>) -> Result<()> {
    let ids = catalog.collections().await?;
    let mut rows = Vec::new();
    for id in &ids {
        let (mut totals, mut last_output, mut infos) = (Totals::default(), None, Vec::<RunInfo>::new());
        let add = |run: Run, console: &mut Console| {
            report_damage(&run, console);
            let summary = run.summary();
            totals += summary.totals;
            last_output = last_output.max(summary.last_output);
            infos.push(summary.info);
        };
        catalog.visit_runs(std::slice::from_ref(id), console, add).await?;
        if let Some(RunInfo { name, outcome, .. }) = infos.into_iter().max_by_key(RunInfo::age_order) {
            rows.push(CollectionRow { id: id.clone(), newest_run: name, outcome, last_output, totals });
        }
    }
    if rows.is_empty() && format.is_table() {
        let hint = if catalog.spans_namespaces() { "Is --store the operator's own?" } else { "-A looks in all." };
        console.notice(format_args!("Nothing is stored in {}. {hint}", catalog.place()));
    }
    let columns: [Column<CollectionRow>; _] = [
        Column::new("NAMESPACE", |row: &CollectionRow| row.id.namespace.clone())
            .wide_unless(catalog.spans_namespaces()),
        Column::new("NAMESPACE-UID", |row: &CollectionRow| row.id.namespace_uid.clone())
            .wide_unless(has_recreated_namespace(&ids)),
        Column::new("NAME", |row| row.id.name.clone()),
        Column::new("RUNS", |row| row.totals.runs.to_string()),
        Column::new("NEWEST", |row| row.newest_run.clone()),
        Column::new("OUTCOME", |row| row.outcome.to_string()),
        Column::wide("PODS", |row| row.totals.pods.to_string()),
        Column::new("STREAMS", |row| row.totals.streams.to_string()),
        Column::new("LINES", |row| row.totals.lines.to_string()),
        Column::new("SIZE", |row| size(row.totals.bytes)),
        Column::wide("STORED", |row| size(row.totals.stored_bytes)),
        Column::new("GAPS", |row| row.totals.gaps.to_string()),
        Column::new("INCONSISTENCIES", |row| row.totals.inconsistencies.to_string()),
        Column::wide("LAST-OUTPUT", |row| time(row.last_output)),
    ];
    output::print(console.out, format, &rows, &columns)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RunRow {
    namespace: String,
    #[serde(rename = "namespaceUID")]
    namespace_uid: String,
    name: String,
    uid: String,
    api_version: String,
    kind: String,
    outcome: Outcome,
    attempts: u32,
    created: Option<Timestamp>,
    ended: Option<Timestamp>,
    expires: Option<Timestamp>,
    totals: Totals,
    first_failure: Option<FirstFailure>,
    inconsistencies: Vec<Arc<Finding>>,
}

impl RunRow {
    fn new(run: &Run) -> Self {
        let (collection, summary) = (&run.id().collection, run.summary());
        Self {
            namespace: collection.namespace.clone(),
            namespace_uid: collection.namespace_uid.clone(),
            expires: summary.info.expires(None),
            name: summary.info.name,
            uid: summary.info.uid,
            api_version: summary.info.api_version,
            kind: summary.info.kind,
            outcome: summary.info.outcome,
            attempts: summary.attempts,
            created: summary.info.created,
            ended: summary.info.ended,
            totals: summary.totals,
            first_failure: summary.first_failure,
            inconsistencies: summary.findings,
        }
    }
}

async fn runs(catalog: &Catalog, name: &str, format: Format, console: &mut Console<'_>) -> Result<()> {
    let ids = catalog.collections_named(name).await?;
    let mut rows = Vec::new();
    let add = |run: Run, console: &mut Console| {
        report_damage(&run, console);
        rows.push((run.info().age_order(), RunRow::new(&run)));
    };
    catalog.visit_runs(&ids, console, add).await?;
    let rows = output::sorted(rows);
    if rows.is_empty() && format.is_table() {
        console.notice(format_args!("Collection {name} has no stored run."));
    }
    let repeats_a_name = !output::all_distinct(rows.iter().map(|row| &row.name));
    let columns: [Column<RunRow>; _] = [
        Column::new("NAMESPACE", |row: &RunRow| row.namespace.clone()).wide_unless(catalog.spans_namespaces()),
        Column::new("NAMESPACE-UID", |row: &RunRow| row.namespace_uid.clone())
            .wide_unless(has_recreated_namespace(&ids)),
        Column::new("RUN", |row| row.name.clone()),
        Column::new("UID", |row: &RunRow| row.uid.clone()).wide_unless(repeats_a_name),
        Column::new("KIND", |row| row.kind.clone()),
        Column::new("OUTCOME", |row| row.outcome.to_string()),
        Column::new("ATTEMPTS", |row| row.attempts.to_string()),
        Column::wide("PODS", |row| row.totals.pods.to_string()),
        Column::new("STREAMS", |row| row.totals.streams.to_string()),
        Column::new("LINES", |row| row.totals.lines.to_string()),
        Column::new("SIZE", |row| size(row.totals.bytes)),
        Column::wide("STORED", |row| size(row.totals.stored_bytes)),
        Column::new("GAPS", |row| row.totals.gaps.to_string()),
        Column::new("INCONSISTENCIES", |row| row.totals.inconsistencies.to_string()),
        Column::optional("FIRST-FAILURE", |row| cell(row.first_failure.as_ref().map(|failure| &failure.pod))),
        Column::new("CREATED", |row| time(row.created)),
        Column::wide("ENDED", |row| time(row.ended)),
        Column::wide("EXPIRES", |row| time(row.expires)),
    ];
    output::print(console.out, format, &rows, &columns)
}

//! `streams`: a row for each run of each container.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use logcollection_api::{GapReason, StreamState};
use logcollection_archive::{Gap, Run, Stream};
use serde::Serialize;

use crate::catalog::{Catalog, report_damage};
use crate::choice::Choice;
use crate::console::Console;
use crate::output::{self, Column, FormatArg, cell, size, time};

#[derive(clap::Args)]
pub struct Args {
    /// The collection
    name: String,
    #[command(flatten)]
    output: FormatArg,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    run: String,
    #[serde(rename = "runUID")]
    run_uid: String,
    workload: String,
    step: Option<String>,
    role: Option<String>,
    index: Option<u32>,
    attempt: u32,
    child_attempt: Option<u32>,
    pod: String,
    #[serde(rename = "podUID")]
    pod_uid: String,
    node: Option<String>,
    container: String,
    restart: u32,
    state: StreamState,
    exit_code: Option<i32>,
    lines: u64,
    bytes: u64,
    first_output: Option<Timestamp>,
    last_output: Option<Timestamp>,
    gaps: Vec<GapRow>,
}

#[derive(Serialize)]
struct GapRow {
    reason: GapReason,
    after: Option<Timestamp>,
    before: Option<Timestamp>,
}

impl Row {
    fn new(run: &Run, stream: Stream) -> Self {
        let Stream { facts, placement, .. } = stream;
        let gap_row = |Gap { reason, after, before, .. }| GapRow { reason, after, before };
        Self {
            namespace: run.id().collection.namespace.clone(),
            run: run.info().name.clone(),
            run_uid: run.info().uid.clone(),
            workload: placement.workload,
            step: placement.step,
            role: placement.role,
            index: placement.index,
            attempt: placement.attempt,
            child_attempt: placement.child_attempt,
            pod: facts.pod.clone(),
            pod_uid: facts.pod_uid.clone(),
            node: stream.node,
            container: facts.container.clone(),
            restart: facts.restart,
            state: stream.state,
            exit_code: facts.exit.as_ref().map(|exit| exit.exit_code),
            lines: stream.lines,
            bytes: stream.bytes,
            first_output: stream.earliest,
            last_output: stream.latest,
            gaps: stream.gaps.into_iter().map(gap_row).collect(),
        }
    }

    fn gap_reasons(&self) -> String {
        let reasons: BTreeSet<_> = self.gaps.iter().map(|gap| gap.reason.as_str()).collect();
        Vec::from_iter(reasons).join(",")
    }
}

pub async fn run(catalog: &Catalog, Args { name, output, choice }: Args, console: &mut Console<'_>) -> Result<()> {
    let (mut rows, mut run_names) = (Vec::new(), Vec::new());
    let add = |run: Run, console: &mut Console| {
        if choice.takes_run(run.info()) {
            report_damage(&run, console);
            run_names.push(run.info().name.clone());
            let chosen = run.streams().into_iter().filter(|stream| choice.takes(stream));
            rows.extend(chosen.map(|stream| (run.info().age_order(), Row::new(&run, stream))));
        }
    };
    catalog.visit_runs(&catalog.collections_named(&name).await?, console, add).await?;
    if run_names.is_empty() {
        return Err(choice.no_such_run(&name));
    }
    let rows = output::sorted(rows);
    if rows.is_empty() && output.format.is_table() {
        console.notice("No stream matches.");
    }
    let columns: [Column<Row>; _] = [
        Column::new("NAMESPACE", |row: &Row| row.namespace.clone()).wide_unless(catalog.spans_namespaces()),
        Column::new("RUN", |row: &Row| row.run.clone()).wide_unless(run_names.len() > 1),
        Column::new("RUN-UID", |row: &Row| row.run_uid.clone()).wide_unless(!output::all_distinct(run_names.iter())),
        Column::wide("WORKLOAD", |row| row.workload.clone()),
        Column::optional("STEP", |row| cell(row.step.as_ref())),
        Column::new("ATTEMPT", |row| row.attempt.to_string()),
        Column::optional("CHILD-ATTEMPT", |row| cell(row.child_attempt)),
        Column::optional("ROLE", |row| cell(row.role.as_ref())),
        Column::optional("INDEX", |row| cell(row.index)),
        Column::new("POD", |row| row.pod.clone()),
        Column::wide("POD-UID", |row| row.pod_uid.clone()),
        Column::wide("NODE", |row| cell(row.node.as_ref())),
        Column::new("CONTAINER", |row| row.container.clone()),
        Column::new("RESTART", |row| row.restart.to_string()),
        Column::new("STATE", |row| row.state.to_string()),
        Column::new("EXIT", |row| cell(row.exit_code)),
        Column::new("LINES", |row| row.lines.to_string()),
        Column::new("SIZE", |row| size(row.bytes)),
        Column::wide("LAST-OUTPUT", |row| time(row.last_output)),
        Column::optional("GAPS", Row::gap_reasons),
    ];
    output::print(console.out, output.format, &rows, &columns)
}

//! `logs`: the chosen streams of one run, merged by time.

mod labels;
mod printer;

use anyhow::{Result, ensure};
use logcollection_api::StreamState;
use logcollection_archive::{Entry, Merged, Run};

use self::printer::{Printer, Style};
use crate::catalog::{Catalog, report_damage, some_of};
use crate::choice::Choice;
use crate::console::Console;

#[derive(clap::Args)]
pub struct Args {
    /// The collection
    name: String,
    /// Print the stored bytes alone, also to a terminal
    #[arg(long, conflicts_with_all = ["prefix", "timestamps"])]
    raw: bool,
    /// Start each line with its pod and container [default: when there are several streams]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    prefix: Option<bool>,
    /// Start each line with its time
    #[arg(long)]
    timestamps: bool,
    #[command(flatten)]
    choice: Choice,
}

pub async fn run(catalog: &Catalog, args: Args, console: &mut Console<'_>) -> Result<()> {
    let run = newest_run(catalog, &args, console).await?;
    report_damage(&run, console);
    let mut streams = run.streams();
    ensure!(!streams.is_empty(), "run {} has no stream: none of its containers has been seen", run.info().name);
    streams.retain(|stream| args.choice.takes(stream));
    ensure!(
        !streams.is_empty(),
        "no stream of run {} matches; `streams {}` shows them all, and --run chooses another run",
        run.info().name,
        args.name
    );

    let labels = labels::of(&streams);
    if streams.iter().all(|stream| stream.lines == 0) {
        let unstarted = streams.iter().zip(&labels).filter(|(stream, _)| stream.state == StreamState::NeverStarted);
        unstarted.for_each(|(_, label)| console.notice(format_args!("[{label}] never started")));
    }
    let style = if args.raw {
        Style::Raw
    } else {
        Style::Lines { prefix: args.prefix.unwrap_or(streams.len() > 1), timestamps: args.timestamps }
    };
    let mut printer = Printer::new(console, style, labels);
    let mut merged = Merged::new(streams.iter().map(|stream| catalog.archive.read(&run, &stream.key)).collect());
    while let Some((stream, entry)) = merged.next().await {
        match entry {
            Ok(Entry::Record(record)) => printer.record(stream, &record)?,
            Ok(Entry::Gap(gap)) => printer.gap(stream, &gap)?,
            Err(error) => printer.error(stream, &error)?,
        }
    }
    Ok(printer.end_line()?)
}

async fn newest_run(catalog: &Catalog, args: &Args, console: &mut Console<'_>) -> Result<Run> {
    let collections = catalog.collections_named(&args.name).await?;
    ensure!(
        collections.windows(2).all(|ids| ids[0].namespace == ids[1].namespace),
        "several namespaces have a collection named {} ({}); choose one with -n",
        args.name,
        some_of(collections.iter().map(|id| id.namespace.as_str()))
    );
    let mut newest: Option<Run> = None;
    let consider = |run: Run, console: &mut Console| {
        if run.info().uid.is_empty() {
            // Damage took its name and its age, so it may be the run that was meant.
            report_damage(&run, console);
        } else if args.choice.takes_run(run.info()) {
            newest = newest.take().into_iter().chain([run]).max_by_key(|run| run.info().age_order());
        }
    };
    catalog.visit_runs(&collections, console, consider).await?;
    newest.ok_or_else(|| args.choice.no_such_run(&args.name))
}

//! `logs`: the chosen streams of one run, merged by time.

mod labels;
mod printer;

use anyhow::Result;
use logcollection_api::StreamState;
use logcollection_reader::{Choice, Event, Reading};

use self::printer::{Printer, Style};
use crate::catalog::Catalog;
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
    let (start, mut log) = catalog.log(&args.name, &args.choice, &Reading::default(), console).await?;
    let streams = &start.streams;
    let labels = labels::of(streams);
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
    while let Some(event) = log.next().await? {
        match event {
            Event::Record(piece) => printer.record(&piece)?,
            Event::Gap { stream, gap } => printer.gap(stream, &gap)?,
            Event::Error { stream, message } => printer.error(stream, &message)?,
        }
    }
    Ok(printer.end_line()?)
}

//! `export`: a run's streams as files, laid out as `kubectl ray log` does.

mod html;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use jiff::Timestamp;
use logcollection_api::{GapReason, StreamState};
use logcollection_query::{Event, Order, ReadOptions, RunName, RunRow, StreamRow, StreamSelector};
use serde::Serialize;

use crate::console::Console;
use crate::export_folder::destination::Destination;
use crate::export_folder::index::{Clock, Entry, Header, INDEX, IndexWriter, VERSION};
use crate::export_folder::layout::{self, MANIFEST};
use crate::export_folder::paths;
use crate::output::{progress_bar, size};
use crate::resolver::Resolver;
use crate::selector::SelectorArgs;

#[derive(clap::Args)]
pub struct Args {
    /// A run, by name or as KIND/NAME, or a collection, which stands for its newest run
    name: String,
    /// The folder to write to; it is made if it is missing [default: ./NAME]
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
    /// Write DIR.tar.gz in place of the folder
    #[arg(long)]
    tar: bool,
    /// Write RUN.html in place of the folder: one page with the verdict, the timeline and the lines around the failure
    #[arg(long, conflicts_with_all = ["tar", "node_type", "attempt", "step", "role", "index", "pod", "container", "restart"])]
    html: bool,
    /// Replace files that exist
    #[arg(long)]
    overwrite: bool,
    /// Which of a Ray cluster's pods to export
    #[arg(long, value_enum, default_value = "all", conflicts_with = "role")]
    node_type: NodeType,
    #[command(flatten)]
    selector: SelectorArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum NodeType {
    All,
    Head,
    Worker,
}

#[derive(Serialize)]
struct Manifest<'a> {
    collection: &'a str,
    exported: Timestamp,
    run: &'a RunRow,
    streams: Vec<ExportedStream<'a>>,
    errors: &'a [String],
}

#[derive(Serialize)]
struct ExportedStream<'a> {
    path: Option<&'a str>,
    #[serde(flatten)]
    stream: &'a StreamRow,
}

pub async fn run(resolver: &Resolver, mut args: Args, console: &mut Console<'_>) -> Result<()> {
    if args.html {
        let run = StreamSelector::from(args.selector).run;
        return html::run(resolver, (&args.name, run.as_deref()), (args.out_dir.as_deref(), args.overwrite), console)
            .await;
    }
    match args.node_type {
        NodeType::All => {}
        NodeType::Head => args.selector.role = Some("head".into()),
        NodeType::Worker => args.selector.role = Some("worker".into()),
    }
    let options = ReadOptions { order: Order::Stream, files: true, facts: true, ..ReadOptions::default() };
    let mut reader = resolver.log(&args.name, args.selector.into(), options, console).await?;
    let (run, streams, mut errors) = (reader.run.clone(), reader.streams().to_vec(), Vec::new());
    let paths = layout::paths(&streams);
    let folder = args.out_dir.unwrap_or_else(|| paths::plain(RunName::parse(&args.name).name).into());
    let mut destination = match args.tar {
        true => Destination::tarball(&folder, args.overwrite)?,
        false => Destination::folder(folder, paths.iter().flatten().map(|path| &**path), args.overwrite)?,
    };

    let progress = progress_bar(streams.iter().map(|stream| stream.bytes).sum())?;
    let (mut times, mut clock) = (IndexWriter::new(destination.create(INDEX)?), Clock::default());
    times.push(&Header { version: VERSION, facts: reader.facts.take(), streams: reader.stream_ids.clone() })?;
    let mut next = reader.next(console).await?;
    for (index, path) in paths.iter().enumerate() {
        let mut file = path.as_ref().map(|path| destination.create(path)).transpose()?;
        while let Some(event) = next.take_if(|event| event.stream() <= index) {
            let is_late = event.stream() < index;
            match (event, &mut file) {
                (Event::Record(record), Some(file)) => {
                    ensure!(!is_late, "the order of the run's streams changed during the export; try again");
                    let newline: &[u8] = if record.partial { b"" } else { b"\n" };
                    file.write(&record.text.0)?;
                    file.write(newline)?;
                    times.push(&clock.entry(&record))?;
                    progress.inc((record.text.0.len() + newline.len()) as u64);
                }
                (Event::Gap { gap, .. }, _) if !is_late => times.push(&Entry::Gap(gap))?,
                (Event::Error { stream, message }, _) => {
                    let error = format!("{}: {message}", paths[stream].as_deref().unwrap_or_default());
                    progress.suspend(|| console.error(&error));
                    errors.push(error);
                }
                _ => {}
            }
            next = reader.next(console).await?;
        }
        file.map(|file| destination.add(file)).transpose()?;
        times.push(&Entry::End)?;
    }
    destination.add(times.finish()?)?;
    progress.finish_and_clear();

    // Last, so that an export that has a manifest is whole.
    errors.extend(reader.errors);
    let placed = streams.iter().zip(&paths).map(|(stream, path)| ExportedStream { path: path.as_deref(), stream });
    let (collection, exported) = (&run.collection, Timestamp::now());
    let manifest = Manifest { collection, exported, run: &run, streams: placed.collect(), errors: &errors };
    let mut file = destination.create(MANIFEST)?;
    file.write((serde_json::to_string_pretty(&manifest)? + "\n").as_bytes())?;
    destination.add(file)?;

    let (place, files, bytes) = (destination.finish()?, paths.iter().flatten().count(), size(progress.position()));
    console.notice(format_args!("Exported run {} to {} (logs: {files}, {bytes}).", run.name, place.display()));
    if let Some(caveats) = caveats(&run, &streams) {
        console.notice(format_args!("See {MANIFEST} for {caveats}."));
    }
    Ok(())
}

fn caveats(run: &RunRow, streams: &[StreamRow]) -> Option<String> {
    let in_state = |state| streams.iter().filter(|stream| stream.state == state).count();
    // Each of Ray's files ends so, and they would drown the gaps that are news.
    let gaps = streams.iter().flat_map(|stream| stream.gaps.iter().map(|gap| (stream.file.is_some(), gap.reason)));
    let (file_ends, gaps): (Vec<_>, Vec<_>) = gaps.partition(|gap| *gap == (true, GapReason::EndUnconfirmed));
    let counts = [
        ("gaps", gaps.len()),
        ("Ray's files that may have grown after their last copy", file_ends.len()),
        ("logs that are still growing", in_state(StreamState::Live)),
        ("containers that never started", in_state(StreamState::NeverStarted)),
        ("inconsistencies", run.inconsistencies.len()),
    ];
    let present = counts.iter().filter(|(_, count)| *count > 0).map(|(what, count)| format!("{what} ({count})"));
    present.reduce(|earlier, next| format!("{earlier}, {next}"))
}

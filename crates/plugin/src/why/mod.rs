//! `why`: what failed first in each try of a run.

mod files;
mod text;

use std::path::PathBuf;

use anyhow::Result;
use logcollection_diagnosis::Rules;
use logcollection_query::{StreamSelector, Why};

use crate::console::Console;
use crate::location::{Location, STORE_VARIABLE};
use crate::output::{self, Format, FormatArg};
use crate::resolver::Resolver;
use crate::target::Target;

#[derive(clap::Args)]
pub struct Args {
    /// A run, by name or as KIND/NAME, or a collection, which stands for its newest run
    #[arg(required_unless_present = "files")]
    name: Option<String>,
    /// Diagnose these log files, one for each pod or rank, with no cluster or store. A folder or - will do too
    #[arg(short = 'f', long = "file", value_name = "FILE", num_args = 1..)]
    #[arg(conflicts_with_all = ["name", "run", "attempt", "step"])]
    files: Vec<PathBuf>,
    /// The workload object, by name or UID [default: the newest]
    #[arg(long, value_name = "NAME|UID")]
    run: Option<String>,
    /// Only this retry of the job or the Argo step, from 0
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    /// Only this Argo step
    #[arg(long)]
    step: Option<String>,
    #[command(flatten)]
    output: FormatArg,
}

pub async fn run(location: Location, args: Args, console: &mut Console<'_>) -> Result<()> {
    let Args { name, files, run, attempt, step, output: FormatArg { format } } = args;
    let rules = location.cause_rules.unwrap_or_default();
    let Some(name) = name else { return files::run(&files, rules, format, console) };
    let store = store_flag(&location);
    let resolver = Resolver::open(location, console).await?;
    let selector = StreamSelector { run, attempt, step, ..StreamSelector::default() };
    let (why, target) = resolver.why(&name, &selector, console).await?;
    let errors = why.errors.clone();
    print(why, &target, &store, rules, format, console)?;
    errors.iter().for_each(|error| console.error(error));
    Ok(())
}

/// What a hint needs to read the same store. One from the environment is still there, and is not shown.
pub fn store_flag(location: &Location) -> String {
    let is_given = |store: &&String| !store.is_empty() && std::env::var(STORE_VARIABLE).ok().as_ref() != Some(store);
    location
        .store
        .as_ref()
        .filter(is_given)
        .map(|store| format!(" --store {}", text::quoted(store)))
        .unwrap_or_default()
}

pub fn print(
    mut why: Why,
    target: &Target,
    store_flag: &str,
    rules: Rules,
    format: Format,
    console: &mut Console,
) -> Result<()> {
    // The operator answers by its own rules.
    if why.rules != rules.version() {
        why.reclassify(rules);
    }
    if format.is_table() {
        text::print(console.out, &why, format, &format!("logs {}{store_flag}", target.arguments()))
    } else {
        output::print_data(console.out, format, &why)
    }
}

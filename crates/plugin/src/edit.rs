//! `keep`, `delete` and `redact`: change one stored run, in every collection that holds it.

use std::io::{self, BufRead};
use std::time::Duration;

use anyhow::{Result, bail};
use logcollection_api::parse_duration;
use logcollection_query::{Problem, Reason, RunRow};
use logcollection_server::{Action, EditForm, Edited};

use crate::console::Console;
use crate::operator::Operator;
use crate::resolver::Resolver;
use crate::retry::{RETRY_INTERVAL, RetryPolicy};
use crate::source::Source;
use crate::terminal::harmless;

#[derive(clap::Args)]
struct Choice {
    /// A run, by name or as KIND/NAME
    #[arg(value_name = "RUN")]
    name: String,
    /// The one to change, where RUN names several
    #[arg(long, value_name = "NAME|UID")]
    run: Option<String>,
}

#[derive(clap::Args)]
pub struct KeepArgs {
    #[command(flatten)]
    choice: Choice,
    /// For so long from now, such as 90d; 0s leaves the run to its retention again [default: for ever]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    duration: Option<Duration>,
}

#[derive(clap::Args)]
pub struct DeleteArgs {
    #[command(flatten)]
    choice: Choice,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

#[derive(clap::Args)]
pub struct RedactArgs {
    #[command(flatten)]
    choice: Choice,
    /// A regular expression, or - to read it from standard input, which keeps it out of your shell's history
    pattern: String,
    /// Take the pattern as plain text
    #[arg(short = 'F', long)]
    fixed_strings: bool,
    /// Only count the matches
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

struct Chosen<'a> {
    operator: &'a Operator,
    /// At least one.
    copies: Vec<RunRow>,
    /// For messages.
    title: String,
}

impl<'a> Chosen<'a> {
    async fn find(resolver: &'a Resolver, choice: &Choice, console: &mut Console<'_>) -> Result<Self> {
        let Source::Operator(operator) = resolver.source() else {
            bail!("only the operator changes a run, because it is the store's one writer; leave out --store");
        };
        let copies = resolver.only_run(&choice.name, choice.run.as_deref(), console).await?;
        let Some(run) = copies.first() else { bail!("{} is no longer stored", choice.name) };
        let title = harmless(&format!("{} in namespace {}", run.full_name(), run.namespace)).to_string();
        Ok(Self { operator, copies, title })
    }

    /// Every edit can be repeated, so one that was cut short is sent again.
    async fn edit(&self, action: Action, form: EditForm, console: &mut Console<'_>) -> Result<Vec<Edited>> {
        // A run that is left to its retention can expire before the operator has answered.
        let (may_remove, mut answers) = (action == Action::Delete || form.seconds == Some(0), Vec::new());
        for run in &self.copies {
            let (form, mut retry) = (EditForm { run: run.uid.clone(), ..form.clone() }, RetryPolicy::new(false));
            answers.push(loop {
                match self.operator.edit(action, &run.scope(), &form).await {
                    Ok(edited) => break edited,
                    Err(Problem { reason: Reason::NoSuchRun | Reason::NoSuchCollection, .. }) if may_remove => {
                        break Edited { kept_until: Some(jiff::Timestamp::now()), ..Edited::default() };
                    }
                    Err(problem) => match retry.note_failure(problem, console) {
                        Ok(()) => tokio::time::sleep(RETRY_INTERVAL).await,
                        Err(problem) if problem.reason != Reason::Unavailable => return Err(problem.into()),
                        Err(problem) => bail!("{problem}. The change may be unfinished, so repeat the command"),
                    },
                }
            });
        }
        Ok(answers)
    }
}

pub async fn keep(resolver: &Resolver, args: KeepArgs, console: &mut Console<'_>) -> Result<()> {
    let chosen = Chosen::find(resolver, &args.choice, console).await?;
    let form = EditForm { seconds: args.duration.map(|duration| duration.as_secs()), ..EditForm::default() };
    for (run, edited) in chosen.copies.iter().zip(chosen.edit(Action::Keep, form, console).await?) {
        let until = edited.kept_until.map_or("for ever".into(), |until| format!("until {until:.0}"));
        writeln!(console.out, "Collection {} keeps {} {until}.", harmless(&run.collection), chosen.title)?;
        if edited.capped {
            console
                .notice("Warning: the operator's --max-retention allows no longer. `export` makes a copy that lasts.");
        }
    }
    Ok(())
}

pub async fn delete(resolver: &Resolver, args: DeleteArgs, console: &mut Console<'_>) -> Result<()> {
    let chosen = Chosen::find(resolver, &args.choice, console).await?;
    if !args.yes {
        let lines = chosen.copies.iter().map(|run| run.totals.lines).max().unwrap_or(0);
        confirm(&format!("Delete the {lines} stored lines of {}, and all else about it?", chosen.title), console)?;
    }
    chosen.edit(Action::Delete, EditForm::default(), console).await?;
    Ok(writeln!(console.out, "Deleted {}.", chosen.title)?)
}

pub async fn redact(resolver: &Resolver, args: RedactArgs, console: &mut Console<'_>) -> Result<()> {
    let chosen = Chosen::find(resolver, &args.choice, console).await?;
    let pattern = if args.pattern == "-" { read_line()? } else { args.pattern };
    let pattern = if args.fixed_strings { regex_syntax::escape(&pattern) } else { pattern };
    let form = |dry_run| EditForm { pattern: Some(pattern.clone()), dry_run, ..EditForm::default() };
    let found = |answers: &[Edited]| {
        let (matches, texts) = answers.iter().fold((0, 0), |sum, it| (sum.0 + it.matches, sum.1 + it.texts));
        let noun = if matches == 1 { "match" } else { "matches" };
        format!("{matches} {noun} in the lines, and {texts} in the metadata, of {}", chosen.title)
    };
    if !args.yes && !args.dry_run {
        confirm(&format!("Mask {}?", found(&chosen.edit(Action::Redact, form(true), console).await?)), console)?;
    }
    let answers = chosen.edit(Action::Redact, form(args.dry_run), console).await?;
    writeln!(console.out, "{} {}.", if args.dry_run { "Found" } else { "Masked" }, found(&answers))?;
    if !args.fixed_strings && answers.iter().all(|it| it.matches + it.texts == 0) {
        console.notice("The pattern is a regular expression. If it is plain text with such signs as + or $, add -F.");
    }
    if answers.iter().any(|it| it.matches_names) {
        console.notice(
            "Warning: the pattern also matches the name of a workload, pod, container, node or file. Names stay.",
        );
    }
    if answers.iter().any(|it| it.is_live) {
        console.notice(
            "Warning: the run goes on. To mask its later lines too, add the pattern to the collection's `redact`, \
             or to its ClusterLogCollection's template if it has one.",
        );
    }
    for error in answers.iter().flat_map(|it| &it.errors) {
        console.error(format_args!("{error}. It may still hold a match, which only `delete` removes"));
    }
    Ok(())
}

fn confirm(question: &str, console: &mut Console) -> Result<()> {
    console.notice(format_args!("{question} This cannot be undone. [y/N]"));
    if !["y", "yes"].contains(&read_line()?.trim().to_lowercase().as_str()) {
        bail!("nothing was changed; answer y, or pass --yes");
    }
    Ok(())
}

fn read_line() -> io::Result<String> {
    let line = io::stdin().lock().lines().next().transpose()?.unwrap_or_default();
    Ok(line.trim_start_matches('\u{feff}').into())
}

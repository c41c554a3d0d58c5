//! `wait`: waits until a run has ended and is stored, and exits by its outcome.

use std::time::Duration;

use anyhow::{Result, bail};
use kube::api::{Api, DynamicObject, GroupVersionKind};
use logcollection_api::{Outcome, parse_duration};
use logcollection_query::{Problem, Reason, RunRow, RunSelector, StreamSelector};
use tokio::time::{Instant, sleep, timeout};

use crate::console::{Console, ExitStatus};
use crate::kubeconfig::Cluster;
use crate::location::Location;
use crate::output::FormatArg;
use crate::resolver::Resolver;
use crate::retry::{RETRY_INTERVAL, RetryPolicy};
use crate::source::Source;
use crate::target::Target;
use crate::why;

/// Without `--timeout`, a name that stays unknown for this long is taken for a mistake.
const WAIT_TO_APPEAR: Duration = Duration::from_secs(60);
const WAIT_FOR_CLUSTER: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// A run, by name or as KIND/NAME, or a collection, which stands for its newest run
    name: String,
    /// The workload object, by name or UID [default: the newest]
    #[arg(long, value_name = "NAME|UID")]
    run: Option<String>,
    /// Give up after this long, such as 2h, with exit code 2 [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    output: FormatArg,
}

pub async fn run(location: Location, args: Args, console: &mut Console<'_>) -> Result<()> {
    let (rules, cluster) = (location.cause_rules.unwrap_or_default(), location.cluster.clone());
    let store = why::store_flag(&location);
    let resolver = Resolver::open(location, console).await?;
    let mut waiter = Waiter { resolver: &resolver, args: &args, cluster, state: "nothing is known of it".into() };
    // A finished run is reported even with `--timeout 0s`.
    let limit = args.timeout.map_or(Duration::MAX, |limit| limit.max(RETRY_INTERVAL));
    let Ok(ended) = timeout(limit, waiter.wait(console)).await else {
        bail!("timed out waiting for {}: {}", args.name, waiter.state);
    };
    let target = ended?;
    let RunRow { kind, name, outcome, .. } = &target.run;
    if *outcome == Outcome::Succeeded && args.output.format.is_table() {
        return Ok(writeln!(console.out, "{kind} {name} succeeded.")?);
    }
    let selector = StreamSelector { workload: None, ..target.select(&StreamSelector::default()) };
    let answer = resolver.source().why(&target.run.scope(), &selector).await;
    match answer {
        Ok(answer) => {
            answer.errors.iter().for_each(|error| console.notice(format_args!("Warning: {error}")));
            why::print(answer, &target, &store, rules, args.output.format, console)?;
        }
        Err(problem) => console.notice(format_args!("{kind} {name} has ended as {outcome}, but: {problem}")),
    }
    console.conclude(match outcome {
        Outcome::Succeeded => ExitStatus::Clean,
        Outcome::Failed => ExitStatus::Findings,
        Outcome::Active | Outcome::Deleted => ExitStatus::Failed,
    });
    Ok(())
}

struct Waiter<'a> {
    resolver: &'a Resolver,
    args: &'a Args,
    cluster: Cluster,
    /// How things stood when it last looked.
    state: String,
}

impl Waiter<'_> {
    async fn wait(&mut self, console: &mut Console<'_>) -> Result<Target> {
        let mut retry = RetryPolicy::new(true);
        let mut target = self.find(&mut retry, console).await?;
        let (selector, mut was_stuck) = (RunSelector { run: Some(target.run.uid.clone()), limit: None }, false);
        while !target.run.complete {
            let RunRow { outcome, stuck, released, .. } = &target.run;
            self.state = match stuck {
                Some(stuck) => format!("it is stuck: {}", stuck.message),
                None if *outcome == Outcome::Active => "it has not ended".into(),
                None => format!("it has ended as {outcome}, but is not all stored"),
            };
            if *released {
                bail!("{} is no longer collected, and {}", target.run.full_name(), self.state);
            } else if !std::mem::replace(&mut was_stuck, stuck.is_some()) && stuck.is_some() {
                console.notice(format_args!("Waiting, though {}.", self.state));
            }
            sleep(RETRY_INTERVAL).await;
            match self.resolver.source().runs(&target.run.scope(), &selector).await {
                Ok(mut listing) => match (listing.items.pop(), listing.errors.pop()) {
                    (Some(run), _) => target.run = run,
                    (None, Some(error)) => self.state = error,
                    (None, None) => bail!("{} has expired or was deleted", target.run.full_name()),
                },
                Err(problem) => retry.note_failure(problem, console)?,
            }
        }
        Ok(target)
    }

    /// A job that was applied a moment ago may have no run yet, or only that of an earlier job of its name.
    async fn find(&mut self, retry: &mut RetryPolicy, console: &mut Console<'_>) -> Result<Target> {
        let (Args { name, run, timeout, .. }, started) = (self.args, Instant::now());
        loop {
            match self.resolver.find_target(name, run.as_deref(), console).await {
                Ok(target) if run.is_some() || !self.has_newer_namesake(&target.run).await => return Ok(target),
                Ok(target) => self.state = format!("the present {} is not collected", target.run.full_name()),
                Err(problem @ Problem { reason: Reason::NoSuchCollection | Reason::NoSuchRun, .. }) => {
                    self.state = problem.to_string();
                }
                Err(problem) => {
                    self.state = problem.to_string();
                    retry.note_failure(problem, console)?;
                    sleep(RETRY_INTERVAL).await;
                    continue;
                }
            }
            if timeout.is_none() && started.elapsed() > WAIT_TO_APPEAR {
                bail!("{}", self.state);
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    /// Only the cluster can tell, so it is false with `--store`, or without the right to get the workload.
    async fn has_newer_namesake(&self, run: &RunRow) -> bool {
        let present_uid = async {
            let client = self.cluster.client().await.ok()?;
            let (group, version) = run.api_version.rsplit_once('/').unwrap_or(("", &run.api_version));
            let kind = GroupVersionKind::gvk(group, version, &run.kind);
            let (resource, _) = kube::discovery::pinned_kind(&client, &kind).await.ok()?;
            let objects = Api::<DynamicObject>::namespaced_with(client, &run.namespace, &resource);
            objects.get_metadata(&run.name).await.ok()?.metadata.uid
        };
        matches!(self.resolver.source(), Source::Operator(_))
            && timeout(WAIT_FOR_CLUSTER, Box::pin(present_uid)).await.ok().flatten().is_some_and(|uid| uid != run.uid)
    }
}

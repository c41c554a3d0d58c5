//! `ui`: serves the viewer on loopback, and answers it from the store or through the operator.

mod browser;
mod front;
mod key;
mod place;

use std::io;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use logcollection_query::{Problem, Reason};
use logcollection_server::viewer::{Basis, PAGE_PATH, ViewerRequest, ViewerResponse};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::front::PendingRequest;
use self::key::{Key, Settings};
use crate::console::Console;
use crate::resolver::Resolver;
use crate::source::Source;

/// The operator lets one reader have no more.
const PARALLEL_ANSWERS: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// The run to open, by name or as KIND/NAME; a collection; or a link to anyone's viewer [default: the list of runs]
    name: Option<String>,
    /// The run to open, by name or UID [default: the newest]
    #[arg(long, value_name = "NAME|UID", requires = "name")]
    run: Option<String>,
    /// The port of 127.0.0.1 to listen on; 0 is any that is free, with a key that is not kept [default: the last time's]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address
    #[arg(long)]
    no_browser: bool,
}

pub async fn run(resolver: &Resolver, args: Args, console: &mut Console<'_>) -> Result<()> {
    let place = place::find(resolver, args.name.as_deref(), args.run.as_deref(), console).await?;
    let (listener, key) = listen(args.port, console).await?;
    let url = format!("http://{}{PAGE_PATH}?{place}#key={}", listener.local_addr()?, key.text);
    writeln!(console.out, "{url}")?;
    console.notice("The viewer is at that address until you press Ctrl-C. Whoever has its key can read what you can.");
    let opened = if args.no_browser { Ok(None) } else { browser::open(&url) };
    let _redirect = opened.map_err(|error| console.notice(format_args!("{error:#}")));

    let (routes, pending) = front::routes(key);
    let turns = &Semaphore::new(PARALLEL_ANSWERS);
    let answer = |PendingRequest { request, mut reply }| async move {
        let in_turn = async {
            // A request that waits for a change would keep its turn for long, and needs none.
            let _turn = if request.waits() { None } else { Some(turns.acquire().await) };
            answer(resolver, request).await
        };
        tokio::select! {
            answer = in_turn => drop(reply.send(answer)),
            () = reply.closed() => {}
        }
    };
    tokio::select! {
        never = logcollection_server::listen(listener, routes) => match never {},
        () = pending.for_each_concurrent(None, answer) => Ok(()),
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
    }
}

async fn listen(port: Option<u16>, console: &mut Console<'_>) -> Result<(TcpListener, Key)> {
    let bind = async |port: u16, settings: Settings| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        let key = settings.key_for(listener.local_addr()?.port())?;
        anyhow::Ok((listener, key))
    };
    let kept = || Settings::kept_in(&std::env::home_dir().context("there is no home folder")?);
    let mut warn = |error: anyhow::Error| console.notice(format_args!("{error:#}, so links last only until Ctrl-C."));
    let settings = if port == Some(0) { None } else { kept().map_err(&mut warn).ok() };
    if let Some(port) = port {
        let bound = bind(port, settings.map_or_else(Settings::new, Ok)?).await;
        return bound.map_err(|error| anyhow!("{error:#}; choose another with --port"));
    }
    if let Some(settings) = settings
        && let Ok(bound) = bind(settings.port, settings).await.map_err(warn)
    {
        return Ok(bound);
    }
    bind(0, Settings::new()?).await
}

pub async fn answer(resolver: &Resolver, request: ViewerRequest) -> Result<ViewerResponse, Problem> {
    let operator = match resolver.source() {
        Source::Store(queries) => return request.answer(queries, Basis::Store, "plugin").await,
        Source::Operator(operator) => operator,
    };
    if let Some(query) = request.across_namespaces() {
        // A person may have a token for each namespace, which the operator cannot know. The terminal was told at the start.
        let (mut out, mut err) = (io::sink(), io::sink());
        let mut silent = Console::new(&mut out, &mut err, false);
        let runs = resolver.find_in(resolver.source(), &request.scope, query, &mut silent).await?;
        return ViewerResponse::of_runs(runs, Basis::Operator);
    }
    operator.fetch(&request.url, &request.scope).await.map(ViewerResponse).map_err(|problem| match problem.reason {
        Reason::NoSuchRoute => {
            problem.reason.because(format!("{problem}; the viewer needs a plugin of the operator's release"))
        }
        _ => problem,
    })
}

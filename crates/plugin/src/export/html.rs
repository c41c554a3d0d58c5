//! `export --html`: one page for someone who can read neither the cluster nor the store.

use std::path::Path;

use anyhow::Result;
use logcollection_server::viewer;

use super::destination::write_whole;
use crate::console::Console;
use crate::resolver::Resolver;
use crate::ui;

pub async fn run(
    resolver: &Resolver,
    (name, run): (&str, Option<&str>),
    (stem, overwrite): (&Path, bool),
    console: &mut Console<'_>,
) -> Result<()> {
    let target = resolver.target(name, run, console).await?;
    target.errors.iter().for_each(|error| console.error(error));
    let page = viewer::report(&target.run, async |request| Box::pin(ui::answer(resolver, request)).await).await?;
    let path =
        if stem.extension().is_some_and(|it| it == "html") { stem.into() } else { stem.with_added_extension("html") };
    write_whole(&path, page.as_bytes(), overwrite)?;
    console.notice(format_args!("Exported run {} to {}. It holds lines of the log.", target.run.name, path.display()));
    Ok(())
}

//! `export --html`: one page for someone who can read neither the cluster nor the store.

use std::path::{Path, PathBuf, is_separator};

use anyhow::Result;
use logcollection_server::viewer;

use crate::console::Console;
use crate::export_folder::destination::write_whole;
use crate::export_folder::paths;
use crate::resolver::Resolver;
use crate::ui;

pub async fn run(
    resolver: &Resolver,
    (name, run): (&str, Option<&str>),
    (out, overwrite): (Option<&Path>, bool),
    console: &mut Console<'_>,
) -> Result<()> {
    let target = resolver.target(name, run, console).await?;
    target.errors.iter().for_each(|error| console.error(error));
    let page = viewer::report(&target.run, async |request| Box::pin(ui::answer(resolver, request)).await).await?;
    let path = file_for(out, &target.run.name);
    write_whole(&path, page.as_bytes(), overwrite)?;
    console.notice(format_args!("Exported run {} to {}. It holds lines of the log.", target.run.name, path.display()));
    Ok(())
}

fn file_for(out: Option<&Path>, run: &str) -> PathBuf {
    let name = format!("{}.html", paths::plain(run));
    match out {
        None => name.into(),
        Some(out) if out.is_dir() || out.to_string_lossy().ends_with(is_separator) => out.join(name),
        Some(out) if out.extension().is_some_and(|extension| extension == "html") => out.into(),
        Some(out) => out.with_added_extension("html"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_goes_into_a_folder_or_takes_the_given_name() {
        for (out, file) in [(".", "./a.html"), ("new/", "new/a.html"), ("b.1", "b.1.html"), ("b.html", "b.html")] {
            assert_eq!(file_for(Some(Path::new(out)), "a"), Path::new(file));
        }
    }
}

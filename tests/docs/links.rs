//! Every relative link in a page, and every page that another file mentions, leads somewhere.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::Regex;
use walkdir::WalkDir;

const NOT_OURS: [&str; 3] = [".git", "target", "node_modules"];

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().into()
}

/// Each text file, with its content.
fn files() -> impl Iterator<Item = (PathBuf, String)> {
    let entries = WalkDir::new(repository()).sort_by_file_name().into_iter();
    entries
        .filter_entry(|entry| entry.depth() == 0 || NOT_OURS.iter().all(|name| entry.file_name() != *name))
        .map(|entry| entry.unwrap().into_path())
        .filter_map(|path| fs::read_to_string(&path).ok().map(|text| (path, text)))
}

fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

fn links(page: &str) -> impl Iterator<Item = String> {
    Parser::new_ext(page, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) if !dest_url.contains("://") => {
            Some(dest_url.into_string())
        }
        _ => None,
    })
}

/// As GitHub makes them from the headings.
fn anchors(page: &str) -> HashSet<String> {
    let (mut anchors, mut repeats, mut text) = (HashSet::new(), HashMap::new(), String::new());
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = text.to_lowercase().replace(' ', "-");
                anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
                let earlier = *repeats.entry(anchor.clone()).and_modify(|count| *count += 1).or_insert(0);
                anchors.insert(if earlier == 0 { anchor } else { format!("{anchor}-{earlier}") });
            }
            _ => {}
        }
    }
    anchors
}

/// The file that `link` leads to, if both that and the anchor exist. `own` is meant by an anchor alone.
fn follow(link: &str, folder: &Path, own: &Path) -> Option<PathBuf> {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { own.into() } else { folder.join(path) }.canonicalize().ok()?;
    (anchor.is_empty() || anchors(&fs::read_to_string(&target).ok()?).contains(anchor)).then_some(target)
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for (path, page) in files().filter(|(path, _)| is_page(path)) {
        let dead = links(&page).filter(|link| follow(link, path.parent().unwrap(), &path).is_none());
        broken.extend(dead.map(|link| format!("{}: {link}", path.display())));
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn every_page_that_code_or_a_manifest_mentions_exists() {
    let mention = Regex::new(r"\b(docs/[\w/-]+\.(md|json)|(ARCHITECTURE|CHANGELOG)\.md)(#[\w-]+)?").unwrap();
    let (mut broken, mut runbook_links) = (Vec::new(), 0);
    for (path, text) in files().filter(|(path, _)| !is_page(path)) {
        for found in mention.find_iter(&text).map(|found| found.as_str()) {
            runbook_links += usize::from(path.ends_with("config/monitoring/alerts.yaml") && found.contains('#'));
            if follow(found, &repository(), &path).is_none() {
                broken.push(format!("{}: {found}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "these mentions lead nowhere:\n{}", broken.join("\n"));
    assert!(runbook_links > 0, "the search has missed the alert rules");
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = repository().join("README.md");
    let index = fs::read_to_string(&readme).unwrap();
    let linked = HashSet::<_>::from_iter(links(&index).filter_map(|link| follow(&link, &repository(), &readme)));
    let pages =
        files().map(|(path, _)| path).filter(|path| is_page(path) && path.starts_with(repository().join("docs")));
    let missing = Vec::from_iter(pages.filter(|page| !linked.contains(&page.canonicalize().unwrap())));
    assert!(missing.is_empty(), "the README's index lacks {missing:#?}");
}

#[test]
fn anchors_are_made_as_github_makes_them() {
    let page = "# Ray's files\n## `diff RUN [OTHER]`\n```sh\n# a comment\n```\n## Limits\n### Limits\n";
    assert_eq!(anchors(page), ["rays-files", "diff-run-other", "limits", "limits-1"].map(String::from).into());
}

//! Takes the commands out of a page. `docs/internals/testing.md` has the rules for those who write one.

use anyhow::{Context, Result, bail, ensure};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use regex::Regex;

/// What the pages write where Kubernetes makes a name up.
const RANDOM_SUFFIX: &str = "x7k2p";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Run,
    /// It must print an address, and is then stopped.
    UntilStopped,
}

#[derive(Debug, PartialEq)]
pub struct Step {
    /// Of the block, in its page.
    pub line: usize,
    /// The heading that the block is under.
    pub section: String,
    pub mode: Mode,
    pub script: String,
    /// The output that the page shows.
    pub shown: Vec<String>,
}

/// Fails on any block that could hold a command, and would be neither run nor excused.
pub fn steps(page: &str) -> Result<Vec<Step>> {
    let (mut steps, mut comment, mut text) = (Vec::new(), String::new(), String::new());
    let (mut language, mut section) = (None, "");
    for (event, range) in Parser::new(page).into_offset_iter() {
        let line = page[..range.start].matches('\n').count() + 1;
        match event {
            Event::Html(part) => comment += &part,
            Event::End(TagEnd::Heading(_)) => section = page[range].trim_start_matches('#').trim(),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => language = Some(name),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => bail!("line {line}: the block has no fence"),
            Event::Text(part) if language.is_some() => text += &part,
            Event::End(TagEnd::CodeBlock) => {
                let (comment, text) = (std::mem::take(&mut comment), std::mem::take(&mut text));
                let block = block(line, section, &comment, &language.take().unwrap(), &text);
                steps.extend(block.with_context(|| format!("line {line}"))?);
            }
            Event::End(TagEnd::HtmlBlock) => {}
            _ => ensure!(comment.is_empty(), "line {line}: no block follows {comment}"),
        }
    }
    Ok(steps)
}

fn block(line: usize, section: &str, comment: &str, language: &str, text: &str) -> Result<Vec<Step>> {
    let comment = comment.trim().trim_start_matches("<!--").trim_end_matches("-->").trim();
    let mode = match comment.split_once(": ").unwrap_or((comment, "")) {
        ("", "") => Mode::Run,
        ("runs until stopped", "") => Mode::UntilStopped,
        ("not run" | "not run:", "") => bail!("`{comment}` needs a reason"),
        ("not run", _) => return Ok(Vec::new()),
        _ => bail!("`{comment}` is no known mark"),
    };
    let step = |script: &str| Step { line, section: section.into(), mode, script: script.into(), shown: Vec::new() };
    let is_command = |line: &str| ["$ ", "kubectl ", "helm "].iter().any(|start| line.trim_start().starts_with(start));
    Ok(match language {
        "sh" if mode == Mode::UntilStopped => text.lines().map(step).collect(),
        "sh" => vec![step(text)],
        "console" => {
            let mut steps = Vec::new();
            for line in text.lines() {
                match line.strip_prefix("$ ") {
                    Some(command) => steps.push(step(command)),
                    None => steps.last_mut().context("output comes before any command")?.shown.push(line.into()),
                }
            }
            steps
        }
        "yaml" if text.lines().any(|line| line.starts_with("apiVersion:")) => {
            vec![step(&format!("kubectl apply -f - <<'END'\n{text}END"))]
        }
        "yaml" | "text" if !text.lines().any(is_command) => Vec::new(),
        _ => bail!("a block of `{language}` is not run: make it `sh` or `console`, or mark it `not run: REASON`"),
    })
}

/// Each shown line must be a line of the output, in order. `...` stands for any text, and spacing does not count.
pub fn check_output(shown: &[String], output: &str) -> Result<()> {
    let tidy = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let mut printed = output.lines().map(tidy);
    for line in shown.iter().map(|line| tidy(line)).filter(|line| !["", "..."].contains(&line.as_str())) {
        let pattern = regex::escape(&line).replace(r"\.\.\.", ".*").replace(RANDOM_SUFFIX, "[a-z0-9]{5}");
        let pattern = Regex::new(&format!("^{pattern}$"))?;
        ensure!(printed.any(|line| pattern.is_match(&line)), "the page shows\n{line}\nbut it printed\n{output}");
    }
    Ok(())
}

#[test]
fn a_block_is_run_unless_it_is_excused() {
    let page = "```sh\na\nb\n```\n<!-- not run: no registry -->\n```sh\nc\n```\n1. Then:\n\n   ```console\n   $ d\n   e\n   ```\n";
    let found = Vec::from_iter(steps(page).unwrap().into_iter().map(|step| (step.line, step.script, step.shown)));
    assert_eq!(found, [(1, "a\nb\n".into(), vec![]), (11, "d".into(), vec!["e".into()])]);

    for page in [
        "```bash\nls\n```\n",
        "```\nls\n```\n",
        "    ls\n",
        "```text\nkubectl get pods\n```\n",
        "<!-- not run -->\n```sh\nls\n```\n",
        "<!-- skip: no time -->\n```sh\nls\n```\n",
        "<!-- not run: no registry -->\n\nText.\n\n```sh\nls\n```\n",
    ] {
        assert!(steps(page).is_err(), "{page}");
    }
}

#[test]
fn shown_output_must_have_been_printed() {
    let check = |shown: &[&str]| {
        let shown = Vec::from_iter(shown.iter().map(|line| line.to_string()));
        check_output(&shown, "POD   AGE\nfit-b2c4d  9s\nend\n").is_ok()
    };
    assert!(check(&["POD AGE", "fit-x7k2p ...", "..."]));
    assert!(!check(&["end", "POD AGE"]) && !check(&["POD"]) && !check(&["train-x7k2p ..."]));
}

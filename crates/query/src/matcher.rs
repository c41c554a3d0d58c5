//! Matches lines against a reader's pattern, for filters and for the viewer's search.

use std::ops::Range;
use std::sync::Arc;

use logcollection_archive::Prefilter;
use logcollection_diagnosis::ansi::Rendered;
use logcollection_isolation::{Pattern, PatternError, Share};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind, Repetition};

use crate::{Problem, Reason, visible};

const MAX_COMPILED_BYTES: usize = 1 << 20;
/// Parsing takes memory before the compiled size is known: up to 24 KB for a class such as `\w`.
const MAX_PATTERN_BYTES: usize = 128 << 10;
const MAX_CLASSES: usize = 2048;

/// It matches the text that a terminal would show. Its memory is counted against the [`Share`] in which it is made.
pub struct Matcher {
    pattern: Pattern,
}

impl Matcher {
    /// A regular expression. An error names `parameter`.
    pub(crate) fn filter(parameter: &str, pattern: &str) -> Result<Self, Problem> {
        Ok(Self { pattern: compile(&format!("{parameter} \"{pattern:.200}\""), pattern, false)? })
    }

    /// The viewer's search. Case matters only if the search has a capital letter.
    pub fn search(search: &str, is_regex: bool) -> Result<Self, Problem> {
        Ok(Self { pattern: compile(&format!("\"{search:.200}\""), &search_pattern(search, is_regex), false)? })
    }

    /// Rejects a whole frame at once, if no line of it can match the viewer's search.
    pub fn search_prefilter(search: &str, is_regex: bool) -> Option<Prefilter> {
        Self::prefilter(&search_pattern(search, is_regex))
    }

    /// The regular expression that a search's flags stand for, if it is one.
    pub fn pattern_for(text: &str, is_literal: bool, ignore_case: bool) -> Result<String, Problem> {
        let pattern = if is_literal { regex_syntax::escape(text) } else { text.to_owned() };
        compile(&format!("\"{text:.200}\""), &pattern, ignore_case)?;
        Ok(if ignore_case { format!("(?i){pattern}") } else { pattern })
    }

    pub fn is_match(&self, line: &[u8]) -> bool {
        match Rendered::is_plain(line) {
            true => self.pattern.is_match(line),
            false => self
                .pattern
                .is_match(&visible::without_colours(line).unwrap_or_else(|| Rendered::new(line).text.into())),
        }
    }

    /// Where it matches in text that is already rendered. A pattern for bytes can end within a character.
    pub fn find_in(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        self.pattern.find_iter(text.as_bytes())
    }

    /// Rejects a whole frame with one search, if no line of it can match this filter's pattern.
    pub(crate) fn prefilter(pattern: &str) -> Option<Prefilter> {
        let relaxed = without_assertions(parse(pattern, false).ok()?);
        let relaxed = Pattern::compile(&relaxed, MAX_COMPILED_BYTES, Share::current()).ok()?;
        Some(Arc::new(move |records| visible::superset(records).is_none_or(|text| relaxed.is_match(&text))))
    }
}

fn search_pattern(search: &str, is_regex: bool) -> String {
    let pattern = if is_regex { search.to_owned() } else { regex_syntax::escape(search) };
    let previous = std::iter::once(' ').chain(search.chars());
    let has_capital = search.chars().zip(previous).any(|(c, before)| c.is_uppercase() && !(is_regex && before == '\\'));
    if has_capital { pattern } else { format!("(?i){pattern}") }
}

/// One regular expression that matches whatever any of these does.
pub fn any_of(patterns: &[String]) -> Option<String> {
    match patterns {
        [] | [_] => patterns.first().cloned(),
        several => Some(format!("(?:{})", several.join(")|(?:"))),
    }
}

/// An error begins with `name`.
fn compile(name: &str, pattern: &str, ignore_case: bool) -> Result<Pattern, Problem> {
    let invalid = |cause| Reason::BadRequest.because(format!("{name} is not a regular expression: {cause}"));
    let hir = parse(pattern, ignore_case).map_err(invalid)?;
    Pattern::compile(&hir, MAX_COMPILED_BYTES, Share::current()).map_err(|error| match error {
        PatternError::TooLarge(_) => Reason::BadRequest.because(format!("{name} is too large: {error}")),
        PatternError::NoRoom => Reason::Busy.because(format!("the operator is busy: {error}; try again")),
    })
}

fn parse(pattern: &str, ignore_case: bool) -> Result<Hir, String> {
    let classes = ["[", r"\w", r"\W", r"\p", r"\P"].map(|start| pattern.matches(start).count());
    if pattern.len() > MAX_PATTERN_BYTES || classes.iter().sum::<usize>() > MAX_CLASSES {
        return Err(format!("it has more than {MAX_PATTERN_BYTES} bytes or {MAX_CLASSES} classes"));
    }
    let parsed = ParserBuilder::new().utf8(false).case_insensitive(ignore_case).build().parse(pattern);
    // The lines before the last only draw the pattern.
    parsed.map_err(|error| error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").into())
}

/// In a frame a line has its time before it, so `^` and its like would miss it.
fn without_assertions(hir: Hir) -> Hir {
    match hir.into_kind() {
        HirKind::Empty | HirKind::Look(_) => Hir::empty(),
        HirKind::Literal(literal) => Hir::literal(literal.0),
        HirKind::Class(class) => Hir::class(class),
        HirKind::Capture(capture) => without_assertions(*capture.sub),
        HirKind::Repetition(Repetition { min, max, greedy, sub }) => {
            Hir::repetition(Repetition { min, max, greedy, sub: without_assertions(*sub).into() })
        }
        HirKind::Concat(parts) => Hir::concat(parts.into_iter().map(without_assertions).collect()),
        HirKind::Alternation(choices) => Hir::alternation(choices.into_iter().map(without_assertions).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_passed_over_only_if_no_line_of_it_matches() {
        let frame = b"2026-01-01T00:00:00.000000000Z - F Loss 42\n2026-01-01T00:00:00.000000000Z - F \xff\n";
        let may_match = |pattern: &str| Matcher::prefilter(pattern).unwrap()(frame);
        for pattern in ["^Loss", r"\A(?i)loss \d+\z", r"(^|x)Loss\b", "nothing|42$", r"^(?-u:\xff)$", "(?:s{2} )+4", ""]
        {
            assert!(may_match(pattern), "{pattern}");
        }
        for pattern in ["^loss", "NaN$", r"Loss \d{3}"] {
            assert!(!may_match(pattern), "{pattern}");
        }
    }

    #[test]
    fn a_pattern_is_refused_before_parsing_it_takes_much_memory() {
        let refusal = |pattern: String| Matcher::filter("include", &pattern).err().map(|problem| problem.message);
        for pattern in [r"\w".repeat(3000), "a".repeat(16 << 20)] {
            assert!(refusal(pattern).unwrap().ends_with("more than 131072 bytes or 2048 classes"));
        }
        assert!(refusal(r"\w{100}".into()).unwrap().ends_with("is too large: it compiles to more than 1048576 bytes"));
        assert_eq!(refusal(Vec::from_iter((0..2000).map(|id| format!("job-{id}"))).join("|")), None);
    }

    #[test]
    fn a_search_sees_the_text_as_shown() {
        let line = b"old\r\x1b[31mError\x1b[0m: a.b";
        for (search, is_regex, expected) in [
            ("error: a", false, true),
            ("ERROR", false, false),
            (r"error\S", true, true),
            ("e.ror", false, false),
            ("old", false, false),
            ("31m", false, false),
        ] {
            assert_eq!(Matcher::search(search, is_regex).unwrap().is_match(line), expected, "{search}");
        }
        assert!(Matcher::search("(", true).err().unwrap().message.contains("unclosed group"));
    }
}

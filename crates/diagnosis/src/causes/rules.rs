//! The rules by which an error is classified: a site's own, then the built-in vocabulary.

use std::sync::LazyLock;

use logcollection_api::FailureClass;
use regex::bytes::{RegexBuilder, RegexSet, RegexSetBuilder};
use serde::Deserialize;
use serde_saphyr::UserMessageFormatter;

use super::vocabulary::{VOCABULARY, before_guess, only_quotes, without_paths};
use super::{Cause, cause};
use crate::Attempt;
use crate::pattern::Table;

/// Raise it with any change that can alter a verdict.
const BUILT_IN_VERSION: u32 = 7;
/// A cause's name goes into status and Events.
const MAX_NAME_BYTES: usize = 63;

static BUILT_IN: LazyLock<Table<Cause>> = LazyLock::new(|| Table::new(VOCABULARY, true));

/// Cheap to clone. The default has no rules of a site's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    site: Option<&'static Site>,
}

#[derive(Debug)]
struct Site {
    patterns: RegexSet,
    causes: Vec<Cause>,
    checksum: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidRules(String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    cause: String,
    class: String,
    pattern: String,
    description: Option<String>,
    advice: Option<String>,
}

impl Rule {
    fn check(&self) -> Result<FailureClass, String> {
        let is_word = self.cause.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if !is_word || !(1..=MAX_NAME_BYTES).contains(&self.cause.len()) {
            return Err(format!("cause must be 1 to {MAX_NAME_BYTES} letters and digits, such as LicenceExpired"));
        }
        let pattern = RegexBuilder::new(&self.pattern).build().map_err(|error| format!("pattern: {error}"))?;
        if pattern.is_match(b"") {
            return Err("pattern matches an empty line, so it would explain any failure".into());
        }
        FailureClass::ALL.into_iter().find(|class| class.as_str().eq_ignore_ascii_case(&self.class)).ok_or_else(|| {
            format!("class {:?} is none of {}", self.class, FailureClass::ALL.map(FailureClass::as_str).join(", "))
        })
    }
}

impl Rules {
    /// Reads a site's rules from YAML or JSON. They are never freed, so a program does this once.
    pub fn parse(text: &str) -> Result<Self, InvalidRules> {
        let unreadable = |error: serde_saphyr::Error| InvalidRules(error.render_with_formatter(&UserMessageFormatter));
        let options = serde_saphyr::options! { with_snippet: false };
        // Text that was copied from a page holds spaces that no log has.
        let File { rules } =
            serde_saphyr::from_str_with_options(&text.replace('\u{a0}', " "), options).map_err(unreadable)?;
        let (mut causes, mut checksum) = (Vec::new(), crc32fast::Hasher::new());
        let patterns = RegexSetBuilder::new(rules.iter().map(|rule| &rule.pattern)).build();
        for (number, rule) in (1..).zip(rules) {
            let class =
                rule.check().map_err(|problem| InvalidRules(format!("rule {number} ({}): {problem}", rule.cause)))?;
            checksum.update(format!("{}\n{class}\n{}\n", rule.cause, rule.pattern).as_bytes());
            let kept = |text: String| &*text.leak();
            let name = kept(rule.cause);
            let named = cause(name, class, rule.description.map_or(name, kept)).grave();
            causes.push(Cause { advice: rule.advice.map(kept), ..named });
        }
        let patterns = patterns.map_err(|error| InvalidRules(error.to_string()))?;
        Ok(Self { site: Some(Box::leak(Box::new(Site { patterns, causes, checksum: checksum.finalize() }))) })
    }

    /// Such as `3`, or with a site's rules `3+5f1c09ab`.
    pub fn version(self) -> String {
        let site = self.site.map(|site| format!("+{:08x}", site.checksum));
        format!("{BUILT_IN_VERSION}{}", site.unwrap_or_default())
    }

    /// Gives first failures the site's cause that their evidence shows, if any. Returns whether one had.
    pub fn reclassify(self, attempts: &mut [Attempt]) -> bool {
        let mut has_changed = false;
        for failure in attempts.iter_mut().filter_map(|attempt| attempt.first_failure.as_mut()) {
            let mut lines = failure.message.iter().chain(&failure.evidence);
            let Some((cause, line)) = lines.find_map(|line| Some((self.of_site(line)?, line.clone()))) else {
                continue;
            };
            (failure.cause, failure.class, failure.message) = (cause.name.into(), cause.class, Some(line));
            (failure.description, failure.advice) = (cause.description.into(), Some(cause.advice().into()));
            has_changed = true;
        }
        has_changed
    }

    pub(crate) fn of_site(self, text: &str) -> Option<Cause> {
        let site = self.site.filter(|site| site.patterns.is_match(text.as_bytes()))?;
        site.patterns.matches(text.as_bytes()).iter().next().map(|row| site.causes[row])
    }

    pub(crate) fn classify(self, text: &str) -> Option<Cause> {
        self.of_site(text).or_else(|| {
            let cause = BUILT_IN.find(text)?;
            // A folder may be called anything, such as `unauthorized`.
            let bare = without_paths(text, |path| BUILT_IN.find(path) == Some(cause));
            let text = bare.as_deref().unwrap_or(text);
            let cause = if bare.is_some() { BUILT_IN.find(text)? } else { cause };
            if only_quotes(text, &cause) {
                return None;
            }
            let is_guess = before_guess(text).is_some_and(|stated| BUILT_IN.find(stated) != Some(cause));
            Some(if is_guess { cause.tentative() } else { cause })
        })
    }
}

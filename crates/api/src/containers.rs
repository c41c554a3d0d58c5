//! Chooses containers by name.

use globset::{Glob, GlobSet, GlobSetBuilder};

use crate::invalid::{check_limits, quoted};
use crate::{ContainerPatterns, InvalidSpec};

pub(crate) const MAX_GLOBS: usize = 32;
pub(crate) const MAX_GLOB_LENGTH: usize = 128;

/// `spec.containers`, compiled. The default allows every container.
#[derive(Clone, Debug, Default)]
pub struct ContainerFilter {
    include: GlobSet,
    exclude: GlobSet,
}

impl ContainerFilter {
    pub(crate) fn new(patterns: &ContainerPatterns) -> Result<Self, InvalidSpec> {
        Ok(Self {
            include: compile("containers.include", &patterns.include)?,
            exclude: compile("containers.exclude", &patterns.exclude)?,
        })
    }

    /// Whether a container of this name is collected.
    pub fn allows(&self, container: &str) -> bool {
        (self.include.is_empty() || self.include.is_match(container)) && !self.exclude.is_match(container)
    }
}

fn compile(field: &str, globs: &[String]) -> Result<GlobSet, InvalidSpec> {
    check_limits(field, globs, MAX_GLOBS, MAX_GLOB_LENGTH)?;
    let mut set = GlobSetBuilder::new();
    for (index, glob) in globs.iter().enumerate() {
        set.add(Glob::new(glob).map_err(|error| {
            let problem =
                format!("{} is not a glob ({}); write one such as main or istio-*", quoted(glob), error.kind());
            InvalidSpec::pattern(format!("{field}[{index}]"), problem)
        })?);
    }
    set.build().map_err(|error| InvalidSpec::pattern(field, format!("{}; use simpler globs", error.kind())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(include: &[&str], exclude: &[&str]) -> Result<ContainerFilter, InvalidSpec> {
        let owned = |globs: &[&str]| globs.iter().map(ToString::to_string).collect();
        ContainerFilter::new(&ContainerPatterns { include: owned(include), exclude: owned(exclude) })
    }

    #[test]
    fn no_include_means_all() {
        let filter = filter(&[], &["istio-*"]).unwrap();
        assert!(filter.allows("main"));
        assert!(!filter.allows("istio-proxy"));
    }

    #[test]
    fn globs_match_whole_names_and_exclude_wins() {
        let filter = filter(&["main", "worker-?"], &["worker-2"]).unwrap();
        let allowed = ["main", "main-2", "worker-1", "worker-2", "wait"].map(|name| filter.allows(name));
        assert_eq!(allowed, [true, false, true, false, false]);
    }

    #[test]
    fn a_bad_glob_is_named_by_its_place() {
        let error = filter(&[], &["ok", "[a"]).unwrap_err();
        assert_eq!(error.reason(), "InvalidPattern");
        assert!(error.to_string().starts_with("spec.containers.exclude[1]: \"[a\" is not a glob"), "{error}");
    }
}

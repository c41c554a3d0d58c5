//! Finds the known kind that a name or an object means.

use std::fmt::{self, Display};

use serde_json::Value;

use crate::duties::DEFAULT_CONTAINER;
use crate::kinds::{KINDS, other};
use crate::object_kind::is_name;
use crate::{Kind, KindName, MalformedWorkload, ObjectKind, Owner, Workload};

impl Workload {
    /// Reads the object leniently: apart from the name, a field that is missing or odd counts as unset.
    pub fn parse(kind: &ObjectKind, object: &Value) -> Result<Self, MalformedWorkload> {
        let known = kind.known();
        let read = |name: &str| known.map_or_else(|| other::read(kind, object), |known| known.read(name, object));
        Self::new(kind, known, object, read)
    }
}

impl ObjectKind {
    /// The kind that a collection asks for. A near miss of a known kind is refused, since it would match nothing.
    pub fn requested(kind: &str, api_version: Option<&str>) -> Result<Self, UnknownKind> {
        find_kind(kind, api_version).map(Self::from).or_else(|unknown| {
            let other = api_version.and_then(|api_version| Self::new(api_version, kind));
            match other.filter(|other| !unknown.is_near(other.group())) {
                Some(other) if other.may_have_pods() => Ok(other),
                Some(_) => Err(unknown.without_pods()),
                None => Err(unknown),
            }
        })
    }

    /// The kind of an object that is referred to. A known kind is recognised in any case, and in any of its versions.
    pub(crate) fn new(api_version: &str, kind: &str) -> Option<Self> {
        let valid = api_version.splitn(2, '/').all(is_name) && kind.len() <= 63 && is_name(&kind.to_ascii_lowercase());
        let given = valid.then(|| Self { api_version: api_version.to_owned(), kind: kind.to_owned() })?;
        let alike = all().map(Self::from).filter(|known| known.is(given.group(), kind));
        Some(alike.min_by_key(|known| known.api_version != api_version).unwrap_or(given))
    }

    pub fn built_in() -> impl Iterator<Item = Self> {
        all().map(Self::from)
    }

    pub fn of_owner(owner: &Owner) -> Option<Self> {
        Self::new(&owner.api_version, &owner.kind)
    }

    pub fn known(&self) -> Option<&'static dyn Kind> {
        find_kind(&self.kind, Some(&self.api_version)).ok()
    }

    /// The kinds that stand between this one and its pods, as far as they are known beforehand.
    pub fn intermediates(&self) -> impl Iterator<Item = Self> + use<> {
        self.known().into_iter().flat_map(|known| known.intermediates()).map(|kind| Self::from(*kind))
    }
}

impl From<&dyn Kind> for ObjectKind {
    fn from(kind: &dyn Kind) -> Self {
        Self { api_version: kind.resource().api_version(), kind: kind.resource().kind.to_owned() }
    }
}

fn all() -> impl Iterator<Item = &'static dyn Kind> {
    KINDS.iter().copied()
}

pub(crate) fn reads_pod_key(key: &str) -> bool {
    key == DEFAULT_CONTAINER || KINDS.iter().any(|kind| kind.pod_keys().contains(&key))
}

pub fn find_kind(kind: &str, api_version: Option<&str>) -> Result<&'static dyn Kind, UnknownKind> {
    let api_version = api_version.filter(|api_version| !api_version.is_empty());
    let in_version = |known: &dyn Kind| {
        let name = known.resource();
        let mut versions = known.older_versions().iter().chain([&name.version]);
        api_version.is_none_or(|wanted| versions.any(|version| wanted.split_once('/') == Some((name.group, version))))
    };
    if let Some(found) = all().find(|known| known.resource().kind == kind && in_version(*known)) {
        return Ok(found);
    }
    let alike = KINDS.iter().map(|known| known.resource());
    let alike = alike.filter(|name| name.kind.eq_ignore_ascii_case(kind) || name.plural.eq_ignore_ascii_case(kind));
    let in_group = |name: &KindName| api_version.is_some_and(|wanted| wanted.split('/').next() == Some(name.group));
    Err(UnknownKind {
        kind: kind.to_owned(),
        api_version: api_version.map(str::to_owned),
        nearest: alike.min_by_key(|name| !in_group(name)),
        has_no_pods: false,
    })
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct UnknownKind {
    kind: String,
    api_version: Option<String>,
    nearest: Option<KindName>,
    has_no_pods: bool,
}

impl UnknownKind {
    /// Whether it looks like a slip for a known kind of this group.
    fn is_near(&self, group: &str) -> bool {
        self.nearest.is_some_and(|nearest| nearest.group == group || group.is_empty())
    }

    fn without_pods(self) -> Self {
        Self { has_no_pods: true, ..self }
    }
}

impl Display for UnknownKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_no_pods {
            return write!(f, "kind {:?} has no pods: name the workload that runs them", self.kind);
        }
        write!(f, "unknown workload kind {:?}", self.kind)?;
        if let Some(api_version) = &self.api_version {
            write!(f, " in apiVersion {api_version:?}")?;
        }
        match self.nearest {
            Some(nearest) => write!(
                f,
                ": write kind {} and apiVersion {}. The known kinds are",
                nearest.kind,
                nearest.api_version()
            )?,
            None => write!(f, ": use one of")?,
        }
        let known: Vec<_> = all().map(|kind| kind.resource().to_string()).collect();
        write!(f, " {}. Any other kind needs its apiVersion", known.join(", "))
    }
}

//! The kind of any object, whether or not it is one of the known workload kinds.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::kinds::{self, Kind, UnknownKind, find_kind};

/// Built-in groups that hold no workload. Steps often create such objects, and watching them would need wide rights.
const GROUPS_WITHOUT_PODS: [&str; 11] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "autoscaling",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "networking.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

/// Both parts are safe in a request's path. Part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectKind {
    api_version: String,
    kind: String,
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
        let alike = kinds::all().map(Self::from).filter(|known| known.is(given.group(), kind));
        Some(alike.min_by_key(|known| known.api_version != api_version).unwrap_or(given))
    }

    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    pub fn name(&self) -> &str {
        &self.kind
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn known(&self) -> Option<&'static dyn Kind> {
        find_kind(&self.kind, Some(&self.api_version)).ok()
    }

    /// The kinds that stand between this one and its pods, as far as they are known beforehand.
    pub fn intermediates(&self) -> impl Iterator<Item = Self> + use<> {
        self.known().into_iter().flat_map(|known| known.intermediates()).map(|kind| Self::from(*kind))
    }

    /// Argo's executor logs kinds in lower case.
    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.group() == group && self.kind.eq_ignore_ascii_case(kind)
    }

    pub(crate) fn may_have_pods(&self) -> bool {
        match self.group() {
            "" => self.is("", "Pod") || self.is("", "ReplicationController"),
            group => !GROUPS_WITHOUT_PODS.contains(&group),
        }
    }
}

impl From<&dyn Kind> for ObjectKind {
    fn from(kind: &dyn Kind) -> Self {
        Self { api_version: kind.resource().api_version(), kind: kind.resource().kind.to_owned() }
    }
}

impl Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.kind, self.api_version)
    }
}

/// Whether Kubernetes allows it as the name of a workload, a namespace or a group.
pub(crate) fn is_name(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253 && text.starts_with(plain) && text.chars().all(|c| plain(c) || matches!(c, '-' | '.'))
}

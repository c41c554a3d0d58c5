//! The workload kinds. Each is a file that implements [`Kind`] and [`Controller`], and a line in [`KINDS`].

mod argo;
mod batch;
mod pytorch;
mod ray_cluster;
mod replicas;
mod volcano;

use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use jiff::Timestamp;
use logcollection_api::Outcome;
use serde_json::Value;

use crate::judge::Hearing;
use crate::{Placement, Pod, PodRecord, UnseenPod, Workload};

/// Where two kinds share a name, the first is meant when no `apiVersion` is given.
const KINDS: [&dyn Kind; 5] =
    [&argo::Workflows, &pytorch::PyTorchJobs, &batch::Jobs, &volcano::Jobs, &ray_cluster::RayClusters];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KindName {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

impl KindName {
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }
}

impl Display for KindName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.kind, self.api_version())
    }
}

pub trait Kind: Debug + Send + Sync {
    fn resource(&self) -> KindName;

    /// The pod labels and annotations that this kind reads. No others are kept.
    fn pod_keys(&self) -> &'static [&'static str];

    /// Use [`Workload::parse`].
    fn read(&self, name: &str, object: &Value) -> Reading;
}

/// What a kind makes of one of its objects.
pub struct Reading {
    pub(crate) outcome: Outcome,
    pub(crate) ended: Option<Timestamp>,
    pub(crate) unavailable: Option<String>,
    pub(crate) controller: Arc<dyn Controller>,
}

/// How a workload's controller treats its pods, given that workload's spec and status.
pub(crate) trait Controller: Debug + Send + Sync {
    /// The name of the workload of this kind that the pod says it belongs to.
    fn workload_name<'a>(&self, pod: &'a Pod) -> Option<&'a str>;

    /// `stored` is the pod's earlier placement. `Placement::workload` is filled in by the caller, here and below.
    fn place(&self, pod: &Pod, stored: Option<&Placement>, known: &[&PodRecord]) -> Placement;

    fn unseen_pods(&self, _workload: &Workload, _known: &[&PodRecord]) -> Vec<UnseenPod> {
        Vec::new()
    }

    /// Reports where the workload's status and its pods disagree.
    fn review(&self, _workload: &Workload, _pods: &[&PodRecord], _hearing: &mut Hearing) {}
}

pub(crate) fn reads_pod_key(key: &str) -> bool {
    KINDS.iter().any(|kind| kind.pod_keys().contains(&key))
}

pub fn find_kind(kind: &str, api_version: Option<&str>) -> Result<&'static dyn Kind, UnknownKind> {
    let api_version = api_version.filter(|api_version| !api_version.is_empty());
    let in_version = |name: &KindName| api_version.is_none_or(|wanted| name.api_version() == wanted);
    if let Some(found) = KINDS.into_iter().find(|known| known.resource().kind == kind && in_version(&known.resource()))
    {
        return Ok(found);
    }
    let alike = KINDS.iter().map(|known| known.resource());
    let alike = alike.filter(|name| name.kind.eq_ignore_ascii_case(kind) || name.plural.eq_ignore_ascii_case(kind));
    let in_group = |name: &KindName| api_version.is_some_and(|wanted| wanted.split('/').next() == Some(name.group));
    Err(UnknownKind {
        kind: kind.to_owned(),
        api_version: api_version.map(str::to_owned),
        nearest: alike.min_by_key(|name| !in_group(name)),
    })
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct UnknownKind {
    kind: String,
    api_version: Option<String>,
    nearest: Option<KindName>,
}

impl Display for UnknownKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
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
        write!(f, " {}", KINDS.map(|kind| kind.resource().to_string()).join(", "))
    }
}

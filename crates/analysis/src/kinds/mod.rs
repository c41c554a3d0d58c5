//! The workload kinds. Each is a file that implements [`Kind`] and [`Controller`], and a line in [`KINDS`].

mod argo;
mod batch;
mod jobset;
mod kubeflow;
pub(crate) mod other;
mod ray_cluster;
mod ray_job;
mod replicas;
mod train_job;
mod volcano;

use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use jiff::Timestamp;
use logcollection_api::Outcome;
use serde_json::Value;

pub(crate) use self::argo::{holds_templates, ignored_sidecars};
use crate::json::{Lenient, true_condition};
use crate::judge::Hearing;
use crate::{Placement, Pod, PodRecord, UnseenPod, Workload};

/// Where two kinds share a name, the first is meant when no `apiVersion` is given.
const KINDS: &[&dyn Kind] = &[
    &argo::Workflows,
    &batch::Jobs,
    &volcano::Jobs,
    &kubeflow::PYTORCH,
    &kubeflow::TENSORFLOW,
    &kubeflow::XGBOOST,
    &kubeflow::PADDLE,
    &kubeflow::JAX,
    &kubeflow::MPI,
    &kubeflow::MPI_V2,
    &train_job::TrainJobs,
    &jobset::JobSets,
    &ray_cluster::RayClusters,
    &ray_job::RayJobs,
];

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

    /// The kinds of the objects that stand between it and its pods.
    fn intermediates(&self) -> &'static [&'static dyn Kind] {
        &[]
    }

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

impl Reading {
    /// For a kind that ends when its condition `success`, or `Failed`, is true.
    fn by_conditions(object: &Value, success: &str, controller: impl Controller + 'static) -> Self {
        let (outcome, end) = match (true_condition(object, success), true_condition(object, "Failed")) {
            (_, Some(failed)) => (Outcome::Failed, Some(failed)),
            (Some(succeeded), None) => (Outcome::Succeeded, Some(succeeded)),
            (None, None) => (Outcome::Active, None),
        };
        let ended = object["status"]["completionTime"].time().or(end.and_then(|end| end["lastTransitionTime"].time()));
        Self { outcome, ended, unavailable: None, controller: Arc::new(controller) }
    }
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

    /// A message for each template whose sidecars never run.
    fn ignored_sidecars(&self) -> &[String] {
        &[]
    }

    /// Reports where the workload's status and its pods disagree.
    fn review(&self, _workload: &Workload, _pods: &[&PodRecord], _hearing: &mut Hearing) {}
}

pub(crate) fn all() -> impl Iterator<Item = &'static dyn Kind> {
    KINDS.iter().copied()
}

pub(crate) fn reads_pod_key(key: &str) -> bool {
    KINDS.iter().any(|kind| kind.pod_keys().contains(&key))
}

pub fn find_kind(kind: &str, api_version: Option<&str>) -> Result<&'static dyn Kind, UnknownKind> {
    let api_version = api_version.filter(|api_version| !api_version.is_empty());
    let in_version = |name: &KindName| api_version.is_none_or(|wanted| name.api_version() == wanted);
    if let Some(found) = all().find(|known| known.resource().kind == kind && in_version(&known.resource())) {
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
    pub(crate) fn is_near(&self, group: &str) -> bool {
        self.nearest.is_some_and(|nearest| nearest.group == group || group.is_empty())
    }

    pub(crate) fn without_pods(self) -> Self {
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

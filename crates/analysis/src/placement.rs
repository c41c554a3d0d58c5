//! Where a pod stands in its run. Part of the stored format.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Placement {
    /// `Kind/name` of the job that the pod belongs to.
    pub workload: String,
    pub step: Option<String>,
    pub role: Option<String>,
    pub index: Option<u32>,
    pub attempt: u32,
    pub child_attempt: Option<u32>,
    /// The container that does the job's work, where the kind names one.
    pub main_container: Option<String>,
    /// The containers of an Argo container set, which share the work.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<String>,
    /// The pod serves other steps, and is meant to be stopped when they end.
    pub daemon: bool,
    /// Its Workflow was stopped or terminated while it ran.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shut_down: bool,
    /// A Ray head or worker: its main container has Ray's log folder.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub runs_ray: bool,
}

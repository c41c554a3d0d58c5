//! Where a pod stands in its run. Part of the stored format.

use serde::{Deserialize, Serialize};

use crate::kinds::whole_path;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Placement {
    /// `Kind/name` of the job that the pod belongs to.
    pub workload: String,
    pub step: Option<String>,
    /// The Argo steps that lead to it, outermost first and itself last, if there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
    pub role: Option<String>,
    pub index: Option<u32>,
    pub attempt: u32,
    pub child_attempt: Option<u32>,
    /// The container that does the job's work, where the kind names one.
    pub main_container: Option<String>,
    /// The containers of an Argo container set, or the steps of a Tekton task, which share the work.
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
    /// The ID of the Ray job that runs on this head, if no submitter prints its output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ray_job: Option<String>,
}

impl Placement {
    /// The kind of its job.
    pub(crate) fn kind(&self) -> &str {
        self.workload.split('/').next().unwrap_or_default()
    }

    /// With the step and the role that it has in every execution of the run with this name.
    ///
    /// A step that is the whole Workflow is named after that, and a nested one's name depends on which others have run.
    pub fn across_runs(&self, run: &str) -> Self {
        let job = self.workload.strip_prefix("Workflow/");
        let step = self.step.clone().filter(|step| step != run);
        Self {
            step: if self.path.is_empty() { step } else { Some(whole_path(&self.path)) },
            role: self.role.clone().filter(|role| job != Some(role)),
            ..self.clone()
        }
    }

    /// Whether `name` is its step, or one or more of the steps that lead to it, joined by dots.
    pub fn is_in_step(&self, name: &str) -> bool {
        let starts_at = |start: usize| {
            let mut rest = name;
            for step in self.path.iter().skip(start) {
                match rest.strip_prefix(step.as_str()).map(|after| (after, after.strip_prefix('.'))) {
                    Some(("", _)) => return true,
                    Some((_, Some(inner))) => rest = inner,
                    _ => break,
                }
            }
            false
        };
        self.step.as_deref() == Some(name) || (0..self.path.len()).any(starts_at)
    }
}

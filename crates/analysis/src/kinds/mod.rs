//! The workload kinds. Each is a file that implements [`Kind`] and `Controller`, and a line in [`KINDS`].

mod app_wrapper;
mod argo;
mod batch;
mod jobset;
mod kubeflow;
mod leader_worker_set;
pub(crate) mod other;
mod ray_cluster;
mod ray_job;
mod replicas;
mod spark;
mod suspension;
mod tekton;
mod train_job;
mod volcano;

use logcollection_api::Outcome;

pub(crate) use self::argo::{executor_task, holds_templates, ignored_sidecars, take_loop_item, whole_path};
use self::kubeflow::{frameworks, is_server};
pub(crate) use self::ray_job::is_ray_submitter;
pub(crate) use self::tekton::is_given_up_step;
use crate::{Kind, PodPhase, PodRecord, Workload};

/// Whether its job's other pods give it work to do.
pub(crate) fn has_serving_role(record: &PodRecord) -> bool {
    ray_cluster::node_type(&record.pod).is_some() || spark::is_executor(&record.pod) || is_server(record)
}

/// Whether its job goes on without it, on however many of its like there are.
pub(crate) fn is_replaceable(record: &PodRecord) -> bool {
    ray_cluster::is_worker(&record.pod) || spark::is_executor(&record.pod)
}

/// Where two kinds share a name, the first is meant when no `apiVersion` is given.
pub(crate) const KINDS: &[&dyn Kind] = &[
    &argo::Workflows,
    &batch::Jobs,
    &volcano::Jobs,
    &frameworks::PYTORCH,
    &frameworks::TENSORFLOW,
    &frameworks::XGBOOST,
    &frameworks::PADDLE,
    &frameworks::JAX,
    &frameworks::MPI,
    &frameworks::MPI_V2,
    &train_job::TrainJobs,
    &jobset::JobSets,
    &ray_cluster::RayClusters,
    &ray_job::RayJobs,
    &tekton::PipelineRuns,
    &tekton::TaskRuns,
    &spark::SparkApplications,
    &leader_worker_set::LeaderWorkerSets,
    &app_wrapper::AppWrappers,
];

impl Workload {
    /// Whether it has ended and left this pod running, which only served its other pods and never exits by itself.
    pub fn has_left_idle(&self, record: &PodRecord) -> bool {
        self.outcome != Outcome::Active && record.pod.phase == PodPhase::Running && is_server(record)
    }
}

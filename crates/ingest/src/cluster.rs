//! Connects a stream to its sources in a real cluster.

use std::sync::Arc;

use futures::future::{BoxFuture, OptionFuture};
use futures::{FutureExt, TryFutureExt};
use kube::{Api, Client};

use crate::failover::read_with_failover;
use crate::instance::Instance;
use crate::kubelet::{Follower, PodLogs};
use crate::node::Agents;
use crate::ray::{Copier, PodShell};
use crate::task::{StreamRunner, StreamTask};
use crate::throttle::{NodeSlots, RateLimiter};

/// The sources of one namespace's logs.
#[derive(Clone)]
pub struct ClusterSources {
    pub client: Client,
    /// From [`crate::log_client`].
    pub log_client: Client,
    pub namespace: String,
    /// A request for a log waits for each of these in turn.
    pub limiters: [Arc<RateLimiter>; 2],
    pub node_slots: Arc<NodeSlots>,
    pub agents: Option<Arc<Agents>>,
}

impl StreamRunner for ClusterSources {
    fn run(&self, task: StreamTask) -> BoxFuture<'static, ()> {
        let pod_logs = PodLogs {
            client: self.log_client.clone(),
            namespace: self.namespace.clone(),
            instance: task.instance.clone(),
            status: task.status.clone(),
            limiters: self.limiters.clone(),
            slots: self.node_slots.clone(),
        };
        let stop = task.stop.clone();
        let copying = task.copies_ray_files.then(|| {
            let Instance { pod, pod_uid, container, .. } = task.instance.clone();
            let shell =
                PodShell { pods: Api::namespaced(self.client.clone(), &self.namespace), pod, pod_uid, container };
            let copier = Copier::new(shell, task.instance.clone(), task.run.clone(), task.masker.clone());
            Box::pin(copier.run(task.status.clone(), task.files_trouble.clone(), stop.clone()))
        });
        let following = match self.agents.clone().filter(|_| task.may_use_agent) {
            Some(agents) => async move { read_with_failover(&agents, pod_logs, &task).await }.boxed(),
            None => Follower::new(pod_logs, &task).run(stop.clone()).boxed(),
        };
        let following = following.inspect_err(move |refusal| {
            tracing::debug!(%refusal, "a follower stopped");
            stop.cancel();
        });
        futures::future::join(following, OptionFuture::from(copying)).map(drop).boxed()
    }
}

//! Tells the pods and containers that do a job's work from those that only help or serve.

use crate::kinds::has_serving_role;
use crate::{Container, ContainerKind, PodRecord};

pub(crate) const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// Programs that are commonly run beside the work.
const HELPER_PROGRAMS: &str = "cloudsql daprd datadog envoy filebeat fluent fluentbit fluentd istio jaeger linkerd \
    memcached mongo mongodb mysql nginx otel pgbouncer postgres postgresql promtail redis statsd tensorboard vault";
/// Words for what helpers do. A job's own name may have one too, as `rl-agent` does.
const HELPER_WORDS: &str = "agent collector exporter logger metrics monitor proxy shipper";
/// Words that say nothing by themselves, as in `cloud-sql-proxy`.
const FILLERS: &str = "auth bit cloud log logging logs oauth oauth2 server sql";
/// A container with such a name works, but only so that another can.
const PREPARATIONS: &str = "download fetch init prepare setup";
/// Kinds that wait for requests, and are silent when there are none.
const SERVICES: [&str; 10] = [
    "DaemonSet",
    "Deployment",
    "InferenceService",
    "LeaderWorkerSet",
    "Notebook",
    "RayCluster",
    "RayService",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
];

/// What a regular container is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Duty {
    /// The pod's work ends with it.
    Main,
    /// It may share the work, so what it prints is progress.
    Peer,
    /// Its name hints at a helper, so only what it prints can tell.
    Doubtful,
    Helper,
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

impl Container {
    fn hints_at_helper(&self) -> bool {
        self.name.split('-').any(|it| it == "sidecar" || is_among(HELPER_PROGRAMS, it) || is_among(HELPER_WORDS, it))
    }

    /// Whether its name says nothing else. A lone `agent` or `exporter` may be the work, if it comes first.
    fn is_named_as_helper(&self, is_first: bool) -> bool {
        let words = || self.name.split('-');
        let is_telling = |word| [HELPER_PROGRAMS, HELPER_WORDS, FILLERS].iter().any(|list| is_among(list, word));
        let is_lone_word = is_first && is_among(HELPER_WORDS, &self.name);
        words().any(|word| word == "sidecar") || (self.hints_at_helper() && words().all(is_telling) && !is_lone_word)
    }
}

impl PodRecord {
    /// Whether it has no work of its own to finish, so that neither its silence nor its exit says how the job is doing.
    pub(crate) fn only_serves(&self) -> bool {
        let own = self.own();
        own.daemon || own.runs_ray || SERVICES.contains(&own.kind()) || has_serving_role(self)
    }

    /// The container that does the pod's work, as far as anything shows.
    pub fn main_container(&self) -> Option<&str> {
        self.own().main_container.as_deref().or_else(|| Some(&self.likely_main_containers().first()?.name))
    }

    /// One, or two if the first is named like a helper and a later one is not.
    fn likely_main_containers(&self) -> Vec<&Container> {
        let regular = || self.pod.containers_of(ContainerKind::Regular);
        let named = |name: &str| regular().find(|container| container.name == name);
        if let Some(main) = self.pod.annotation(DEFAULT_CONTAINER).and_then(named).or_else(|| named("main")) {
            return vec![main];
        }
        let others = || regular().filter(|container| !self.is_known_helper(container));
        let workers = || others().filter(|it| !it.name.split('-').all(|word| is_among(PREPARATIONS, word)));
        let first = workers().chain(others()).chain(regular()).next();
        let rival = workers().find(|it| first.is_some_and(Container::hints_at_helper) && !it.hints_at_helper());
        first.into_iter().chain(rival).collect()
    }

    pub(crate) fn is_known_helper(&self, container: &Container) -> bool {
        let first = self.pod.containers_of(ContainerKind::Regular).next();
        container.is_named_as_helper(first.is_some_and(|first| first.name == container.name))
    }

    /// `None` for any but a regular container.
    pub(crate) fn duty(&self, container: &Container) -> Option<Duty> {
        let (own, name) = (self.own(), &container.name);
        (container.kind == ContainerKind::Regular).then(|| match &own.main_container {
            Some(main) if main == name || own.members.contains(name) => Duty::Main,
            Some(_) => Duty::Helper,
            None if self.likely_main_containers().iter().any(|main| main.name == *name) => Duty::Main,
            None if self.is_known_helper(container) => Duty::Helper,
            None if container.hints_at_helper() => Duty::Doubtful,
            None => Duty::Peer,
        })
    }

    /// Whether the container may be a helper, whose lines are then no progress.
    pub fn may_only_help(&self, container: &str) -> bool {
        self.pod.container(container).is_some_and(|container| self.duty(container) == Some(Duty::Doubtful))
    }
}

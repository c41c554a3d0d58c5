//! Tells the pods and containers that do a job's work from those that only help or serve.

use crate::kinds::has_serving_role;
use crate::{Container, ContainerKind, PodRecord};

pub(crate) const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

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

/// What a word in a container's name suggests.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Word {
    Sidecar,
    /// A program that is commonly run beside the work.
    HelperProgram,
    /// What helpers do. A job's own name may have such a word too, as `rl-agent` does.
    HelperTask,
    /// It says nothing by itself, as in `cloud-sql-proxy`.
    Filler,
    /// The container works, but only so that another can.
    Preparation,
    Other,
}

impl Word {
    fn of(word: &str) -> Self {
        match word {
            "sidecar" => Self::Sidecar,
            "cloudsql" | "daprd" | "datadog" | "envoy" | "filebeat" | "fluent" | "fluentbit" | "fluentd" | "istio"
            | "jaeger" | "linkerd" | "memcached" | "mongo" | "mongodb" | "mysql" | "nginx" | "otel" | "pgbouncer"
            | "postgres" | "postgresql" | "promtail" | "redis" | "statsd" | "tensorboard" | "vault" => {
                Self::HelperProgram
            }
            "agent" | "collector" | "exporter" | "logger" | "metrics" | "monitor" | "proxy" | "shipper" => {
                Self::HelperTask
            }
            "auth" | "bit" | "cloud" | "log" | "logging" | "logs" | "oauth" | "oauth2" | "server" | "sql" => {
                Self::Filler
            }
            "download" | "fetch" | "init" | "prepare" | "setup" => Self::Preparation,
            _ => Self::Other,
        }
    }
}

impl Container {
    fn words(&self) -> impl Iterator<Item = Word> {
        self.name.split('-').map(Word::of)
    }

    fn hints_at_helper(&self) -> bool {
        self.words().any(|word| matches!(word, Word::Sidecar | Word::HelperProgram | Word::HelperTask))
    }

    /// Whether its name says nothing else. A lone `agent` or `exporter` may be the work, if it comes first.
    fn is_named_as_helper(&self, is_first: bool) -> bool {
        let is_telling = |word| matches!(word, Word::HelperProgram | Word::HelperTask | Word::Filler);
        let is_lone_word = is_first && Word::of(&self.name) == Word::HelperTask;
        self.hints_at_helper()
            && (self.words().any(|word| word == Word::Sidecar) || (self.words().all(is_telling) && !is_lone_word))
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
        let workers = || others().filter(|it| !it.words().all(|word| word == Word::Preparation));
        let first = workers().chain(others()).chain(regular()).next();
        let rival = first.filter(|it| it.hints_at_helper()).and_then(|_| workers().find(|it| !it.hints_at_helper()));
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

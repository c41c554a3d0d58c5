//! Counts the panics of each kind of task.

use logcollection_runtime::PanicGuard;
use prometheus::{IntCounter, IntCounterVec};

/// The values of the label `task`.
#[derive(Clone, Copy, Debug)]
pub enum Task {
    Alerts,
    Archive,
    ClusterCollections,
    Collection,
    Controller,
    Diagnosis,
    Events,
    ExecutorLog,
    Follower,
    Forwarding,
    HoldRenewer,
    Janitor,
    Status,
    StuckDetector,
    Unserved,
    Watch,
}

impl Task {
    const ALL: [Self; 16] = [
        Self::Alerts,
        Self::Archive,
        Self::ClusterCollections,
        Self::Collection,
        Self::Controller,
        Self::Diagnosis,
        Self::Events,
        Self::ExecutorLog,
        Self::Follower,
        Self::Forwarding,
        Self::HoldRenewer,
        Self::Janitor,
        Self::Status,
        Self::StuckDetector,
        Self::Unserved,
        Self::Watch,
    ];

    fn label(self) -> &'static str {
        match self {
            Self::Alerts => "alerts",
            Self::Archive => "archive",
            Self::ClusterCollections => "cluster_collections",
            Self::Collection => "collection",
            Self::Controller => "controller",
            Self::Diagnosis => "diagnosis",
            Self::Events => "events",
            Self::ExecutorLog => "executor_log",
            Self::Follower => "follower",
            Self::Forwarding => "forwarding",
            Self::HoldRenewer => "hold_renewer",
            Self::Janitor => "janitor",
            Self::Status => "status",
            Self::StuckDetector => "stuck_detector",
            Self::Unserved => "unserved",
            Self::Watch => "watch",
        }
    }
}

/// The counter `task_panics_total`.
#[derive(Clone)]
pub struct Panics(IntCounterVec);

impl Panics {
    pub fn new(counter: IntCounterVec) -> Self {
        let panics = Self(counter);
        // A counter that first appears at 1 shows no increase.
        Task::ALL.into_iter().for_each(|task| drop(panics.counter(task)));
        panics
    }

    pub fn counter(&self, task: Task) -> IntCounter {
        self.0.with_label_values(&[task.label()])
    }

    /// Counts a panic that another crate has caught and logged.
    pub fn count(&self, label: &str) {
        self.0.with_label_values(&[label]).inc();
    }

    pub fn guard(&self, task: Task) -> PanicGuard {
        let counter = self.counter(task);
        PanicGuard::new(task.label(), move || counter.inc())
    }
}

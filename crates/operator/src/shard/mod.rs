//! Several operators on one bucket: each shard takes the collections that carry its label, and has one leader.
//! `docs/scaling.md` describes it.

mod census;
mod election;
mod forward;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use kube::api::ObjectMeta;
use tokio::time::Instant;

pub use self::census::count_unserved;
pub use self::election::Election;
pub use self::forward::Forwarder;
use crate::lock;

pub const LABEL: &str = "logcollection.dev/shard";
/// It takes the collections without a label, and looks after the logs of those that are gone.
const DEFAULT: &str = "default";

pub fn shard_of(collection: &ObjectMeta) -> &str {
    let label = collection.labels.as_ref().and_then(|labels| labels.get(LABEL));
    label.filter(|name| !name.is_empty()).map_or(DEFAULT, String::as_str)
}

fn lease_name(shard: &str) -> String {
    format!("logcollection-shard-{shard}")
}

/// The shard that this process is a replica of.
pub struct Shard {
    pub name: String,
    /// No other replica takes over before then.
    leads_until: Mutex<Option<Instant>>,
    stood_by: AtomicBool,
}

impl Shard {
    pub fn new(name: String) -> Self {
        Self { name, leads_until: Mutex::default(), stood_by: AtomicBool::default() }
    }

    pub fn is_default(&self) -> bool {
        self.name == DEFAULT
    }

    pub fn has_stood_by(&self) -> bool {
        self.stood_by.load(Ordering::Relaxed)
    }

    pub fn is_leading(&self) -> bool {
        lock(&self.leads_until).is_some_and(|until| Instant::now() < until)
    }
}

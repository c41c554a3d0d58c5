//! All that the agent holds, within its limits.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use logcollection_runtime::lock;
use logcollection_runtime::metrics::{register, signed};
use prometheus::{IntCounter, IntGauge, Registry};
use tokio::sync::watch;

use crate::container_files::ContainerFiles;
use crate::first_files::FirstFiles;
use crate::folder::{ContainerPath, LogFolder};
use crate::wire::{Need, PodRef};

/// The operator repeats each hold this often.
pub const RENEW: Duration = Duration::from_secs(60);
/// Far more than fit on a node.
const MAX_CONTAINERS: usize = 10_000;

#[derive(Clone, Copy)]
pub struct HoldLimits {
    /// The most disk that removed files take.
    pub bytes: u64,
    /// The longest that a removed file is kept.
    pub time: Duration,
    /// The kubelet's `containerLogMaxFiles`.
    pub max_files: usize,
}

pub type SharedFiles = Arc<Mutex<ContainerFiles>>;

/// Every method may wait for the disk, so none is called on one of tokio's workers.
pub struct Holds {
    root: LogFolder,
    first_files: FirstFiles,
    limits: HoldLimits,
    by_container: Mutex<HashMap<ContainerPath, SharedFiles>>,
    containers: IntGauge,
    held_bytes: IntGauge,
    dropped_bytes: IntCounter,
}

impl Holds {
    pub fn new(root: LogFolder, limits: HoldLimits, registry: &Registry) -> prometheus::Result<Self> {
        Ok(Self {
            root,
            first_files: FirstFiles::default(),
            limits,
            by_container: Mutex::default(),
            containers: register(registry, IntGauge::new("containers", "Containers that the operator has asked for")?)?,
            held_bytes: register(registry, IntGauge::new("held_bytes", "Disk in use by removed files that are held")?)?,
            dropped_bytes: register(registry, IntCounter::new("dropped_bytes_total", "Bytes let go at a cap")?)?,
        })
    }

    /// Returns the number of each container's last instance.
    pub fn hold(&self, holder: &str, pod: &PodRef, needs: &[(String, Need)]) -> Result<Vec<(String, u32)>, String> {
        let (mut held, mut last_runs) = (Vec::new(), Vec::new());
        for (container, need) in needs {
            let files = self.container(holder, ContainerPath::new(pod, container)?, Some(*need))?;
            last_runs.extend(lock(&files).last_restart().map(|restart| (container.clone(), restart)));
            held.push(files);
        }
        let of_pod = Vec::from_iter(
            lock(&self.by_container).iter().filter(|(path, _)| path.is_of(pod)).map(|(_, files)| files.clone()),
        );
        for files in &of_pod {
            if !held.iter().any(|held| Arc::ptr_eq(held, files)) {
                lock(files).needs.remove(holder);
            }
        }
        Ok(last_runs)
    }

    /// Without a `need`, the holder keeps the one that it has, or else needs everything.
    pub fn container(&self, holder: &str, path: ContainerPath, need: Option<Need>) -> Result<SharedFiles, String> {
        let mut by_container = lock(&self.by_container);
        if by_container.len() >= MAX_CONTAINERS && !by_container.contains_key(&path) {
            return Err(format!("the agent holds {MAX_CONTAINERS} containers already"));
        }
        let shared = by_container
            .entry(path.clone())
            .or_insert_with(|| Arc::new(ContainerFiles::new(path, self.limits.max_files).into()));
        // A scan waits for the disk, and requests for other containers must not wait for that.
        let shared = shared.clone();
        drop(by_container);
        let mut files = lock(&shared);
        let need = need.or(files.needs.get(holder).map(|(need, _)| *need)).unwrap_or_default();
        files.needs.insert(holder.into(), (need, Instant::now()));
        files.scan(&self.root, &self.first_files);
        Ok(shared.clone())
    }

    /// Notes which logs still have their first file, whether they are held or not.
    pub fn survey(&self, now: Instant) {
        self.first_files.survey(&self.root, now);
    }

    pub fn scan(&self) {
        let containers = Vec::from_iter(lock(&self.by_container).values().cloned());
        let mut sizes = Vec::new();
        for files in &containers {
            let mut files = lock(files);
            files.needs.retain(|_, (_, renewed)| renewed.elapsed() < self.limits.time.max(3 * RENEW));
            files.scan(&self.root, &self.first_files);
            self.count_dropped(files.release(self.limits.time));
            sizes.push(files.held_bytes());
        }
        // The container that holds most gives way, so a flood costs no other container its lines.
        while sizes.iter().sum::<u64>() > self.limits.bytes
            && let Some((size, files)) = sizes.iter_mut().zip(&containers).max_by_key(|(size, _)| **size)
        {
            let mut files = lock(files);
            self.count_dropped(files.drop_oldest().unwrap_or(0));
            *size = files.held_bytes();
        }
        self.held_bytes.set(signed(sizes.iter().sum()));
        drop(containers);
        let mut by_container = lock(&self.by_container);
        by_container.retain(|_, files| Arc::strong_count(files) > 1 || !lock(files).needs.is_empty());
        self.containers.set(signed(by_container.len() as u64));
    }

    /// What wakes the readers of each container that has changed since the last call.
    pub fn take_news(&self) -> Vec<watch::Sender<()>> {
        let containers = Vec::from_iter(lock(&self.by_container).values().cloned());
        containers.iter().filter_map(|files| lock(files).take_news()).collect()
    }

    fn count_dropped(&self, bytes: u64) {
        if bytes > 0 {
            tracing::warn!(bytes, "letting go of a file that is not stored yet; see --max-held and --max-hold-time");
            self.dropped_bytes.inc_by(bytes);
        }
    }
}

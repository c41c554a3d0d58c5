//! Nothing in Kubernetes throttles `pods/log`, so we do.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use logcollection_runtime::lock;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

/// Lets through `per_second` requests a second, and two seconds' worth at once.
pub struct RateLimiter {
    interval: Duration,
    booked_until: Mutex<Instant>,
    low_priority: tokio::sync::Semaphore,
}

impl RateLimiter {
    const BURST: Duration = Duration::from_secs(2);

    pub fn new(per_second: u32) -> Self {
        let interval = Duration::from_secs(1) / per_second;
        let low_priority = tokio::sync::Semaphore::new(per_second.div_ceil(4) as usize);
        Self { interval, booked_until: Mutex::new(Instant::now()), low_priority }
    }

    pub async fn wait(&self) {
        let ahead = {
            let (mut booked_until, now) = (lock(&self.booked_until), Instant::now());
            *booked_until = now.max(*booked_until) + self.interval;
            *booked_until - now
        };
        if ahead > Self::BURST {
            tokio::time::sleep(ahead - Self::BURST + self.interval.mul_f32(fastrand::f32())).await;
        }
    }

    /// However many callers wait here, they book at most a quarter of a second ahead of anyone else.
    pub async fn wait_low_priority(&self) {
        let _next = self.low_priority.acquire().await;
        self.wait().await;
    }
}

/// How many requests of each kind may be open at once for one node's logs. A node that hangs holds up only its own.
pub struct NodeSlots {
    /// Each takes an inotify instance on its node, and the node's other processes need some too.
    follows: PerNode,
    probes: PerNode,
    low_priority_probes: PerNode,
    /// Apart from the probes, so that the API server's answer never waits for a kubelet's.
    fetches: PerNode,
}

impl NodeSlots {
    /// Each short request takes a connection besides its stream's own, and all of a job's streams start at once.
    const SHORT_REQUESTS: usize = 8;

    pub fn new(follows: u16) -> Self {
        let [probes, low_priority_probes, fetches] = [Self::SHORT_REQUESTS; 3].map(PerNode::new);
        Self { follows: PerNode::new(follows.into()), probes, low_priority_probes, fetches }
    }

    pub(crate) fn reserve_follow(&self, node: &str) -> Option<OwnedSemaphorePermit> {
        self.follows.of(node).try_acquire_owned().ok()
    }

    pub(crate) async fn wait_to_probe(&self, node: &str, low_priority: bool) -> Option<OwnedSemaphorePermit> {
        if low_priority { &self.low_priority_probes } else { &self.probes }.of(node).acquire_owned().await.ok()
    }

    pub(crate) async fn wait_to_fetch(&self, node: &str) -> Option<OwnedSemaphorePermit> {
        self.fetches.of(node).acquire_owned().await.ok()
    }
}

struct PerNode {
    permits: usize,
    nodes: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl PerNode {
    fn new(permits: usize) -> Self {
        Self { permits, nodes: Mutex::default() }
    }

    fn of(&self, node: &str) -> Arc<Semaphore> {
        let mut nodes = lock(&self.nodes);
        if !nodes.contains_key(node) {
            nodes.retain(|_, slots| Arc::strong_count(slots) > 1);
        }
        nodes.entry(node.into()).or_insert_with(|| Arc::new(Semaphore::new(self.permits))).clone()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_storm_is_spread_out_after_its_burst() {
        let (limiter, start) = (RateLimiter::new(10), Instant::now());
        futures::future::join_all((0..20).map(|_| limiter.wait())).await;
        assert_eq!(start.elapsed(), Duration::ZERO);
        futures::future::join_all((0..30).map(|_| limiter.wait())).await;
        assert_eq!(start.elapsed().as_secs(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn a_crowd_that_can_wait_is_paced_but_holds_nobody_up() {
        let (limiter, start) = (RateLimiter::new(10), Instant::now());
        let crowd = futures::future::join_all((0..525).map(|_| limiter.wait_low_priority()));
        let urgent = async {
            tokio::time::sleep(Duration::from_secs(5)).await;
            limiter.wait().await;
            start.elapsed().as_secs()
        };
        assert_eq!((tokio::join!(crowd, urgent).1, start.elapsed().as_secs()), (5, 50));
    }

    #[test]
    fn each_node_has_its_own_slots() {
        let slots = NodeSlots::new(1);
        let held = slots.reserve_follow("a");
        assert!(held.is_some() && slots.reserve_follow("b").is_some() && slots.reserve_follow("a").is_none());
        drop(held);
        assert!(slots.reserve_follow("a").is_some());
    }

    #[tokio::test]
    async fn probes_that_hang_hold_up_only_their_like_on_their_node() {
        let slots = NodeSlots::new(1);
        let mut hung =
            futures::future::join_all((0..NodeSlots::SHORT_REQUESTS).map(|_| slots.wait_to_probe("a", true))).await;
        assert!(slots.wait_to_probe("a", true).now_or_never().is_none());
        assert!(
            slots.wait_to_probe("b", true).now_or_never().is_some()
                && slots.wait_to_fetch("a").now_or_never().is_some()
        );
        assert!(slots.wait_to_probe("a", false).now_or_never().is_some());
        hung.pop();
        assert!(slots.wait_to_probe("a", true).now_or_never().is_some());
    }
}

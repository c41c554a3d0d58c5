//! Keeps readers, and strangers, from flooding another server through us.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

const WINDOW: Duration = Duration::from_secs(2);
const PARALLEL: usize = 4;

pub struct Throttle {
    running: Semaphore,
    /// Each start holds a permit for [`WINDOW`].
    starts: Arc<Semaphore>,
}

impl Throttle {
    pub fn per_second(starts: usize) -> Self {
        Self { running: Semaphore::new(PARALLEL), starts: Semaphore::new(starts * WINDOW.as_secs() as usize).into() }
    }

    pub async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let _turn = self.running.acquire().await;
        let permit = self.starts.clone().acquire_owned().await;
        tokio::spawn(async move {
            tokio::time::sleep(WINDOW).await;
            drop(permit);
        });
        work.await
    }
}

//! Waiting for a condition, with a deadline.

use std::time::{Duration, Instant};

/// Generous, because only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Repeats `attempt` until it succeeds. Past the deadline, panics with its last error.
pub async fn eventually<T>(what: &str, attempt: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
    let chosen = std::env::var("E2E_DEADLINE").map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    eventually_within(chosen.unwrap_or(DEADLINE), what, attempt).await
}

pub async fn eventually_within<T>(
    deadline: Duration,
    what: &str,
    mut attempt: impl AsyncFnMut() -> anyhow::Result<T>,
) -> T {
    let start = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        match tokio::time::timeout(deadline, attempt()).await.unwrap_or_else(|hung| Err(hung.into())) {
            Ok(value) => return value,
            Err(error) if start.elapsed() > deadline => panic!("waited {deadline:?} for {what}: {error:#}"),
            Err(_) => tokio::time::sleep(pause).await,
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

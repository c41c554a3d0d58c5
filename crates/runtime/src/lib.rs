//! What the operator and the agent both need as long-running processes in a cluster.

mod listen;
pub mod metrics;
pub mod process;
mod restart;
mod retry;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use listen::{listen, tune_log_stream};
pub use logcollection_client::is_loopback;
pub use restart::PanicGuard;
pub use retry::{REFUSALS_TO_REPORT, SILENCE_LIMIT, WATCH_SECONDS, retry_delay, with_backoff};

/// Ignores poisoning, because one task's panic must not spread to every task that shares the mutex.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

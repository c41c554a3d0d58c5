//! Spreads out the requests that every collection makes at once when the operator starts.
//!
//! Each request under way takes a connection, which then stays in the pool with its buffers.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

const AT_ONCE: usize = 16;
/// A request that hangs gives up its turn, so that it does not hold up other collections.
const LONGEST_TURN: Duration = Duration::from_secs(1);

pub struct Turns(Semaphore);

impl Default for Turns {
    fn default() -> Self {
        Self(Semaphore::new(AT_ONCE))
    }
}

impl Turns {
    pub async fn take<F: Future>(&self, request: impl FnOnce() -> F) -> F::Output {
        let turn = self.0.acquire().await;
        let mut request = pin!(request());
        if let Ok(answer) = timeout(LONGEST_TURN, &mut request).await {
            return answer;
        }
        drop(turn);
        request.await
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn few_requests_run_at_once_but_those_that_hang_block_nobody() {
        let (turns, start) = (Turns::default(), Instant::now());
        join_all((0..10 * AT_ONCE).map(|_| turns.take(|| sleep(Duration::from_millis(100))))).await;
        assert_eq!(start.elapsed(), Duration::from_secs(1));

        let hanging = join_all((0..AT_ONCE).map(|_| turns.take(std::future::pending::<()>)));
        tokio::select! {
            biased;
            _ = hanging => unreachable!(),
            waited = turns.take(async || start.elapsed()) => assert_eq!(waited, Duration::from_secs(2)),
        }
    }
}

//! Remembers answers briefly.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::Instant;

/// An answer's age counts from before it was asked for. Those who ask together share one answer.
pub struct Memo<K, V> {
    lifetime: Duration,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    answers: HashMap<K, (Instant, Arc<OnceCell<V>>)>,
    swept: Instant,
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, state: Mutex::new(State { answers: HashMap::new(), swept: Instant::now() }) }
    }

    /// Runs `ask` only if no answer is remembered. A failure is never remembered.
    pub async fn get<E>(&self, key: K, ask: impl Future<Output = Result<V, E>>) -> Result<V, E> {
        let cell = {
            let (mut state, fresh) = (self.state(), || (Instant::now(), Arc::default()));
            let entry = state.answers.entry(key).or_insert_with(fresh);
            if entry.0.elapsed() >= self.lifetime {
                *entry = fresh();
            }
            entry.1.clone()
        };
        cell.get_or_try_init(|| ask).await.cloned()
    }

    /// It also displaces an answer that is still on its way.
    pub fn set(&self, key: K, value: V) {
        self.state().answers.insert(key, (Instant::now(), Arc::new(value.into())));
    }

    pub fn forget(&self, key: &K) {
        self.state().answers.remove(key);
    }

    pub fn has_newer_than(&self, age: Duration, key: &K) -> bool {
        let is_new = |asked: &Instant| asked.elapsed() < age.min(self.lifetime);
        self.state().answers.get(key).is_some_and(|(asked, cell)| is_new(asked) && cell.initialized())
    }

    fn state(&self) -> MutexGuard<'_, State<K, V>> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.swept.elapsed() >= self.lifetime {
            state.answers.retain(|_, (asked, _)| asked.elapsed() < self.lifetime);
            state.swept = Instant::now();
        }
        state
    }
}

//! Polls futures on blocking threads, a few at a time for each tenant. The kernel shares the processors among those.

use std::cell::RefCell;
use std::collections::HashMap;
use std::future::poll_fn;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinError;
use tracing::Instrument;

use crate::lock;

/// The most blocking threads that all tenants take together.
pub const MAX_THREADS: usize = 64;
/// Two, so that one slow future leaves the tenant's others a thread.
const TENANT_THREADS: usize = 2;
/// So many tenants can search at full speed before they have to take turns.
const SEARCHING_TENANTS: usize = 8;
pub(crate) const TENANT_MIB: usize = 64;
/// A future that has more to do keeps its thread for this long, as changing threads takes time too.
const TURN: Duration = Duration::from_millis(10);

static PROCESS: LazyLock<Share> = LazyLock::new(|| Share::new(None, MAX_THREADS, Arc::new(Semaphore::new(0))));

/// Searches have threads of their own, so that however many there are, other work never waits for one.
static SEARCHES: LazyLock<Share> = LazyLock::new(|| Share::new(None, search_threads(), Arc::new(Semaphore::new(0))));

/// How many processors this process is given.
pub fn processors() -> usize {
    static COUNT: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *COUNT
}

/// The most blocking threads that all tenants' searches take together.
pub fn search_threads() -> usize {
    SEARCHING_TENANTS * threads_per_searcher()
}

/// A thread is handed on at each read. With just one for each processor, they would stand idle meanwhile.
fn threads_per_searcher() -> usize {
    2 * processors()
}

thread_local! {
    static RUNNING: RefCell<Option<Arc<Job>>> = const { RefCell::new(None) };
}

/// The threads, and the memory for patterns, that some work may use.
#[derive(Clone)]
pub struct Share(Arc<Node>);

struct Node {
    parent: Option<Share>,
    threads: Arc<Semaphore>,
    /// A permit is a KiB.
    memory: Arc<Semaphore>,
    children: Mutex<HashMap<String, Weak<Node>>>,
}

/// What a future's thread and the task that waits for it both see.
struct Job {
    share: Share,
    woken: Notify,
    abandoned: AtomicBool,
}

/// Marks the job as abandoned when its task drops it.
struct Owner(Arc<Job>);

impl Share {
    /// One name always gives the same share.
    pub fn of_tenant(name: &str) -> Self {
        PROCESS.child(name, TENANT_THREADS, || Arc::new(Semaphore::new(TENANT_MIB << 10)))
    }

    /// Two threads for each processor, for all of one tenant's searches together.
    pub fn of_searches(tenant: &str) -> Self {
        SEARCHES.child(tenant, threads_per_searcher(), || Arc::new(Semaphore::new(TENANT_MIB << 10)))
    }

    /// One of this share's threads, for all work of that name.
    pub fn part(&self, name: &str) -> Self {
        self.child(name, 1, || self.0.memory.clone())
    }

    /// The share whose future this thread is polling.
    pub fn current() -> Option<Self> {
        RUNNING.with_borrow(|job| job.as_ref().map(|job| job.share.clone()))
    }

    /// The future may wait long between two polls, so it must hold nothing that other tenants wait for. If this is
    /// dropped during a poll, the future is dropped when that ends, or before its next search with a pattern.
    pub fn run<F: Future<Output: Send> + Send + 'static>(&self, future: F) -> impl Future<Output = F::Output> {
        self.run_when(|| true, future)
    }

    /// Like [`Self::run`], but while `is_costly` is false the future is polled in place, at no cost.
    pub fn run_when<F>(&self, is_costly: impl Fn() -> bool, future: F) -> impl Future<Output = F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        // Boxed here, as an async fn would keep room for its argument too.
        self.drive(is_costly, Box::pin(future.in_current_span()))
    }

    async fn drive<F>(&self, is_costly: impl Fn() -> bool, mut future: Pin<Box<F>>) -> F::Output
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let owner = Owner(Arc::new(Job { share: self.clone(), woken: Notify::new(), abandoned: false.into() }));
        loop {
            let is_costly = &is_costly;
            let in_place = |context: &mut Context| match is_costly() {
                true => Poll::Ready(None),
                false => future.as_mut().poll(context).map(Some),
            };
            if let Some(output) = poll_fn(in_place).await {
                return output;
            }
            let (threads, job) = (self.take_thread().await, owner.0.clone());
            let turn = tokio::task::spawn_blocking(move || {
                let _threads = threads;
                (job.take_turn(future.as_mut()), future)
            });
            future = match turn.await.map_err(JoinError::try_into_panic) {
                Ok((Poll::Ready(output), _)) => return output,
                Ok((Poll::Pending, future)) => future,
                Err(Ok(panic)) => resume_unwind(panic),
                // The runtime is ending.
                Err(Err(_)) => std::future::pending().await,
            };
            owner.0.woken.notified().await;
        }
    }

    pub(crate) fn reserve(&self, kib: usize) -> Option<OwnedSemaphorePermit> {
        self.0.memory.clone().try_acquire_many_owned(kib.try_into().ok()?).ok()
    }

    fn new(parent: Option<Self>, threads: usize, memory: Arc<Semaphore>) -> Self {
        Self(Arc::new(Node { parent, threads: Arc::new(Semaphore::new(threads)), memory, children: Mutex::default() }))
    }

    fn child(&self, name: &str, threads: usize, memory: impl FnOnce() -> Arc<Semaphore>) -> Self {
        let mut children = lock(&self.0.children);
        children.get(name).and_then(Weak::upgrade).map(Self).unwrap_or_else(|| {
            let child = Self::new(Some(self.clone()), threads, memory());
            children.retain(|_, child| child.strong_count() > 0);
            children.insert(name.into(), Arc::downgrade(&child.0));
            child
        })
    }

    /// From the narrowest share up, so that a tenant has few places in the queue of all.
    async fn take_thread(&self) -> Vec<OwnedSemaphorePermit> {
        let (mut permits, mut next) = (Vec::new(), Some(self));
        while let Some(Self(node)) = next {
            permits.extend(node.threads.clone().acquire_owned().await);
            next = node.parent.as_ref();
        }
        permits
    }
}

impl Job {
    fn take_turn<F: Future>(self: Arc<Self>, mut future: Pin<&mut F>) -> Poll<F::Output> {
        let (waker, began, _running) = (Waker::from(self.clone()), Instant::now(), Running::enter(self.clone()));
        loop {
            unwind_if_abandoned();
            // `block_on` gives the poll tokio's budget, without which a future that is always ready would never yield.
            let poll = Handle::current().block_on(async { future.as_mut().poll(&mut Context::from_waker(&waker)) });
            if poll.is_ready() || began.elapsed() >= TURN || self.woken.notified().now_or_never().is_none() {
                return poll;
            }
        }
    }
}

impl Wake for Job {
    fn wake(self: Arc<Self>) {
        self.woken.notify_one();
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.abandoned.store(true, Ordering::Relaxed);
    }
}

struct Running;

impl Running {
    fn enter(job: Arc<Job>) -> Self {
        RUNNING.set(Some(job));
        Self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.set(None);
    }
}

/// Ends a poll whose result nobody waits for. This is no panic: no hook runs, and nothing is logged.
pub(crate) fn unwind_if_abandoned() {
    if RUNNING.with_borrow(|job| job.as_ref().is_some_and(|job| job.abandoned.load(Ordering::Relaxed))) {
        resume_unwind(Box::new("abandoned"));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use tokio::sync::mpsc::unbounded_channel;

    use super::*;

    /// The test's runtime has one thread, which a future that blocked in place would take.
    #[tokio::test]
    async fn futures_that_never_yield_hold_up_only_their_own_share() {
        let (tenant, (began, mut have_begun)) = (Share::of_tenant("slow"), unbounded_channel());
        let block = |part: &'static str| {
            let (share, began, (release, released)) = (tenant.part(part), began.clone(), mpsc::channel::<()>());
            tokio::spawn(async move { share.run(async move { (began.send(part), released.recv()) }).await });
            release
        };
        let mut releases = Vec::from_iter((0..2 * MAX_THREADS).map(|_| block("a")));
        assert_eq!(have_begun.recv().await, Some("a"));
        assert_eq!(tenant.part("sibling").run(async { 1 }).await, 1);
        releases.extend([block("b"), block("c")]);
        assert_eq!(have_begun.recv().await, Some("b"));
        Share::of_tenant("neighbour").run(tokio::time::sleep(Duration::from_millis(1))).await;
        assert!(have_begun.is_empty());
        drop(releases.remove(0));
        assert_eq!(have_begun.recv().await, Some("c"));
    }

    #[tokio::test]
    async fn searches_take_every_processor_and_hold_up_nobody_else() {
        let (began, mut have_begun) = unbounded_channel();
        let block = |_| {
            let (share, began, (release, released)) =
                (Share::of_searches("wide"), began.clone(), mpsc::channel::<()>());
            tokio::spawn(async move { share.run(async move { (began.send(()), released.recv()) }).await });
            release
        };
        let _releases = Vec::from_iter((0..2 * search_threads()).map(block));
        for _ in 0..threads_per_searcher() {
            have_begun.recv().await;
        }
        Share::of_searches("other").run(async {}).await;
        Share::of_tenant("wide").run(async {}).await;
        assert!(have_begun.is_empty());
    }

    #[tokio::test]
    async fn a_future_that_is_always_ready_takes_turns() {
        let (share, done) = (Share::of_tenant("busy").part("one"), Arc::new(AtomicBool::new(false)));
        let is_done = done.clone();
        let busy = async move {
            while !is_done.load(Ordering::Relaxed) {
                tokio::task::coop::consume_budget().await;
            }
        };
        tokio::join!(share.run(busy), share.run(async move { done.store(true, Ordering::Relaxed) }));
    }

    #[tokio::test]
    async fn abandoned_work_gives_its_thread_back() {
        let (share, (began, has_begun)) = (Share::of_tenant("impatient").part("one"), tokio::sync::oneshot::channel());
        let endless = async move {
            began.send(()).unwrap();
            loop {
                unwind_if_abandoned();
            }
        };
        tokio::select! {
            _ = share.run(endless) => {}
            _ = has_begun => {}
        }
        assert!(share.run(async { Share::current().is_some() }).await);
    }

    #[tokio::test]
    async fn a_future_leaves_the_runtimes_thread_once_it_is_costly() {
        let costly = Arc::new(AtomicBool::new(false));
        let flag = costly.clone();
        let places = async move {
            let before = Share::current().is_some();
            flag.store(true, Ordering::Relaxed);
            tokio::task::yield_now().await;
            [before, Share::current().is_some()]
        };
        let places = Share::of_tenant("changing").run_when(|| costly.load(Ordering::Relaxed), places).await;
        assert_eq!(places, [false, true]);
    }

    #[tokio::test]
    #[should_panic(expected = "from the future")]
    async fn a_panic_reaches_the_task() {
        Share::of_tenant("faulty").run(async { panic!("from the future") }).await
    }
}

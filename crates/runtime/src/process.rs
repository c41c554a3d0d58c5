//! What both the operator and the agent need in order to start and stop.

use anyhow::Context;
use logcollection_client::{Cluster, Kubeconfig};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::NamedGroup;
use rustls::crypto::CryptoProvider;
use tokio::signal::unix::{SignalKind, signal};

/// Signals count from this call, not from when the future is first polled.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Each live stream holds a socket and a file. If this fails, the soft limit still serves a few hundred.
pub fn allow_more_files() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();
}

/// Call this before any thread starts.
pub fn tune_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "it only sets numbers, and has no precondition")]
    unsafe {
        // glibc spreads threads over up to eight heaps a core, and each heap stays as large as it ever was. Threads for
        // the disk come and go, so over weeks the process would grow to several times what it uses.
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // Otherwise a batch's buffers go back to the kernel each time, and are faulted in again for the next.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 8 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}

pub async fn cluster() -> anyhow::Result<Cluster> {
    let kubeconfig = Kubeconfig::read(None, None)?;
    let advice = || format!("cannot find a cluster: run in a pod, or set KUBECONFIG ({})", kubeconfig.lack());
    Cluster::find(&kubeconfig).await?.with_context(advice)
}

/// Each stream has a connection of its own, and the key exchange that ring would try first takes milliseconds.
pub fn cryptography() -> CryptoProvider {
    #[expect(deprecated, reason = "ring is the one provider in this workspace")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider
}

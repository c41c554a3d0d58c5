//! Prometheus series, which exist only while forwarding is on.

use logcollection_runtime::metrics::register;
use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts, Registry};

#[derive(Clone)]
pub struct Metrics {
    pub(crate) sent: IntCounter,
    pub(crate) errors: IntCounter,
    pub(crate) rejected: IntCounter,
    pub(crate) trimmed: IntCounter,
    pub(crate) damaged: IntCounter,
    pub(crate) expired_runs: IntCounter,
    pub(crate) waiting_runs: IntGauge,
    pub(crate) delay: IntGauge,
}

impl Metrics {
    pub fn register(registry: &Registry) -> prometheus::Result<Self> {
        let counter = |name, help| register(registry, IntCounter::new(name, help)?);
        let gauge = |name, help| register(registry, IntGauge::new(name, help)?);
        let dropped = Opts::new("forwarding_dropped_records_total", "Records that the receiver will never get");
        let dropped = register(registry, IntCounterVec::new(dropped, &["reason"])?)?;
        let [rejected, trimmed, damaged] =
            ["Rejected", "Trimmed", "Damaged"].map(|it| dropped.with_label_values(&[it]));
        Ok(Self {
            sent: counter("forwarding_records_total", "Lines, gaps and verdicts that the receiver has taken")?,
            errors: counter("forwarding_errors_total", "Requests to the receiver that failed")?,
            rejected,
            trimmed,
            damaged,
            expired_runs: counter("forwarding_expired_runs_total", "Runs that expired before all was forwarded")?,
            waiting_runs: gauge("forwarding_waiting_runs", "Runs that wait to be forwarded")?,
            delay: gauge("forwarding_delay_seconds", "The longest that one of those has waited")?,
        })
    }
}

//! Finds collections whose shard has no leader. Nobody writes their status, so only a metric can tell.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::{LABEL, shard_of};
use crate::metrics::signed;
use crate::supervisor::Supervisor;

/// Several renewals long.
const ROUND: Duration = Duration::from_secs(10);

pub async fn count_unserved(supervisor: &Supervisor) -> Infallible {
    let context = &supervisor.context;
    let (leases, mut versions) = (Api::<Lease>::default_namespaced(context.client.clone()), HashSet::new());
    loop {
        if let Ok(Ok(listed)) =
            tokio::time::timeout(ROUND, leases.list_metadata(&ListParams::default().labels(LABEL))).await
        {
            let renewed = listed.iter().filter(|lease| !versions.contains(&lease.resource_version()));
            let (led, mut unserved) =
                (HashSet::<&str>::from_iter(renewed.map(|lease| shard_of(&lease.metadata))), HashMap::new());
            for shard in supervisor.foreign_shards().into_iter().filter(|shard| !led.contains(shard.as_str())) {
                *unserved.entry(shard).or_insert(0) += 1;
            }
            context.metrics.unserved.reset();
            for (shard, count) in unserved {
                context.metrics.unserved.with_label_values(&[shard]).set(signed(count));
            }
            versions = listed.iter().map(ResourceExt::resource_version).collect();
        }
        tokio::time::sleep(ROUND).await;
    }
}

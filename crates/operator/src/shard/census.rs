//! Finds collections whose shard has no leader. Every leader counts them, and the default's says so in their status.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use logcollection_api::LogCollection;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{LABEL, shard_of};
use crate::metrics::signed;
use crate::status::{MANAGER, unserved};
use crate::supervisor::{Foreign, Key, Supervisor};

/// Several renewals long. A takeover can last one round, but not two.
const ROUND: Duration = Duration::from_secs(10);

pub async fn count_unserved(supervisor: &Supervisor) -> Infallible {
    let context = &supervisor.context;
    let leases = Api::<Lease>::default_namespaced(context.client.clone());
    let (mut versions, mut absent) = (HashSet::new(), HashSet::new());
    loop {
        let absent_before = std::mem::take(&mut absent);
        if let Ok(Ok(listed)) = timeout(ROUND, leases.list_metadata(&ListParams::default().labels(LABEL))).await {
            let renewed = listed.iter().filter(|lease| !versions.contains(&lease.resource_version()));
            let led = HashSet::<&str>::from_iter(renewed.map(|lease| shard_of(&lease.metadata)));
            let mut found = supervisor.foreign();
            found.retain(|(_, foreign)| !led.contains(foreign.shard.as_str()));
            versions = listed.iter().map(ResourceExt::resource_version).collect();
            absent = found.iter().map(|(_, foreign)| foreign.shard.clone()).collect();

            context.metrics.unserved.reset();
            for shard in &absent {
                let count = found.iter().filter(|(_, foreign)| foreign.shard == *shard).count();
                context.metrics.unserved.with_label_values(&[shard]).set(signed(count as u64));
            }
            if context.shard.as_ref().is_some_and(|own| own.is_default() && own.is_leading()) {
                found.retain(|(_, foreign)| !foreign.says_unserved && absent_before.contains(&foreign.shard));
                timeout(ROUND, tell_all(&context.client, found)).await.ok();
            }
        }
        sleep(ROUND).await;
    }
}

/// What fails is due again in the next round.
async fn tell_all(client: &Client, collections: Vec<(Key, Foreign)>) {
    let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
    for ((namespace, name), Foreign { shard, .. }) in collections {
        let api = Api::<LogCollection>::namespaced(client.clone(), &namespace);
        let Some(collection) = api.get(&name).await.ok().filter(|found| shard_of(&found.metadata) == shard) else {
            continue;
        };
        // The version makes it fail if the label has been corrected meanwhile.
        let (version, status) = (collection.resource_version(), unserved(&collection, Timestamp::now()));
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version}, "status": status}));
        api.patch_status(&name, &params, &patch).await.ok();
    }
}

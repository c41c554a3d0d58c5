//! What all collections share.

use std::sync::Arc;

use kube::Client;
use kube::api::ObjectMeta;
use logcollection_archive::ArchiveWriter;
use logcollection_ingest::{Agents, NodeSlots, RateLimiter};
use tokio_util::sync::CancellationToken;

use super::run::AttachmentSlots;
use crate::alerts::Alerts;
use crate::metrics::Metrics;
use crate::neighbours::Neighbourhoods;
use crate::shard::{Shard, foreign_shard};
use crate::turns::Turns;
use crate::watch::Feeds;

pub struct Context {
    pub client: Client,
    pub turns: Arc<Turns>,
    pub log_client: Client,
    pub feeds: Feeds,
    pub neighbourhoods: Neighbourhoods,
    pub archive_writer: ArchiveWriter,
    pub metrics: Arc<Metrics>,
    pub opens: Arc<RateLimiter>,
    pub node_slots: Arc<NodeSlots>,
    pub attachment_slots: AttachmentSlots,
    pub agents: Option<Arc<Agents>>,
    /// Set if there is an Alertmanager.
    pub alerts: Option<Arc<Alerts>>,
    /// Where people reach the viewer.
    pub external_url: Option<url::Url>,
    pub cause_rules: logcollection_diagnosis::Rules,
    pub shard: Option<Arc<Shard>>,
    /// Cancelled once what the spool held has been taken up.
    pub resumed: CancellationToken,
    /// Cancelled once the catalogs of all stored collections, deleted ones too, have been loaded.
    pub catalogs_loaded: CancellationToken,
    pub shutdown: CancellationToken,
}

impl Context {
    /// The collection's shard, if that is not this replica's.
    pub fn foreign_shard<'a>(&self, collection: &'a ObjectMeta) -> Option<&'a str> {
        foreign_shard(self.shard.as_deref(), collection)
    }
}

//! Reads a Workflow's nodes, plain or compressed, and keeps those that have a pod.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::Value;

use super::daemons::Daemons;
use super::node_name::NodeName;
use super::raw_node::RawNode;
use super::standstill::Standstill;
use crate::Refusal;
use crate::json::Lenient;

const MAX_DECOMPRESSED_MIB: u64 = 64;
const BROTLI_BUFFER_BYTES: usize = 4096;

/// A node of type `Pod`.
#[derive(Debug)]
pub(super) struct Node {
    pub name: String,
    pub template: Option<String>,
    pub succeeded: bool,
    pub failed: bool,
    /// Its message, if that names a deadline.
    pub missed_deadline: Option<String>,
    /// `Pending` or `Running`, if it is either.
    pub active_as: Option<&'static str>,
    /// It has failed, and its status blames nothing but its pod.
    pub blames_pod: bool,
    /// Argo did not find its pod.
    pub lost_pod: bool,
    /// It has ended, and not without a pod having run.
    pub ran: bool,
    pub memoized: bool,
    pub daemon: bool,
    /// `argo stop` or `argo terminate` ended it.
    pub shut_down: bool,
    pub refusal: Option<Refusal>,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    /// How many failed pods Argo has replaced within this node.
    pub restarts: u32,
    /// How many nodes ran the same step before it.
    pub earlier_executions: u32,
    /// The containers of a `containerSet`.
    pub members: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Unavailable {
    #[error("Argo has offloaded the Workflow's nodes to its database")]
    Offloaded,
    #[error("the Workflow's status.compressedNodes is larger than {MAX_DECOMPRESSED_MIB} MiB when decompressed")]
    TooLarge,
    #[error("the Workflow's status.compressedNodes is not valid {0}")]
    Undecodable(&'static str),
}

/// The pod nodes by ID, and whether all nodes have come to rest.
pub(super) fn read(name: &str, workflow: &Value) -> Result<(BTreeMap<String, Node>, Option<Standstill>), Unavailable> {
    let status = &workflow["status"];
    let plain: BTreeMap<_, _> = status["nodes"].entries().map(|(id, node)| (id.clone(), RawNode::from(node))).collect();
    // Argo's own CLI fills `nodes` in, and may leave the other two fields set.
    let raw = match (status["compressedNodes"].text(), status["offloadNodeStatusVersion"].text()) {
        _ if !plain.is_empty() => plain,
        (Some(compressed), _) => decompress(compressed)?,
        (None, Some(_)) => return Err(Unavailable::Offloaded),
        (None, None) => plain,
    };
    let mut members = HashMap::<_, Vec<_>>::new();
    for (pod_node, container) in
        raw.values().filter(|node| node.kind == "Container").filter_map(|node| node.name.rsplit_once('.'))
    {
        members.entry(pod_node).or_default().push(container.to_owned());
    }
    let pod_nodes = raw.iter().filter(|(_, node)| node.kind == "Pod");
    let mut pod_nodes: Vec<_> = pod_nodes.map(|(id, node)| (NodeName::parse(name, &node.name), id, node)).collect();
    pod_nodes.sort_by(|(a, ..), (b, ..)| a.retries.cmp(&b.retries));
    let daemons = Daemons::of(workflow);
    let mut executions = HashMap::<String, u32>::new();
    let nodes = pod_nodes.into_iter().map(|(parsed, id, raw)| {
        let executions = executions.entry(parsed.identity).or_default();
        let succeeded = raw.phase == "Succeeded";
        // A node also fails when its pod cannot be made.
        let failed_in_pod = raw.shows_pod && raw.has_failed();
        let node = Node {
            name: raw.name.clone(),
            template: raw.template.clone(),
            succeeded,
            failed: raw.has_failed(),
            missed_deadline: raw.missed_deadline.clone(),
            active_as: ["Pending", "Running"].into_iter().find(|phase| raw.phase == *phase),
            blames_pod: raw.has_failed() && !raw.has_other_cause,
            lost_pod: raw.lost_pod,
            ran: !raw.memoized && (succeeded || failed_in_pod),
            memoized: raw.memoized,
            daemon: daemons.includes(raw, parsed.path.last().map_or(name, String::as_str)),
            shut_down: raw.shut_down,
            refusal: raw.started.zip(raw.refusal.clone()).map(|(since, message)| Refusal {
                since,
                last: None,
                message,
            }),
            started: raw.started,
            finished: raw.finished,
            restarts: raw.restarts,
            earlier_executions: *executions,
            members: members.remove(raw.name.as_str()).unwrap_or_default(),
        };
        *executions += 1;
        (id.clone(), node)
    });
    Ok((nodes.collect(), Standstill::of(name, workflow, &raw)))
}

fn decompress(encoded: &str) -> Result<BTreeMap<String, RawNode>, Unavailable> {
    let packed = BASE64_STANDARD.decode(encoded.trim()).map_err(|_| Unavailable::Undecodable("base64"))?;
    let undecodable = |_| Unavailable::Undecodable("gzip, zstd or brotli");
    let decoder: Box<dyn Read> = match packed.as_slice() {
        packed @ [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(packed)),
        packed @ [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::new(packed).map_err(undecodable)?),
        // Brotli has no magic number.
        packed => Box::new(brotli_decompressor::Decompressor::new(packed, BROTLI_BUFFER_BYTES)),
    };
    let mut limited = decoder.take((MAX_DECOMPRESSED_MIB << 20) + 1);
    let mut json = Vec::new();
    limited.read_to_end(&mut json).map_err(undecodable)?;
    if limited.limit() == 0 {
        return Err(Unavailable::TooLarge);
    }
    // The parser's own message could quote a parameter's value.
    serde_json::from_slice(&json).map_err(|_| Unavailable::Undecodable("JSON"))
}

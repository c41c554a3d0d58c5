//! Nodes that are compressed or offloaded.

use std::io::{self, Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::fixtures::*;
use crate::Workload;

const NODES: &str = r#"{"n": {"name": "wf[0].train", "type": "Pod", "phase": "Succeeded"}, "odd": 7}"#;
/// A node like the one above. The brotli crate in use cannot compress.
const BROTLI: &str =
    "G3YAICwOeBPz1EAXFnA6S/iXZG97CeV2lzosfS0SZta2RcqcQDrlwKElLaC25gf9ge85vByXlBS7NwusHt6RYMJIKRciwxSP4ZTMBN8P53ckHg==";

fn compressed(encoded: &str) -> Workload {
    parse(&merged(workflow(&[]), json!({"status": {"compressedNodes": encoded}})))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn each_of_argos_compressions_is_read() {
    let zstd = zstd::encode_all(NODES.as_bytes(), 1).unwrap();
    for encoded in [BASE64_STANDARD.encode(gzip(NODES)), BASE64_STANDARD.encode(zstd), BROTLI.to_owned()] {
        let workflow = compressed(&encoded);
        assert_eq!(workflow.unavailable, None);
        assert_eq!(workflow.unseen_pods(&[])[0].placement.step.as_deref(), Some("train"));
    }
}

#[test]
fn nodes_that_cannot_be_read_say_why() {
    let too_large = zstd::encode_all(io::repeat(b' ').take((64 << 20) + 1), 1).unwrap();
    let cases = [
        (compressed("not base64!"), "not valid base64"),
        (compressed(&BASE64_STANDARD.encode(&gzip(NODES)[..30])), "not valid gzip, zstd or brotli"),
        (compressed(&BASE64_STANDARD.encode(gzip("[1"))), "not valid JSON"),
        (compressed(&BASE64_STANDARD.encode(too_large)), "larger than 64 MiB"),
        (parse(&merged(workflow(&[]), json!({"status": {"offloadNodeStatusVersion": "fnv:1"}}))), "offloaded"),
    ];
    for (workflow, why) in cases {
        assert!(workflow.unavailable.as_ref().is_some_and(|said| said.contains(why)), "{why}: {workflow:?}");
    }
}

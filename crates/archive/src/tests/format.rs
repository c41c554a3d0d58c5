//! What others may rely on in the stored bytes.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_chunk_is_plain_zstd_and_a_commit_plain_json() {
    let folder = tempfile::tempdir().unwrap();
    let depot = depot(store(folder.path()), None);
    let run = open(&depot).await;
    write_up_to(&run, 10_000, 1000).await;
    finish(&depot, &run).await;

    let run_folder = folder.path().join("v1/ml_n1/nightly/train_r1");
    let commit = std::fs::read(files(&run_folder.join("commits"), ".json").last().unwrap()).unwrap();
    let commit: serde_json::Value = serde_json::from_slice(&commit).unwrap();
    let (log, chunk) = (&commit["logs"][0], &commit["logs"][0]["added"][0]);
    assert_eq!([&commit["epoch"], &chunk["lines"], &log["position"]["cursor"]["ordinal"]], [1, 10_000, 0]);

    let text =
        zstd::decode_all(std::fs::File::open(run_folder.join(chunk["name"].as_str().unwrap())).unwrap()).unwrap();
    assert!(text.starts_with(b"2027-01-15T08:00:00.000000000Z - F 0 0000000000000000\n"));
    assert_eq!(text.iter().filter(|byte| **byte == b'\n').count(), 10_000);
}

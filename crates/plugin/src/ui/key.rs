//! The key that a browser needs, and the port that it belongs to. Both are kept, so that links outlive the process.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use logcollection_server::secret::{derive, hex, is_same, random, random_bytes};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

/// Below the ports that systems give to outgoing connections, and those of Kubernetes' nodes.
const PORTS: std::ops::Range<u16> = 20_000..30_000;

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub port: u16,
    secret: String,
}

impl Settings {
    pub fn new() -> Result<Self> {
        let port = PORTS.start + u16::from_be_bytes(random_bytes()?) % (PORTS.end - PORTS.start);
        Ok(Self { port, secret: random()? })
    }

    /// Makes the file, for its owner alone, if it is missing or damaged.
    pub fn kept_in(home: &Path) -> Result<Self> {
        let folder = home.join(".kube/cache/logcollection");
        let path = folder.join("ui.json");
        if let Some(kept) = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            return Ok(kept);
        }
        let settings = Self::new()?;
        let write = || -> Result<()> {
            fs::create_dir_all(&folder)?;
            let mut file = NamedTempFile::new_in(&folder)?;
            file.write_all(&serde_json::to_vec(&settings)?)?;
            Ok(file.persist(&path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(settings)
    }

    /// A browser keeps a key for each port, and so the key of one opens no other.
    pub fn key_for(&self, port: u16) -> Result<Key> {
        Ok(Key { text: sign(&self.secret, &port.to_string()), challenge: random()? })
    }
}

/// A page never sends the key, but only a proof that holds for this process. An open tab goes on asking after `ui` has
/// stopped, and whoever takes the port next learns nothing from that.
#[derive(Clone)]
pub struct Key {
    pub text: String,
    pub challenge: String,
}

impl Key {
    pub fn is_proved_by(&self, proof: &[u8]) -> bool {
        is_same(proof, &sign(&self.text, &self.challenge))
    }
}

fn sign(key: &str, text: &str) -> String {
    hex(derive(key, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_outlives_its_process_and_a_proof_does_not() {
        let home = tempfile::tempdir().unwrap();
        let key = |port| Settings::kept_in(home.path()).unwrap().key_for(port).unwrap();
        let (first, second) = (key(1), key(1));
        assert!(first.text == second.text && first.text != key(2).text);
        let proof = sign(&first.text, &first.challenge);
        assert!(first.is_proved_by(proof.as_bytes()));
        assert!(!second.is_proved_by(proof.as_bytes()) && !first.is_proved_by(first.text.as_bytes()));

        fs::write(home.path().join(".kube/cache/logcollection/ui.json"), "{").unwrap();
        assert_ne!(key(1).text, first.text);
    }
}

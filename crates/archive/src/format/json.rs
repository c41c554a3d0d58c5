//! Commits, checkpoints and index pages: each is a line of JSON in one zstd frame, and states its format.

use object_store::path::Path;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::FORMAT;
use super::compression::{compress, compress_from, decompress};
use crate::{Error, Store};

/// A stream takes about 4 KiB of a checkpoint.
pub const MAX_JSON_BYTES: usize = 1 << 30;

pub trait Versioned {
    fn format(&self) -> u32;
}

pub fn encode(path: &Path, value: &impl Serialize) -> Result<Vec<u8>, Error> {
    let mut json = serde_json::to_vec(value).map_err(|error| Error::damaged(path, error))?;
    json.push(b'\n');
    compress(&json).map_err(|error| Error::damaged(path, error))
}

/// The same for a value of megabytes: it takes twice the time, and a tenth of the memory.
pub fn encode_large(path: &Path, value: &impl Serialize) -> Result<Vec<u8>, Error> {
    let write = |output: &mut dyn std::io::Write| {
        serde_json::to_writer(&mut *output, value)?;
        output.write_all(b"\n")
    };
    compress_from(write).map_err(|error| Error::damaged(path, error))
}

pub async fn read<T: DeserializeOwned + Versioned>(store: &Store, path: &Path) -> Result<T, Error> {
    let json = decompress(&store.get(path).await?, MAX_JSON_BYTES).map_err(|error| Error::damaged(path, error))?;
    decode(path, &json)
}

pub fn decode<T: DeserializeOwned + Versioned>(path: &Path, json: &[u8]) -> Result<T, Error> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let parsed = serde_json::from_slice::<T>(json);
    let format = match &parsed {
        Ok(value) => value.format(),
        Err(_) => serde_json::from_slice(json).map_or(FORMAT, |Version { format }| format),
    };
    if format > FORMAT {
        return Err(Error::NewerFormat { object: path.to_string(), format });
    }
    parsed.map_err(|error| Error::damaged(path, error))
}

/// Turns a missing or damaged object into `None`.
pub fn intact<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_lost() => Ok(None),
        Err(error) => Err(error),
    }
}

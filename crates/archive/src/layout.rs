//! Where things are: `v1/<namespace>_<namespace UID>/<collection>/<run>_<run UID>/...`, in the store and the spool alike.

use std::sync::Arc;

use memchr::memmem::Finder;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::{RunSummary, StreamFacts, StreamKey};

/// The version of this layout. Each object states the version of its own format.
pub(crate) const ROOT: &str = "v1";
/// A file name holds 255 bytes, and a workload's name alone may take 253.
const RUN_NAME_LENGTH: usize = 200;
const UID_LENGTH: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CollectionId {
    pub namespace: String,
    #[serde(rename = "namespaceUID")]
    pub namespace_uid: String,
    pub name: String,
}

impl CollectionId {
    pub(crate) fn parse(namespace_folder: &str, name: &str) -> Option<Self> {
        let (namespace, uid) = namespace_folder.split_once('_')?;
        Some(Self { namespace: namespace.into(), namespace_uid: uid.into(), name: name.into() })
    }

    pub(crate) fn path(&self) -> Path {
        Path::from(ROOT).join(format!("{}_{}", self.namespace, self.namespace_uid)).join(self.name.as_str())
    }

    /// Its name has no underscore, so it is never taken for a run.
    pub(crate) fn catalog(&self) -> Path {
        self.path().join("catalog")
    }

    pub(crate) fn catalog_file(&self, number: u64) -> Path {
        self.catalog().join(format!("{number:010}.jsonl.zst"))
    }

    pub fn matches(&self, namespace: Option<&str>, name: Option<&str>) -> bool {
        namespace.is_none_or(|it| it == self.namespace) && name.is_none_or(|it| it == self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct RunId {
    pub collection: CollectionId,
    pub(crate) folder: Arc<str>,
}

impl RunId {
    pub fn new(collection: CollectionId, name: &str, uid: &str) -> Self {
        Self { collection, folder: format!("{}_{}", plain(name, RUN_NAME_LENGTH), plain(uid, UID_LENGTH)).into() }
    }

    pub(crate) fn parse(collection: &CollectionId, folder: &str) -> Option<Self> {
        folder.contains('_').then(|| Self { collection: collection.clone(), folder: folder.into() })
    }

    pub(crate) fn path(&self) -> Path {
        self.collection.path().join(&*self.folder)
    }

    /// An object of this run, by its name relative to the run.
    pub(crate) fn object(&self, name: &str) -> Path {
        name.split('/').fold(self.path(), Path::join)
    }

    pub(crate) fn commits(&self) -> Path {
        self.object("commits")
    }

    pub(crate) fn checkpoints(&self) -> Path {
        self.object("checkpoints")
    }

    pub(crate) fn chunks(&self) -> Path {
        self.object("chunks")
    }

    pub(crate) fn packs(&self) -> Path {
        self.object("packs")
    }

    pub(crate) fn commit(&self, number: u64) -> Path {
        self.commits().join(format!("{number:010}.json.zst"))
    }

    /// In the order of a listing.
    pub(crate) fn checkpoint_copies(&self, number: u64) -> [Path; 2] {
        ["copy", "json"].map(|kind| self.checkpoints().join(format!("{number:010}.{kind}.zst")))
    }

    /// Present while the run is being removed. It lies among the checkpoints, which every reader lists anyway.
    pub(crate) fn tombstone(&self) -> Path {
        self.checkpoints().join("removed")
    }
}

impl std::fmt::Display for RunId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path().fmt(formatter)
    }
}

/// Tells from a run's folder alone whether the run may have some name or UID.
pub(crate) struct FolderPattern {
    name: String,
    uid: String,
    /// Runs that hold a job of this name are wanted too. With it, how that shows in a catalog's line.
    job: Option<(String, Finder<'static>)>,
}

impl FolderPattern {
    pub fn new(name_or_uid: &str) -> Self {
        Self { name: plain(name_or_uid, RUN_NAME_LENGTH), uid: plain(name_or_uid, UID_LENGTH), job: None }
    }

    pub fn or_job(self, name: Option<&str>) -> Self {
        Self { job: name.map(|name| (name.into(), Finder::new(&format!("/{name}\"")).into_owned())), ..self }
    }

    pub fn wants_jobs(&self) -> bool {
        self.job.is_some()
    }

    pub fn matches_job(&self, run: &RunSummary) -> bool {
        self.job.as_ref().is_some_and(|(name, _)| run.holds_job(name))
    }

    /// Without parsing the summary.
    pub fn may_match_job(&self, json: &[u8]) -> bool {
        self.job.as_ref().is_some_and(|(_, finder)| finder.find(json).is_some())
    }

    pub fn matches(&self, folder: &str) -> bool {
        folder.split_once('_').is_some_and(|(name, uid)| name == self.name || uid == self.uid)
    }
}

/// The number of a commit, a checkpoint or a catalog's file.
pub(crate) fn number_of(path: &Path) -> Option<u64> {
    path.filename()?.strip_suffix(".zst")?.split('.').next()?.parse().ok()
}

/// Names the chunks and pages of one stream.
#[derive(Clone)]
pub(crate) struct StreamFolder {
    /// Relative to the run.
    pub name: String,
    /// Two of Ray's files can share a folder, so each object's name says whose it is.
    pub tag: u32,
}

impl StreamFolder {
    pub fn new(key: &StreamKey, stream: &StreamFacts) -> Self {
        let id = stream.container_id.as_deref().and_then(|id| id.rsplit('/').next()).unwrap_or_default();
        let pod = format!("{}_{}", plain(&stream.pod, 100), plain(&stream.pod_uid, UID_LENGTH));
        let container = match &stream.file {
            Some(path) => format!(
                "{}_files/{}_{}",
                plain(&stream.container, 63),
                plain(path.rsplit('/').next().unwrap_or_default(), 64),
                stream.restart
            ),
            None => format!("{}_{}_{}", plain(&stream.container, 63), stream.restart, plain(id, 12)),
        };
        Self { name: format!("chunks/{pod}/{container}"), tag: crc32fast::hash(key.as_str().as_bytes()) }
    }

    /// Sorts before every object that starts at this record.
    pub fn before(&self, record: u64) -> String {
        format!("{}/{record:012}", self.name)
    }

    pub fn new_chunk(&self, first_record: u64, epoch: u64) -> Arc<str> {
        self.new_object(first_record, epoch, "log")
    }

    pub fn new_page(&self, first_record: u64, epoch: u64) -> Arc<str> {
        self.new_object(first_record, epoch, "index")
    }

    fn new_object(&self, first_record: u64, epoch: u64, kind: &str) -> Arc<str> {
        format!("{}-{epoch}-{:08x}-{:08x}.{kind}.zst", self.before(first_record), fastrand::u32(..), self.tag).into()
    }
}

pub(crate) fn new_pack_name(first_round: u64, epoch: u64) -> Arc<str> {
    format!("packs/{first_round:08}-{epoch}-{:08x}.zst", fastrand::u32(..)).into()
}

/// What the name of a chunk, a page or a pack says.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ObjectName {
    pub epoch: u64,
    /// Packs have none, and neither have the chunks of format 1.
    pub tag: Option<u32>,
}

impl ObjectName {
    pub fn of(path: &Path) -> Option<Self> {
        let mut fields = path.filename()?.strip_suffix(".zst")?.split('.').next()?.split('-');
        Some(Self {
            epoch: fields.nth(1)?.parse().ok()?,
            tag: fields.nth(1).and_then(|tag| u32::from_str_radix(tag, 16).ok()),
        })
    }
}

fn plain(text: &str, length: usize) -> String {
    text.chars().filter(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.')).take(length).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_from_a_node_cannot_shape_a_path() {
        let container_id = Some("vk://../..\\ü\n".into());
        let stream = StreamFacts { pod: "../p".into(), container: "c".into(), container_id, ..Default::default() };
        let folder = StreamFolder::new(&StreamKey::of_restart("p", "c", 0), &stream);
        let name = folder.new_chunk(7, 3);
        assert!(name.starts_with("chunks/..p_/c_0_../000000000007-3-"), "{name}");
        assert_eq!(ObjectName::of(&Path::from(&*name)), Some(ObjectName { epoch: 3, tag: Some(folder.tag) }));
    }
}

//! A store that a test can look into, damage and take down, be it a folder or a bucket.

use std::path::PathBuf;

use anyhow::ensure;
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::minio::{BUCKET, Minio};
use super::mount::Mount;
use crate::faults::proxy::Fault;
use crate::harness::{Operator, Scenario, eventually};

pub enum Store {
    Folder { path: PathBuf, files: LocalFileSystem, read_only: Option<Mount> },
    Bucket(Minio),
}

impl Store {
    pub fn folder(test: &Scenario) -> Self {
        let path = test.path("store");
        std::fs::create_dir(&path).unwrap();
        Self::Folder { files: LocalFileSystem::new_with_prefix(&path).unwrap(), path, read_only: None }
    }

    pub async fn minio(test: &Scenario) -> Self {
        Self::Bucket(Minio::start(test).await)
    }

    /// An operator that has not been started, with its spool in the scenario's `spool`.
    pub async fn operator(&self, test: &Scenario, args: &[&str]) -> Operator {
        let mut operator = test.operator().await;
        operator.args.push(format!("--spool={}", test.path("spool").display()));
        operator.args.extend(args.iter().map(ToString::to_string));
        if let Self::Bucket(minio) = self {
            operator.store = format!("s3://{BUCKET}/archive");
            operator.env.extend(minio.environment());
        }
        operator
    }

    pub async fn start_operator(&self, test: &Scenario, args: &[&str]) -> Operator {
        let mut operator = self.operator(test, args).await;
        operator.start().await;
        operator
    }

    /// Does nothing to a folder.
    pub fn disturb_network(&self, fault: Fault) {
        if let Self::Bucket(minio) = self {
            minio.proxy.set(fault);
        }
    }

    /// A folder turns read-only, as after a disk error. A bucket closes every connection.
    pub fn take_down(&mut self) {
        match self {
            Self::Folder { path, read_only, .. } => *read_only = Some(Mount::read_only(&path.join("v1"))),
            Self::Bucket(minio) => minio.proxy.set(Fault::Down),
        }
    }

    pub fn bring_back(&mut self) {
        match self {
            Self::Folder { read_only, .. } => *read_only = None,
            Self::Bucket(minio) => minio.proxy.set(Fault::None),
        }
    }

    fn client(&self) -> &dyn ObjectStore {
        match self {
            Self::Folder { files, .. } => files,
            Self::Bucket(minio) => &minio.client,
        }
    }

    /// All that is stored for a collection, in order of name.
    pub async fn objects(&self, collection: &str) -> Vec<ObjectMeta> {
        let list = async || Ok(self.client().list(None).try_collect::<Vec<_>>().await?);
        let mut objects = eventually("a listing of the store", list).await;
        objects.retain(|object| object.location.parts().any(|part| part.as_ref() == collection));
        objects.sort_by(|a, b| a.location.cmp(&b.location));
        objects
    }

    pub async fn chunks(&self, collection: &str) -> Vec<ObjectMeta> {
        let mut objects = self.objects(collection).await;
        objects.retain(|object| object.location.as_ref().ends_with(".log.zst"));
        objects
    }

    pub async fn read(&self, object: &Path) -> Vec<u8> {
        self.client().get(object).await.unwrap().bytes().await.unwrap().into()
    }

    pub async fn write(&self, object: &Path, content: Vec<u8>) {
        self.client().put(object, content.into()).await.unwrap();
    }

    pub async fn wait_chunk(&self, collection: &str) {
        eventually(&format!("a chunk of {collection}"), async || {
            ensure!(!self.chunks(collection).await.is_empty(), "there is none");
            Ok(())
        })
        .await;
    }

    pub async fn wait_empty(&self, collection: &str) {
        eventually(&format!("the logs of {collection} to be removed"), async || {
            let objects = self.objects(collection).await;
            ensure!(objects.is_empty(), "{} objects are left, such as {}", objects.len(), objects[0].location);
            Ok(())
        })
        .await;
    }

    /// Waits until the store holds no chunk that status does not count, nor the reverse. Returns their size.
    pub async fn wait_settled(&self, test: &Scenario, collection: &str) -> u64 {
        eventually(&format!("storedBytes of {collection} to be the size of its chunks"), async || {
            let size: u64 = self.chunks(collection).await.iter().map(|chunk| chunk.size).sum();
            let counted = test.wait_phase(collection, "Complete").await.totals.stored_bytes;
            ensure!(size == counted, "they have {size} bytes, and status says {counted}");
            Ok(size)
        })
        .await
    }
}

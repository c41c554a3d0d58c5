//! A folder or a bucket, behind the few requests that the archive makes.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use url::Url;

use crate::Error;
use crate::layout::ROOT;

/// One finished request, for metrics.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub operation: &'static str,
    pub took: Duration,
    pub failed: bool,
}

#[derive(Clone)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    folder: Option<PathBuf>,
    /// A file whose absence shows that the folder is not the one that we began to write to.
    marker: Option<Arc<std::path::Path>>,
    observer: Arc<dyn Fn(Request) + Send + Sync>,
    may_write: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl Store {
    /// A folder that exists, or an `s3://`, `gs://` or `az://` URL. Each cloud's usual variables configure it.
    pub fn open(location: &str) -> Result<Self, Error> {
        let refuse = |problem: String| Error::Location { location: location.into(), problem };
        if is_url(location) {
            return Ok(Self::over(open_bucket(location).map_err(refuse)?, None));
        }
        let folder = std::fs::canonicalize(location).map_err(|error| refuse(error.to_string()))?;
        if !folder.is_dir() {
            return Err(refuse("it is not a folder".into()));
        }
        let files = LocalFileSystem::new_with_prefix(&folder).map_err(|error| refuse(error.to_string()))?;
        Ok(Self::over(Arc::new(files.with_fsync(true).with_automatic_cleanup(true)), Some(folder)))
    }

    /// As `open`, but makes the folder if it is missing.
    pub fn create(location: &str) -> Result<Self, Error> {
        if !is_url(location) && !std::path::Path::new(location).exists() {
            let refuse =
                |error: std::io::Error| Error::Location { location: location.into(), problem: error.to_string() };
            std::fs::create_dir_all(location).map_err(refuse)?;
        }
        Self::open(location)
    }

    /// As `open`, for a store that several writers share.
    pub fn open_shared(location: &str) -> Result<Self, Error> {
        let problem = "shards and standbys need a bucket; a folder has one operator".into();
        if is_url(location) {
            Self::open(location)
        } else {
            Err(Error::Location { location: location.into(), problem })
        }
    }

    pub(crate) fn over(objects: Arc<dyn ObjectStore>, folder: Option<PathBuf>) -> Self {
        Self { objects, folder, marker: None, observer: Arc::new(|_| ()), may_write: Arc::new(|| true) }
    }

    /// From now on, a folder that is unmounted or moved counts as a store that is down. Otherwise it would be made
    /// anew, and what went into it would be lost when the real one came back.
    pub(crate) fn pinned(self) -> Result<Self, Error> {
        let Some(root) = self.folder.as_ref().map(|folder| folder.join(ROOT)) else { return Ok(self) };
        let marker = root.join(".store");
        if !marker.exists() {
            std::fs::create_dir_all(root).and_then(|()| std::fs::write(&marker, "")).map_err(Error::file(&marker))?;
        }
        Ok(Self { marker: Some(marker.into()), ..self })
    }

    pub fn observed_by(self, observer: impl Fn(Request) + Send + Sync + 'static) -> Self {
        Self { observer: Arc::new(observer), ..self }
    }

    pub fn writable_while(self, may_write: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { may_write: Arc::new(may_write), ..self }
    }

    pub fn folder(&self) -> Option<&std::path::Path> {
        self.folder.as_deref()
    }

    async fn observe<T>(
        &self,
        operation: &'static str,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T, Error> {
        if matches!(operation, "put" | "delete") && !(self.may_write)() {
            return Err(Error::NotLeading);
        }
        let start = Instant::now();
        let result = match self.marker.as_deref().filter(|marker| !marker.exists()) {
            Some(marker) => Err(Error::Vanished(marker.into())),
            None => request.await.map_err(Error::from),
        };
        let failed = result.as_ref().is_err_and(|error| operation != "get" || !error.is_not_found());
        (self.observer)(Request { operation, took: start.elapsed(), failed });
        result
    }

    pub(crate) async fn get(&self, path: &Path) -> Result<Bytes, Error> {
        self.observe("get", async { self.objects.get(path).await?.bytes().await }).await
    }

    pub(crate) async fn get_range(&self, path: &Path, range: Range<u64>) -> Result<Bytes, Error> {
        self.observe("get", self.objects.get_range(path, range)).await
    }

    pub(crate) async fn put(&self, path: &Path, content: Vec<u8>) -> Result<(), Error> {
        self.observe("put", self.objects.put(path, content.into())).await.map(drop)
    }

    /// Fails if the object exists.
    pub(crate) async fn put_new(&self, path: &Path, content: Vec<u8>) -> Result<(), Error> {
        self.observe("put", self.objects.put_opts(path, content.into(), PutMode::Create.into())).await.map(drop)
    }

    /// The objects under `prefix` in order, from just past `after`.
    pub(crate) async fn list(&self, prefix: &Path, after: Option<&Path>) -> Result<Vec<Path>, Error> {
        let listing = match after {
            Some(after) => self.objects.list_with_offset(Some(prefix), after),
            None => self.objects.list(Some(prefix)),
        };
        let mut paths: Vec<Path> = self.observe("list", listing.map_ok(|object| object.location).try_collect()).await?;
        paths.sort();
        Ok(paths)
    }

    pub(crate) async fn folders(&self, prefix: &Path) -> Result<Vec<String>, Error> {
        let listing = self.observe("list", self.objects.list_with_delimiter(Some(prefix))).await?;
        Ok(listing.common_prefixes.iter().filter_map(|path| path.filename().map(String::from)).collect())
    }

    pub(crate) async fn delete(&self, paths: Vec<Path>) -> Result<(), Error> {
        if paths.is_empty() {
            return Ok(());
        }
        let deletions =
            self.objects.delete_stream(futures::stream::iter(paths).map(Ok).boxed()).map(|result| match result {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => Ok(()),
                Err(error) => Err(error),
            });
        self.observe("delete", deletions.try_collect()).await
    }

    /// A folder store writes `name#1` and then renames it. A crash leaves that file behind, and no listing shows it.
    pub(crate) async fn delete_unfinished_uploads(&self, prefix: &Path) {
        let Some(folder) = self.folder.as_ref().map(|folder| folder.join(prefix.as_ref())) else { return };
        let clean = move || {
            for entry in walkdir::WalkDir::new(folder).contents_first(true).into_iter().flatten() {
                if entry.file_type().is_dir() {
                    std::fs::remove_dir(entry.path()).ok();
                } else if entry.file_name().as_encoded_bytes().contains(&b'#') {
                    std::fs::remove_file(entry.path()).ok();
                }
            }
        };
        tokio::task::spawn_blocking(clean).await.ok();
    }
}

/// A bucket's URL that lacks a slash must not become a local folder.
fn is_url(location: &str) -> bool {
    location.contains("://") || ["s3:", "gs:", "az:"].iter().any(|scheme| location.starts_with(scheme))
}

fn open_bucket(location: &str) -> Result<Arc<dyn ObjectStore>, String> {
    let url = Url::parse(location).map_err(|error| error.to_string())?;
    let bucket = url
        .host_str()
        .filter(|host| !host.is_empty())
        .ok_or("the URL names no bucket; write it as s3://bucket/prefix")?;
    let prefix = Path::from_url_path(url.path()).map_err(|error| error.to_string())?;
    // An error only means that the program chose its provider already.
    #[expect(deprecated, reason = "ring needs no C toolchain beyond cc, and is the provider that kube uses")]
    rustls::crypto::ring::default_provider().install_default().ok();
    // The writer retries for ever by itself, and has to hear of trouble soon in order to report it.
    let retry = RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
    fn under(prefix: Path, store: object_store::Result<impl ObjectStore>) -> Result<Arc<dyn ObjectStore>, String> {
        Ok(Arc::new(PrefixStore::new(store.map_err(|error| error.to_string())?, prefix)))
    }
    match url.scheme() {
        "s3" => under(prefix, AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry).build()),
        "gs" => under(prefix, GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket).with_retry(retry).build()),
        "az" => under(prefix, MicrosoftAzureBuilder::from_env().with_container_name(bucket).with_retry(retry).build()),
        _ => Err("give a folder, or an s3://, gs:// or az:// URL".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_location_is_refused_with_its_cause() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (location, cause) in [
            ("s3:/logs", "names no bucket"),
            ("ftp://logs", "give a folder"),
            (file.path().to_str().unwrap(), "not a folder"),
        ] {
            let error = Store::create(location).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}

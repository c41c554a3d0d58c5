//! Writes an export's files into a folder or a `.tar.gz`, and replaces nothing unasked.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::{NamedTempFile, TempPath};

use super::index::INDEX;
use super::layout::MANIFEST;

pub struct Destination {
    path: PathBuf,
    overwrite: bool,
    tarball: Option<Tarball>,
}

struct Tarball {
    builder: tar::Builder<GzEncoder<File>>,
    /// Renamed once it is whole.
    unfinished: TempPath,
    /// The folder that it unpacks into.
    top: PathBuf,
}

pub struct OpenFile {
    path: PathBuf,
    writer: BufWriter<File>,
}

impl OpenFile {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write_all(bytes).with_context(|| cannot_write(&self.path))
    }
}

impl Destination {
    /// Refuses before anything is written.
    pub fn folder<'a>(path: PathBuf, files: impl Iterator<Item = &'a str>, overwrite: bool) -> Result<Self> {
        if overwrite {
            // An earlier manifest must not vouch for this export if it fails halfway.
            let manifest = path.join(MANIFEST);
            remove(&manifest).with_context(|| cannot_write(&manifest))?;
        } else {
            files.chain([MANIFEST, INDEX]).try_for_each(|file| refuse_existing(&path.join(file)))?;
        }
        Ok(Self { path, overwrite, tarball: None })
    }

    pub fn tarball(folder: &Path, overwrite: bool) -> Result<Self> {
        let name = folder.file_name().context("with --tar, --out-dir must end in a name for the archive")?;
        let name = name.to_string_lossy();
        let top = name.strip_suffix(".tar.gz").filter(|top| !top.trim_matches('.').is_empty()).unwrap_or(&name);
        let path = folder.with_file_name(format!("{top}.tar.gz"));
        if !overwrite {
            refuse_existing(&path)?;
        }
        let created = fs::create_dir_all(parent(&path)).and_then(|()| NamedTempFile::new_in(parent(&path)));
        let (file, unfinished) = created.with_context(|| cannot_write(&path))?.into_parts();
        let builder = tar::Builder::new(GzEncoder::new(file, Compression::default()));
        Ok(Self { path, overwrite, tarball: Some(Tarball { builder, unfinished, top: top.into() }) })
    }

    pub fn create(&self, file: &str) -> Result<OpenFile> {
        let path = self.tarball.as_ref().map_or(&self.path, |tarball| &tarball.top).join(file);
        let create = || {
            if self.tarball.is_some() {
                // A tar header holds the size, which is certain only once the stream has been read.
                return tempfile::tempfile_in(parent(&self.path));
            }
            fs::create_dir_all(parent(&path))?;
            if self.overwrite {
                remove(&path)?;
            }
            File::create_new(&path)
        };
        let writer = BufWriter::with_capacity(64 << 10, create().with_context(|| cannot_write(&path))?);
        Ok(OpenFile { path, writer })
    }

    pub fn add(&mut self, OpenFile { path, writer }: OpenFile) -> Result<()> {
        let add = || {
            let mut file = writer.into_inner()?;
            let Some(tarball) = &mut self.tarball else { return Ok(()) };
            let mut header = tar::Header::new_gnu();
            header.set_size(file.stream_position()?);
            header.set_mode(0o644);
            header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
            file.rewind()?;
            tarball.builder.append_data(&mut header, &path, file)
        };
        add().with_context(|| cannot_write(&path))
    }

    /// Returns where the export is.
    pub fn finish(self) -> Result<PathBuf> {
        if let Some(Tarball { builder, unfinished, .. }) = self.tarball {
            builder.into_inner().and_then(GzEncoder::finish).with_context(|| cannot_write(&self.path))?;
            let rename = if self.overwrite { TempPath::persist } else { TempPath::persist_noclobber };
            rename(unfinished, &self.path).map_err(io::Error::from).with_context(|| cannot_write(&self.path))?;
        }
        Ok(self.path)
    }
}

/// An export that is a single file.
pub fn write_whole(path: &Path, bytes: &[u8], overwrite: bool) -> Result<()> {
    if !overwrite {
        refuse_existing(path)?;
    }
    let write = || {
        fs::create_dir_all(parent(path))?;
        if overwrite {
            remove(path)?;
        }
        File::create_new(path)?.write_all(bytes)
    };
    write().with_context(|| cannot_write(path))
}

fn refuse_existing(path: &Path) -> Result<()> {
    let is_free = path.symlink_metadata().is_err();
    ensure!(is_free, "{} exists; pass --overwrite, or another --out-dir", path.display());
    Ok(())
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

//! Makes a temporary archive of an export, so that every command can read it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use logcollection_analysis::{Placement, Pod, PodRecord, Termination};
use logcollection_api::{GapReason, StreamState};
use logcollection_archive::{
    Absence, Archive, ArchiveWriter, Batch, Ending, Fact, Facts, Gap, Limits, Output as StoredOutput, RunInfo,
    RunWriter, Store, StreamFacts, StreamKey, StreamWriter,
};
use logcollection_query::{GapRow, Output, RunRow, StreamRow, short_id};
use serde::Deserialize;
use tempfile::TempDir;

use super::index::{Clock, Entry, Header, INDEX, VERSION};
use super::layout::MANIFEST;
use crate::console::Console;

const BATCH_BYTES: u64 = 256 << 10;
/// A longer line is stored in pieces.
const MAX_RECORD_BYTES: u64 = 256 << 10;

pub struct Imported {
    pub archive: Archive,
    pub namespace: String,
    _folder: TempDir,
}

#[derive(Deserialize)]
struct Manifest {
    collection: String,
    run: RunRow,
    streams: Vec<ExportedStream>,
    errors: Vec<String>,
}

#[derive(Deserialize)]
struct ExportedStream {
    path: Option<String>,
    #[serde(flatten)]
    row: StreamRow,
}

type Entries = Box<dyn Iterator<Item = serde_json::Result<Entry>>>;

impl Imported {
    /// `None` if the place is no export.
    pub async fn open(place: &Path, console: &mut Console<'_>) -> Result<Option<Self>> {
        let is_tarball = place.is_file() && place.to_string_lossy().ends_with(".tar.gz");
        if !is_tarball && (!place.join(MANIFEST).is_file() || place.join("v1/.store").exists()) {
            return Ok(None);
        }
        let import = async {
            let unpacked = is_tarball.then(|| unpack(place)).transpose()?;
            let folder = match &unpacked {
                Some(unpacked) => std::fs::read_dir(unpacked)?.next().context("it is empty")??.path(),
                None => place.to_owned(),
            };
            import(&folder.canonicalize()?, console).await
        };
        import.await.map(Some).with_context(|| format!("cannot read the export {}", place.display()))
    }
}

fn private_folder() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("logcollection-").tempdir()
}

fn unpack(tarball: &Path) -> Result<TempDir> {
    let folder = private_folder()?;
    tar::Archive::new(flate2::read::GzDecoder::new(File::open(tarball)?)).unpack(&folder)?;
    Ok(folder)
}

/// An export may come from anyone, so none of its paths or links may lead out of it.
fn open_in(folder: &Path, path: &str) -> Result<BufReader<File>> {
    let file = folder.join(path).canonicalize().with_context(|| path.to_owned())?;
    ensure!(file.starts_with(folder) && file.is_file(), "{path} is no file of the export");
    Ok(BufReader::with_capacity(64 << 10, File::open(file).with_context(|| path.to_owned())?))
}

async fn import(folder: &Path, console: &mut Console<'_>) -> Result<Imported> {
    let manifest: Manifest = serde_json::from_reader(open_in(folder, MANIFEST)?).context(MANIFEST)?;
    manifest.errors.iter().for_each(|error| console.error(format_args!("when it was exported: {error}")));
    let (facts, keys, mut index) = match folder.join(INDEX).exists() {
        true => read_index(folder, &manifest).context(INDEX)?,
        false => {
            console.notice(format_args!(
                "Warning: this export has no {INDEX}, so its lines have no times of their own, and its pods no status."
            ));
            without_index(&manifest)
        }
    };

    let temporary = private_folder()?;
    let store = Store::open(&temporary.path().to_string_lossy())?;
    let limits = Limits { roll_after: Duration::MAX, store_reserve: Some(0), ..Limits::default() };
    let writer = ArchiveWriter::open(store.clone(), None, limits)?;
    let id = RunRow { collection: manifest.collection.clone(), ..manifest.run.clone() }.id();
    let run = writer.collection(&id.collection).open(&id);
    record_facts(&run, facts, &keys);
    for (ExportedStream { path, row }, key) in manifest.streams.iter().zip(&keys) {
        let log: Box<dyn BufRead> = match path {
            Some(path) => Box::new(open_in(folder, path)?),
            None => Box::new(io::empty()),
        };
        let is_absent = run.facts().streams.get(key).is_some_and(|facts| facts.absence.is_some());
        let copy = StreamCopy { log, stream: run.stream(key), batch: Batch::default(), is_absent };
        copy.run(row, &mut index).await.with_context(|| path.clone().unwrap_or_else(|| INDEX.into()))?;
    }
    writer.flush().await;
    Ok(Imported { archive: Archive::new(store), namespace: manifest.run.namespace, _folder: temporary })
}

/// The facts, the key of each of the manifest's streams, and their entries.
fn read_index(folder: &Path, manifest: &Manifest) -> Result<(Facts, Vec<StreamKey>, Index)> {
    let (mut lines, mut header) = (BufReader::new(zstd::Decoder::with_buffer(open_in(folder, INDEX)?)?), String::new());
    lines.read_line(&mut header)?;
    let Header { version, facts, streams } = serde_json::from_str(&header)?;
    ensure!(version == VERSION, "it is in version {version}, which this release cannot read; upgrade it");
    let facts = *facts.context("it holds no facts")?;
    let by_id = HashMap::<String, &StreamKey>::from_iter(facts.streams.keys().map(|key| (short_id(key), key)));
    let keys = Vec::from_iter(streams.iter().filter_map(|id| by_id.get(id).copied().cloned()));
    ensure!(keys.len() == manifest.streams.len() && facts.run.uid == manifest.run.uid, "it is of another export");
    let entries = lines.lines().map(|line| serde_json::from_str(&line.map_err(serde_json::Error::io)?));
    Ok((facts, keys, Index { entries: Box::new(entries), clock: Clock::default(), is_present: true }))
}

/// What the manifest alone says.
fn without_index(Manifest { run, streams, .. }: &Manifest) -> (Facts, Vec<StreamKey>, Index) {
    let RunRow { api_version, kind, name, uid, created, outcome, ended, .. } = run.clone();
    let run = RunInfo { api_version, kind, name, uid, created, outcome, ended, ..RunInfo::default() };
    let (mut facts, mut keys) = (Facts { run, ..Facts::default() }, Vec::new());
    for (number, ExportedStream { row, .. }) in streams.iter().enumerate() {
        let StreamRow { workload, step, role, index, attempt, child_attempt, node, file, restart, .. } = row.clone();
        let StreamRow { pod, pod_uid, container, .. } = row.clone();
        let record = Arc::make_mut(facts.pods.entry(pod_uid.clone()).or_insert_with(|| {
            let pod = Pod { name: pod.clone(), uid: pod_uid.clone(), node, ..Pod::default() };
            let placement = Placement { workload, step, role, index, attempt, child_attempt, ..Placement::default() };
            Arc::new(PodRecord { pod, placement, ..PodRecord::default() })
        }));
        if row.main {
            record.placement.main_container = Some(container.clone());
        }
        let exit = row.exit_code.map(|exit_code| Termination { exit_code, ..Termination::default() });
        let absence = (row.state == StreamState::NeverStarted).then_some(Absence::NeverStarted);
        let key = match file {
            Some(_) => StreamKey::of_file(&pod_uid, &container, &number.to_string()),
            None => StreamKey::of_container(&pod_uid, &container, &number.to_string()),
        };
        let stream = StreamFacts { pod, pod_uid, container, restart, exit, absence, file, ..StreamFacts::default() };
        facts.streams.insert(key.clone(), Arc::new(stream));
        keys.push(key);
    }
    (facts, keys, Index { entries: Box::new(std::iter::empty()), clock: Clock::default(), is_present: false })
}

/// The export may hold only some of the run's streams.
fn record_facts(run: &RunWriter, facts: Facts, keys: &[StreamKey]) {
    let stream = |key: &StreamKey| Fact::Stream { key: key.clone(), value: facts.streams.get(key).cloned() };
    keys.iter().map(stream).for_each(|fact| run.record(fact));
    // Nothing more will come, so a follow must not wait.
    run.record(Fact::Run(RunInfo { released: true, found: None, ..facts.run }));
    facts.pods.into_values().for_each(|record| run.record(Fact::Pod(record)));
    facts.findings.into_iter().for_each(|(key, value)| run.record(Fact::Finding { key, value: Some(value) }));
    facts.links.into_iter().for_each(|(key, value)| run.record(Fact::Link { key, value }));
    facts.diagnosis.into_iter().for_each(|diagnosis| run.record(Fact::Diagnosis(diagnosis)));
}

struct Index {
    entries: Entries,
    clock: Clock,
    is_present: bool,
}

/// Of one stream's file into the archive.
struct StreamCopy {
    log: Box<dyn BufRead>,
    stream: StreamWriter,
    batch: Batch,
    /// Its facts already say why it has no lines.
    is_absent: bool,
}

impl StreamCopy {
    async fn run(mut self, row: &StreamRow, index: &mut Index) -> Result<()> {
        let mut time = row.first_output.unwrap_or_default();
        while index.is_present {
            match index.entries.next().context("the index is cut short")?? {
                Entry::Line(step, output) => {
                    time = index.clock.advance(step);
                    while self.copy(time, output, MAX_RECORD_BYTES).await? == Some(false) {}
                }
                Entry::Part(step, output, bytes) => {
                    time = index.clock.advance(step);
                    self.copy(time, output, bytes.min(MAX_RECORD_BYTES)).await?;
                }
                Entry::Gap(gap) => self.add_gap(&gap),
                Entry::End => break,
            }
        }
        // All of the file if there is no index, and else whatever has been added to it by hand.
        while self.copy(time, None, MAX_RECORD_BYTES).await?.is_some() {}
        if !index.is_present {
            row.gaps.iter().for_each(|gap| self.add_gap(gap));
        }
        if self.is_absent {
            return Ok(());
        }
        // What was still growing must not pass for whole.
        let end =
            Gap { reason: GapReason::EndUnconfirmed, after: row.last_output, before: None, record: 0, found: time };
        self.batch.ending =
            Some(if row.state == StreamState::Live { Ending::Interrupted(end) } else { Ending::Finished });
        self.append().await
    }

    /// Takes up to a newline, or at most so many bytes. Returns whether that ended a line, unless the file is at its end.
    async fn copy(&mut self, time: Timestamp, output: Option<Output>, most: u64) -> Result<Option<bool>> {
        let mut text = Vec::new();
        if self.log.by_ref().take(most).read_until(b'\n', &mut text)? == 0 {
            return Ok(None);
        }
        let output = match output {
            Some(Output::Stdout) => StoredOutput::Stdout,
            Some(Output::Stderr) => StoredOutput::Stderr,
            None => StoredOutput::Unknown,
        };
        let ends_line = text.pop_if(|last| *last == b'\n').is_some();
        self.batch.records.push(time, output, ends_line, &text);
        if self.batch.records.bytes() >= BATCH_BYTES || self.batch.records.count() >= 4096 {
            self.append().await?;
        }
        Ok(Some(ends_line))
    }

    fn add_gap(&mut self, &GapRow { reason, after, before, found, .. }: &GapRow) {
        self.batch.gaps.push(Gap { reason, after, before, record: self.batch.records.count(), found });
    }

    async fn append(&mut self) -> Result<()> {
        let batch = std::mem::take(&mut self.batch);
        self.stream.append(&batch).await.map_err(|refusal| anyhow!("the temporary folder cannot take it: {refusal}"))
    }
}

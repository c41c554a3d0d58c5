//! A run's head: the state that its commits add up to. A checkpoint is a head, saved.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::FORMAT;
use super::commit::{Commit, LogChange, PartId, SegmentId, StoredFact};
use super::json::Versioned;
use super::lenient::Lenient;
use super::part::{Pack, Part};
use crate::facts::Subject;
use crate::log::add_gap;
use crate::store::{Geometry, Usage};
use crate::{Fact, Facts, Gap, Position, StreamKey};

/// A finding that comes and goes for a month must not keep a commit each time.
const MAX_KEPT_FOR_FINDINGS: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StreamHead {
    /// In order.
    #[serde(alias = "chunks")]
    pub parts: Vec<Part>,
    pub gaps: Vec<Lenient<Gap>>,
    pub position: Lenient<Position>,
    pub segment: Option<SegmentId>,
}

impl StreamHead {
    pub fn usage(&self, geometry: Geometry) -> Usage {
        self.parts.iter().map(|part| part.usage(geometry)).sum()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Head {
    pub format: u32,
    /// The number of the last commit; the first is 1.
    pub number: u64,
    pub epoch: u64,
    pub facts: StoredFacts,
    pub logs: BTreeMap<StreamKey, Arc<StreamHead>>,
    /// The packs that hold a part, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packs: Vec<Pack>,
    /// Commits that could not be read, and so are not part of this state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub damaged_commits: Vec<u64>,
    /// Commits that are never pruned: each that fenced a writer out, and each that first told of a finding.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    kept_commits: BTreeSet<u64>,
    /// The last commit in format 1. Its checkpoints do not say which commits are fences, so all of those are kept.
    #[serde(default)]
    kept_through: u64,
    /// The objects that the last commit made garbage.
    #[serde(skip)]
    pub garbage: Vec<Arc<str>>,
}

impl Versioned for Head {
    fn format(&self) -> u32 {
        self.format
    }
}

impl Head {
    /// Brings a head that was just read to the present format.
    pub fn upgraded(self) -> Self {
        let kept_through = if self.format == 1 { self.number } else { self.kept_through };
        Self { format: FORMAT, kept_through, ..self }
    }

    pub fn apply(&mut self, commit: &Commit) {
        let is_new_finding = |fact: &StoredFact| match &fact.value {
            Some(Fact::Finding { key, value: Some(_) }) => !self.facts.known.findings.contains_key(key),
            _ => false,
        };
        let tells_of_finding =
            self.kept_commits.len() < MAX_KEPT_FOR_FINDINGS && commit.facts.iter().any(is_new_finding);
        if commit.format == 1 {
            self.kept_through = commit.number;
        } else if tells_of_finding || (self.number > 0 && commit.epoch != self.epoch) {
            self.kept_commits.insert(commit.number);
        }
        (self.format, self.number, self.epoch) = (FORMAT, commit.number, commit.epoch);
        commit.facts.iter().for_each(|fact| self.facts.apply(fact.clone()));
        commit.logs.iter().for_each(|change| self.change_log(change));
        self.packs.extend(commit.packs.iter().cloned());
        self.garbage = commit.garbage.clone();
        if !self.packs.is_empty() && commit.logs.iter().any(|change| !change.removed.is_empty()) {
            let parts = self.logs.values().flat_map(|log| &log.parts);
            let used: HashSet<&str> = parts.filter(|part| part.is_packed()).map(|part| &*part.name).collect();
            self.garbage.extend(self.packs.extract_if(.., |pack| !used.contains(&*pack.name)).map(|pack| pack.name));
        }
        if self.facts.known.edits.deleted {
            (self.logs, self.packs, self.damaged_commits, self.facts.verbatim) = Default::default();
        }
    }

    fn change_log(&mut self, change: &LogChange) {
        let log = Arc::make_mut(self.logs.entry(change.stream.clone()).or_default());
        if !change.removed.is_empty() {
            // What is added replaces a part that starts where it does, so applying a trim twice changes nothing.
            let replaced = change.added.iter().map(|part| PartId::FirstRecord(part.span.first_record));
            let removed: HashSet<PartId> = change.removed.iter().cloned().chain(replaced).collect();
            let ids = |part: &Part| [PartId::FirstRecord(part.span.first_record), PartId::Name(part.name.clone())];
            log.parts.retain(|part| !ids(part).iter().any(|id| removed.contains(id)));
        }
        // A head holds thousands of these lists, so none keeps room to grow.
        log.parts.reserve_exact(change.added.len());
        log.parts.extend(change.added.iter().cloned());
        log.parts.sort_by_key(|part| part.span.first_record);
        log.parts.shrink_to_fit();
        change.gaps.iter().for_each(|gap| add_gap(&mut log.gaps, gap.clone()));
        if let Some(position) = &change.position {
            (log.position, log.segment) = (position.clone(), change.segment);
        }
    }

    pub fn skip_damaged(&mut self, number: u64) {
        self.damaged_commits.push(number);
        (self.format, self.number, self.garbage) = (FORMAT, number, Vec::new());
    }

    /// Whether a commit has to stay though a checkpoint covers it.
    pub fn keeps_commit(&self, number: u64) -> bool {
        number <= self.kept_through || self.kept_commits.contains(&number) || self.damaged_commits.contains(&number)
    }

    /// What the run's chunks, pages and packs take, with their folders.
    pub fn usage(&self, geometry: Geometry) -> Usage {
        let own = || self.logs.values().flat_map(|log| &log.parts).filter(|part| !part.is_packed());
        let mut folders = HashSet::new();
        for mut name in own().map(|part| &*part.name).chain(self.packs.iter().map(|pack| &*pack.name)) {
            while let Some((folder, _)) = name.rsplit_once('/')
                && folders.insert(folder)
            {
                name = folder;
            }
        }
        let packs = self.packs.iter().map(|pack| geometry.file(pack.stored_bytes));
        own().map(|part| part.usage(geometry)).chain(packs).sum::<Usage>() + geometry.folders(folders.len())
    }
}

/// A run's facts, with the JSON of each that this release does not wholly understand.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredFacts {
    pub known: Facts,
    verbatim: BTreeMap<Subject, Arc<Value>>,
}

impl StoredFacts {
    fn apply(&mut self, fact: StoredFact) {
        match (&fact.verbatim, &fact.value) {
            (Some(json), _) => drop(self.verbatim.insert(Subject::of_json(json), json.clone())),
            (None, Some(known)) => drop(self.verbatim.remove(&known.subject())),
            (None, None) => {}
        }
        fact.value.into_iter().for_each(|known| self.known.apply(known));
    }
}

impl Serialize for StoredFacts {
    /// The verbatim facts come last, so that they count for a release that understands them.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let verbatim = self.verbatim.values().map(|json| Lenient { value: None, verbatim: Some(json.clone()) });
        serializer.collect_seq(self.known.list().map(|fact| Some(fact).into()).chain(verbatim))
    }
}

impl<'de> Deserialize<'de> for StoredFacts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (json, mut facts) = (Box::<RawValue>::deserialize(deserializer)?, Self::default());
        // Format 1 has an object here, with a field for each kind of fact.
        if json.get().starts_with('{') {
            facts.known = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        } else {
            let list: Vec<StoredFact> = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
            list.into_iter().for_each(|fact| facts.apply(fact));
        }
        Ok(facts)
    }
}

//! What a reader asks for. The fields are also the parameters of the read API.

use std::ops::Range;

use jiff::Timestamp;
use logcollection_api::FailureClass;
use logcollection_archive::{CollectionId, RunFilter, RunId, Stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rows::Time;

/// Which collections. What is absent matches all.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub namespace: Option<String>,
    /// A namespace that was deleted and made again is stored under each of its UIDs.
    pub namespace_uid: Option<String>,
    pub name: Option<String>,
}

impl From<CollectionId> for Scope {
    fn from(id: CollectionId) -> Self {
        Self { namespace: Some(id.namespace), namespace_uid: Some(id.namespace_uid), name: Some(id.name) }
    }
}

impl Scope {
    /// Where it looks, to end a sentence.
    pub fn place(&self) -> String {
        let place = self.namespace.as_ref().map_or("any namespace".to_owned(), |name| format!("namespace {name}"));
        self.namespace_uid.iter().fold(place, |place, uid| format!("{place} with UID {uid}"))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct StreamSelector {
    /// The workload object, by name or UID
    pub run: Option<String>,
    /// Where the run is stored, if an earlier question has found that.
    #[serde(skip)]
    pub run_id: Option<RunId>,
    /// A job inside the run, as `Kind/name`
    pub workload: Option<String>,
    /// The retry of the job or the Argo step, from 0
    pub attempt: Option<u32>,
    /// The Argo step or Tekton task, as `streams` shows it, or a step that calls it
    pub step: Option<String>,
    /// The pod's role in its job, such as master or worker, in any case
    pub role: Option<String>,
    /// The pod's index within its role, from 0
    pub index: Option<u32>,
    /// The pod, by name or UID
    pub pod: Option<String>,
    /// The container, or several joined by commas
    pub container: Option<String>,
    /// The container's restart within its pod, from 0
    pub restart: Option<u32>,
}

impl StreamSelector {
    pub fn containers(&self) -> impl Iterator<Item = &str> {
        self.container.iter().flat_map(|names| names.split(','))
    }

    /// Whether it may leave out some of a run's streams.
    pub(crate) fn narrows(&self) -> bool {
        let Self { run: _, run_id: _, workload, attempt, step, role, index, pod, container, restart } = self;
        [workload, step, role, pod, container].iter().any(|name| name.is_some())
            || [attempt, index, restart].iter().any(|number| number.is_some())
    }

    /// Tries belong to steps, so this chooses the step and the attempt that made the chosen job.
    pub(crate) fn for_tries(&self, streams: &[Stream]) -> Self {
        let own =
            streams.iter().map(|stream| &stream.placement).filter(|it| Some(&it.workload) == self.workload.as_ref());
        let Some(last) = own.clone().next_back() else { return self.clone() };
        let attempt = own.clone().all(|other| other.attempt == last.attempt).then_some(last.attempt);
        Self { step: self.step.clone().or(last.step.clone()), attempt: self.attempt.or(attempt), ..self.clone() }
    }

    pub fn matches(&self, Stream { facts, placement, .. }: &Stream) -> bool {
        let has_role = |role: &str| placement.role.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(role));
        self.attempt.is_none_or(|attempt| attempt == placement.attempt)
            && self.workload.as_ref().is_none_or(|workload| *workload == placement.workload)
            && self.step.as_deref().is_none_or(|step| placement.is_in_step(step))
            && self.role.as_deref().is_none_or(has_role)
            && (self.index.is_none() || self.index == placement.index)
            && self.pod.as_ref().is_none_or(|pod| *pod == facts.pod || *pod == facts.pod_uid)
            && (self.container.is_none() || self.containers().any(|container| container == facts.container))
            // A file's number counts its replacements, not the container's restarts.
            && (facts.file.is_some() || self.restart.is_none_or(|restart| restart == facts.restart))
    }
}

/// Which of a collection's runs to list.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RunSelector {
    /// Only runs with this name or UID
    pub run: Option<String>,
    /// Only the newest so many
    pub limit: Option<usize>,
}

impl RunSelector {
    pub(crate) fn filter(&self) -> RunFilter {
        RunFilter { name_or_uid: self.run.clone(), newest: self.limit, or_job: false }
    }
}

/// Which runs to find, across collections.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RunQuery {
    /// A name, a UID or `KIND/NAME`: of a run or of a job inside one, or failing both, of a series
    pub run: Option<String>,
    /// Only runs that failed
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// Only runs that are stuck now; with `failed`, those that are either
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stuck: bool,
    /// Only runs that succeeded
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub succeeded: bool,
    /// Only runs that have not ended
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub active: bool,
    /// Only runs in which a pod has failed, whatever became of the run
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub with_failure: bool,
    /// Only runs that have each of these words, in any case, within a name, their kind, their state or their cause
    pub words: Option<String>,
    /// Only runs that go on, or that ended or printed at this time or later
    #[schemars(with = "Option<Time>")]
    pub since_time: Option<Timestamp>,
    /// Only runs that were created before this time
    #[schemars(with = "Option<Time>")]
    pub until_time: Option<Timestamp>,
    /// Only runs whose workload's labels match, in kubectl's syntax
    pub label_selector: Option<String>,
    /// Only runs whose first failure is of this class
    pub class: Option<FailureClass>,
    /// Only runs that had a pod on this node
    pub node: Option<String>,
    /// Only the runs of this series
    pub series: Option<String>,
    /// Only the newest so many
    pub limit: Option<usize>,
    /// List a run once for each collection that holds it, and not just for the one that has most of its logs
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub copies: bool,
}

impl RunQuery {
    pub(crate) fn has_conditions(&self) -> bool {
        let Self { run, failed, succeeded, since_time, until_time, label_selector, class, node, series, .. } = self;
        *failed
            || self.stuck
            || self.active
            || self.with_failure
            || *succeeded
            || since_time.or(*until_time).is_some()
            || class.is_some()
            || [run, label_selector, node, series, &self.words].iter().any(|text| text.is_some())
    }
}

/// What to search the chosen streams for.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SearchOptions {
    /// A regular expression. It is required
    pub pattern: Option<String>,
    /// `NAME/UID` of each run to search, joined by commas. Without it, every chosen run is searched, oldest first
    pub runs: Option<String>,
    /// Only lines of this time or later
    #[schemars(with = "Option<Time>")]
    pub since_time: Option<Timestamp>,
    /// Only lines before this time
    #[schemars(with = "Option<Time>")]
    pub until_time: Option<Timestamp>,
    /// Count the lines that match, and send none
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub count: bool,
    /// Give each record its line's `rank`
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ranks: bool,
}

impl SearchOptions {
    pub(crate) fn times(&self) -> Range<Timestamp> {
        self.since_time.unwrap_or(Timestamp::MIN)..self.until_time.unwrap_or(Timestamp::MAX)
    }
}

/// How to read the chosen streams.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ReadOptions {
    /// `time` merges the streams, each in its own order; `stream` sends one after the other
    pub order: Order,
    /// Read Ray's files too
    pub files: bool,
    /// Start with this many of each stream's last lines, counted before any filter
    pub tail: Option<u64>,
    /// Start each stream at its first line of this time or later
    #[schemars(with = "Option<Time>")]
    pub since_time: Option<Timestamp>,
    /// End each stream before its first line of this time or later
    #[schemars(with = "Option<Time>")]
    pub until_time: Option<Timestamp>,
    /// Take both times from the first failure of the chosen tries
    pub around_failure: bool,
    /// Only the lines of this global rank
    pub rank: Option<u32>,
    /// Only lines that match this regular expression
    pub include: Option<String>,
    /// No lines that match this regular expression
    pub exclude: Option<String>,
    /// Also this many lines before each match, at most 100
    pub before_context: Option<usize>,
    /// Also this many lines after each match, at most 100
    pub after_context: Option<usize>,
    /// `ID-NUMBER` for each stream, joined by dots: start it at that record. `tail` is then ignored
    pub resume: Option<String>,
    /// Go on sending what is stored, until the run ends
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub follow: bool,
    /// Leave out the containers of Argo's executor, unless they failed or are all that is chosen
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fold_executor: bool,
    /// Give each record its line's `rank`
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ranks: bool,
    /// Send the run's `facts` in `start`
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub facts: bool,
}

impl ReadOptions {
    pub fn filters(&self) -> bool {
        self.include.is_some() || self.exclude.is_some() || self.rank.is_some()
    }

    /// Whether it runs patterns over the lines, which can take far longer than sending them.
    pub fn is_costly(&self) -> bool {
        self.filters() || self.around_failure || self.ranks
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
pub enum Order {
    #[default]
    Time,
    Stream,
}

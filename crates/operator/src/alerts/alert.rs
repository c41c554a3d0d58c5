//! What people are told of a run that has failed or is stuck. None of it is a log's text.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use logcollection_analysis::{is_deadline, is_refusal};
use logcollection_api::{FailureClass, FirstFailure, StuckReason};
use logcollection_archive::{FailureNotice, RunId, RunSummary};
use logcollection_diagnosis::exited_when_told;
use logcollection_server::viewer_page;
use url::Url;

/// How long a failure's alert fires, once it has been delivered.
pub(super) const FAILURE_FIRES: SignedDuration = SignedDuration::from_hours(1);
/// A failure that no Alertmanager has taken by then is no longer news.
pub(super) const FAILURE_WAITS: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Failed,
    Stuck,
}

impl Topic {
    /// An Event's reason.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failed => "RunFailed",
            Self::Stuck => "RunStuck",
        }
    }
}

/// The same for as long as it is the same news, also after a restart.
#[derive(Clone, Debug, PartialEq)]
pub struct Alert {
    pub topic: Topic,
    pub run: RunId,
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    /// The failure's class, or what the run is stuck on.
    pub category: &'static str,
    pub since: Timestamp,
    pub verdict: String,
    /// When an Alertmanager first took a failure's alert.
    pub delivered: Option<Timestamp>,
}

impl Alert {
    pub fn of(run: &RunSummary, now: Timestamp) -> impl Iterator<Item = Self> {
        let info = &run.info;
        let alert = |topic, category, since, words: String, delivered| Self {
            topic,
            run: run.id.clone(),
            api_version: info.api_version.clone(),
            kind: info.kind.clone(),
            name: info.name.clone(),
            uid: info.uid.clone(),
            category,
            since,
            verdict: format!("{} {} {words}", info.kind, info.name),
            delivered,
        };
        let failed = info.notice.as_deref().and_then(|&FailureNotice { time, class, alerted }| {
            let lasts = now.duration_since(alerted.unwrap_or(time));
            let class = class.filter(|_| lasts < if alerted.is_some() { FAILURE_FIRES } else { FAILURE_WAITS })?;
            Some(alert(Topic::Failed, class.as_str(), time, describe_failure(class, run), alerted))
        });
        let stuck = info.stall().map(|stall| {
            let words = format!("is stuck: {}.", stall.describe_timelessly());
            alert(Topic::Stuck, stall.reason.as_str(), stall.since, words, None)
        });
        failed.into_iter().chain(stuck)
    }

    /// They identify it to Alertmanager.
    pub fn labels(&self) -> BTreeMap<&'static str, String> {
        let labels = [
            ("alertname", format!("LogCollection{}", self.topic.as_str())),
            ("severity", "warning".into()),
            ("namespace", self.run.collection.namespace.clone()),
            ("collection", self.run.collection.name.clone()),
            ("kind", self.kind.clone()),
            ("run", self.name.clone()),
            ("run_uid", self.uid.clone()),
            (if self.topic == Topic::Failed { "class" } else { "reason" }, self.category.into()),
        ];
        labels.into()
    }

    /// With the UID, because a name is often used again by the time that someone looks.
    pub fn command(&self) -> String {
        let (kind, namespace) = (self.kind.to_lowercase(), &self.run.collection.namespace);
        format!("kubectl logcollection why {kind}/{} -n {namespace} --run {}", self.name, self.uid)
    }

    /// `base` is where the operator is served, with or without the viewer's own path.
    pub fn link(&self, base: &Url) -> Url {
        let (mut link, collection) = (viewer_page(base), &self.run.collection);
        let place = [("namespace", &collection.namespace), ("collection", &collection.name), ("run", &self.uid)];
        link.query_pairs_mut().extend_pairs(place);
        link
    }
}

pub fn describe_failure(class: FailureClass, run: &RunSummary) -> String {
    let stall = run.info.stuck.as_ref().filter(|it| run.first_failure.is_none() || it.reason == StuckReason::Silent);
    let stall = stall.map(|stall| format!(" It had been stuck: {}.", stall.describe_timelessly())).unwrap_or_default();
    let Some(FirstFailure { pod, rank, node, exit_code, cause, .. }) = &run.first_failure else {
        // The workload's own words are left out, since they can quote a log.
        let how = if run.info.failure.as_deref().is_some_and(is_refusal) {
            ", because the API server refused a pod or another object that it needs"
        } else if run.info.failure.as_deref().is_some_and(is_deadline) {
            " at its deadline"
        } else {
            ", though no container is known to have"
        };
        return format!("failed ({class}){how}.{stall}");
    };
    let was_told = cause.as_ref().is_some_and(|cause| exited_when_told(cause, *exit_code));
    let cause = cause.as_ref().filter(|cause| *cause != class.as_str()).map(|cause| format!(": {cause}"));
    let who = rank.map_or("Pod".into(), |rank| format!("Rank {rank} in pod"));
    let node = node.as_ref().map(|node| format!(" on node {node}"));
    let exit = exit_code.map(|code| format!(", with exit code {code}"));
    let [cause, node, exit] = [cause, node, exit].map(Option::unwrap_or_default);
    let how = if was_told { "was told to stop, and exited 0".into() } else { format!("failed first{exit}") };
    format!("failed ({class}{cause}). {who} {pod}{node} {how}.{stall}")
}

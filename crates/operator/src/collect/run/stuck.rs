//! Has a live run assessed every so often, and stores whether it is stuck.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use kube::api::{Api, LogParams};
use logcollection_analysis::{Blockage, Hang, PodRecord, Refusal, Stall, Warning, blockages};
use logcollection_api::{Outcome, StreamState, StuckAfter, StuckReason};
use logcollection_archive::{Fact, RunInfo, Stream};
use logcollection_ingest::Trouble;
use logcollection_query::{Assessment, Circumstances, StuckDetector};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::attachments::Attachments;
use super::state::{Scope, TrackedRun};
use crate::panics::Task;
use crate::watch::Uid;

const SHORTEST_INTERVAL: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_INTERVAL: SignedDuration = SignedDuration::from_secs(30);
/// A blockage is passed over until it has been seen for so many intervals: a long pull may fail once, and then work.
const INTERVALS_TO_PERSIST: i32 = 2;
const DEADLINE: Duration = Duration::from_secs(120);
const MAX_CONFIRMED_STREAMS: usize = 8;
const CONFIRM_WITHIN: Duration = Duration::from_secs(10);
/// A line that is this much newer than the last stored one should have been read.
const READ_WITHIN: SignedDuration = SignedDuration::from_secs(5);
const TIMESTAMP_BYTES: i64 = 64;

#[derive(Default)]
pub struct StuckMonitor {
    detector: Option<StuckDetector>,
    assessing: Option<AbortOnDropHandle<(Option<StuckDetector>, Option<Assessment>)>>,
    next: Option<Timestamp>,
    blocked_since: HashMap<StuckReason, Timestamp>,
    attachments: Attachments,
}

impl StuckMonitor {
    /// When it needs a tick.
    pub fn due(&self) -> Option<Timestamp> {
        if self.assessing.is_some() { Some(Timestamp::MIN) } else { self.next }
    }
}

fn interval(after: StuckAfter) -> SignedDuration {
    let StuckAfter::For(limit) = after else { return LONGEST_INTERVAL };
    SignedDuration::try_from(limit / 5).unwrap_or(LONGEST_INTERVAL).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)
}

fn is_live(info: &RunInfo) -> bool {
    info.outcome == Outcome::Active || info.awaits_children
}

impl TrackedRun {
    pub(super) fn watch_progress(&mut self, scope: Scope) {
        let (after, info) = (scope.plan.settings.stuck_after, self.writer.facts().run.clone());
        if after == StuckAfter::Never || scope.plan.settings.suspend {
            self.monitor = StuckMonitor::default();
            if info.stall().is_some() {
                self.writer.record(Fact::Run(RunInfo { stuck: None, ..info }));
                let facts = self.writer.facts();
                let live = facts.pods.values().filter(|it| it.hang.is_some() && !it.pod.phase.is_finished());
                self.record_hangs(live.map(|record| (record.pod.uid.clone(), None)));
            }
            return;
        }
        if let Some(assessing) = &mut self.monitor.assessing {
            let Some(ended) = assessing.now_or_never() else { return };
            let (detector, assessment) = ended.unwrap_or_default();
            (self.monitor.detector, self.monitor.assessing) = (detector, None);
            assessment.into_iter().for_each(|assessment| self.record_assessment(assessment, scope));
        }
        let later = scope.now.checked_add(interval(after)).ok();
        if !is_live(&info) {
            self.monitor.attachments = Attachments::default();
            // A bar that was held back comes with the last lines, and then the failure is no hang.
            let decides_class = info.stuck.is_some() && info.notice.as_ref().is_some_and(|it| it.class.is_none());
            if decides_class && self.writer.snapshot().streams().iter().any(|it| it.state == StreamState::Live) {
                self.monitor.next = scope.now.checked_add(SHORTEST_INTERVAL).ok();
                return;
            }
            // One last look learns from the silence that came before the end.
            if self.monitor.next.take().is_some() && (self.monitor.detector.is_some() || decides_class) {
                self.assess(scope);
            }
            self.monitor.detector = None;
        } else if self.monitor.next.is_some_and(|next| next <= scope.now) {
            self.assess(scope);
            self.monitor.next = later;
        } else {
            self.monitor.next = self.monitor.next.into_iter().chain(later).min();
        }
    }

    /// `pods` are UIDs.
    fn record_hangs(&self, pods: impl IntoIterator<Item = (String, Option<Hang>)>) {
        for (uid, hang) in pods {
            let Some(record) = self.writer.facts().pods.get(&uid).cloned() else { continue };
            self.writer.record(Fact::Pod(Arc::new(PodRecord { hang, ..PodRecord::clone(&record) })));
        }
    }

    fn record_assessment(&mut self, assessment: Assessment, scope: Scope) {
        let Assessment { stall, to_attach, changed_pods, paces, was_mistaken, .. } = assessment;
        self.monitor.attachments.keep(to_attach, stall.is_some(), scope);
        self.record_hangs(changed_pods);
        let info = self.writer.facts().run.clone();
        // The kubelet words the same trouble in turns, such as ErrImagePull and ImagePullBackOff.
        let is_same = |(new, old): (&Stall, &Stall)| {
            !new.is_about_output() && (new.reason, &new.pods, new.until) == (old.reason, &old.pods, old.until)
        };
        let stands = !is_live(&info) || stall.as_ref().zip(info.stall()).is_some_and(is_same);
        let mut updated = RunInfo { paces, ..info.clone() };
        if was_mistaken {
            updated.stuck = None;
        } else if !stands {
            updated.stuck = stall.map(Box::new);
        }
        match (info.stall(), updated.stall()) {
            (None, Some(stall)) => tracing::info!(reason = stall.reason.as_str(), "a run is stuck"),
            (Some(_), None) => tracing::info!("a run is no longer stuck"),
            _ => {}
        }
        self.writer.record(Fact::Run(updated));
    }

    fn assess(&mut self, scope: Scope) {
        let is_cut_off =
            |trouble| matches!(trouble, Trouble::RestartUnproven | Trouble::Unreachable | Trouble::Forbidden);
        let is_informed = scope.watches.obstacle(&scope.deps.namespace).is_none();
        let circumstances = Circumstances {
            after: scope.plan.settings.stuck_after,
            now: scope.now,
            blockages: self.lasting_blockages(scope, is_informed),
            can_read: is_informed && !self.followers.troubles().any(is_cut_off),
            can_copy: !self
                .followers
                .troubles()
                .any(|it| matches!(it, Trouble::FilesForbidden | Trouble::FilesUnreadable)),
            attached: self.monitor.attachments.states(),
        };
        let new_detector = || StuckDetector::new(scope.analyzers.archive.clone(), scope.analyzers.history.clone());
        let mut detector = self.monitor.detector.take().unwrap_or_else(new_detector);
        let (writer, slots) = (self.writer.clone(), scope.analyzers.sample_slots.clone());
        let pods = Api::namespaced(scope.deps.context.client.clone(), &scope.deps.namespace);
        let mut guard = scope.analyzers.panics.guard(Task::StuckDetector);
        let assessing = async move {
            let _slot = slots.acquire().await;
            let run = writer.snapshot();
            let mut assessment =
                timeout(DEADLINE, detector.assess(&run, circumstances)).await.ok().and_then(Result::ok);
            if let Some(Assessment { stall: Some(stall), silent_streams, .. }) = &mut assessment
                && !are_silent_on_their_nodes(&pods, silent_streams, stall.since).await
            {
                assessment = None;
            }
            (Some(detector), assessment)
        };
        let guarded = async move { guard.catch(assessing).await.unwrap_or_default() };
        self.monitor.assessing = Some(AbortOnDropHandle::new(tokio::spawn(guarded.in_current_span())));
    }

    fn lasting_blockages(&mut self, scope: Scope, is_informed: bool) -> Vec<Blockage> {
        let facts = self.writer.facts();
        let warnings = |uids: &[Uid]| {
            let found = scope.watches.warnings.select([], uids).objects.into_iter().filter(|it| !it.deleted);
            Vec::from_iter(found.map(|warning| {
                let mut warning = Warning::clone(&warning.item);
                scope.plan.mask(&mut warning.event.message);
                warning
            }))
        };
        let mut refusals = Vec::new();
        for (job, workload) in self.jobs().filter_map(|job| Some((job, job.valid_workload()?))) {
            if workload.outcome != Outcome::Active || workload.suspended {
                continue;
            }
            let parts = job.parts(scope);
            let owners = Vec::from_iter(
                parts.iter().map(|part| &part.uid).chain([&workload.uid]).map(|uid| Uid::from(uid.as_str())),
            );
            let stated = workload.refusal().cloned().map(|mut refusal| {
                scope.plan.mask(&mut refusal.message);
                refusal
            });
            let announced = warnings(&owners).into_iter().filter_map(|warning| warning.refusal());
            refusals.extend(Refusal::join(stated.into_iter().chain(announced)).map(|it| (workload.title().into(), it)));
        }
        let of_pod = |record: &PodRecord| warnings(&[record.pod.uid.as_str().into()]);
        let mut found = blockages(&facts.pod_records(), of_pod, &refusals, scope.now);
        let seen = &mut self.monitor.blocked_since;
        seen.retain(|reason, _| is_informed && found.iter().any(|blockage| blockage.stall.reason == *reason));
        let persists = interval(scope.plan.settings.stuck_after) * INTERVALS_TO_PERSIST;
        found.retain(|Blockage { stall, .. }| {
            scope.now.duration_since(*seen.entry(stall.reason).or_insert(scope.now)) >= persists
                || facts.run.stall().is_some_and(|reported| reported.reason == stall.reason)
        });
        found
    }
}

/// A connection that hangs looks like a container with nothing to say, so the kubelet is asked for the last lines.
async fn are_silent_on_their_nodes(pods: &Api<core::Pod>, streams: &mut [Stream], since: Timestamp) -> bool {
    streams.sort_by_key(|stream| std::cmp::Reverse(stream.lines));
    // Ray's files are fetched anew each time, so no connection can hide their lines.
    let of_containers = streams.iter().filter(|stream| stream.facts.file.is_none());
    let questions = of_containers.take(MAX_CONFIRMED_STREAMS).map(async |stream| {
        let params = LogParams {
            container: Some(stream.facts.container.clone()),
            tail_lines: Some(1),
            limit_bytes: Some(TIMESTAMP_BYTES),
            timestamps: true,
            ..LogParams::default()
        };
        match timeout(CONFIRM_WITHIN, last_time(pods, &stream.facts.pod, &params)).await {
            Ok(Ok(None)) => true,
            // That is the time of a long line's last piece, whereas the time of its first is stored.
            Ok(Ok(Some(last))) => {
                stream.latest.is_some_and(|stored| last.duration_since(stored.max(since)) < READ_WITHIN)
            }
            // An agent reads where `pods/log` may never work.
            Ok(Err(_)) => stream.cursor.is_some_and(|cursor| cursor.node.is_some()),
            Err(_) => false,
        }
    });
    futures::future::join_all(questions).await.into_iter().all(|is_silent| is_silent)
}

async fn last_time(pods: &Api<core::Pod>, pod: &str, params: &LogParams) -> anyhow::Result<Option<Timestamp>> {
    let mut start = Vec::new();
    futures::AsyncReadExt::read_to_end(&mut Box::pin(pods.log_stream(pod, params).await?), &mut start).await?;
    Ok(String::from_utf8_lossy(&start).split_whitespace().next().map(str::parse).transpose()?)
}

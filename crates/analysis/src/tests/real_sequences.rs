//! Each change that real controllers made to a run's objects, trimmed, in the API server's order.
//! `docs/verification.md` has their versions.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;

use super::fixtures::*;
use super::real::places;
use crate::json::true_condition;
use crate::{Sighting, first_failure};

/// How far the watch of workloads is made to run behind that of pods, and ahead of it.
const LAG_SECONDS: i64 = 5;
const PREEMPTED: [(&str, &str); 5] = [
    ("kueue-jobset", "work[0]#0 work[1]#0 work[0]#1 work[1]#1 work[0]#2 work[1]#2"),
    ("kueue-jobset-exit-0", "work[0]#0 work[1]#0 work[0]#1 work[1]#1 work[0]#2 work[1]#2"),
    (
        "kueue-trainjob",
        "dataset-initializer[0]#0 node[0]#0 node[1]#0 node[0]#1 node[1]#1 node[0]#2 node[1]#2 node[0]#3 node[1]#3",
    ),
    ("kueue-job", "#0 #0 #1 #1 #2 #2"),
    (
        "kueue-mpijob",
        "launcher[0]#0 worker[0]#0 worker[1]#0 launcher[0]#1 worker[0]#1 worker[1]#1 \
         launcher[0]#2 worker[0]#2 worker[1]#2 launcher[0]#3 worker[0]#3 worker[1]#3",
    ),
];
const FAILED: [(&str, &str); 3] = [
    ("jobset-restarted", "leader[0]#0 work[0]#0 work[1]#0 leader[0]#1 work[0]#1 work[1]#1"),
    ("trainjob-restarted", "dataset-initializer[0]#0 node[0]#0 node[1]#0 dataset-initializer[0]#1 node[0]#1 node[1]#1"),
    ("argo-called-twice", "eval.run#0 train.run#0"),
];

#[derive(Clone, Deserialize)]
struct Change {
    /// In Unix seconds.
    seen: i64,
    #[serde(default)]
    gone: bool,
    object: Value,
}

impl Change {
    fn uid(&self) -> &str {
        self.object["metadata"]["uid"].as_str().unwrap()
    }

    fn is_pod(&self) -> bool {
        self.object["kind"] == "Pod"
    }
}

/// The first change makes the workload.
struct Sequence(Vec<Change>);

impl Sequence {
    fn read(name: &str) -> Self {
        let path = format!("{}/src/tests/real/sequences/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
        Self(std::fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect())
    }

    /// With the workload's changes arriving so much later than the pods'.
    fn delayed(&self, seconds: i64) -> Self {
        let mut changes = self.0.clone();
        changes[1..].iter_mut().filter(|change| !change.is_pod()).for_each(|change| change.seen += seconds);
        changes[1..].sort_by_key(|change| change.seen);
        Self(changes)
    }

    fn replay(&self) -> Run {
        self.replay_without(0..0)
    }

    /// The operator is down for the seconds in `outage`, and then lists what there is. Nothing may be found at any time.
    fn replay_without(&self, outage: Range<i64>) -> Run {
        let between = Vec::from_iter(self.0.iter().filter(|it| !it.is_pod()).map(|it| it.object.clone()));
        let mut run = Run::through(&self.0[0].object, &between, []);
        let (mut missed, mut changes) = (BTreeMap::new(), self.0.iter().peekable());
        while let Some(change) = changes.next() {
            if !outage.contains(&change.seen) {
                self.apply(&mut run, change, change.seen, Sighting::Deleted);
                continue;
            }
            missed.insert(change.uid(), change);
            if changes.peek().is_none_or(|next| next.seen >= outage.end) {
                let mut listed = Vec::from_iter(missed.values());
                listed.sort_by_key(|it| (it.is_pod(), !it.gone, it.object["metadata"]["creationTimestamp"].as_str()));
                listed.into_iter().for_each(|it| self.apply(&mut run, it, change.seen, Sighting::Lost));
            }
        }
        assert_eq!(run.reasons(run.now + LATE), NONE);
        run
    }

    fn apply(&self, run: &mut Run, change: &Change, now: i64, if_gone: Sighting) {
        run.now = now - at(0).as_second();
        if change.uid() == self.0[0].uid() {
            run.update(&change.object);
        } else if change.is_pod() && !(change.gone && if_gone == Sighting::Lost) {
            run.see(TestPod(change.object.clone()));
        }
        let deleted = run.records.iter_mut().filter(|record| change.gone && record.pod.uid == change.uid());
        deleted.for_each(|record| record.sighting = if_gone);
        assert_eq!(run.reasons(run.now), NONE);
    }

    /// Every span of time from one change to a later one, unless it hides several suspensions, which count as one.
    fn outages(&self) -> Vec<Range<i64>> {
        let times = BTreeSet::from_iter(self.0.iter().map(|change| change.seen));
        let workload = Vec::from_iter(self.0.iter().filter(|change| change.uid() == self.0[0].uid()));
        let is_suspended = |change: &Change| true_condition(&change.object, "Suspended").is_some();
        let suspensions = workload.windows(2).filter(|pair| !is_suspended(pair[0]) && is_suspended(pair[1]));
        let suspensions = Vec::from_iter(suspensions.map(|pair| pair[1].seen));
        let spans = times.iter().flat_map(|from| times.range(from..).map(|until| *from..until + 1));
        // The pods' deletions, which are what tells, follow within a second.
        let hides = |span: &Range<i64>, time: i64| span.contains(&time) || span.contains(&(time + 1));
        spans.filter(|span| suspensions.iter().filter(|time| hides(span, **time)).count() <= 1).collect()
    }
}

fn sorted_places(mut run: Run) -> String {
    run.records.sort_by_key(|record| {
        let place = &record.placement;
        (place.attempt, place.step.clone(), place.role.clone(), place.index)
    });
    places(&run)
}

#[test]
fn pods_are_placed_alike_whichever_watch_is_ahead() {
    for (name, expected) in PREEMPTED.into_iter().chain(FAILED) {
        let sequence = Sequence::read(name);
        for delay in [0, LAG_SECONDS, -LAG_SECONDS] {
            let run = sequence.delayed(delay).replay();
            assert_eq!(run.workload.as_ref().unwrap().unseen_pods(&run.known()), [], "{name}");
            assert_eq!(sorted_places(run), expected, "{name}, {delay} s later");
        }
    }
}

#[test]
fn a_preemption_is_no_failure_however_the_pods_exit() {
    for (name, _) in PREEMPTED {
        assert_eq!(first_failure(&Sequence::read(name).replay().known()), None, "{name}");
    }
}

#[test]
fn no_outage_joins_two_admissions_or_splits_one() {
    for name in ["kueue-jobset", "kueue-jobset-exit-0", "kueue-trainjob"] {
        let sequence = Sequence::read(name);
        let attempts = |run: Run| {
            let cut_short =
                run.records.into_iter().filter(|it| it.placement.role.as_deref() != Some("dataset-initializer"));
            BTreeMap::from_iter(cut_short.map(|record| (record.pod.uid, record.placement.attempt)))
        };
        let truth = attempts(sequence.replay());
        for outage in sequence.outages() {
            let found = attempts(sequence.replay_without(outage.clone()));
            let pairs = Vec::from_iter(BTreeSet::from_iter(found.iter().map(|(uid, attempt)| (truth[uid], *attempt))));
            let both_rise = |pair: &[(u32, u32)]| pair[0].0 < pair[1].0 && pair[0].1 < pair[1].1;
            assert!(pairs.windows(2).all(both_rise), "{name}, down {outage:?}: true and found attempts {pairs:?}");
        }
    }
}

#[test]
fn an_attempt_that_was_restarted_unseen_is_missed() {
    for name in ["jobset-restarted", "trainjob-restarted"] {
        let run = Sequence::read(name).replay_without(0..i64::MAX);
        let unseen = run.workload.as_ref().unwrap().unseen_pods(&run.known());
        assert_eq!(Vec::from_iter(unseen.iter().map(|pod| pod.placement.attempt)), [0], "{name}");
    }
}

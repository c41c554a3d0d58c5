//! What is missing or contradictory in a try, and so may make its verdict wrong.

use std::collections::{BTreeMap, BTreeSet};

use logcollection_api::{GapReason, StreamState};

use crate::tries::{EvidenceByLog, RunFacts, Try};
use crate::{Attempt, Certainty, Limit};

const MAX_NAMED_PODS: usize = 3;
/// A container has failed, and the end of its log is still on its way to the store.
pub(crate) const STILL_COLLECTING: &str = "StillCollecting";

pub(crate) fn of(run: &RunFacts, one: &Try, attempt: &Attempt, evidence: &EvidenceByLog) -> Vec<Limit> {
    let blamed = attempt.first_failure.as_ref().map(|failure| failure.pod_uid.as_str());
    let is_unsure = attempt.certainty.is_some_and(|certainty| certainty != Certainty::Clear);
    let mut pods = BTreeMap::<(&str, &str), BTreeSet<&str>>::new();
    let mut note = |reason, problem, pod| pods.entry((reason, problem)).or_default().insert(pod);
    for log in one.unseen.iter().map(|log| &run.logs[*log]) {
        note(GapReason::PodNotSeen.as_str(), "nothing is known of", log.pod);
    }
    for unit in one.units.iter().filter(|unit| blamed.is_some() && (unit.is_main || unit.has_failed())) {
        let (pod, is_blamed) = (unit.record.pod.name.as_str(), blamed == Some(&unit.record.pod.uid));
        let Some(index) = unit.log else {
            if unit.has_started() && unit.record.pod.creation.is_none() {
                note("NotStored", "no log is stored for", pod);
            }
            continue;
        };
        if run.logs[index].exit.is_some() && run.logs[index].state == StreamState::Live && unit.has_failed() {
            note(STILL_COLLECTING, "the last lines are still being collected from", pod);
        }
        // Any routine retry leaves an end unconfirmed. It matters only where an error is missing.
        let matters = |gap: &&GapReason| !gap.is_unconfirmed() || (is_unsure && is_blamed);
        for gap in run.logs[index].gaps.iter().filter(matters) {
            note(gap.as_str(), "output may be missing from", pod);
        }
        match evidence.get(&index) {
            None => note("NotRead", "too many logs to read, so only the status is known of", pod),
            Some(log) if log.damage.is_some() => note("Unreadable", "part of the log cannot be read for", pod),
            Some(log) if log.partial && is_unsure && is_blamed => {
                note("NotRead", "only the end of the log was read for", pod)
            }
            Some(_) => false,
        };
    }
    let mut limits = Vec::from_iter(pods.into_iter().map(|((reason, problem), pods)| Limit {
        reason: reason.into(),
        pod: pods.first().filter(|pod| pods.len() == 1 && !pod.is_empty()).map(|pod| (*pod).into()),
        message: format!("{problem} {}", name_some(&pods)),
    }));

    let own = BTreeSet::from_iter(one.units.iter().map(|unit| &unit.record.pod.uid));
    let findings = run.findings.iter().filter(|finding| finding.pod_uid.as_ref().is_some_and(|uid| own.contains(uid)));
    limits.extend(findings.map(|finding| Limit {
        reason: finding.reason.to_string(),
        pod: finding.pod.clone(),
        message: finding.message.clone(),
    }));
    let missed = run
        .not_collected
        .iter()
        .filter(|missed| missed.step == attempt.step && missed.attempt.is_none_or(|number| number == attempt.attempt));
    limits.extend(missed.map(|missed| Limit {
        reason: missed.reason.to_string(),
        pod: None,
        message: missed.message.clone(),
    }));
    limits
}

fn name_some(pods: &BTreeSet<&str>) -> String {
    let name =
        |pod: &&str| if pod.is_empty() { "a pod that came and went unseen".into() } else { format!("pod {pod}") };
    let named = Vec::from_iter(pods.iter().take(MAX_NAMED_PODS).map(name)).join(", ");
    match pods.len().saturating_sub(MAX_NAMED_PODS) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

//! A Job's `podFailurePolicy`: the first rule that matches a failed pod says what its failure means.

use serde_json::Value;

use crate::PodRecord;
use crate::json::Lenient;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Action {
    Ignore,
    Count,
    FailIndex,
    FailJob,
}

#[derive(Debug, Default)]
pub(super) struct FailurePolicy(Vec<(Requirement, Action)>);

#[derive(Debug)]
enum Requirement {
    ExitCodes {
        container: Option<String>,
        codes: Vec<i64>,
        is_in: bool,
    },
    /// `DisruptionTarget` is the only condition that is kept of a pod.
    Conditions {
        disruption: bool,
        others: bool,
    },
}

impl FailurePolicy {
    pub fn of(spec: &Value) -> Self {
        let rules = spec["podFailurePolicy"]["rules"].items().map(|rule| {
            let action = match rule["action"].text() {
                Some("FailJob") => Action::FailJob,
                Some("FailIndex") => Action::FailIndex,
                Some("Count") => Action::Count,
                _ => Action::Ignore,
            };
            (Requirement::of(rule), action)
        });
        Self(rules.collect())
    }

    /// Where it cannot be told whether a rule matches, the mildest action that may apply.
    pub fn action(&self, record: &PodRecord) -> Action {
        let mut mildest = Action::FailJob;
        for (requirement, action) in &self.0 {
            match requirement.is_met_by(record) {
                Some(true) => return mildest.min(*action),
                Some(false) => {}
                None => mildest = mildest.min(*action),
            }
        }
        mildest.min(Action::Count)
    }
}

impl Requirement {
    fn of(rule: &Value) -> Self {
        let exits = &rule["onExitCodes"];
        if let Some(operator @ ("In" | "NotIn")) = exits["operator"].text() {
            return Self::ExitCodes {
                container: exits["containerName"].text().map(str::to_owned),
                codes: exits["values"].items().filter_map(Value::as_i64).collect(),
                is_in: operator == "In",
            };
        }
        let is_disruption =
            |it: &Value| it["type"] == "DisruptionTarget" && it["status"].text().is_none_or(|it| it == "True");
        let conditions = || rule["onPodConditions"].items();
        let disruption = conditions().any(is_disruption);
        Self::Conditions { disruption, others: !disruption || !conditions().all(is_disruption) }
    }

    fn is_met_by(&self, record: &PodRecord) -> Option<bool> {
        match self {
            Self::Conditions { disruption: true, .. } if record.pod.disrupted => Some(true),
            Self::Conditions { others, .. } => (!others).then_some(false),
            Self::ExitCodes { container, codes, is_in } => {
                let named = record
                    .pod
                    .declared_containers()
                    .filter(|it| container.as_ref().is_none_or(|name| *name == it.name));
                let ends = Vec::from_iter(named.filter_map(|it| record.end_of(it)).filter(|end| end.exit_code != 0));
                let is_met = ends.iter().any(|end| codes.contains(&end.exit_code.into()) == *is_in);
                // The controller may have seen the true exit code, before the kubelet lost it.
                (!ends.iter().any(|end| end.is_guess())).then_some(is_met)
            }
        }
    }
}

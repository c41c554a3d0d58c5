//! Decides which object each `resource` step made. A name alone proves nothing: the object must be as old as the step.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use logcollection_api::NotCollectedReason as Reason;

use super::executor_log::is_refusal;
use super::{Child, Creation, Miss, Report};
use crate::{Container, ContainerState, Listing, ObjectKind, Objects, PodRecord, Sighting, Workload};

/// How long the executor's log may take, before weaker evidence has to do.
const WAIT_FOR_REPORT: SignedDuration = SignedDuration::from_secs(3);
/// How far the watch of the object's kind may be behind.
const WAIT_FOR_OBJECT: SignedDuration = SignedDuration::from_secs(5);
/// How long an executor that says nothing may take to create the object.
const WAIT_FOR_EXECUTOR: SignedDuration = SignedDuration::from_secs(60);
/// A container's times are by its node's clock, and an object's by the API server's.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(2);

/// One pod of a step, whose object has not been found yet.
pub struct Search<'a> {
    pub step: &'a PodRecord,
    pub creation: &'a Creation,
    pub report: Option<&'a Report>,
    /// Since the executor was seen to start, or since its report came.
    pub waited: SignedDuration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Conclusion {
    /// The step made nothing that could have pods, or nothing that the run does not have already.
    Nothing,
    Waiting,
    Found(Child),
    Missed(Miss),
}

impl PodRecord {
    /// What the step creates, once its executor may have started.
    pub fn creation_under_way(&self) -> Option<&Creation> {
        let main = self.pod.container(Creation::CONTAINER)?;
        let started = main.is_running() || self.has_exited(main) || self.sighting == Sighting::Lost;
        self.pod.creation.as_ref().filter(|_| started)
    }

    /// Whether its executor's log can grow no more.
    pub fn executor_has_ended(&self) -> bool {
        self.pod.phase.is_finished()
            || self.pod.container(Creation::CONTAINER).is_some_and(|main| self.has_exited(main))
    }
}

/// A conclusion for each search, which come oldest first. `taken` holds the UIDs of the run's children so far.
pub fn conclude(
    searches: &[Search],
    mut taken: HashSet<String>,
    namespace: &str,
    objects: &dyn Objects,
) -> Vec<Conclusion> {
    let conclude_one = |search: &Search| {
        let rivals = searches.iter().filter(|other| other.step.pod.uid != search.step.pod.uid && !other.was_refused());
        let conclusion = search.conclude(&rivals.collect::<Vec<_>>(), &taken, namespace, objects);
        if let Conclusion::Found(child) = &conclusion {
            taken.insert(child.uid.clone());
        }
        conclusion
    };
    searches.iter().map(conclude_one).collect()
}

impl Search<'_> {
    fn conclude(&self, rivals: &[&Search], taken: &HashSet<String>, home: &str, objects: &dyn Objects) -> Conclusion {
        let missed = |reason, message| Conclusion::Missed(Miss { reason, message });
        let has_waited = self.report.is_some() || self.waited >= WAIT_FOR_REPORT;
        let Some(kind) = self.kind() else { return self.not_found() };
        match self.namespace().filter(|namespace| *namespace != home) {
            _ if !kind.may_have_pods() => return Conclusion::Nothing,
            Some(namespace) if namespace.is_empty() || self.was_refused() => return Conclusion::Nothing,
            Some(_) if !has_waited => return Conclusion::Waiting,
            Some(namespace) => {
                let message = format!(
                    "{} is in namespace {namespace}, and a collection reads only its own. Put a LogCollection there.",
                    self.describe()
                );
                return missed(Reason::OtherNamespace, message);
            }
            None => {}
        }
        let listed = match objects.list(kind) {
            _ if self.was_refused() && self.name().is_none() => return Conclusion::Nothing,
            Listing::Pending => return Conclusion::Waiting,
            Listing::Forbidden(_) if self.was_refused() => return Conclusion::Nothing,
            Listing::Forbidden(resource) => return Conclusion::Missed(Miss::forbidden(&resource, home)),
            Listing::Listed(listed) => listed,
        };
        let free = || listed.iter().filter(|object| !taken.contains(&object.uid));
        let own =
            free().filter(|object| self.could_have_made(object) && !rivals.iter().any(|r| r.outbids(self, object)));
        if let Some(object) = own.min_by_key(|object| (object.created, &object.name)) {
            let others = || rivals.iter().filter(|rival| !rival.has_named() && rival.could_have_made(object));
            let is_sure = self.has_named() || (self.is_owner_of(object) && others().next().is_none());
            if !is_sure && !has_waited {
                return Conclusion::Waiting;
            }
            let ambiguous = !self.has_named() && others().any(|rival| rival.step.own().step != self.step.own().step);
            return Conclusion::Found(Child {
                kind: kind.clone(),
                name: object.name.clone(),
                uid: object.uid.clone(),
                ambiguous,
            });
        }
        let is_earlier = |object: &Workload| self.was_refused() || object.created <= self.earliest();
        match listed
            .iter()
            .filter(|object| Some(&*object.name) == self.name() && is_earlier(object))
            .max_by_key(|o| o.created)
        {
            None if self.was_refused() => Conclusion::Nothing,
            // A step that created an object did not find that name in use.
            Some(namesake) if self.was_refused() || (self.creation.may_exist && self.has_given_up()) => {
                if taken.contains(&namesake.uid) {
                    return Conclusion::Nothing;
                }
                let message =
                    format!("{} was there before the step. Give it a LogCollection of its own.", self.describe());
                missed(Reason::NotMadeByStep, message)
            }
            _ => self.not_found(),
        }
    }

    fn has_given_up(&self) -> bool {
        self.waited >= if self.report.is_some() { WAIT_FOR_OBJECT } else { WAIT_FOR_EXECUTOR }
    }

    fn not_found(&self) -> Conclusion {
        let message = match self.name() {
            _ if self.was_refused() => return Conclusion::Nothing,
            _ if !self.has_given_up() => return Conclusion::Waiting,
            Some(_) => format!("{}, as made by the step, was not found. It may have been deleted.", self.describe()),
            None => format!(
                "{} was not found: the executor's log is gone or does not name it. \
                 Set setOwnerReference on the step, or let Argo log at level info.",
                self.describe()
            ),
        };
        Conclusion::Missed(Miss { reason: Reason::ObjectNotFound, message })
    }

    fn could_have_made(&self, object: &Workload) -> bool {
        let fits = match (self.name(), &self.creation.generate_name) {
            (Some(name), _) => object.name == name,
            // The API server cuts a long prefix.
            (None, Some(prefix)) => {
                self.is_owner_of(object) && object.name.starts_with(&prefix[..prefix.floor_char_boundary(58)])
            }
            (None, None) => false,
        };
        fits && self.kind() == Some(object.kind())
            && !self.was_refused()
            && object.created >= self.earliest()
            && self.latest().is_none_or(|latest| object.created <= Some(latest))
    }

    /// Whether the object is this step's rather than `other`'s, going by what the executors said.
    fn outbids(&self, other: &Self, object: &Workload) -> bool {
        let is_later_try = other.step.pod.created < self.step.pod.created && self.step.pod.created < object.created;
        self.has_named() && self.could_have_made(object) && (!other.has_named() || is_later_try)
    }

    /// An owner reference names the Workflow, not the step.
    fn is_owner_of(&self, object: &Workload) -> bool {
        object.owners.iter().any(|owner| self.step.pod.owners.iter().any(|workflow| workflow.uid == owner.uid))
    }

    fn earliest(&self) -> Option<Timestamp> {
        let started = self.main().and_then(|main| match &main.state {
            ContainerState::Running { started_at } => *started_at,
            _ => self.step.end_of(main)?.started_at,
        });
        let needs_proof = !self.has_named() || self.creation.may_exist;
        let started = started.filter(|_| needs_proof).and_then(|started| started.checked_sub(CLOCK_SLACK).ok());
        self.step.pod.created.max(started)
    }

    fn latest(&self) -> Option<Timestamp> {
        let by = match self.report {
            // A generated name is never used twice.
            Some(Report::Made { .. }) if self.creation.generate_name.is_some() && self.creation.name.is_none() => {
                return None;
            }
            Some(Report::Made { time, .. }) => *time,
            _ => None,
        };
        // A pod that vanished unseen has no end, but its executor did not wait to create the object.
        let at_most =
            || self.earliest()?.checked_add(WAIT_FOR_EXECUTOR).ok().filter(|_| self.step.sighting != Sighting::Present);
        by.or_else(|| self.step.end_of(self.main()?)?.finished_at).or_else(at_most)?.checked_add(CLOCK_SLACK).ok()
    }

    fn main(&self) -> Option<&Container> {
        self.step.pod.container(Creation::CONTAINER)
    }

    fn has_named(&self) -> bool {
        matches!(self.report, Some(Report::Made { .. }))
    }

    /// The executor also leaves its error as the termination message.
    fn was_refused(&self) -> bool {
        let message = self.main().and_then(|main| self.step.end_of(main)?.message.as_deref());
        self.report == Some(&Report::Refused) || (!self.has_named() && message.is_some_and(is_refusal))
    }

    fn kind(&self) -> Option<&ObjectKind> {
        match self.report {
            Some(Report::Made { kind, .. }) => Some(kind),
            _ => self.creation.kind.as_ref(),
        }
    }

    fn namespace(&self) -> Option<&str> {
        match self.report {
            Some(Report::Made { namespace, .. }) => Some(namespace),
            _ => self.creation.namespace.as_deref(),
        }
    }

    fn name(&self) -> Option<&str> {
        match self.report {
            Some(Report::Made { name, .. }) => Some(name),
            _ => self.creation.name.as_deref(),
        }
    }

    fn describe(&self) -> String {
        match (self.kind().map(ObjectKind::name), self.name()) {
            (Some(kind), Some(name)) => format!("{kind}/{name}"),
            (kind, _) => format!("The step's {}", kind.unwrap_or("object")),
        }
    }
}

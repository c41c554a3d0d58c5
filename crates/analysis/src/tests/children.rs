//! Which object a `resource` step made. Steps start at 1, and end at 10.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::fixtures::*;
use crate::{Conclusion, ObjectKind, PodRecord, Report, Search, conclude};

const SOON: i64 = 0;
const LATER: i64 = 100;

fn step(node: &str, action: &str, metadata: Value, main: &str) -> TestPod {
    let manifest = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata}).to_string();
    let step = pod("Running", &format!("init:init=0 main={main}")).creating(action, json!({"manifest": manifest}));
    step.named(node, node).in_workflow(&format!("wf[0].{node}"))
}

fn generating(node: &str) -> TestPod {
    step(node, "create", json!({"generateName": "fit-"}), "running")
}

fn fixed(action: &str, main: &str) -> TestPod {
    step("a", action, json!({"name": "fit"}), main)
}

fn made(name: &str, seconds: i64) -> Option<Report> {
    let kind = ObjectKind::requested("Job", None).unwrap();
    Some(Report::Made { kind, namespace: "ml".into(), name: name.into(), time: Some(at(seconds)) })
}

fn object(name: &str, created: i64) -> Value {
    let metadata = json!({"name": name, "uid": format!("{name}@{created}"), "creationTimestamp": at(created)});
    merged(job(None, json!({}), json!({})), json!({"metadata": metadata}))
}

fn owned(name: &str, workflow: &str) -> Value {
    let owner = json!({"kind": "Workflow", "name": workflow, "uid": format!("uid-{workflow}")});
    merged(object(name, 2), json!({"metadata": {"ownerReferences": [owner]}}))
}

fn outcomes(steps: &[(TestPod, Option<Report>)], objects: &[Value], waited: i64) -> Vec<String> {
    let run = Run::of(&workflow(&[]), steps.iter().map(|(step, _)| step.clone()));
    let searches = run.records.iter().zip(steps).map(|(step, (_, report)): (&PodRecord, _)| Search {
        step,
        creation: step.creation_under_way().unwrap(),
        report: report.as_ref(),
        waited: SignedDuration::from_secs(waited),
    });
    let objects: Vec<_> = objects.iter().map(|object| Arc::new(parse(object))).collect();
    let describe = |conclusion| match conclusion {
        Conclusion::Found(child) => format!("{}{}", child.uid, if child.ambiguous { "?" } else { "" }),
        Conclusion::Missed(miss) => miss.reason.to_string(),
        other => format!("{other:?}"),
    };
    conclude(&searches.collect::<Vec<_>>(), Default::default(), "ml", &objects).into_iter().map(describe).collect()
}

fn outcome(step: TestPod, report: Option<Report>, objects: &[Value], waited: i64) -> String {
    outcomes(&[(step, report)], objects, waited).remove(0)
}

#[test]
fn nothing_is_sought_before_the_executor_starts() {
    assert_eq!(Run::of(&workflow(&[]), [fixed("create", "waiting")]).records[0].creation_under_way(), None);
}

#[test]
fn a_generated_name_needs_the_log_or_an_owner_reference() {
    let strangers = [object("fit-x", 2), owned("fit-y", "other"), owned("eval-z", "wf")];
    assert_eq!(outcome(generating("a"), None, &strangers, SOON), "Waiting");
    assert_eq!(outcome(generating("a"), Some(Report::Silent), &strangers, LATER), "ObjectNotFound");
    assert_eq!(outcome(generating("a"), made("fit-x", 2), &strangers, SOON), "fit-x@2");
    assert_eq!(outcome(generating("a"), None, &[owned("fit-y", "wf")], SOON), "fit-y@2");
}

#[test]
fn an_object_that_the_log_names_is_waited_for() {
    assert_eq!(outcome(generating("a"), made("fit-x", 2), &[], SOON), "Waiting");
    assert_eq!(outcome(generating("a"), made("fit-x", 2), &[], LATER), "ObjectNotFound");
}

#[test]
fn a_fixed_name_alone_counts_once_the_log_has_had_its_time() {
    assert_eq!(outcome(fixed("create", "running"), None, &[object("fit", 2)], SOON), "Waiting");
    assert_eq!(outcome(fixed("create", "running"), None, &[object("fit", 2)], LATER), "fit@2");
    assert_eq!(outcome(fixed("create", "0"), Some(Report::Silent), &[object("fit", 2)], SOON), "fit@2");
}

#[test]
fn a_namesake_from_before_or_after_the_step_is_not_taken() {
    let (earlier, later) = (object("fit", -1), object("fit", 30));
    let both = [earlier.clone(), later.clone()];
    assert_eq!(outcome(fixed("create", "0"), Some(Report::Silent), &both, LATER), "ObjectNotFound");
    assert_eq!(outcome(fixed("create", "running"), made("fit", 2), &both, LATER), "ObjectNotFound");
    assert_eq!(outcome(fixed("apply", "0"), made("fit", 2), &both, LATER), "NotMadeByStep");
    assert_eq!(outcome(fixed("create", "0"), made("fit", 2), &[later, object("fit", 2), earlier], SOON), "fit@2");
}

#[test]
fn a_step_that_was_refused_made_nothing_however_new_the_namesake() {
    assert_eq!(outcome(fixed("create", "1"), Some(Report::Refused), &[object("fit", 1)], SOON), "NotMadeByStep");
    assert_eq!(outcome(fixed("create", "1"), Some(Report::Refused), &[], SOON), "Nothing");
    let message = json!({"state": {"terminated": {"message": "Error from server (AlreadyExists): exists"}}});
    let gone = fixed("create", "1").patch("status", "main", message);
    assert_eq!(outcome(gone, Some(Report::Silent), &[object("fit", 1)], LATER), "NotMadeByStep");
}

#[test]
fn tries_that_share_a_name_each_get_their_own() {
    let try_ = |node, created| step(node, "create", json!({"name": "fit"}), "1").created(created);
    let both_made = [(try_("a(0)", 0), made("fit", 2)), (try_("a(1)", 3), made("fit", 4))];
    assert_eq!(outcomes(&both_made, &[object("fit", 4), object("fit", 2)], SOON), ["fit@2", "fit@4"]);
    assert_eq!(outcomes(&both_made, &[object("fit", 4)], LATER), ["ObjectNotFound", "fit@4"]);
    let second_refused = [(try_("a(0)", 0), made("fit", 2)), (try_("a(1)", 2), Some(Report::Refused))];
    assert_eq!(outcomes(&second_refused, &[object("fit", 2)], SOON), ["fit@2", "Nothing"]);
}

#[test]
fn parallel_steps_with_one_prefix_are_told_apart_by_their_logs_or_not_at_all() {
    let objects = [owned("fit-x", "wf"), owned("fit-y", "wf")];
    let silent = [(generating("a"), None), (generating("b"), None)];
    assert_eq!(outcomes(&silent, &objects, SOON), ["Waiting", "Waiting"]);
    assert_eq!(outcomes(&silent, &objects, LATER), ["fit-x@2?", "fit-y@2?"]);
    let one_speaks = [(generating("a"), None), (generating("b"), made("fit-x", 2))];
    assert_eq!(outcomes(&one_speaks, &objects, SOON), ["fit-y@2", "fit-x@2"]);
    let a_loop = [(generating("a(0:x)"), None), (generating("a(1:y)"), None)];
    assert_eq!(outcomes(&a_loop, &objects, LATER), ["fit-x@2", "fit-y@2"]);
}

#[test]
fn another_namespace_is_never_followed() {
    let abroad = step("a", "create", json!({"name": "fit", "namespace": "other"}), "0");
    assert_eq!(outcome(abroad, Some(Report::Silent), &[object("fit", 2)], SOON), "OtherNamespace");
}

//! Finds the `steps` and `dag` templates that declare sidecars. Argo accepts them, and never runs the sidecars.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::json::Lenient;

const MAX_TEMPLATES: usize = 50;
const MAX_NAME_BYTES: usize = 128;
const KINDS: [&str; 4] = ["Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate", "CronWorkflow"];

pub(crate) fn holds_templates(object: &Value) -> bool {
    object["apiVersion"].text().is_none_or(|api_version| api_version.starts_with("argoproj.io/"))
        && KINDS.iter().any(|kind| object["kind"] == *kind)
}

/// A message for each such template. `title` is the object's `Kind/name`.
pub(crate) fn ignored_sidecars(title: &str, object: &Value) -> Vec<String> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let specs = [spec, &spec["workflowSpec"], &status["storedWorkflowTemplateSpec"]];
    // Defaults are meant for the templates that have a pod, though Argo may copy them into all.
    let is_default =
        |template: &Value| specs.iter().any(|spec| spec["templateDefaults"]["sidecars"] == template["sidecars"]);
    let stored = status["storedTemplates"].entries().map(|(_, template)| template).filter(|stored| !is_default(stored));
    let templates = specs.iter().flat_map(|spec| spec["templates"].items()).chain(stored);
    // An inline template goes by the name of its step.
    let mut pending: Vec<_> = templates.filter_map(|template| Some((template["name"].text()?, template))).collect();
    let mut found = BTreeMap::new();
    while let Some((name, template)) = pending.pop() {
        let form = ["steps", "dag"].into_iter().find(|form| !template[form].is_null());
        if let Some(form) = form.filter(|_| template["sidecars"].items().next().is_some()) {
            found.insert(&name[..name.floor_char_boundary(MAX_NAME_BYTES)], form);
        }
        let steps = template["steps"].items().flat_map(Lenient::items).chain(template["dag"]["tasks"].items());
        pending.extend(steps.filter_map(|step| Some((step["name"].text()?, step.get("inline")?))));
    }
    let message = |(name, form)| {
        format!(
            "Template {name:?} of {title} declares sidecars, which Argo never runs for a {form} template. \
             Use a daemon step: move each into a template with `daemon: true`, and run that first."
        )
    };
    found.into_iter().take(MAX_TEMPLATES).map(message).collect()
}

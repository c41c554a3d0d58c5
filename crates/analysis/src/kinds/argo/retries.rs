//! Finds how often a `Retry` node may run its step again.

use serde_json::Value;

use super::raw_node::RawNode;
use crate::json::Lenient;

/// `None` if it has no limit, if that is an expression, or if its template cannot be found.
pub(super) fn retry_limit(workflow: &Value, node: &RawNode) -> Option<u32> {
    let (status, name) = (&workflow["status"], node.template.as_deref()?);
    let spec = Some(&status["storedWorkflowTemplateSpec"]).filter(|it| !it.is_null()).unwrap_or(&workflow["spec"]);
    let template = match node.template_scope.as_deref().filter(|scope| !scope.starts_with("local/")) {
        Some(scope) => status["storedTemplates"].get(format!("{scope}/{name}"))?,
        None => spec["templates"].items().find(|template| template["name"] == name)?,
    };
    let strategies = [template, &spec["templateDefaults"], spec].map(|place| &place["retryStrategy"]);
    let limit = &strategies.into_iter().find(|strategy| !strategy.is_null())?["limit"];
    limit.count().or_else(|| limit.text()?.parse().ok())
}

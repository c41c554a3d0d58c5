//! Finds the line in which Argo's executor names the object that it made, in the formats of Argo 2.7 to 4.

use std::collections::HashMap;

use serde_json::Value;

use super::{Creation, Report};
use crate::ObjectKind;
use crate::json::Lenient;
use crate::object_kind::is_name;

/// What kubectl prints when the name is taken, and what the executor puts before any of kubectl's errors.
const REFUSALS: [&str; 2] = ["(AlreadyExists)", "no more retries "];

pub(super) fn is_refusal(text: &str) -> bool {
    REFUSALS.iter().any(|refusal| text.contains(refusal))
}

impl Creation {
    /// Reads one line of the executor's log, which begins with the kubelet's timestamp.
    ///
    /// Other lines quote the manifest, which may hold any text, so only a line's own fields count.
    pub fn read_log_line(&self, line: &str) -> Option<Report> {
        let (time, text) = line.trim_end().split_once(' ')?;
        let fields = fields(text);
        let field = |name: &str| fields.get(name).map(String::as_str);
        let message = field("msg").unwrap_or_default();
        let is_error = field("level").is_none_or(|level| ["error", "fatal"].contains(&&*level.to_ascii_lowercase()));
        if is_error && is_refusal(text) {
            return Some(Report::Refused);
        }
        let (namespace, resource, link) = match message.split(' ').collect::<Vec<_>>().as_slice() {
            ["Resource"] => (field("namespace").unwrap_or_default(), field("resource")?, field("selfLink")),
            ["Resource:", object, "SelfLink:", link] => {
                let (namespace, resource) = object.strip_suffix('.')?.split_once('/')?;
                (namespace, resource, Some(*link))
            }
            // These repeat while the step waits, so they outlast a rotation of the log.
            ["Waiting", "for", "resource", "resulted", ..] => (field("namespace")?, field("name")?, None),
            ["Waiting", "for", "resource", resource, "in", "namespace", namespace, ..] => (*namespace, *resource, None),
            [object] => object.split_once('/').map(|(namespace, resource)| (namespace, resource, None))?,
            _ => return None,
        };
        let (qualified_kind, name) = resource.split_once('/')?;
        let (kind, group) = qualified_kind.split_once('.')?;
        let kind = match &self.kind {
            Some(declared) => declared.is(group, kind).then(|| declared.clone()),
            None => logged_kind(group, kind, link),
        }?;
        let valid = is_name(name) && (namespace.is_empty() || is_name(namespace));
        valid.then(|| Report::Made { kind, namespace: namespace.into(), name: name.into(), time: time.parse().ok() })
    }
}

/// Only the link has the version: `apis/GROUP/VERSION/...` or `api/VERSION/...`.
fn logged_kind(group: &str, kind: &str, link: Option<&str>) -> Option<ObjectKind> {
    match link.map(|link| link.split('/').collect::<Vec<_>>()).as_deref() {
        Some(["apis", _, version, ..]) => ObjectKind::new(&format!("{group}/{version}"), kind),
        Some(["api", version, ..]) => ObjectKind::new(version, kind),
        _ => ObjectKind::new(&format!("{group}/v1"), kind).filter(|kind| kind.known().is_some()),
    }
}

/// Of a line of JSON, or of `key=value key="quoted value"`.
fn fields(mut text: &str) -> HashMap<String, String> {
    if let Ok(object) = serde_json::from_str::<Value>(text) {
        return object.entries().filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect();
    }
    let mut fields = HashMap::new();
    while let Some((key, rest)) = text.trim_start().split_once('=').filter(|(key, _)| !key.contains(' ')) {
        let (value, rest) = match rest.strip_prefix('"') {
            // Escapes are left as they are, since no name has one.
            Some(quoted) => {
                let mut escaped = false;
                let end = quoted.split_once(|c| {
                    let ends = c == '"' && !escaped;
                    escaped = c == '\\' && !escaped;
                    ends
                });
                end.unwrap_or((quoted, ""))
            }
            None => rest.split_once(' ').unwrap_or((rest, "")),
        };
        fields.entry(key.to_owned()).or_insert_with(|| value.to_owned());
        text = rest;
    }
    fields
}

//! Takes apart the name of an Argo node, such as `train[0].shards(1).fit(3:eu.west)(2)`.

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct NodeName {
    /// The innermost step or task, without its loop item or retry.
    pub step: String,
    /// The innermost loop's item number.
    pub index: Option<u32>,
    /// The try of each retried template on the way down, outermost first.
    pub retries: Vec<u32>,
    /// The name without retries: the same for every execution of the step.
    pub identity: String,
}

impl NodeName {
    pub fn parse(workflow: &str, name: &str) -> Self {
        let mut parsed = Self::default();
        // The workflow's own name may have dots.
        let mut rest = name.strip_prefix(workflow).unwrap_or(name);
        let mut path = String::new();
        // Argo removes parentheses from a loop item's text, so groups never nest.
        while let Some((before, group, after)) = next_group(rest) {
            path.push_str(before);
            parsed.identity.push_str(before);
            if let Some(retry) = digits(group) {
                parsed.retries.push(retry);
            } else {
                parsed.index = group.split(':').next().and_then(digits).or(parsed.index);
                parsed.identity.extend(["(", group, ")"]);
            }
            rest = after;
        }
        path.push_str(rest);
        parsed.identity.push_str(rest);
        parsed.step = step(&path).unwrap_or_else(|| workflow.to_owned());
        parsed
    }
}

fn next_group(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once('(')?;
    let (group, after) = rest.split_once(')')?;
    Some((before, group, after))
}

fn digits(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()))
}

/// A hook is named together with its step, since many steps can have one of the same name.
fn step(path: &str) -> Option<String> {
    let parts = path.split('.').map(|part| part.split('[').next().unwrap_or(part));
    let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    let length = match parts.as_slice() {
        [] => return None,
        [.., "hooks", _] => 3,
        [.., "onExit"] => 2,
        _ => 1,
    };
    Some(parts[parts.len().saturating_sub(length)..].join("."))
}

/// The number that ends a node's ID and its pod's name: FNV-1a, as Argo computes it.
pub(super) fn hash(name: &str) -> u32 {
    name.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

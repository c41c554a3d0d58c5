//! Follows the manual as someone would who installs with one tool, and remembers which commands were run.

use std::fs;
use std::time::Duration;

use anyhow::Context;

use super::page::{Step, steps};
use super::shell::Shell;
use crate::harness::{cluster, eventually};

/// For a command that hangs.
const DEADLINE: Duration = Duration::from_secs(180);
/// The pods of a rollout's old version stop after it has succeeded, and the Service follows them later still.
const IS_SERVING: &str = r#"kubectl rollout status deployment -n logcollection-system --timeout=2m
[ -z "$(kubectl get pods -n logcollection-system -o jsonpath='{..deletionTimestamp}')" ]
kubectl logcollection runs -A"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Helm,
    Kustomize,
}

/// `None` for a step that everyone takes.
fn tool_of(step: &Step) -> Option<Tool> {
    let with_kustomize = step.script.contains(" -k ").then_some(Tool::Kustomize);
    step.script.contains("helm ").then_some(Tool::Helm).or(with_kustomize)
}

pub struct Reader<'a> {
    pub shell: &'a Shell<'a>,
    pub tool: Tool,
    /// Each with its page, and whether it has been run.
    steps: Vec<(&'a str, Step, bool)>,
}

impl<'a> Reader<'a> {
    pub fn new(shell: &'a Shell, pages: impl Iterator<Item = &'a str>) -> Self {
        let of_page = |page: &'a str| {
            let found = steps(&fs::read_to_string(cluster::repository(page)).unwrap()).context(page.to_owned());
            found.unwrap().into_iter().map(move |step| (page, step, false))
        };
        Self { shell, tool: Tool::Helm, steps: pages.flat_map(of_page).collect() }
    }

    pub async fn follow(&mut self, page: &str) {
        self.run(page, |_| true).await;
    }

    pub async fn follow_section(&mut self, page: &str, section: &str) {
        assert!(self.run(page, |step| step.section == section).await > 0, "{page} has no command under {section}");
    }

    pub fn left_out(&self) -> Vec<String> {
        self.steps.iter().filter(|(.., was_run)| !was_run).map(|(page, step, _)| place(page, step)).collect()
    }

    /// Returns how many steps it ran.
    async fn run(&mut self, chosen_page: &str, is_chosen: impl Fn(&Step) -> bool) -> usize {
        let mut count = 0;
        for (page, step, was_run) in &mut self.steps {
            if *page != chosen_page || !is_chosen(step) || tool_of(step).is_some_and(|tool| tool != self.tool) {
                continue;
            }
            let place = place(page, step);
            if step.shown.is_empty() {
                tokio::time::timeout(DEADLINE, self.shell.run(step)).await.expect(&place).expect(&place);
            } else {
                // Such a command only reads, and what it shows may still be on its way.
                eventually(&place, async || self.shell.run(step).await).await;
            }
            if ["helm install", "helm upgrade", "apply -k"].iter().any(|change| step.script.contains(change)) {
                eventually(&format!("the operator to serve after {place}"), async || {
                    self.shell.output(IS_SERVING).await
                })
                .await;
            }
            (*was_run, count) = (true, count + 1);
        }
        count
    }
}

fn place(page: &str, step: &Step) -> String {
    format!("{page}:{}: {}", step.line, step.script)
}

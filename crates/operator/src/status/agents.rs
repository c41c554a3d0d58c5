//! Says whether logs come from the node agents. An install succeeds where none can run, so nothing else would tell.

use logcollection_archive::RunSummary;

use super::Situation;
use super::conditions::Verdict;

impl Situation<'_> {
    /// `None` if the operator was installed without agents, or no line has been read.
    pub(super) fn agent_covered(&self, runs: &[&RunSummary]) -> Option<Verdict> {
        let fallen_back: u64 = runs.iter().map(|run| run.streams_from_pod_log).sum();
        let all = fallen_back + runs.iter().map(|run| run.streams_from_agent).sum::<u64>();
        if !self.progress.expects_agents || all == 0 {
            return None;
        }
        if fallen_back == 0 {
            return Some((Some(true), "ReadFromAgents", "Logs are read from the node agents.".into()));
        }
        let message = format!(
            "{fallen_back} of {all} logs were last read through pods/log, which serves no rotated file and no deleted \
             pod. No agent served them: it may not be admitted, not run on their node, or not answer. \
             See docs/reference/agent.md."
        );
        Some((Some(false), "FellBack", message))
    }
}

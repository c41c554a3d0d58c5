//! Keeps one task for each of a run's pods that the node's agent should hold files for.

use std::collections::HashMap;

use logcollection_analysis::PodRecord;
use logcollection_archive::RunWriter;
use tokio::task::JoinHandle;

use super::followers::Equipment;
use super::plan::Plan;
use crate::agent::wire::PodRef;
use crate::node_logs::Keeper;

/// Dropping it leaves the tasks to end by themselves, once their pods' logs are stored.
#[derive(Default)]
pub struct Keepers(HashMap<String, (Keeper, JoinHandle<()>)>);

impl Keepers {
    /// `just_lost` says that the pod went while we were not looking.
    pub fn supervise(
        &mut self,
        equipment: &Equipment,
        run: &RunWriter,
        plan: &Plan,
        record: &PodRecord,
        just_lost: bool,
    ) {
        let (Some(agents), Some(node), pod) = (&equipment.context.agents, &record.pod.node, &record.pod) else {
            return;
        };
        let names = pod.containers.iter().map(|container| container.name.clone());
        let containers =
            Vec::from_iter(names.filter(|name| !plan.settings.suspend && plan.settings.containers.allows(name)));
        let running = self.0.get(&pod.uid).filter(|(_, task)| !task.is_finished());
        if running.is_some_and(|(keeper, _)| keeper.containers == containers && !just_lost) {
            return;
        }
        let keeper = Keeper {
            agents: agents.clone(),
            run: run.clone(),
            pod: PodRef { namespace: equipment.namespace.clone(), name: pod.name.clone(), uid: pod.uid.clone() },
            node: node.clone(),
            containers,
            unsurveyed: just_lost && agents.serves(node),
        };
        if running.inspect(|(_, task)| task.abort()).is_some() || keeper.needs().is_some_and(|needs| !needs.is_empty())
        {
            self.0.insert(pod.uid.clone(), (keeper.clone(), tokio::spawn(keeper.keep())));
        }
    }

    pub fn forget_finished(&mut self) {
        self.0.retain(|_, (_, task)| !task.is_finished());
    }

    /// One of them may yet add streams.
    pub fn is_surveying(&self) -> bool {
        self.0.values().any(|(keeper, _)| keeper.unsurveyed)
    }

    /// An operator that stops leaves its holds for the next.
    pub fn stop(&mut self, release: bool) {
        for (_, (keeper, task)) in self.0.drain().filter(|(_, (_, task))| !task.is_finished()) {
            task.abort();
            if release {
                tokio::spawn(async move { keeper.release().await });
            }
        }
    }
}

//! `pods/log` as a source.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use k8s_openapi::api::core::v1 as core;
use kube::api::{ApiResource, DynamicObject, LogParams};
use kube::{Api, Client};
use logcollection_analysis::Pod;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::timeout;

use super::socket::Wakeup;
use super::source::{Body, FetchedPod, Query, Source, SourceError};
use crate::instance::{Instance, InstanceStatus};
use crate::throttle::{NodeSlots, RateLimiter};

/// The client has no deadline of its own, and retries some answers for minutes.
const DEADLINE: Duration = Duration::from_secs(15);
const MAX_ERROR_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub struct PodLogs {
    pub client: Client,
    pub namespace: String,
    pub instance: Instance,
    pub status: watch::Receiver<InstanceStatus>,
    /// The collection's, then the operator's.
    pub limiters: [Arc<RateLimiter>; 2],
    pub slots: Arc<NodeSlots>,
}

impl PodLogs {
    fn node(&self) -> &str {
        self.instance.node.as_deref().unwrap_or_default()
    }

    async fn wait_for_turn(&self, low_priority: bool) {
        for limiter in &self.limiters {
            if low_priority { limiter.wait_low_priority().await } else { limiter.wait().await }
        }
    }

    async fn request(&self, query: Query, slot: Option<OwnedSemaphorePermit>) -> Result<Body, SourceError> {
        let params = LogParams {
            container: Some(self.instance.container.clone()),
            follow: query.follow,
            previous: query.previous,
            since_time: query.since,
            limit_bytes: query.limit_bytes.and_then(|limit| limit.try_into().ok()),
            tail_lines: query.tail.map(Into::into),
            timestamps: true,
            ..LogParams::default()
        };
        let pods = kube::core::Request::new(format!("/api/v1/namespaces/{}/pods", self.namespace));
        let request = pods.logs(&self.instance.pod, &params).map_err(failed)?;
        // Not `log_stream`, which cannot tell an empty log from the 204 of a pod without a node.
        let response = self.client.send(request.map(Into::into)).await.map_err(failed)?;
        let code = response.status();
        if code == StatusCode::OK {
            let (wakeup, mut status) =
                (response.extensions().get::<Wakeup>().cloned().filter(|_| query.follow), self.status.clone());
            // A last read has to follow the end before the pod is gone, so the end must be seen at once.
            let wake_at_exit = async move {
                // The slot is held for as long as the response is.
                let _slot = slot;
                if let Some(wakeup) = wakeup {
                    status.wait_for(|status| status.deleting || !status.is_running()).await.ok();
                    wakeup.trigger();
                }
                std::future::pending::<()>().await
            };
            return Ok(response.into_body().into_data_stream().map_err(failed).take_until(wake_at_exit).boxed());
        }
        let body = Limited::new(response.into_body(), MAX_ERROR_BYTES).collect().await.map_err(failed)?.to_bytes();
        let text = format!("{code}: {}", String::from_utf8_lossy(&body).trim_end());
        Err(match code {
            // Otherwise it is the kubelet that refuses the API server.
            StatusCode::FORBIDDEN if text.contains("pods/log") && !text.contains("nodes") => SourceError::Forbidden,
            StatusCode::NO_CONTENT | StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND => SourceError::Absent(text),
            _ => SourceError::Failed(text),
        })
    }
}

impl Source for PodLogs {
    async fn open(&self, query: Query) -> Result<Body, SourceError> {
        self.wait_for_turn(query.low_priority).await;
        let slot = if query.is_probe { self.slots.wait_to_probe(self.node(), query.low_priority).await } else { None };
        timeout(DEADLINE, self.request(query, slot)).await.map_err(failed)?
    }

    async fn pod(&self) -> Result<FetchedPod, SourceError> {
        self.wait_for_turn(false).await;
        let _slot = self.slots.wait_to_fetch(self.node()).await;
        // Untyped, because the oldest API that we support has no `restartPolicyRules`.
        let resource = ApiResource::erase::<core::Pod>(&());
        let pods: Api<DynamicObject> = Api::namespaced_with(self.client.clone(), &self.namespace, &resource);
        let pod = timeout(DEADLINE, pods.get_opt(&self.instance.pod)).await.map_err(failed)?.map_err(failed)?;
        let may_restart_all = pod.as_ref().is_some_and(has_rule_to_restart_all);
        let pod = pod.map(DynamicObject::try_parse::<core::Pod>).transpose().map_err(failed)?;
        Ok(FetchedPod { pod: pod.as_ref().map(Pod::from), may_restart_all })
    }

    fn reserve_follow(&self) -> Option<impl Send + use<>> {
        self.slots.reserve_follow(self.node())
    }
}

fn has_rule_to_restart_all(pod: &DynamicObject) -> bool {
    let containers = ["initContainers", "containers"].into_iter().filter_map(|list| pod.data["spec"][list].as_array());
    let rules = containers.flatten().filter_map(|container| container["restartPolicyRules"].as_array());
    rules.flatten().any(|rule| rule["action"] == "RestartAllContainers")
}

fn failed(error: impl ToString) -> SourceError {
    SourceError::Failed(error.to_string())
}

#[cfg(test)]
mod tests {
    use k8s_openapi::serde_json::json;

    use super::*;

    #[test]
    fn a_sidecars_rule_can_restart_all_containers() {
        for (action, expected) in [("RestartAllContainers", true), ("Restart", false)] {
            let spec = json!({"initContainers": [{"restartPolicyRules": [{"action": action}]}], "containers": [{}]});
            let pod = DynamicObject::new("p", &ApiResource::erase::<core::Pod>(&())).data(json!({"spec": spec}));
            assert_eq!(has_rule_to_restart_all(&pod), expected);
        }
    }
}

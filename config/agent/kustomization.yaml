# Adds the node agent to an install, as config/with-agent does.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
labels:
  - pairs:
      app.kubernetes.io/name: logcollection
resources:
  - agent-namespace.yaml
  - agent-rbac.yaml
  - agent-policy.yaml
  - daemon-set.yaml
  - network-policy.yaml
patches:
  - target: {kind: Deployment, labelSelector: logcollection.dev/shard}
    patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: any
      spec:
        template:
          spec:
            containers:
              - name: operator
                env:
                  - name: LOGCOLLECTION_AGENT_NAMESPACE
                    value: logcollection-agent

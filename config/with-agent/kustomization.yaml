# The operator, and an agent on each node.
# docs/reference/agent.md says what the agent adds, and what privilege it takes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
components:
  - ../agent/objects

# What operators need beyond config/rbac in order to run with --shard.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: logcollection-shards
  namespace: logcollection-system
rules:
  # Hold a shard's Lease, find the leaders of the others, and publish a key for the node agents.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: logcollection-shards
  namespace: logcollection-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: logcollection-shards}
subjects:
  - kind: ServiceAccount
    name: logcollection-operator
    namespace: logcollection-system

# Whoever may create this account's tokens can read every namespace's logs. docs/reference/access.md has the scheme.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: logcollection-reader
  namespace: logcollection-system
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: logcollection-log-reader
  labels:
    # `view` may read pods' logs, so it may read their stored copies.
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  # Read stored logs through the operator.
  - apiGroups: [logcollection.dev]
    resources: [logcollections/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: logcollection-reader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: logcollection-log-reader
subjects:
  - kind: ServiceAccount
    name: logcollection-reader
    namespace: logcollection-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: logcollection-proxy
  namespace: logcollection-system
rules:
  # Reach the read API through the API server. Only this port, on which every read is checked.
  - apiGroups: [""]
    resources: [services/proxy]
    # With the first name, the API server calls the operator over TLS.
    resourceNames: ["https:logcollection-operator:read", "logcollection-operator:read"]
    # A read of thousands of streams resumes with a POST, which RBAC calls create. Changing a run takes one too.
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: logcollection-proxy
  namespace: logcollection-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: logcollection-proxy
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated

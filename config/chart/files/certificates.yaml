# Generated from config/rbac/certificates.yaml by config/generate. Do not edit.
# How a client comes to trust the read API. docs/reference/access.md has the scheme.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: logcollection-publish-certificates
  namespace: logcollection-system
rules:
  # Each of the operator's pods keeps its certificate in a Lease of its own name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: logcollection-publish-certificates
  namespace: logcollection-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: logcollection-publish-certificates}
subjects:
  - kind: ServiceAccount
    name: logcollection-operator
    namespace: logcollection-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: logcollection-read-certificates
  namespace: logcollection-system
rules:
  # Verify the operator before sending it a token. What is secret in its Leases is encrypted.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: logcollection-read-certificates
  namespace: logcollection-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: logcollection-read-certificates}
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated

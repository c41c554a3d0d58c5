# Generated from config/sign-in/sessions.yaml by config/generate. Do not edit.
# Where the operator keeps the sessions of people who sign in. docs/sign-in.md has the scheme.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: logcollection-sessions
  namespace: logcollection-system
rules:
  # Each session is a Lease, which is deleted when its person signs out, or after it has expired.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: logcollection-sessions
  namespace: logcollection-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: logcollection-sessions}
subjects:
  - kind: ServiceAccount
    name: logcollection-operator
    namespace: logcollection-system

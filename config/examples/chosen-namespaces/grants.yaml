# The bindings of config/grants, each with its namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: logcollection-operator
  namespace: ml
  labels:
    app.kubernetes.io/name: logcollection
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: logcollection-operator
subjects:
  - kind: ServiceAccount
    name: logcollection-operator
    namespace: logcollection-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: logcollection-operator
  namespace: research
  labels:
    app.kubernetes.io/name: logcollection
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: logcollection-operator
subjects:
  - kind: ServiceAccount
    name: logcollection-operator
    namespace: logcollection-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: logcollection-ray-files
  namespace: research
  labels:
    app.kubernetes.io/name: logcollection
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: logcollection-ray-files
subjects:
  - kind: ServiceAccount
    name: logcollection-operator
    namespace: logcollection-system

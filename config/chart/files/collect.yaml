# Generated from config/grants/collect.yaml by config/generate. Do not edit.
# Lets an operator that serves only chosen namespaces collect in this one.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: logcollection-operator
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

# Generated from config/rbac/cluster-role-binding.yaml by config/generate. Do not edit.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: logcollection-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: logcollection-operator
subjects:
  - kind: ServiceAccount
    name: logcollection-operator
    namespace: logcollection-system

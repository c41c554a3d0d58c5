# Generated from config/grants/ray-files.yaml by config/generate. Do not edit.
# Lets the operator exec into the pods of this namespace, which `rayFiles: true` needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: logcollection-ray-files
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

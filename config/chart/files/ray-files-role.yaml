# Generated from config/rbac/ray-files-role.yaml by config/generate. Do not edit.
# Bound nowhere by default: it can run any command in any pod. config/grants/ray-files.yaml grants it in one namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: logcollection-ray-files
rules:
  # Read Ray's log folder, for `rayFiles: true`. Which of the verbs an exec needs depends on the Kubernetes release.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]

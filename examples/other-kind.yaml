# Any other kind, by its apiVersion. Its pods are found through owner references: here, through its Jobs.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: backup
spec:
  workload:
    apiVersion: batch/v1
    kind: CronJob
    name: backup
---
# The operator must be allowed to watch the kind, and any kind between it and its pods. It may watch Jobs already.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: logcollection-cronjobs
rules:
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: logcollection-cronjobs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: logcollection-cronjobs
subjects:
  - kind: ServiceAccount
    name: logcollection-operator
    namespace: logcollection-system

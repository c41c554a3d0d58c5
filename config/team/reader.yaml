# Lets a team read its namespace's stored logs: kubectl apply -n NAMESPACE -f config/team/reader.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: logcollection-reader
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: logcollection-reader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: logcollection-log-reader
subjects:
  - kind: ServiceAccount
    name: logcollection-reader
---
# `edit` and `admin` have this already. For anyone else:
#   kubectl create rolebinding NAME -n NAMESPACE --role logcollection-reader-token --group GROUP
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: logcollection-reader-token
rules:
  # The plugin reads with a short-lived token of that account.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [logcollection-reader]
    verbs: [create]

# Generated from config/rbac/user-roles.yaml by config/generate. Do not edit.
# What the built-in roles gain. `edit` and `admin` include `view`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: logcollection-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  # See collections and their status, which holds no log text.
  - apiGroups: [logcollection.dev]
    resources: [logcollections]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: logcollection-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  # Decide what is collected. Status is the operator's alone.
  - apiGroups: [logcollection.dev]
    resources: [logcollections]
    verbs: [create, update, patch, delete, deletecollection]

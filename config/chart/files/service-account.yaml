# Generated from config/rbac/service-account.yaml by config/generate. Do not edit.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: logcollection-operator
  namespace: logcollection-system

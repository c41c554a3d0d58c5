apiVersion: v1
kind: ServiceAccount
metadata:
  name: logcollection-operator
  namespace: logcollection-system

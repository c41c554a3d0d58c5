# Collects every batch workload in every namespace, present and future. docs/collect.md has the rest.
apiVersion: logcollection.dev/v1alpha1
kind: ClusterLogCollection
metadata:
  name: all
spec:
  namespaceSelector: {}
  template:
    retention: 30d

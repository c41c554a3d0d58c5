apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: pipeline
spec:
  workload:
    kind: Workflow
    name: pipeline

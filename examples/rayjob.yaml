# A RayJob's submitter, and the head and workers of each try's cluster.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: tune
spec:
  workload:
    kind: RayJob
    name: tune

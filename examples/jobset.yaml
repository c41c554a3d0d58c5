# Every Job of a JobSet, through all of its restarts.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: shards
spec:
  workload:
    kind: JobSet
    name: shards

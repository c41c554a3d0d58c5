# A Kubernetes Job.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: evaluate
spec:
  workload:
    kind: Job
    name: evaluate

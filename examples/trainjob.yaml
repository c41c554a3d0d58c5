# The initializers and nodes of a Kubeflow TrainJob.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: instruct
spec:
  workload:
    kind: TrainJob
    name: instruct

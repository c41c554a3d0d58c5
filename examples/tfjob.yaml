# The chief, workers and parameter servers of a Kubeflow TFJob.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: mnist
spec:
  workload:
    kind: TFJob
    name: mnist

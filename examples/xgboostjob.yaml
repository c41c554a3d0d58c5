# The master and the workers of a Kubeflow XGBoostJob.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: ranker
spec:
  workload:
    kind: XGBoostJob
    name: ranker

apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: train
  annotations:
    # Argo CD creates the job only once this is healthy, so not even a pod that ends at once is missed.
    argocd.argoproj.io/sync-wave: "-1"
spec:
  workload:
    kind: Job
    selector:
      matchLabels:
        app: train

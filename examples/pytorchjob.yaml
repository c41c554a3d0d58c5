# The master and the workers of a Kubeflow PyTorchJob.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: finetune
spec:
  workload:
    kind: PyTorchJob
    name: finetune

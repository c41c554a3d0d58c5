# The master and the workers of a Kubeflow PaddleJob.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: ocr
spec:
  workload:
    kind: PaddleJob
    name: ocr

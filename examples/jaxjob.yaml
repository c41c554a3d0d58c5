# The workers of a Kubeflow JAXJob.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: diffusion
spec:
  workload:
    kind: JAXJob
    name: diffusion

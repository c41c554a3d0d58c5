# The MPI Operator's MPIJob. Without apiVersion, the Training Operator's is meant.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: benchmark
spec:
  workload:
    apiVersion: kubeflow.org/v2beta1
    kind: MPIJob
    name: benchmark

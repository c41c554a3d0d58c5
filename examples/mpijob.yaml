# The launcher and the workers of the Training Operator's MPIJob.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: allreduce
spec:
  workload:
    kind: MPIJob
    name: allreduce

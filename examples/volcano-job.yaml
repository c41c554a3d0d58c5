# A Volcano Job, each retry kept apart. It needs apiVersion, because a bare Job is batch/v1.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: pretrain
spec:
  workload:
    apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    name: pretrain

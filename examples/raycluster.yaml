# The head and the workers of a RayCluster, until it is deleted.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: shared-ray
spec:
  workload:
    kind: RayCluster
    name: shared-ray

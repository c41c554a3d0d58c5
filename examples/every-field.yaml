# Every field. Only workload is required; docs/reference/logcollection.md has the defaults.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: training
spec:
  workload:
    apiVersion: kubeflow.org/v1
    kind: PyTorchJob
    selector: # or name; exactly one
      matchLabels:
        team: vision
      matchExpressions:
        - key: stage
          operator: NotIn
          values: [scratch]
  containers:
    include: ["*"]
    exclude: [istio-*, linkerd-*]
  gracePeriod: 5m
  retention: 90d # or forever
  maxSize: 2Gi # for each run, after compression
  redact: # single quotes keep YAML from reading the backslashes
    - 'acme_[A-Za-z0-9]{30,}'
    - '(?i)password=\S+'
  redactCredentials: true
  rayFiles: false
  deletionPolicy: Retain # or Delete
  suspend: false

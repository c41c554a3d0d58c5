# Every Workflow that the CronWorkflow named nightly starts. Each one is a run.
apiVersion: logcollection.dev/v1alpha1
kind: LogCollection
metadata:
  name: nightly
spec:
  workload:
    kind: Workflow
    selector:
      matchLabels:
        workflows.argoproj.io/cron-workflow: nightly

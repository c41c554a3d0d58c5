# The step's pod. It waits for a scheduler that does not exist, so no kubelet corrects the status that the demo gives it.
apiVersion: v1
kind: Pod
metadata:
  name: pipeline
  labels:
    workflows.argoproj.io/workflow: pipeline
    workflows.argoproj.io/completed: "true"
  annotations:
    workflows.argoproj.io/node-id: pipeline
    workflows.argoproj.io/node-name: pipeline
  ownerReferences:
    - {apiVersion: argoproj.io/v1alpha1, kind: Workflow, name: pipeline, uid: $WORKFLOW_UID, controller: true}
spec:
  schedulerName: nobody
  restartPolicy: Never
  initContainers:
    - {name: init, image: $IMAGE}
  containers:
    - {name: wait, image: $IMAGE}
    - {name: main, image: $IMAGE}

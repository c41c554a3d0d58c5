# argoproj/argo-workflows#3879: a Workflow that says it succeeded, though its only step never ran.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: pipeline
  labels:
    # Keeps a real Argo controller away from it.
    workflows.argoproj.io/completed: "true"
spec:
  entrypoint: publish
  templates:
    - name: publish
      container: {image: $IMAGE}
status:
  phase: Succeeded
  nodes:
    pipeline: {id: pipeline, name: pipeline, displayName: pipeline, templateName: publish, type: Pod, phase: Succeeded}

# Buttons in Argo's UI that open the viewer. docs/argo.md says which address to put in place of 127.0.0.1:8082.
#   kubectl patch configmap workflow-controller-configmap -n argo --patch-file config/argo/links.yaml
# That replaces any links that you have; to keep them, add these entries to yours.
data:
  links: |
    - name: Stored logs
      scope: workflow
      url: http://127.0.0.1:8082/ui/?namespace=${metadata.namespace}&run=${workflow.metadata.uid}
    - name: Stored logs
      scope: pod
      url: http://127.0.0.1:8082/ui/?namespace=${metadata.namespace}&run=${workflow.metadata.uid}&stepPod=${metadata.name}
    - name: Stored logs
      scope: pod-logs
      url: http://127.0.0.1:8082/ui/?namespace=${metadata.namespace}&run=${workflow.metadata.uid}&stepPod=${metadata.name}

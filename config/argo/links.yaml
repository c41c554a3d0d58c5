# Buttons in Argo's UI that open the viewer. This points them at the operator's --external-url:
#   kubectl patch configmap workflow-controller-configmap -n argo \
#     --patch "$(sed 's|http://127.0.0.1:8082|https://logs.example.com|' config/argo/links.yaml)"
# Left as they are, they open each person's own `kubectl logcollection ui --port 8082`. See docs/argo.md.
# The patch replaces any links that you have; to keep them, add these entries to yours.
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

# Needs the Prometheus Operator's definitions. config/examples/monitoring shows its use.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
labels:
  - pairs:
      app.kubernetes.io/name: logcollection
resources:
  - service-monitor.yaml
  - prometheus-rule.yaml
configMapGenerator:
  - name: logcollection-dashboard
    namespace: logcollection-system
    files: [logcollection.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"

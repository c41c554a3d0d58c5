# Scraping, alerts and the dashboard, labelled for a kube-prometheus-stack release named prometheus.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
components:
  - ../../monitoring
patches:
  - target:
      kind: ServiceMonitor|PrometheusRule|ConfigMap
    patch: |-
      - op: add
        path: /metadata/labels/release
        value: prometheus

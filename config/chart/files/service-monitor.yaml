# Generated from config/monitoring/service-monitor.yaml by config/generate. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: logcollection
  namespace: logcollection-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: logcollection
  endpoints:
    - port: metrics
      interval: 30s
      # Keeps `namespace` the collection's. Without this it would be the operator's.
      honorLabels: true

monitoring:
  enabled: true
  labels:
    release: prometheus

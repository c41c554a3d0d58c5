image:
  repository: registry.example.com/logcollection
persistence:
  size: 200Gi
  storageClassName: ssd

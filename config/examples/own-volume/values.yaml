persistence:
  size: 200Gi
  storageClassName: ssd

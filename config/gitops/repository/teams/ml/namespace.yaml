apiVersion: v1
kind: Namespace
metadata:
  name: ml
  annotations:
    argocd.argoproj.io/sync-wave: "-2"

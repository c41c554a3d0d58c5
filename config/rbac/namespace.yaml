apiVersion: v1
kind: Namespace
metadata:
  name: logcollection-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted

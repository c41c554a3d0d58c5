# The default install, whose operator cannot attach to containers. See docs/reference/stuck.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
patches:
  - target: {kind: ClusterRole, name: logcollection-operator}
    patch: |-
      - {op: test, path: /rules/8/resources/0, value: pods/attach}
      - {op: remove, path: /rules/8}

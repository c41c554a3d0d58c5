# Each shard but the default has a folder like this one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../operator
nameSuffix: -large
labels:
  - pairs:
      logcollection.dev/shard: large
    includeSelectors: true

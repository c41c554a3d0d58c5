# A larger volume, of a chosen class. The class cannot be changed later.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
patches:
  - patch: |-
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: logcollection-data
        namespace: logcollection-system
      spec:
        storageClassName: ssd
        resources:
          requests:
            storage: 200Gi

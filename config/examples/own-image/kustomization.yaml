# An image in your registry, and a larger volume of a chosen class.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
images:
  - name: logcollection
    newName: registry.example.com/logcollection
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

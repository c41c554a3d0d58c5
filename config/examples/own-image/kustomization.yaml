# The default install, with an image in your registry.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
images:
  - name: logcollection
    newName: registry.example.com/logcollection

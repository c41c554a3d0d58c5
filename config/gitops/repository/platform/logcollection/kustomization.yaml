apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  # In your repository: a copy of crds/ and config/, or the Git URL of config/default at a pinned commit.
  - ../../../../default
images:
  - name: logcollection
    newName: registry.example.com/logcollection

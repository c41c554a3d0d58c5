apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: logcollection
resources:
  - namespace.yaml
  - service-account.yaml
  - attach-policy.yaml
  - cluster-role.yaml
  - cluster-role-binding.yaml
  - ray-files-role.yaml
  - user-roles.yaml
  - reviewer.yaml
  - reader.yaml
  - editor.yaml
  - viewer.yaml
  - cluster-collections.yaml
  - certificates.yaml

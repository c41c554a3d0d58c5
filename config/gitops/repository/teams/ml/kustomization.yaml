apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ml
resources:
  - namespace.yaml
  # In your repository: a copy of config/team/reader.yaml.
  - ../../../../team
  - collection.yaml
  - job.yaml

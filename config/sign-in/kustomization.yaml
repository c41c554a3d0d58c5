# Lets the operator keep sessions, which it needs only for sign-in. config/examples/sign-in shows its use.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
labels:
  - pairs:
      app.kubernetes.io/name: logcollection
resources:
  - sessions.yaml

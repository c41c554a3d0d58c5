# Serves ml and research only, and may read Ray's files in research. Both namespaces must exist.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
  - grants.yaml
patches:
  - patch: |-
      $patch: delete
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      metadata:
        name: logcollection-operator
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: logcollection-operator
        namespace: logcollection-system
      spec:
        template:
          spec:
            containers:
              - name: operator
                env:
                  - name: LOGCOLLECTION_NAMESPACE
                    value: ml,research

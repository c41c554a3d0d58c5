# Logs in a bucket, whose keys are in a Secret that you create. The volume then holds only the spool.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
patches:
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
                  - name: LOGCOLLECTION_STORE
                    value: s3://my-bucket/logs
                envFrom:
                  - secretRef:
                      name: logcollection-store

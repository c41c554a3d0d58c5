# Two shards on a bucket, the default one with a standby. docs/scaling.md describes them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
  - large
components:
  - ../../shards
patches:
  - target: {kind: Deployment, labelSelector: logcollection.dev/shard}
    patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: any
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
  - target: {kind: Deployment, labelSelector: logcollection.dev/shard=default}
    patch: |-
      - {op: replace, path: /spec/replicas, value: 2}

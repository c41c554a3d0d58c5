# Logs in a bucket, reached as a cloud identity: here an IAM role on EKS. docs/install.md has GKE's and AKS's settings.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
patches:
  - patch: |-
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: logcollection-operator
        namespace: logcollection-system
        annotations:
          eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/logcollection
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
                  - name: AWS_REGION
                    value: eu-west-1

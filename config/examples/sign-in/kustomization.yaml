# The viewer behind an Ingress, where people sign in. You create the two Secrets. See docs/sign-in.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
  - ingress.yaml
components:
  - ../../sign-in
patches:
  # With shards, this reaches every one, as it must.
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
                  - name: LOGCOLLECTION_EXTERNAL_URL
                    value: https://logs.example.com
                  - name: LOGCOLLECTION_OIDC_ISSUER
                    value: https://id.example.com
                  - name: LOGCOLLECTION_OIDC_CLIENT_ID
                    value: logcollection
                  - name: LOGCOLLECTION_OIDC_CLIENT_SECRET
                    valueFrom: {secretKeyRef: {name: logcollection-oidc, key: client-secret}}
                  - name: LOGCOLLECTION_OIDC_USERNAME_CLAIM
                    value: email
                  - name: LOGCOLLECTION_OIDC_GROUPS_CLAIM
                    value: groups
                  - name: LOGCOLLECTION_OIDC_GROUPS_PREFIX
                    value: "oidc:"
                  - name: LOGCOLLECTION_OIDC_EXTRA_SCOPE
                    value: groups

# Egress stays open: the addresses of the API server and of a bucket differ in every cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: logcollection-operator
  namespace: logcollection-system
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: logcollection
      app.kubernetes.io/component: operator
  policyTypes: [Ingress]
  ingress:
    # Readers come through the API server, which no selector can name. The operator checks each one's token,
    # or their session if they come through an Ingress.
    - ports:
        - {port: read, protocol: TCP}
    # Metrics need no token, and name every tenant's collections.
    - ports:
        - {port: metrics, protocol: TCP}
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
        - namespaceSelector:
            matchLabels:
              metrics: enabled

apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: logcollection
  namespace: logcollection-system
  labels:
    app.kubernetes.io/name: logcollection
  annotations:
    # Encrypts the hop to the operator. Other controllers have their own setting for that.
    nginx.ingress.kubernetes.io/backend-protocol: HTTPS
spec:
  ingressClassName: nginx
  tls:
    - hosts: [logs.example.com]
      secretName: logcollection-tls
  rules:
    - host: logs.example.com
      http:
        paths:
          # The path of LOGCOLLECTION_EXTERNAL_URL. It needs no rewriting.
          - path: /
            pathType: Prefix
            backend:
              service:
                name: logcollection-operator
                port: {name: read}

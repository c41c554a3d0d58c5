externalURL: https://logs.example.com
oidc:
  issuer: https://id.example.com
  clientID: logcollection
  secretName: logcollection-oidc
  usernameClaim: email
  groupsClaim: groups
  groupsPrefix: "oidc:"
  extraScopes: [groups]
ingress:
  enabled: true
  className: nginx
  tlsSecretName: logcollection-tls

{{- if (.Values.ingress).enabled }}
{{- $url := required "an Ingress takes its host and its path from externalURL" .Values.externalURL | urlParse }}
{{- $_ := required "an Ingress needs sign-in: set oidc.issuer" (.Values.oidc).issuer }}
{{- $host := regexReplaceAll ":[0-9]+$" $url.host "" | lower }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: logcollection
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "logcollection.labels" . | nindent 4 }}
  {{- /* Not in values.yaml, which `--reuse-values` would leave out. */}}
  {{- $encrypted := dict "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS" }}
  annotations: {{- merge (deepCopy (.Values.ingress.annotations | default dict)) $encrypted | toYaml | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if eq $url.scheme "https" }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with .Values.ingress.tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: {{ $url.path | trimSuffix "/" | trimSuffix "/ui" | default "/" | quote }}
            pathType: Prefix
            backend:
              service:
                name: logcollection-operator
                port: {name: read}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: logcollection-operator
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "logcollection.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "logcollection.podLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: read, protocol: TCP}
    {{- /* An empty `from` would admit everyone. */}}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports:
        - {port: metrics, protocol: TCP}
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}

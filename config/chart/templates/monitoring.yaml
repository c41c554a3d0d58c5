{{- if .Values.monitoring.enabled }}
{{- range list "service-monitor" "prometheus-rule" }}
{{- include "logcollection.file" (list $ . (dict "labels" $.Values.monitoring.labels)) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: logcollection-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- $own := include "logcollection.labels" . | fromYaml }}
    {{- merge $own .Values.monitoring.labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  logcollection.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}

{{- if not (or .Values.persistence.existingClaim .Values.shards) }}
{{- $keep := include "logcollection.keep" . | fromYaml }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: logcollection-data
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "logcollection.labels" . | nindent 4 }}
    {{- toYaml $keep.labels | nindent 4 }}
  annotations: {{- toYaml $keep.annotations | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .Values.persistence.size }}
{{- end }}

{{- with .Values.clusterLogCollection }}
{{- if .enabled }}
apiVersion: logcollection.dev/v1alpha1
kind: ClusterLogCollection
metadata:
  name: {{ .name | default "all" | quote }}
  labels:
    {{- include "logcollection.labels" $ | nindent 4 }}
  {{- $isLive := lookup "v1" "Namespace" "" "kube-system" }}
  {{- if and $isLive (not ($.Capabilities.APIVersions.Has "logcollection.dev/v1alpha1/ClusterLogCollection")) }}
    app.kubernetes.io/managed-by: Helm
  {{- /* Helm refuses an object whose definition is in the same release, unless it is a hook. The next upgrade adopts it. */}}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    meta.helm.sh/release-name: {{ $.Release.Name | quote }}
    meta.helm.sh/release-namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
spec:
  namespaceSelector: {{ toJson (.namespaceSelector | default dict) }}
  template: {{ toJson (.template | default dict) }}
{{- end }}
{{- end }}

{{- include "logcollection.file" (list . "service-account" (dict "annotations" .Values.serviceAccountAnnotations)) }}
{{- $role := include "logcollection.file" (list . "cluster-role" dict) | fromYaml }}
{{- $rules := list }}
{{- range $role.rules }}
{{- if not (and $.Values.withoutAttach (has "pods/attach" .resources)) }}{{ $rules = append $rules . }}{{ end }}
{{- end }}
---
{{ set $role "rules" $rules | toYaml }}
{{- range list "attach-policy" "reviewer" "reader" "editor" "viewer" "cluster-collections" "certificates" "user-roles" "ray-files-role" }}
{{- include "logcollection.file" (list $ . dict) }}
{{- end }}
{{- $hasSignIn := (.Values.oidc).issuer }}
{{- range .Values.env }}
{{- $hasSignIn = or $hasSignIn (eq .name "LOGCOLLECTION_OIDC_ISSUER") }}
{{- end }}
{{- if $hasSignIn }}
{{- include "logcollection.file" (list . "sessions" dict) }}
{{- end }}
{{- range .Values.namespaces }}
{{- include "logcollection.file" (list $ "collect" (dict "namespace" .)) }}
{{- else }}
{{- include "logcollection.file" (list . "cluster-role-binding" dict) }}
{{- end }}
{{- range .Values.rayFilesNamespaces }}
{{- include "logcollection.file" (list $ "ray-files" (dict "namespace" .)) }}
{{- end }}

{{/* No name depends on the release: the plugin looks for these, and a cluster has one install. */}}

{{- define "logcollection.labels" -}}
app.kubernetes.io/name: logcollection
{{- end }}

{{- define "logcollection.podLabels" -}}
{{ include "logcollection.labels" . }}
app.kubernetes.io/component: operator
{{- end }}

{{- define "logcollection.image" -}}
{{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{/*
Prints the objects of a file in files/, moved to the release's namespace.
Takes a list: the root context, the file's name, and metadata to add to each object.
*/}}
{{- define "logcollection.file" -}}
{{- $root := index . 0 }}
{{- $added := index . 2 }}
{{- $text := $root.Files.Get (printf "files/%s.yaml" (index . 1)) | required "a file is missing: run 'make generate'" }}
{{- $text = replace "namespace: logcollection-system" (printf "namespace: %q" $root.Release.Namespace) $text }}
{{- $text = replace "-n logcollection-system" (printf "-n %s" $root.Release.Namespace) $text }}
{{- range splitList "\n---\n" (replace "\r" "" $text) }}
{{- $object := fromYaml . }}
{{- $_ := merge $object.metadata (dict "labels" (include "logcollection.labels" $root | fromYaml)) }}
{{- range $key, $value := $added }}
{{- if $value }}{{ $_ := merge $object.metadata (dict $key $value) }}{{ end }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}

{{/* The labels and annotations of what an uninstall leaves behind. */}}
{{- define "logcollection.keep" -}}
{{ omit (.Files.Get "files/keep.yaml" | fromYaml).metadata "name" | toYaml }}
{{- end }}

{{/*
Prints something if an object exists and is not this release's, so that Helm would refuse to write it.
Takes a list: the root context, and what `lookup` returned.
*/}}
{{- define "logcollection.isForeign" -}}
{{- $release := (index . 0).Release }}
{{- with index . 1 }}
{{- $owner := .metadata.annotations | default dict }}
{{- $isOurs := and (eq (get $owner "meta.helm.sh/release-name") $release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $release.Namespace) }}
{{- if not $isOurs }}true{{ end }}
{{- end }}
{{- end }}

{{/*
Prints something if the agents' DaemonSet is to be a hook. `--wait` waits for every object but a hook, and would wait in
vain for pods that the cluster refuses. A hook is replaced as a whole, so once an agent runs, the next upgrade makes it an
ordinary object. So it is without a cluster to ask, as with `helm template`.
*/}}
{{- define "logcollection.hasNoAgentYet" -}}
{{- $agents := lookup "apps/v1" "DaemonSet" "logcollection-agent" "logcollection-agent" }}
{{- if and (lookup "v1" "Namespace" "" "kube-system") (not (dig "status" "numberReady" 0 $agents)) }}true{{ end }}
{{- end }}

{{/*
Prints the agents' objects. Helm makes a namespace before anything else, and stops if that is refused. So while theirs is
missing, it and what goes in it are each put in a List, which Helm makes after the operator.
Takes a list: the root context, and the objects' text.
*/}}
{{- define "logcollection.afterOperator" -}}
{{- if and (lookup "v1" "Namespace" "" "kube-system") (not (lookup "v1" "Namespace" "" "logcollection-agent")) }}
{{- range splitList "\n---\n" (index . 1) }}
{{- $object := fromYaml . }}
{{- $annotations := dig "metadata" "annotations" dict $object }}
{{- $isTheirs := or (eq (get $object "kind") "Namespace") (eq (dig "metadata" "namespace" "" $object) "logcollection-agent") }}
{{- if and $isTheirs (not (hasKey $annotations "helm.sh/hook")) }}
{{- $metadata := dict "name" $object.metadata.name "annotations" $annotations }}
{{- $object = dict "apiVersion" "v1" "kind" "List" "metadata" $metadata "items" (list $object) }}
{{- end }}
{{- with $object }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- else }}
{{- index . 1 }}
{{- end }}
{{- end }}

{{/* Prints the operator's variables for sign-in. It would not start without those that are required here. */}}
{{- define "logcollection.oidc" -}}
{{- $oidc := .Values.oidc }}
{{- $_ := required "sign-in needs oidc.issuer" $oidc.issuer }}
{{- if not (regexMatch "^https://[^?#;@]+$" (required "sign-in needs externalURL" .Values.externalURL)) }}
{{- fail "for sign-in, externalURL starts with https://, and has no user, query, fragment or semicolon" }}
{{- end }}
{{- $required := list }}
{{- range $claim, $value := $oidc.requiredClaims }}
{{- $required = append $required (printf "%s=%s" $claim $value) }}
{{- end }}
{{- $variables := dict
  "ISSUER" $oidc.issuer
  "CLIENT_ID" (required "sign-in needs oidc.clientID" $oidc.clientID)
  "CA_FILE" $oidc.caFile
  "USERNAME_CLAIM" $oidc.usernameClaim
  "USERNAME_PREFIX" $oidc.usernamePrefix
  "GROUPS_CLAIM" $oidc.groupsClaim
  "GROUPS_PREFIX" $oidc.groupsPrefix
  "REQUIRED_CLAIM" (join "," $required)
  "EXTRA_SCOPE" (join "," $oidc.extraScopes)
  "SESSION_LENGTH" $oidc.sessionLength
}}
{{- range $name, $value := $variables }}
{{- with $value }}
- name: LOGCOLLECTION_OIDC_{{ $name }}
  value: {{ quote . }}
{{- end }}
{{- end }}
{{- with $oidc.secretName }}
- name: LOGCOLLECTION_OIDC_CLIENT_SECRET
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: client-secret}}
{{- end }}
{{- end }}

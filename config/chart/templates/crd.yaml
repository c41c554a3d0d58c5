{{- /* A template, because Helm never upgrades what is in a chart's crds/ folder. */}}
{{- include "logcollection.file" (list . "crd" (include "logcollection.keep" . | fromYaml)) }}

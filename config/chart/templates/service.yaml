{{- include "logcollection.file" (list . "service" dict) }}

{{- /* config/operator and config/shards give the reasons for these settings. */}}
{{- if .Values.shards }}
{{- $_ := required "shards need a bucket: set store.url" .Values.store.url }}
{{- $_ := required "one of the shards must be named default" (get .Values.shards "default") }}
{{- include "logcollection.file" (list . "shard-rbac" dict) }}
{{- end }}
{{- /* `--reuse-values` leaves out a value that the earlier chart lacked. */}}
{{- $port := .Values.readPort | default 10250 | int }}
{{- range $shard, $replicas := .Values.shards | default (dict "default" 1) }}
{{- with $ }}
{{- $labels := set (include "logcollection.podLabels" . | fromYaml) "logcollection.dev/shard" $shard }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: logcollection-operator{{ if ne $shard "default" }}-{{ $shard }}{{ end }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- omit $labels "app.kubernetes.io/component" | toYaml | nindent 4 }}
spec:
  replicas: {{ $replicas }}
  strategy:
    {{- if .Values.shards }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{- toYaml $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (deepCopy $labels) .Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- /* The operator reads its rules only when it starts. */}}
      {{- with .Values.causeRules }}
      {{- $_ := set $annotations "logcollection.dev/cause-rules" (toJson . | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: logcollection-operator
      enableServiceLinks: false
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if .Values.shards }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "logcollection.podLabels" . | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
      {{- end }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: operator
          image: {{ include "logcollection.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run]
          workingDir: /var/lib/logcollection
          env:
            - name: LOGCOLLECTION_STORE
              value: {{ .Values.store.url | default "/var/lib/logcollection/store" | quote }}
            - name: LOGCOLLECTION_LOG_FORMAT
              value: {{ .Values.logFormat }}
            - name: LOGCOLLECTION_LISTEN
              value: "[::]:{{ $port }}"
            - name: LOGCOLLECTION_POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: LOGCOLLECTION_POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            {{- with .Values.namespaces }}
            - name: LOGCOLLECTION_NAMESPACE
              value: {{ join "," . | quote }}
            {{- end }}
            {{- if .Values.shards }}
            - name: LOGCOLLECTION_SHARD
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['logcollection.dev/shard']"}}
            - name: LOGCOLLECTION_POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- end }}
            {{- if .Values.agent.enabled }}
            - name: LOGCOLLECTION_AGENT_NAMESPACE
              value: logcollection-agent
            {{- end }}
            {{- if .Values.causeRules }}
            - name: LOGCOLLECTION_CAUSE_RULES
              value: /etc/logcollection/causes/rules.yaml
            {{- end }}
            {{- if (.Values.otlp).endpoint }}
            - name: LOGCOLLECTION_OTLP_ENDPOINT
              value: {{ quote .Values.otlp.endpoint }}
            {{- with .Values.otlp.attributes }}
            - name: LOGCOLLECTION_OTLP_ATTRIBUTES
              value: "{{ range $key, $value := . }}{{ $key }}={{ urlquery $value | replace "+" "%20" }},{{ end }}"
            {{- end }}
            {{- if (.Values.otlp).headersSecret }}
            - name: LOGCOLLECTION_OTLP_HEADERS_FILE
              value: /etc/logcollection/otlp/headers
            {{- end }}
            {{- if (.Values.otlp).caConfigMap }}
            - name: LOGCOLLECTION_OTLP_CA_FILE
              value: /etc/logcollection/otlp/ca.crt
            {{- end }}
            {{- end }}
            {{- with (.Values.alertmanager).urls }}
            - name: LOGCOLLECTION_ALERTMANAGER
              value: {{ join "," . | quote }}
            {{- end }}
            {{- if (.Values.alertmanager).evidence }}
            - name: LOGCOLLECTION_ALERT_EVIDENCE
              value: "true"
            {{- end }}
            {{- with .Values.externalURL }}
            - name: LOGCOLLECTION_EXTERNAL_URL
              value: {{ quote . }}
            {{- end }}
            {{- if or (.Values.oidc).issuer (.Values.oidc).clientID (.Values.oidc).secretName }}
            {{- include "logcollection.oidc" . | trim | nindent 12 }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.store.secretName }}
          envFrom:
            - secretRef:
                name: {{ quote . }}
          {{- end }}
          ports:
            - name: read
              containerPort: {{ $port }}
            - name: metrics
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: data
              mountPath: /var/lib/logcollection
            {{- if or (.Values.otlp).headersSecret (.Values.otlp).caConfigMap }}
            - name: otlp
              mountPath: /etc/logcollection/otlp
              readOnly: true
            {{- end }}
            {{- if .Values.causeRules }}
            - name: cause-rules
              mountPath: /etc/logcollection/causes
              readOnly: true
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: data
          {{- if .Values.shards }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default "logcollection-data" | quote }}
          {{- end }}
        {{- if or (.Values.otlp).headersSecret (.Values.otlp).caConfigMap }}
        - name: otlp
          projected:
            sources:
              {{- with .Values.otlp.headersSecret }}
              - secret: {name: {{ quote . }}, items: [{key: headers, path: headers}]}
              {{- end }}
              {{- with .Values.otlp.caConfigMap }}
              - configMap: {name: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
              {{- end }}
        {{- end }}
        {{- if .Values.causeRules }}
        - name: cause-rules
          configMap:
            name: logcollection-cause-rules
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}

{{- /* config/default/deployment.yaml gives the reasons for these settings. */}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: logcollection-operator
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "logcollection.labels" . | nindent 4 }}
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "logcollection.podLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "logcollection.podLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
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
            {{- with .Values.namespaces }}
            - name: LOGCOLLECTION_NAMESPACE
              value: {{ join "," . | quote }}
            {{- end }}
            {{- if .Values.agent.enabled }}
            - name: LOGCOLLECTION_AGENT_NAMESPACE
              value: logcollection-agent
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
              containerPort: 8081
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
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default "logcollection-data" | quote }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
